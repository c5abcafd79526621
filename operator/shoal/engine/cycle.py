"""One scheduling cycle: gives each unit of a batch, in turn, its nodes or a verdict.

The steps: take a unit, admit it, allocate nodes to it; failing that, requeue broken gangs,
preempt, consolidate or reserve; commit.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, takewhile

from shoal.api.quotas import QUOTA_EXCEEDED
from shoal.engine.actions.allocate.levels import domains_of, has_preferences
from shoal.engine.actions.allocate.members import MemberSearch
from shoal.engine.actions.commit import commit, park
from shoal.engine.actions.consolidate.consolidator import Consolidator
from shoal.engine.actions.failures import Failures
from shoal.engine.actions.gang_attempts import commit_gang, park_gang, resume_attempt
from shoal.engine.actions.hold import own_holds_removed
from shoal.engine.actions.keep_room import RoomKeeper, naming_kept_room
from shoal.engine.actions.pass_holds import HoldPolicy
from shoal.engine.actions.preempt.preemptor import Preemptor
from shoal.engine.actions.requeue.requeuer import Requeuer
from shoal.engine.actions.reserve import Reserver
from shoal.engine.actions.resume import doubting_if_stale, pause_search, resume_search
from shoal.engine.actions.state import CycleState
from shoal.engine.actions.steer import Steering
from shoal.engine.actions.take import like_pods_first, take_gang, take_like, take_run
from shoal.engine.model.arrays import Bools
from shoal.engine.model.gang import Gang
from shoal.engine.model.plan import GangBind, Plan
from shoal.engine.model.pod import PodState, Stage
from shoal.engine.model.progress import SearchPausedError
from shoal.engine.model.unit import SchedulingUnit
from shoal.engine.model.verdict import Verdict
from shoal.engine.model.work import BATCH_WORK

# A smaller batch is placed over the whole cluster, which is cheap enough and finds the best node.
POOLED_ABOVE = 100
_MOST_EXTRA_MEMBERS_A_TURN = 1024
_MANY = 8


class Cycle:
    """A Cycle schedules one batch: pods of one profile and, unless it is a forecast, one priority.

    A forecast's order assumes that each pod is placed, so it ends with the first that is not.
    """

    def __init__(self, batch: Sequence[PodState], state: CycleState) -> None:
        self._batch, self._state = dict.fromkeys(batch), state
        self._pooled = state.profile.spec.pooling.enabled and len(batch) > POOLED_ABOVE
        self._forecast = state.queue.is_forecast
        self._holds = HoldPolicy(state)
        self._preemptor, self._reserver = Preemptor(state), Reserver(state)
        self._consolidator, self._requeuer = Consolidator(state), Requeuer(state)
        self._keeper = RoomKeeper(state.cache, state.profile.peers, state.now)

    def run(self) -> Plan:
        batch, state = self._batch, self._state
        taken, began = list(batch), state.cache.work.done
        state.cache.work.begin_batch()
        state.admission.prepare(batch)
        while batch and not state.cache.work.spent:
            head = next(iter(batch))
            if head.lone or not head.gang:
                run = take_run(batch, self._holds)
                with self._passing_holds(SchedulingUnit([head]), run):
                    last = run[: self._schedule_run(run, pooled=self._pooled)]
                for pod in last:
                    del batch[pod]
            elif unit := take_gang(head.gang, batch, state):
                with self._passing_holds(unit, unit.members, head.gang):
                    if unit.needed:
                        resume_attempt(unit, head.gang, state)
                        self._schedule(unit)
                    else:
                        state.cache.broken.discard(head.gang)
                        self._schedule_extra_members(unit, head.gang)
                last = unit.members
            else:
                last = [head]
            if self._forecast and not all(pod.placed for pod in last):
                break
        for pod in batch:
            state.queue.activate(pod, "BatchEnded")
        served, work = [pod for pod in taken if pod not in batch], state.cache.work.done - began
        state.queue.note_batch(served, len(state.plan.placements), work, state.now)
        return state.plan

    def _schedule(self, unit: SchedulingUnit) -> Verdict | None:
        """The steps, for a gang and a lone pod alike. Gives the verdict if the unit is parked."""
        state = self._state
        if self._forecast:  # The last search may have been for another priority.
            self._preemptor.forget_search()
        resume_search(unit, state)
        with (
            state.cache.claim_uses.kept_for(unit.members),
            own_holds_removed(unit, state.cache) as held,
            Steering(unit, held, state) as steering,
        ):
            try:
                verdict = steering.allocate()
                if verdict:
                    kept = self._consolidator.keep_nomination(unit, verdict, held)
                    kept = kept or self._requeuer.make_room(
                        unit, verdict, held, self._reserver.passed
                    )
                    verdict = kept or steering.preempt(verdict, self._preemptor.preempt)
                if verdict:
                    passed = self._reserver.passed.values()
                    verdict = self._consolidator.consolidate(steering.unit, verdict, passed)
                    verdict = self._reserver.reserve(steering.unit, verdict, steering.held)
                    verdict = naming_kept_room(unit, verdict, state.cache)
                    verdict = doubting_if_stale(unit, steering.explained(verdict), state)
            except SearchPausedError:
                self._preemptor.forget_search()
                pause_search(unit, held, state)
                return None
            self._commit(unit, self._requeuer.note(unit, verdict))
        return verdict

    def _commit(self, unit: SchedulingUnit, verdict: Verdict | None) -> None:
        if unit.gang and verdict:
            park_gang(unit, unit.gang, verdict, self._state)
        elif unit.gang:
            commit_gang(unit, unit.gang, self._state)
        elif verdict:
            park(unit.members, verdict, self._state)
        else:
            commit(unit.members, self._state)

    def _schedule_run(
        self, pods: list[PodState], *, pooled: bool = False, within: Bools | None = None
    ) -> int:
        """The fast path: lone pods that simply fit are placed together, and the rest one by one.

        Says how many have had their turn, and moves those to the front of `pods`. It stops once
        room is reserved, which holds the rest.
        """
        state, done, fitting = self._state, 0, not pods[0].holding
        failures, doubtful = Failures(state), False
        while done < len(pods):
            if fitting:
                failures.clear()
                left = pods[done:]
                placed = state.placer.fill(
                    left, within=within, pooled=pooled, doubtful=doubtful, bounded=True
                )
                commit(left[:placed], state)
                if (done := done + placed) == len(pods) or (placed and state.cache.work.spent):
                    break
            pod = pods[done]
            if verdict := failures.verdict_for(pod):
                park([pod], verdict, state)
            else:
                verdict = self._schedule(SchedulingUnit([pod], within=within))
            done, alike = done + 1, []
            void = self._forecast and pod.lone and not pod.placed
            if verdict and not pod.holding and pod not in state.cache.holds.reservation_of:
                failures.add(pod, verdict)
                if void or verdict.reason == QUOTA_EXCEEDED:  # No pod in between can make room.
                    pods[done:] = like_pods_first(pod, pods[done:])
                if alike := list(takewhile(pod.is_like, islice(pods, done, None))):
                    park(alike, verdict, state)  # They would fare the same.
                done += len(alike)
                if void:
                    park(take_like(pod, state.queue), verdict, state)
            else:
                failures.clear()
            if void or pod.stage is Stage.RESERVED or state.cache.work.spent:
                break
            # A quota that has turned many pods away at once says nothing about the rest.
            cleared = bool(verdict and verdict.reason == QUOTA_EXCEEDED and len(alike) >= _MANY)
            fitting, doubtful = cleared or not verdict, doubtful or not cleared
        return done

    def _schedule_extra_members(self, unit: SchedulingUnit, gang: Gang) -> None:
        """Members beyond the minimum bind as room allows, and each may preempt on its own."""
        state, within = self._state, unit.within
        members, work = unit.members[:_MOST_EXTRA_MEMBERS_A_TURN], BATCH_WORK
        if free := [pod for pod in members if not pod.holding]:
            resume_search(unit, state)
            try:
                assigned = MemberSearch(replace(unit, members=free, needed=1), state).assign()
            except SearchPausedError:
                pause_search(unit, None, state)
                return
            commit(assigned, state, GangBind(gang.group, gang.timeout, together=False))
            if assigned and has_preferences(unit, state.cache.nodes):
                work = 0  # The next turn seeks the nearest room for the rest.
        if unit.topology_key:
            within = domains_of(gang, unit.topology_key, state.cache.nodes)
        left = sorted((pod for pod in members if not pod.placed), key=lambda p: not p.holding)
        until = state.cache.work.done + work
        while left and state.cache.work.done < until:
            run = left[:1] if left[0].holding else left
            left = left[self._schedule_run(run, within=within) :]
        for pod in left + unit.members[len(members) :]:
            state.queue.activate(pod, "BatchEnded")
        gang.turn_cut_short = any(map(state.queue.is_active, unit.members))

    @contextmanager
    def _passing_holds(
        self, unit: SchedulingUnit, pods: list[PodState], gang: Gang | None = None
    ) -> Iterator[None]:
        """Removes the holds that the unit may pass, while these pods have their turn.

        Afterwards, the room that their `gang` keeps, and any that they took, is worked out again.
        """
        keeping = [gang] if gang else []
        if not (holders := self._holds.passed_by(unit)):
            yield
            self._keeper.review(keeping)
            return
        passed = self._reserver.passed = {holder: holder.position for holder in holders}
        self._preemptor.forget_search()
        with self._state.cache.savepoint() as savepoint:
            savepoint.remove(holders)
            yield
            savepoint.restore(holders)
            savepoint.keep()
        self._reserver.passed = {}
        self._preemptor.forget_search()
        stand_ins = self._state.cache.consolidations.stand_ins
        for holder in self._holds.settle(passed, pods):
            if kept_for := self._state.cache.kept.stand_ins.get(holder):
                keeping.append(kept_for)
            elif holder not in self._batch and holder not in stand_ins:
                self._state.queue.activate(holder, "NominationOutranked")
        self._keeper.review(dict.fromkeys(keeping))
