"""Finds the victims that a unit needs on any node: for its quota, and for its `minResources`.

Victims are removed from the cache through the caller's savepoint.
"""

import numpy as np

from shoal.engine.actions.allocate.min_resources import min_resources_area, min_resources_lacking
from shoal.engine.actions.preempt.policy import VictimPolicy
from shoal.engine.actions.state import CycleState
from shoal.engine.cache.cache import Cache
from shoal.engine.cache.guarantees import scarcest_first
from shoal.engine.cache.placed_pods import newest_first
from shoal.engine.cache.trackers.quota_limits import Shortfall
from shoal.engine.cache.undo import Savepoint
from shoal.engine.model.arrays import Bools
from shoal.engine.model.pod import PodState
from shoal.engine.model.unit import SchedulingUnit

_CANDIDATES_A_NAMESPACE = 64


def make_room_in_quota(
    unit: SchedulingUnit, policy: VictimPolicy, savepoint: Savepoint, state: CycleState
) -> bool:
    """Removes victims until the unit's quota admits it. False if there are too few."""
    cache, admission = state.cache, state.admission

    def lacking() -> list[str]:
        return [short.resource for short in admission.shortfalls(unit)]

    while shortfalls := admission.shortfalls(unit):
        before, first = len(savepoint.removed), _scarcest(shortfalls)
        cache.placed_pods.refresh()
        going, candidates = _holders(first.resource, counted_under(first, cache), policy)
        savepoint.remove(going)
        # With nothing lacking, asking for one more victim would weigh every borrower in vain.
        groups = policy.in_eviction_order(candidates, lacking)
        while any(short[:2] == first[:2] for short in admission.shortfalls(unit)):
            if not (group := next(groups, None)):
                break
            savepoint.remove(group)
        if len(savepoint.removed) == before:
            return False
    return True


def make_room_in_total(
    unit: SchedulingUnit,
    within: Bools,
    policy: VictimPolicy,
    savepoint: Savepoint,
    state: CycleState,
) -> bool:
    """Removes victims until the unit's `minResources` is free. False if there are too few."""
    cache, profile, placed = state.cache, state.profile, state.cache.placed_pods
    while short := min_resources_lacking(unit, within, profile, cache):
        before, resource = len(savepoint.removed), scarcest_first(short)[0]
        placed.refresh()
        area = min_resources_area(unit, within, profile, cache)
        going, candidates = _holders(resource, area[placed.node], policy)
        savepoint.remove(going)
        for group in policy.in_eviction_order(candidates, [resource].copy):
            if resource not in min_resources_lacking(unit, within, profile, cache):
                break
            savepoint.remove(group)
        if len(savepoint.removed) == before:
            return False
    return True


def counted_under(short: Shortfall, cache: Cache) -> Bools:
    """Which rows of PlacedPods count under the limit that would be passed."""
    namespaces = [hash(name) for name in _namespaces(short, cache)]
    return np.isin(cache.placed_pods.namespace, namespaces)


def _holders(
    resource: str, among: Bools, policy: VictimPolicy
) -> tuple[list[PodState], list[PodState]]:
    """Of the pods that use the resource: those already leaving, and the best victims."""
    placed, size = policy.cache.placed_pods, len(policy.candidates)
    holding = (among & (placed.node >= 0) & (placed.charge(resource) > 0))[:size]
    going = holding & (placed.leaving[:size] | (placed.terminating[:size] & policy.candidates))
    rows = np.flatnonzero(holding & policy.candidates & ~going)
    owner = placed.namespace[rows]
    work = [policy.work.floor] if policy.work else []
    keys = policy.owns, policy.rank, policy.gangs.cost, *work, policy.importance
    order = np.lexsort((-placed.started[rows], *(key[rows] for key in keys), owner))
    place_in_line = np.arange(len(rows)) - np.searchsorted(owner[order], owner[order])
    rows = rows[order][place_in_line < _CANDIDATES_A_NAMESPACE]
    return placed.pods(np.flatnonzero(going)), newest_first(placed.pods(rows))


def _scarcest(shortfalls: list[Shortfall]) -> Shortfall:
    """Of the shortfalls in the first quota that has any, the one in the scarcest resource."""
    nearest = {s.resource: s for s in shortfalls if s.quota is shortfalls[0].quota}
    return nearest[scarcest_first(nearest)[0]]


def _namespaces(short: Shortfall, cache: Cache) -> list[str]:
    governing = cache.quotas.tree.governing
    if not short.quota:
        return [name for name, leaf in governing.items() if short.resource in leaf.limited]
    return [name for name, leaf in governing.items() if short.quota in leaf.lineage()]
