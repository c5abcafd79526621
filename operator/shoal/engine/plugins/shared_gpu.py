"""Fits each GPU share on one card, and records which."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from shoal.api import gpu, placement
from shoal.api.core import Labels
from shoal.api.reasons import UNSUPPORTED
from shoal.engine.cards import kernel
from shoal.engine.cards.asks import Ask
from shoal.engine.changes import Change
from shoal.engine.ledger import Ledger
from shoal.engine.plugin import Plugin
from shoal.engine.pods import PodClass, PodState
from shoal.engine.terms import Cards, Mask, Refusal, Term

_STRATEGIES = {
    placement.CardStrategy.LEAST_FRAGMENTATION: kernel.LEAST_FRAGMENTATION,
    placement.CardStrategy.BINPACK: kernel.BINPACK,
    placement.CardStrategy.SPREAD: kernel.SPREAD,
}
_OFF = "the pod asks for a GPU share, and the profile's qGPU plugin has weight 0"
_UNSOUND = f"node(s) had GPU shares whose {gpu.CARDS} record is missing or impossible"
_NO_CARD = "node(s) had no card with room for the GPU share"


class SharedGPU(Plugin):
    wakes_on = Change.ROOM_FREED

    def __init__(self, args: placement.SharedGPU) -> None:
        super().__init__(args.weight)
        self._strategy = _STRATEGIES[args.strategy]

    @property
    def name(self) -> str:
        return "qGPU"

    def compile(self, pod: PodClass, ledger: Ledger) -> Iterator[Term]:
        book, asks = ledger.cards, not gpu.SHARE_RESOURCES.isdisjoint(pod.resources)
        if asks and not self.weight:
            yield Refusal(_OFF, UNSUPPORTED)
        elif asks:
            if not (sound := book.sound()).all():
                yield Mask(sound, _UNSOUND, relieved_by_eviction=True)
            yield Cards(book, self._strategy, _NO_CARD)
        elif self.weight and self._strategy == kernel.LEAST_FRAGMENTATION and book.mix and book:
            # It takes CPU and memory that the node's cards may need.
            yield Cards(book, self._strategy, _NO_CARD)

    def choose(self, pod: PodState, node: int, ledger: Ledger) -> None:
        if not pod.ask:
            return
        if not pod.cards:
            deck = ledger.cards.deck(np.array([node]), [pod], self._strategy, self.weight)
            pod.cards = kernel.picked(deck)[0] if kernel.take(deck, 0, 0) else None
        if pod.cards:
            elastic = gpu.ELASTIC_CORE in pod.demand or gpu.ELASTIC_MEMORY in pod.demand
            pod.annotate(_annotations(pod.ask, pod.cards, elastic))


@lru_cache(maxsize=1024)
def _annotations(ask: Ask, cards: tuple[int, ...], elastic: bool) -> Labels:
    return gpu.write_record(ask.record(cards), elastic=elastic)
