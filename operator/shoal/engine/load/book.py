"""The one store of readings, which every plugin and profile shares."""

import math
from functools import partial

from shoal.api.core import Object, Pod
from shoal.api.readings import (
    Measure,
    Reading,
    Readings,
    Source,
    SourceKind,
    annotated_reading,
)
from shoal.api.requests import limits
from shoal.engine.book import Book
from shoal.engine.changes import Change, Changes
from shoal.engine.load.meter import Meter
from shoal.engine.nodes import Nodes
from shoal.engine.pods import TOO_LARGE, PodState, Stage

# Readings never stop changing, so they wake pods at most this often, and less if many wait.
_SOONEST_REVIEW_SECONDS = 0.5
_WOKEN_A_SECOND = 500


class Loads(Book):
    """A meter is made when a plugin first asks for it, so load costs nothing until it is used."""

    kinds = (Readings,)

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._now = 0.0
        self._waiting = 0
        self._has_news = False
        self._review_at = -math.inf
        self._readings: dict[str, Readings] = {}
        self._meters: dict[tuple[Source, Measure], Meter] = {}

    def meter(self, source: Source, measure: Measure) -> Meter:
        meter = self._meters.get((source, measure))
        if meter is None or len(meter.size) != self._nodes.size:
            if meter and meter.bars and self._waiting:  # Its successor knows no thresholds yet.
                self._has_news = True
            meter = Meter(measure, self._nodes, partial(self._reading, source, measure))
            self._meters[source, measure] = meter
        if meter.refresh(self._now) and self._waiting:
            self._has_news = True
        return meter

    def forget_meters(self) -> None:
        self._meters.clear()

    def observe(self, obj: Readings, changes: Changes) -> None:
        self.remove(Readings, obj.key, changes)
        self._readings[obj.key] = obj

    def remove(self, kind: type[Object], key: str, changes: Changes) -> None:
        self._readings.pop(key, None)
        for (source, _), meter in self._meters.items():
            if str(source) == key:
                meter.outdate(self._nodes.objects)

    def saw_node(self, slot: int, changes: Changes) -> None:
        for meter in self._meters.values():
            meter.outdate([slot])

    def saw_pod(self, state: PodState, pod: Pod, changes: Changes) -> None:
        stated, bound_at = _limits(pod), state.bound_at
        if not bound_at and state.stage is Stage.BOUND:
            scheduled = pod.status.condition("PodScheduled")
            bound_at = (scheduled and scheduled.last_transition_time) or state.created
        if stated != state.limits or bound_at != state.bound_at:
            state.limits, state.bound_at = stated, bound_at
            if state.stage is not Stage.WAITING:
                self.count(state, -1)
                self.count(state, 1)

    def count(self, pod: PodState, sign: int) -> None:
        for meter in self._meters.values():
            meter.count(pod, sign)

    def advance(self, now: float, waiting: int) -> None:
        """`waiting` is the number of unschedulable pods. With none, news is nobody's concern."""
        self._now, self._waiting = now, waiting
        for meter in self._meters.values():
            meter.expire(now)

    def next_due(self) -> float:
        """When to `review`."""
        if not self._waiting:
            return math.inf
        barring = [meter for meter in self._meters.values() if meter.bars]
        if self._has_news or any(meter.stale for meter in barring):
            return self._review_at
        return min((meter.next_expiry for meter in barring), default=math.inf)

    def review(self, changes: Changes) -> None:
        """Reads what has come or expired, and notes a change only if a threshold could tell."""
        for key in [key for key, meter in self._meters.items() if meter.bars]:
            self.meter(*key)
        if self._has_news:
            changes.note(Change.LOAD)
        self._has_news = False
        self._review_at = self._now + _SOONEST_REVIEW_SECONDS + self._waiting / _WOKEN_A_SECOND

    def _reading(self, source: Source, measure: Measure, slot: int) -> Reading | None:
        meta = self._nodes.objects[slot].metadata
        if source.kind is SourceKind.NODE_ANNOTATIONS:
            return annotated_reading(meta.annotations, measure, source.detail)
        readings = self._readings.get(str(source))
        return readings.by_measure.get(measure, {}).get(meta.name) if readings else None


def _limits(pod: Pod) -> tuple[int, int]:
    for container in pod.spec.containers + pod.spec.init_containers:
        if "cpu" in container.resources.limits or "memory" in container.resources.limits:
            break
    else:
        if not pod.spec.resources:
            return 0, 0
    total = limits(pod)
    return min(total.get("cpu", 0), TOO_LARGE), min(total.get("memory", 0), TOO_LARGE)
