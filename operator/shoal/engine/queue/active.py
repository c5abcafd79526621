"""The active pods in their order, and the one exception to that order.

A namespace whose pods have been costly to plan for a while steps aside, and other namespaces' pods
go between. Pods that are simply bound are cheap, so a burst of those keeps its place.
"""

import heapq
import math
from collections.abc import Callable, Collection
from typing import Any

from shoal.engine.model.pod import PodState
from shoal.engine.model.work import BATCH_WORK
from shoal.engine.queue.heap import Heap, Rank

# Both must pass. So a replay, whose clock stands still while it plans, keeps strictly to the order.
_TURN_SECONDS = 0.15
_TURN_WORK = BATCH_WORK
# A batch is cheap if it costs no more than this for each pod that it places.
_WORK_A_PLACEMENT = 100
# A batch of one plain pod is not cheap, and must not make its namespace step aside.
_LEAST_COSTLY = BATCH_WORK / 10
# Pods that go between may take room from those that stepped aside, so only this many do.
_MOST_BETWEEN = 512


class ActivePods(Heap):
    def __init__(self) -> None:
        super().__init__()
        self._costly: set[str] = set()
        self._work_of: dict[str, float] = {}
        """For each namespace, the work of the costly batches that it has had in this turn."""
        self._since, self._work = math.inf, 0.0
        self._aside = False
        self._gone_between = 0

    def first(self) -> PodState | None:
        pod = Heap.first(self)
        if not self._aside:
            return pod
        while pod and pod.cls.namespace in self._costly:
            heapq.heappop(self._heap)
            pod = Heap.first(self)
        if pod is None:
            self._end_turn()
        return pod or Heap.first(self)

    def take(
        self, most: int, wanted: Callable[[PodState], bool], before: Rank | None = None
    ) -> list[PodState]:
        """Pods that go between get a batch to themselves."""
        if self._aside:
            return super().take(most, lambda pod: self._aside and wanted(pod), before)
        return super().take(most, wanted, before)

    def take_from(
        self, head: PodState, most: int, wanted: Callable[[PodState], bool], before: Rank | None
    ) -> list[PodState]:
        """Like `take`, but the first pod is taken in any case."""
        self.discard(head)
        return [head, *self.take(most - 1, wanted, before)]

    @property
    def aside(self) -> Collection[str]:
        """The namespaces that have stepped aside."""
        return self._costly if self._aside else ()

    def step_aside_if_due(self, now: float) -> bool:
        """Says whether namespaces have only now stepped aside."""
        if not self._aside and self._work >= _TURN_WORK and now >= self._since + _TURN_SECONDS:
            self._aside = True
            self._reorder([e for e in self._entries.values() if self._goes_between(e[-1])])
            return True
        return False

    def note_batch(
        self, served: Collection[PodState], placed: int, work: float, now: float
    ) -> None:
        """`served` had their turn in a batch that began at `now`, and cost that much work."""
        if work > _WORK_A_PLACEMENT * placed:
            for namespace in {pod.cls.namespace for pod in served}:
                self._work_of[namespace] = own = self._work_of.get(namespace, 0) + work
                if own >= _LEAST_COSTLY:
                    self._costly.add(namespace)
            self._since, self._work = min(self._since, now), self._work + work
        if self._aside:
            self._gone_between += len(served)
        if self._gone_between >= _MOST_BETWEEN or not self:
            self._end_turn()

    def _goes_between(self, pod: PodState) -> bool:
        return pod.cls.namespace not in self._costly

    def _end_turn(self) -> None:
        if self._aside:
            self._reorder(list(self._entries.values()))
        self._costly.clear()
        self._work_of.clear()
        self._since, self._work, self._aside, self._gone_between = math.inf, 0.0, False, 0

    def _reorder(self, entries: list[tuple[Any, ...]]) -> None:
        heapq.heapify(entries)
        self._heap = entries
