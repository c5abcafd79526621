"""Simulates a preemption: which nodes a scheduling unit would get, and with which victims."""

import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from shoal.engine.actions.allocate.affinity import affinity_groups
from shoal.engine.actions.allocate.domains import (
    FreeByNode,
    free_room,
    node_set,
    places_for,
    tightest_first,
    usable_nodes,
)
from shoal.engine.actions.allocate.levels import has_preferences
from shoal.engine.actions.allocate.min_resources import min_resources_lacking
from shoal.engine.actions.allocate.pod_sets import SetMembers, pod_sets_among
from shoal.engine.actions.allocate.pruning import DomainPruner
from shoal.engine.actions.allocate.unlike import UnlikeMembers
from shoal.engine.actions.preempt.arranged import make_room_for
from shoal.engine.actions.preempt.cost import FREE, EvictionCost
from shoal.engine.actions.preempt.earlier_turns import EarlierTurns
from shoal.engine.actions.preempt.fewer_gangs import GangCover, QuotaNeed
from shoal.engine.actions.preempt.policy import VictimPolicy
from shoal.engine.actions.preempt.preferences import preferred_preemption
from shoal.engine.actions.preempt.search import NodeCandidate, NodeSearch
from shoal.engine.actions.preempt.totals import (
    counted_under,
    make_room_in_quota,
    make_room_in_total,
)
from shoal.engine.actions.preempt.victims import Preemption, reprieve
from shoal.engine.actions.state import CycleState
from shoal.engine.cache.trackers.quota_limits import Shortfall
from shoal.engine.cache.undo import Savepoint
from shoal.engine.model.arrays import Bools, Ints
from shoal.engine.model.pod import Assignments, PodState
from shoal.engine.model.unit import SchedulingUnit

_MOST_DOMAINS_COMPARED = 8
# Victims times members: past this, the final reprieve would take too long.
_MOST_REPRIEVE_CHECKS = 5000
# How often one attempt ranks all victims anew, because another team should now give first.
_MOST_RANKINGS = 16
# Members times further attempts to break fewer gangs. One attempt is made for any unit.
_MOST_ASSIGNMENTS_TRIED_AGAIN = 256


class DryRun:
    """Leaves the cache as it was. Calls `policy` again whenever pods have moved."""

    def __init__(
        self,
        unit: SchedulingUnit,
        state: CycleState,
        policy: Callable[[], VictimPolicy],
        search: NodeSearch | None = None,
        *,
        fits_nowhere: bool = False,
    ) -> None:
        """`search` may be reused from an earlier lone pod with the same policy and nodes.

        `fits_nowhere` says that the unit is a lone pod which every node has just rejected.
        """
        self._fits_nowhere = fits_nowhere
        self._unit, self._profile, self._cache = unit, state.profile, state.cache
        self._placer, self._admission = state.placer, state.admission
        self._state, self._make_policy = state, policy
        self._breakable: list[int] | None = None
        """If set, the only gangs that the attempt under way may break."""
        self._policy = search.policy if search else policy()
        self.search = search
        self._rankings = 0
        sets = pod_sets_among(unit.smallest, unit) if unit.gang else []
        self._sets = [each for each in sets if each.pod_set.required]
        self._first_domain: Bools | None = None

    def best(self) -> Preemption | None:
        unit, best = self._unit, self._cheapest_anywhere()
        if not (best and unit.gang and has_preferences(unit, self._cache.nodes)):
            return best

        def within(area: Bools) -> Preemption | None:
            return DryRun(
                replace(unit, within=area), self._state, self._make_policy
            )._cheapest_anywhere()

        self._policy = self._new_policy()
        return preferred_preemption(
            best,
            unit,
            self._state,
            self._room_without_candidates(),
            within,
            lambda outcome: self._new_policy().cost(outcome.victims),
        )

    def _cheapest_anywhere(self) -> Preemption | None:
        outcomes = filter(None, chain.from_iterable(map(self._outcomes, self._places())))
        # Each outcome chooses a domain for every pod set, so fewer are compared if those are many.
        most = max(_MOST_DOMAINS_COMPARED // max(len(self._sets), 1), 1)
        compared = list(islice(outcomes, most))
        if len(compared) > 1:
            policy = self._new_policy()
            compared.sort(key=lambda outcome: policy.cost(outcome.victims))
        return compared[0] if compared else None

    def _outcomes(self, within: Bools) -> Iterator[Preemption | None]:
        """One outcome, or with pod sets, one for each domain that the largest set could take."""
        if not self._sets:
            yield self._outcome(within)
            return
        for domain in list(self._domains_for(self._sets[0], within)):
            self._first_domain = domain
            yield self._outcome(within)

    def _domains_for(self, own: SetMembers, within: Bools) -> Iterator[Bools]:
        self._start_afresh()
        rooms = free_room(self._cache.nodes), self._room_without_candidates()
        return own.domains(within, self._state, *rooms)

    def _nodes_for(self, pod: PodState, within: Bools) -> Bools:
        """Keeps a pod set's first member to a domain with room for the set, which follows it."""
        for own in self._sets:
            if pod is own.members[0]:
                domain = self._first_domain if own is self._sets[0] else None
                return next(self._domains_for(own, within), within) if domain is None else domain
        return within

    def _may_stay(self, within: Bools, pod: PodState, node: int) -> bool:
        """False for a pod set's first member, if its domain has lost the room for the set."""
        own = next((own for own in self._sets[1:] if pod is own.members[0]), None)
        return not own or any(domain[node] for domain in self._domains_for(own, within))

    def _outcome(self, within: Bools) -> Preemption | None:
        if not self._unit.gang:
            return self._cheapest(within)

        def afresh() -> Preemption | None:
            self._start_afresh()
            return self._cheapest(within)

        return self._unit.progress.attempt(self._key(within), afresh)

    def _key(self, within: Bools) -> Hashable:
        domain = None if self._first_domain is None else node_set(self._first_domain)
        return self._policy.evicts, node_set(within), domain

    def _start_afresh(self) -> None:
        """Drops the search and the policy, which describe the cache as an earlier try left it."""
        self.search, self._policy = None, self._new_policy()

    def _new_policy(self) -> VictimPolicy:
        policy = self._make_policy()
        return policy if self._breakable is None else policy.breaking_only(self._breakable)

    def _cheapest(self, within: Bools) -> Preemption | None:
        """If the first outcome breaks several gangs, tries to do with fewer."""
        best = self._attempt(within)
        if not best or not self._policy.evicts or len({v.gang for v in best.victims} - {None}) < 2:
            return best
        policy = self._new_policy()
        if (cost := policy.cost(best.victims)).gangs < 2:
            return best
        sets = self._cover(within, policy, cost).sets(cost.gangs - 1)
        for gangs in list(islice(sets, 1 + _MOST_ASSIGNMENTS_TRIED_AGAIN // len(best.assignments))):
            if len(gangs) <= cost.gangs:
                self._breakable = gangs
                self._start_afresh()
                other = self._attempt(within)
                if other and policy.cost(other.victims) < cost:
                    best, cost = other, policy.cost(other.victims)
        self._breakable, self.search, self._policy = None, None, policy
        return best

    def _cover(self, within: Bools, policy: VictimPolicy, cost: EvictionCost) -> GangCover:
        """Sets up the choice among gangs that cost no more to evict than `cost`."""
        cache, placed = self._cache, self._cache.placed_pods
        evictable = policy.candidates & (policy.importance <= cost.highest)
        if not cost.violations:
            evictable &= ~policy.guarded()
        needs: list[QuotaNeed] = [
            (
                short.used + short.asked - short.limit,
                placed.charge(short.resource).astype(float) * counted_under(short, cache),
            )
            for short in self._shortfalls()
        ]
        usable = within & usable_nodes(self._unit, self._profile, cache)
        return GangCover(self._unit.smallest, usable, needs, policy, evictable)

    def _places(self) -> Iterator[Bools]:
        unit, nodes = self._unit, self._cache.nodes
        tied = affinity_groups(unit.smallest, self._profile, self._cache) if unit.gang else []
        if not unit.topology_key and not unit.min_resources and not tied:
            within = nodes.alive if unit.within is None else unit.within
            if not unit.gang or self._has_places(within):
                yield within
            return
        usable, room = (
            usable_nodes(unit, self._profile, self._cache),
            self._room_without_candidates(),
        )
        if key := unit.topology_key:
            pruner = DomainPruner(unit.smallest, self._profile, self._cache)
            usable = pruner.once_emptied(nodes.topology(key), usable, unit.needed)
        for area in tightest_first(key, unit.smallest, usable, room, nodes) if key else [usable]:
            # The first member to be placed would choose the domain for all that are tied to it.
            domains = tied[0].domains(len(tied[0].members), area, room, nodes) if tied else ()
            for within in chain([area], domains):
                if not min_resources_lacking(unit, within, self._profile, self._cache, room):
                    yield within

    def _has_places(self, within: Bools) -> bool:
        places = places_for(self._unit.smallest, self._room_without_candidates())
        return bool(places[within].sum(dtype=float) >= self._unit.needed)

    def _room_without_candidates(self) -> FreeByNode:
        placed, nodes = self._cache.placed_pods, self._cache.nodes
        rows = np.flatnonzero(self._policy.candidates | (placed.leaving & (placed.node >= 0)))
        on = placed.node[rows]

        @functools.cache
        def room(resource: str) -> Ints:  # Whole numbers divide many times quicker.
            freed = np.bincount(on, placed.demand(resource)[rows], nodes.size)
            most = nodes.allocatable(resource)
            return np.clip(most - nodes.used(resource) + freed, 0, most).astype(np.int64)

        return room

    def _attempt(self, within: Bools) -> Preemption | None:
        with self._cache.savepoint() as savepoint:
            self._rankings = 0
            assignments = self._make_room_on_nodes(within, savepoint)
            assignments = assignments or self._make_room_by_arrangement(within, savepoint)
            taken = len(savepoint.removed)
            if not (
                assignments
                and make_room_in_quota(self._unit, self._policy, savepoint, self._state)
                and make_room_in_total(self._unit, within, self._policy, savepoint, self._state)
            ):
                return None
            # Victims that went with their gang, or for the quota, may have left better nodes.
            movable = len(savepoint.removed) > taken or any(pod.gang for pod in savepoint.removed)

            def enough() -> bool:
                if self._shortfalls() or self._short_in_total(within):
                    return False
                fits = self._placer.would_fill_at(assignments)
                return fits or (movable and self._move(assignments, within))

            # A lone pod's victims on its node are already the fewest.
            if len(assignments) > 1 or len(savepoint.removed) > taken:
                groups = self._policy.groups([pod for pod in savepoint.removed if not pod.going])
                if len(groups) * len(assignments) <= _MOST_REPRIEVE_CHECKS:
                    reprieve(groups, enough, savepoint)
            if not enough():
                return None
            awaited = [pod for pod in savepoint.removed if pod.going]
            return Preemption(
                assignments, [pod for pod in savepoint.removed if not pod.going], awaited
            )

    def _move(self, assignments: Assignments, within: Bools) -> bool:
        """Moves the assignments to nodes that have room as things stand, if there are any."""
        members = list(assignments)
        with self._cache.savepoint():
            if fits := self._placer.fill(members, within=within, tight=True) == len(members):
                assignments.update({pod: pod.node for pod in members})
        return fits

    def _make_room_on_nodes(self, within: Bools, savepoint: Savepoint) -> Assignments:
        """Assigns a node to every member that is needed, or to none."""
        members, assignments = self._unit.smallest, Assignments()
        members = list(dict.fromkeys([*(p for own in self._sets for p in own.members), *members]))
        if earlier := self._earlier_turns(within):
            may_stay = functools.partial(self._may_stay, within)
            assignments = earlier.assign_again(lambda: self._policy, may_stay, savepoint)
            members = [pod for pod in members if pod not in assignments]
        for _ in range(2):  # A member may need to be near one that comes later.
            failed: list[PodState] = []
            for pod in members:
                if (failed and pod.is_like(failed[-1])) or not (
                    room := self._assign(pod, self._nodes_for(pod, within), savepoint)
                ):
                    failed.append(pod)
                    continue
                assignments[pod] = pod.node
                if earlier:
                    earlier.note(pod, room, may_pause=not (self.search and self.search.is_loose))
            if not failed or len(failed) == len(members):
                break
            members = failed
        savepoint.restore(assignments)
        return Assignments() if failed else assignments

    def _earlier_turns(self, within: Bools) -> EarlierTurns | None:
        if not self._unit.gang:
            return None
        attempt = self._key(within), tuple(self._breakable or ())
        return EarlierTurns(attempt, within, self._unit.progress, self._state)

    def _make_room_by_arrangement(self, within: Bools, savepoint: Savepoint) -> Assignments:
        """Chooses unlike members' nodes together, after choosing one by one has failed."""
        unit = self._unit
        if self._breakable is not None or all(
            unit.fare_alike(p, unit.members[0]) for p in unit.members
        ):
            return {}
        savepoint.roll_back()
        self._start_afresh()
        unlike = UnlikeMembers(unit.smallest, unit, self._state)
        arrangement = unlike.arrangement_in(self._room_without_candidates(), within)
        return make_room_for(arrangement, within, self._policy, savepoint, self._state)

    def _assign(self, pod: PodState, within: Bools, savepoint: Savepoint) -> NodeCandidate | None:
        fill, doubtful = self._placer.fill, self.search is not None
        if not self._fits_nowhere and fill([pod], within=within, doubtful=doubtful, in_quota=False):
            return NodeCandidate(FREE, pod.node, [], [])
        progress, gangs = self._unit.progress, tuple(self._breakable or ())
        step, room = (pod, len(savepoint.before), self._policy.evicts, gangs), None
        if self.search and self._serves(self.search, pod) and not self._teams_have_changed_places():
            room = self.search.best(pod, progress, step)
        if room is None:
            # A used search is not trusted with a no: the pods placed since may have opened nodes.
            if self.search or savepoint.removed:
                self._policy = self._new_policy()
            self.search = NodeSearch(pod, self._profile, self._policy, within)
            room = self.search.best(pod, progress, step)
        if room is None:
            return None
        assert self.search
        self.search.changed([room.node, *(victim.node for victim in room.victims)])
        savepoint.remove(room.victims + room.awaited)
        self._placer.assign(pod, room.node, self._profile.compiler(self._cache)(pod.cls))
        return room

    def _serves(self, search: NodeSearch, pod: PodState) -> bool:
        return search.serves(pod) or self._unit.fare_alike(pod, search.pod)

    def _teams_have_changed_places(self) -> bool:
        """Whether the next member should reclaim from another team than the search expects."""
        borrowers = self._policy.borrowers
        if self._rankings < _MOST_RANKINGS and borrowers and borrowers.have_changed_places():
            self._rankings += 1
            return True
        return False

    def _shortfalls(self) -> list[Shortfall]:
        return self._admission.shortfalls(self._unit)

    def _short_in_total(self, within: Bools) -> dict[str, int]:
        return min_resources_lacking(self._unit, within, self._profile, self._cache)
