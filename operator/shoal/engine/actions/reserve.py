"""The reserve step: holds room, as pods end, for a unit that smaller pods keep getting ahead of."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from shoal.api.quantity import Amounts
from shoal.api.quotas import QUOTA_EXCEEDED, Quota
from shoal.api.reasons import UNSCHEDULABLE
from shoal.api.requests import add
from shoal.engine.actions.allocate.domains import places_for, usable_nodes
from shoal.engine.actions.allocate.min_resources import min_resources_area
from shoal.engine.actions.hold import HeldRoom, hold
from shoal.engine.actions.preempt.backfill import may_lend, started_ahead
from shoal.engine.actions.preempt.dry_run import DryRun
from shoal.engine.actions.preempt.policy import VictimPolicy
from shoal.engine.actions.state import CycleState
from shoal.engine.cache.guarantees import is_guaranteed
from shoal.engine.cache.trackers.holds import MOST_RESERVATIONS, Reservation, nodes_held
from shoal.engine.cache.trackers.quotas import ANY_QUOTA
from shoal.engine.model.allocation import MinResourcesHold, allocation_of
from shoal.engine.model.events import NODE_EVENTS
from shoal.engine.model.facts import RoomHeldForOthers
from shoal.engine.model.pod import PodState, Position, Stage, seconds
from shoal.engine.model.unit import SchedulingUnit, total_demand
from shoal.engine.model.verdict import Verdict

_MOST_DOUBLINGS = 3


class Reserver:
    def __init__(self, state: CycleState) -> None:
        self._state, self._cache, self._holds = state, state.cache, state.cache.holds
        self._rules = state.profile.spec.plugins.coscheduling
        self.passed: dict[PodState, Position] = {}
        """The holds that are set aside while the unit has its turn."""

    def reserve(self, unit: SchedulingUnit, verdict: Verdict, held: HeldRoom) -> Verdict:
        """Gives the verdict with the outcome added. If room is held, members are RESERVED."""
        nominated = any(pod.holding for pod in unit.members)
        if nominated or not verdict.helpful.any():
            return verdict
        verdict = self._naming_other_holders(unit, verdict)
        if not self._rules.weight or not self._waits_for_room(unit, verdict):
            return verdict
        last = self._holds.latest(unit.members)
        positions = {pod: held.positions[pod] for pod in held.reserved}
        if last and self._still_stands(unit, positions):
            return self._keep_or_lapse(unit, verdict, positions, last)
        due = max(self._starving_from(unit), last.again_at if last else 0)
        if self._state.now < due:
            return replace(verdict, retry_at=due)
        if len(self._holds.reservations) >= MOST_RESERVATIONS:
            return verdict
        return self._reserve_anew(unit, verdict, last)

    def _waits_for_room(self, unit: SchedulingUnit, verdict: Verdict) -> bool:
        """Whether the unit lacks room on nodes, or is a gang that lacks room to borrow."""
        if verdict.reason != QUOTA_EXCEEDED or not unit.gang:
            wanted = bool(unit.gang) or self._rules.reserve_for_lone_pods
            return wanted and verdict.reason == UNSCHEDULABLE
        shortfalls = self._state.admission.shortfalls(unit)
        return bool(shortfalls) and all(
            short.quota is not short.asker and short.asked <= short.limit for short in shortfalls
        )

    def _starving_from(self, unit: SchedulingUnit) -> float:
        newest_first = sorted(unit.members, key=lambda pod: pod.created, reverse=True)
        complete = seconds(unit.least(newest_first, unit.needed)[0].created)
        return complete + self._rules.reserve_after_seconds

    def _reserve_anew(
        self, unit: SchedulingUnit, verdict: Verdict, last: Reservation | None
    ) -> Verdict:
        state, cache = self._state, self._cache
        first = min(unit.members, key=state.queue.order.rank)
        turn = state.queue.order.rank(first)
        unheld = cache.nodes.alive & ~cache.nodes.only(*self._reserved_nodes(first))
        unit = replace(unit, within=unheld if unit.within is None else unheld & unit.within)
        usable = usable_nodes(unit, state.profile, cache)
        if places_for(unit.smallest, cache.nodes.allocatable)[usable].sum() < unit.needed:
            return verdict  # That is plain without a search, which takes long for a large gang.
        outcome = DryRun(unit, state, partial(VictimPolicy, cache, unit)).best()
        if outcome is None or not outcome.leaving:
            return verdict
        reservation = Reservation(unit.name, turn, last.lapses if last else 0)
        if last and last.backfill is not None and may_lend(unit, state):
            reservation.backfill = {pod for pod in last.backfill if pod.placed}
        reservation.claims = self._claims(unit, verdict, last)
        self._holds.reservation_of.update(dict.fromkeys(unit.members, reservation))
        hold(unit, outcome.assignments, Stage.RESERVED, state, once_gone=outcome.leaving)
        positions = {pod: pod.position for pod in outcome.assignments}
        self._note_progress(reservation, positions)
        return self._holding(unit, verdict, positions, reservation)

    def _claims(
        self, unit: SchedulingUnit, verdict: Verdict, last: Reservation | None
    ) -> dict[Quota | None, Amounts]:
        """Once a gang has lacked room to borrow, its demand under each limit that teams share."""
        quotas, quota = self._cache.quotas, self._state.admission.quota_of(unit.namespace)
        if not quota or not (verdict.reason == QUOTA_EXCEEDED or (last and last.claims)):
            return {}
        demand = quotas.demand_of(unit)
        limited = {key: size for key, size in demand.items() if key in quota.limited}
        return dict.fromkeys(quotas.scopes(unit.namespace)[1:], limited)

    def _still_stands(self, unit: SchedulingUnit, positions: dict[PodState, Position]) -> bool:
        """Whether the reserved nodes could still hold the unit, once they were empty."""
        if len(positions) != unit.needed or not unit.can_start_with(positions):
            return False
        allowed = {cls: self._state.compile(cls).allowed for cls in {pod.cls for pod in positions}}
        return self._min_resources_stand(unit, positions) and all(
            allowed[pod.cls][node] and self._could_hold(node, pod.node_demand)
            for pod, (node, _, _) in positions.items()
        )

    def _min_resources_stand(
        self, unit: SchedulingUnit, positions: dict[PodState, Position]
    ) -> bool:
        """Whether just the rest of `minResources` is held, on nodes that can still give it."""
        shares, wanted = _shares(positions), self._state.profile.checked(unit.min_resources)
        if not shares and not wanted:
            return True
        asked = total_demand(list(positions))
        hosts = self._cache.nodes.only(*(position.node for position in positions.values()))
        held, area = dict(asked), min_resources_area(unit, hosts, self._state.profile, self._cache)
        for node, share in shares.items():
            if not area[node] or not self._could_hold(node, share):
                return False
            add(held, share)
        return all(held.get(r, 0) == max(asked.get(r, 0), wanted.get(r, 0)) for r in held | wanted)

    def _could_hold(self, node: int, demand: Amounts) -> bool:
        return all(self._cache.nodes.allocatable(r)[node] >= n for r, n in demand.items())

    def _keep_or_lapse(
        self,
        unit: SchedulingUnit,
        verdict: Verdict,
        positions: dict[PodState, Position],
        reservation: Reservation,
    ) -> Verdict:
        now, reservation.claims = self._state.now, self._claims(unit, verdict, reservation)
        self._holds.reservation_of.update(dict.fromkeys(positions, reservation))
        with self._cache.savepoint() as savepoint:
            for pod, position in positions.items():
                self._cache.add(pod, *position)
            self._note_progress(reservation, positions)
            if not may_lend(unit, self._state):
                reservation.backfill = None
            elif reservation.backfill is None and now >= reservation.lapses_at:
                earliest = self._starving_from(unit) + self._rules.reserve_for_seconds
                reservation.backfill = started_ahead(reservation, earliest, self._state)
                self._reopen(positions)
            if now < reservation.lapses_at or reservation.backfill is not None:
                savepoint.keep()
                return self._holding(unit, verdict, positions, reservation)
        pause = self._rules.reserve_for_seconds * 2 ** min(reservation.lapses, _MOST_DOUBLINGS)
        reservation.lapses, reservation.again_at = reservation.lapses + 1, now + pause
        return replace(verdict, retry_at=reservation.again_at)

    def _reopen(self, positions: dict[PodState, Position]) -> None:
        """Offers the held room to the pods that wait, since more of them may now pass the hold."""
        for pod, position in positions.items():
            self._cache.note_left(pod, position)

    def _note_progress(self, reservation: Reservation, positions: dict[PodState, Position]) -> None:
        nodes, held = self._cache.nodes, list(_nodes_of(positions.values()))
        missing = 0.0
        demands = [*(pod.node_demand for pod in positions), *_shares(positions).values()]
        for resource in {resource for demand in demands for resource in demand}:
            size = nodes.allocatable(resource)[held].clip(1)
            missing += float(((nodes.used(resource)[held] - size).clip(0) / size).sum())
        if missing < reservation.missing:
            reservation.missing = missing
            reservation.lapses_at = self._state.now + self._rules.reserve_for_seconds

    def _holding(
        self,
        unit: SchedulingUnit,
        verdict: Verdict,
        positions: dict[PodState, Position],
        reservation: Reservation,
    ) -> Verdict:
        names, quotas = self._cache.nodes.names, self._cache.quotas
        quota = self._state.admission.quota_of(unit.namespace)
        was_guaranteed = reservation.guaranteed
        reservation.guaranteed = is_guaranteed(quotas, quota, quotas.demand_of(unit))
        if reservation.guaranteed:  # Another pod of its quota may take up the guarantee.
            verdict = verdict.waking_for_counts(ANY_QUOTA)
        elif was_guaranteed:
            self._reopen(positions)
        lent = reservation.backfill is not None
        where = tuple(names[node] for node in _nodes_of(positions.values()))
        return replace(
            verdict.waking_on(NODE_EVENTS),
            held_on=where,
            lent=lent,
            retry_at=verdict.retry_at if lent else reservation.lapses_at,
        )

    def _reserved_nodes(self, first: PodState) -> set[int]:
        """Nodes reserved for others. If passing a hold took it over, two units would swap it."""
        passed = {
            holder: self._holds.reservation_of[holder]
            for holder, position in self.passed.items()
            if position.stage is Stage.RESERVED
        }
        behind = set(self._state.queue.order.passed(first, set(passed.values()), starving=True))
        ahead = [self.passed[holder] for holder, held in passed.items() if held not in behind]
        in_force = [pod.position for pods in self._holds.reservations.values() for pod in pods]
        return _nodes_of(ahead + in_force)

    def _naming_other_holders(self, unit: SchedulingUnit, verdict: Verdict) -> Verdict:
        holders, in_force = [], self._holds.reservations
        if verdict.reason == UNSCHEDULABLE:
            holders = [
                reservation.owner
                for reservation, pods in in_force.items()
                if any(verdict.helpful[node] for pod in pods for node in nodes_held(pod.position))
            ]
        elif verdict.reason == QUOTA_EXCEEDED and self._cache.quotas.reserved:
            scopes = {short.quota for short in self._state.admission.shortfalls(unit)}
            holders = [each.owner for each in in_force if not scopes.isdisjoint(each.claims)]
        if not holders:
            return verdict
        return replace(verdict, held_for_others=RoomHeldForOthers(unit.namespace, tuple(holders)))


def _nodes_of(positions: Iterable[Position]) -> set[int]:
    return {node for position in positions for node in nodes_held(position)}


def _shares(positions: dict[PodState, Position]) -> dict[int, Amounts]:
    """What the holders carry of `minResources`, by node."""
    carried = (allocation_of(MinResourcesHold, each.allocations) for each in positions.values())
    return next((rest.by_node for rest in carried if rest), {})
