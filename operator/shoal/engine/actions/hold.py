"""Holds room for a waiting unit, and gives it back to the unit when it has its next turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shoal.api.devices.slices import DeviceId
from shoal.engine.actions.allocate.domains import (
    topology_allows,
    usable_nodes,
)
from shoal.engine.actions.allocate.min_resources import min_resources_area, rest_of, spread
from shoal.engine.actions.state import CycleState
from shoal.engine.cache.cache import Cache
from shoal.engine.model.allocation import DeviceAllocation, MinResourcesHold, allocation_of
from shoal.engine.model.pod import Assignments, PodState, Position, Stage
from shoal.engine.model.unit import SchedulingUnit, total_demand


class HeldRoom(NamedTuple):
    """The room that was held for a unit before its turn, as far as its topology still allows."""

    nominated: Assignments
    reserved: Assignments
    positions: dict[PodState, Position]


@contextmanager
def own_holds_removed(unit: SchedulingUnit, cache: Cache) -> Iterator[HeldRoom]:
    """Takes the unit's members off their nodes. Only a hold that ends or moves wakes other pods."""
    before = {pod: pod.position for pod in unit.members if pod.holding}

    def held_as(stage: Stage) -> Assignments:
        found = {pod: was.node for pod, was in before.items() if was.stage is stage}
        return found if found and topology_allows(unit, found, cache.nodes) else {}

    for pod in before:
        cache.remove(pod)
    yield HeldRoom(held_as(Stage.NOMINATED), held_as(Stage.RESERVED), before)
    for pod, was in before.items():
        left_quota = was.stage is Stage.NOMINATED and pod.stage is Stage.RESERVED
        rest = allocation_of(MinResourcesHold, was.allocations)
        moved = pod.node != was.node or _devices(was) != _devices(pod.position)
        if moved or left_quota or (rest and rest not in pod.allocations):
            cache.note_left(pod, was)


def _devices(position: Position) -> set[DeviceId]:
    given = allocation_of(DeviceAllocation, position.allocations)
    claims = given.claims if given else ()
    return {result.id for each in claims for result in each.result.devices.results}


def hold(
    unit: SchedulingUnit,
    assignments: Assignments,
    stage: Stage,
    state: CycleState,
    *,
    once_gone: list[PodState],
) -> None:
    """Holds the members' nodes, and the rest of `minResources`, as if `once_gone` had left."""
    with state.cache.savepoint() as savepoint:
        savepoint.remove(once_gone)
        for pod, node in assignments.items():
            state.placer.assign(pod, node, state.profile.compiler(state.cache)(pod.cls))
        allocations = {pod: pod.allocations for pod in assignments}
        if rest := _rest_of_min_resources(unit, assignments, state):
            allocations[next(iter(assignments))] += (rest,)
    for pod, node in assignments.items():
        state.cache.add(pod, node, stage, allocations[pod])


def _rest_of_min_resources(
    unit: SchedulingUnit, assignments: Assignments, state: CycleState
) -> MinResourcesHold | None:
    """Spreads the rest of `minResources` over the nodes, with the members in place.

    With only the members' own room held, the successors of those who leave would refill the rest.
    """
    if not unit.min_resources:
        return None
    if not (rest := rest_of(unit.min_resources, total_demand(list(assignments)))):
        return None
    cache, profile = state.cache, state.profile
    area = min_resources_area(unit, cache.nodes.only(*assignments.values()), profile, cache)
    usable = usable_nodes(unit, profile, cache)
    return MinResourcesHold(rest, spread(profile.checked(rest), area, usable, {}, cache.nodes))
