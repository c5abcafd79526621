"""What a pod asks of GPUs, cut into slices that must each fit on one card."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from shoal.api import gpu
from shoal.api.core import Container, Pod
from shoal.api.quantity import amounts

MOST_SLICES = 128
MOST_MEMORY = 2**48


class Slice(NamedTuple):
    core: int
    memory: int
    places: int
    """Of the card's places for shares. A whole card is taken by taking them all."""


class Ask(NamedTuple):
    slices: tuple[Slice, ...]
    """Largest first."""
    containers: tuple[tuple[str, range], ...]
    """The slices that each container uses."""

    def record(self, cards: Sequence[int]) -> gpu.Record:
        return {name: sorted(cards[index] for index in own) for name, own in self.containers}

    def cards(self, record: gpu.Record) -> tuple[int, ...] | None:
        """The card of each slice, unless the record is not one that this pod could have got."""
        cards: dict[int, int] = {}
        for name, own in self.containers:
            listed = record.get(name, [])
            if not len(listed) == len(set(listed)) == len(own):
                return None
            for index, card in zip(own, listed, strict=True):
                cards.setdefault(index, card)
        if cards and all(0 <= card < gpu.MOST_CARDS for card in cards.values()):
            return tuple(card for _, card in sorted(cards.items()))
        return None


_BEYOND_ANY_NODE = Ask((Slice(gpu.WHOLE_CARD + 1, 0, 1),), ())


class _Share(NamedTuple):
    each: Slice
    cards: int
    container: str
    ends_first: bool


def ask_of(pod: Pod) -> Ask | None:
    shares = [_share(container, False) for container in pod.spec.containers]
    shares += [_share(each, not each.is_sidecar) for each in pod.spec.init_containers]
    return _join(tuple(filter(None, shares)))


def _share(container: Container, ends_first: bool) -> _Share | None:
    requests = container.resources.requests
    asked = tuple([(name, requests[name]) for name in gpu.SHARE_RESOURCES if name in requests])
    return _share_of(asked, container.name, ends_first) if asked else None


@lru_cache(maxsize=4096)
def _share_of(
    written: tuple[tuple[str, str | int | float], ...], container: str, ends_first: bool
) -> _Share | None:
    asked = amounts(dict(written))
    core = max(asked.get(name, 0) for name in gpu.CORES)
    memory = max(asked.get(name, 0) * unit for name, unit in gpu.MEMORY_UNITS.items())
    if core <= 0 and memory <= 0:
        return None
    cards = max(1, -(-core // gpu.WHOLE_CARD))
    places = gpu.SHARES_A_CARD if core and core % gpu.WHOLE_CARD == 0 else 1
    each = Slice(-(-core // cards), min(-(-memory // cards), MOST_MEMORY + 1), places)
    return _Share(each, cards, container, ends_first)


@lru_cache(maxsize=4096)
def _join(shares: tuple[_Share, ...]) -> Ask | None:
    """An init container borrows the slices of one that starts after it, if they are enough."""
    if sum(share.cards for share in shares) > MOST_SLICES:
        return _BEYOND_ANY_NODE
    owners: list[_Share] = []
    lenders: dict[_Share, _Share] = {}
    for share in sorted(shares, key=lambda share: share.ends_first):
        able = [owner for owner in owners if share.ends_first and _covers(owner, share)]
        lenders[share] = able[0] if able else share
        owners += [] if able else [share]
    slices: list[Slice] = []
    first: dict[_Share, int] = {}
    for owner in sorted(owners, reverse=True):
        first[owner] = len(slices)
        slices += [owner.each] * owner.cards
    containers = tuple(
        (share.container, range(first[lender], first[lender] + share.cards))
        for share, lender in lenders.items()
    )
    return Ask(tuple(slices), containers) if slices else None


def _covers(owner: _Share, share: _Share) -> bool:
    fits = all(has >= needs for has, needs in zip(owner.each, share.each, strict=True))
    return fits and owner.cards >= share.cards
