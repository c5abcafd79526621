"""Carries a unit's search over from one turn to the next."""

from dataclasses import replace

from shoal.engine.actions.hold import HeldRoom
from shoal.engine.actions.state import CycleState
from shoal.engine.model.gang import LOOK_AGAIN_SECONDS
from shoal.engine.model.progress import SearchProgress
from shoal.engine.model.unit import SchedulingUnit
from shoal.engine.model.verdict import Verdict


def resume_search(unit: SchedulingUnit, state: CycleState) -> None:
    """Gives the unit the progress of its last turn, if that paused and the unit is the same."""
    members = [(pod, pod.cls, pod.request) for pod in unit.members]
    minimum = unit.needed, unit.roles, unit.heads
    subject = members, minimum, unit.topology_key, unit.levels, state.profile
    paused = state.cache.searches.take(unit)
    if paused and paused.subject == subject:
        paused.begin_turn()
        unit.progress = paused
    else:
        unit.progress = SearchProgress(state.cache.work, subject, state.cache.epoch)


def pause_search(unit: SchedulingUnit, held: HeldRoom | None, state: CycleState) -> None:
    """Queues the members as they were before their turn, with any room that was `held` for them."""
    unit.progress.note(state.cache.events)
    state.cache.searches.keep(unit)
    for pod, position in held.positions.items() if held else ():
        state.cache.add(pod, *position)
    for pod in unit.members:
        state.queue.activate(pod, "SearchPaused")


def doubting_if_stale(unit: SchedulingUnit, verdict: Verdict, state: CycleState) -> Verdict:
    """A change between two turns woke nobody, and may have opened nodes already ruled out."""
    if unit.progress.epoch == state.cache.epoch:
        return verdict
    return replace(verdict, retry_at=min(verdict.retry_at, state.now + LOOK_AGAIN_SECONDS))
