"""Lets a lone pod take the verdict of an earlier one that is like it, without a turn of its own.

Each pod of a StatefulSet or an indexed Job has its own labels, and so its own class.
"""

from collections.abc import Hashable
from operator import attrgetter

from shoal.engine.actions.state import CycleState
from shoal.engine.model.facts import NoPreemption
from shoal.engine.model.pod import PodState
from shoal.engine.model.pod_class import ClassFields, class_key
from shoal.engine.model.verdict import Verdict

# Labels and annotations bear on a verdict only through the class's program, or in a consolidation.
_rules_of = attrgetter(
    *(name for name in ClassFields.__struct_fields__ if name not in ("labels", "annotations"))
)


class Failures:
    """The verdicts of pods that were parked with no room held. Clear it when the cache changes."""

    def __init__(self, state: CycleState) -> None:
        self._state = state
        self._latest: dict[Hashable, tuple[PodState, Verdict]] = {}

    def add(self, pod: PodState, verdict: Verdict) -> None:
        if verdict.preemption is not NoPreemption.WOULD_BE_RECLAIMED:  # That is the pod's own past.
            self._latest[_kind(pod)] = pod, verdict

    def clear(self) -> None:
        self._latest.clear()

    def verdict_for(self, pod: PodState) -> Verdict | None:
        """None unless the pod is sure to fare as one of the parked pods did."""
        if not self._latest or not (found := self._latest.get(_kind(pod))):
            return None
        other, verdict = found
        if pod.request != other.request:
            return None
        if pod.cls is other.cls:
            return verdict
        if verdict.total_room is not None:  # The rules of the pods to be moved read its labels.
            return None
        compile_class = self._state.profile.compiler(self._state.cache)
        return verdict if compile_class(other.cls).serves(compile_class(pod.cls)) else None


def _kind(pod: PodState) -> Hashable:
    rights = pod.priority, pod.pod.spec.preemption_policy, pod.gang
    return class_key(_rules_of(pod.cls)), rights, *pod.demand.values()
