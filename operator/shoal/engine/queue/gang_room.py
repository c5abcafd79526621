"""Tells whether a parked gang is worth a turn, by counting the places for its members."""

from collections.abc import Hashable, Iterable

import numpy as np

from shoal.api.quantity import Amounts
from shoal.engine.cache.cache import Cache
from shoal.engine.model.arrays import Ints
from shoal.engine.model.gang import Gang
from shoal.engine.queue.heap import Rank
from shoal.engine.queue.needs import GangNeed, OnNode
from shoal.engine.queue.room import UNLIMITED, Room

_SHORTAGES_READ = 32


class GangRoom:
    """Says whether the whole cluster could hold a gang. Valid until the cache changes."""

    def __init__(self, cache: Cache, room: Room, added: Iterable[int]) -> None:
        """`added` has the nodes that may have come since a gang's nodes were barred."""
        self._cache, self._room, self._added = cache, room, added
        self._places: dict[Hashable, int] = {}
        self._shortages: dict[Hashable, list[tuple[Amounts, int]]] = {}
        """Demands that had too few places, with their places. No larger demand has more."""

    def could_hold(self, gang: Gang, need: GangNeed, wanted: OnNode, rank: Rank) -> bool:
        holds = self._cache.holds
        own = gang if gang in self._room.holding_gangs else None
        behind = sum(rank < reservation.turn for reservation in holds.reservations)
        terms = wanted, need.topology_key, own, behind
        shortages = self._shortages.setdefault(terms, [])
        for demand, count in need.shapes:
            for smaller, most in reversed(shortages[-_SHORTAGES_READ:]):
                if most < count and all(size <= demand.get(r, 0) for r, size in smaller.items()):
                    return False
            key = tuple(demand.items()), terms
            if key not in self._places:
                passed = list(self._room.passed(wanted.rights, rank, own))
                places = self._cache.nodes.alive * (UNLIMITED // max(self._cache.nodes.size, 1))
                for name, size in demand.items():
                    left = self._room.everywhere(name, wanted.rights, passed)
                    np.minimum(places, np.maximum(left, 0) // size, out=places)
                self._places[key] = self._in_one_domain(places, wanted, need.topology_key)
            if self._places[key] < count:
                shortages.append((demand, self._places[key]))
                return False
        return True

    def _in_one_domain(self, places: Ints, wanted: OnNode, key: str) -> int:
        if wanted.barred:
            bits = np.frombuffer(wanted.barred, np.uint8)
            barred = np.unpackbits(bits, count=len(places), bitorder="little")
            barred[list(self._added)] = 0
            places[barred > 0] = 0
        if not key:
            return int(places.sum())
        by_domain = np.bincount(self._cache.nodes.topology(key).domain, places)
        return int(by_domain[1:].max(initial=0))
