"""Whom a party may evict, in what order, and what each eviction costs."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from shoal.api.quotas import Quota
from shoal.engine.arrays import Bools, Floats
from shoal.engine.ledger import Ledger
from shoal.engine.party import Party
from shoal.engine.pods import PodState
from shoal.engine.preemption.reclaim import SYSTEM_CRITICAL, Reclaim
from shoal.engine.profile import Profile
from shoal.engine.roster import positions

Lacks = Callable[[], Collection[str]]
"""The resources that the preemptor is short of, as things now stand."""


class Cost(NamedTuple):
    """Compared in this order: as kube-scheduler compares nodes, but sparing gangs."""

    violations: int
    """Victims that break a disruption budget, or that could not be evicted before."""
    highest: float
    gangs: int
    """Those that go whole."""
    victims: int
    total: float


FREE = Cost(0, -float("inf"), 0, 0, 0)


class Rights:
    """The columns are the roster's. As it stands, it lets a party outwait any pod that will end."""

    evicts = False
    reclaim: Reclaim | None = None

    def __init__(self, ledger: Ledger, party: Party) -> None:
        roster = ledger.roster
        roster.refresh()
        self.ledger = ledger
        self.prey: Bools = (roster.node >= 0) & ~roster.lasting
        if party.gang:
            self.prey &= roster.gang != id(party.gang)
        self.importance: Floats = np.zeros(len(self.prey))
        self.toll: Floats = np.zeros(len(self.prey))
        """For a member of a gang with none to spare, the size of that gang."""

    def importance_of(self, pod: PodState) -> float:
        return float(self.importance[self.ledger.roster.rows[pod]])

    def is_prey(self, pod: PodState) -> bool:
        row = self.ledger.roster.rows.get(pod, len(self.prey))
        return row < len(self.prey) and bool(self.prey[row])

    def is_going(self, pod: PodState) -> bool:
        """Whether its room can be counted on with no further eviction."""
        return pod.leaving or (pod.terminating and self.is_prey(pod))

    def in_turn(self, prey: list[PodState], lacks: Lacks) -> Iterator[list[PodState]]:
        """What to take next. The caller lifts each lot before it asks for another."""
        return ([pod] for pod in prey)

    def lots(self, lifted: Sequence[PodState]) -> list[list[PodState]]:
        """The lifted victims, in the lots in which they could be spared."""
        return [[pod] for pod in lifted]

    def cost(self, victims: Sequence[PodState]) -> Cost:
        return Cost(0, 0, 0, len(victims), 0) if victims else FREE


class EvictionRights(Rights):
    """Lower priorities of the party's own quota, and borrowers if `reclaim` is given."""

    evicts = True

    def __init__(
        self, ledger: Ledger, party: Party, profile: Profile, reclaim: Reclaim | None
    ) -> None:
        super().__init__(ledger, party)
        roster, plugins = ledger.roster, profile.spec.plugins
        self._spares_gangs = bool(plugins.coscheduling.weight)
        self.importance = roster.priority.astype(float)
        priority = party.priority
        if self._spares_gangs:
            self._weigh_gangs()
            # A member beyond the minimum comes as a party of its own, but is no less a member.
            if gang := party.members[0].gang:
                priority = min(pod.priority for pod in gang.members if not pod.terminating)
        others = (roster.node >= 0) & (roster.gang != id(party.gang) if party.gang else True)
        self.prey = others & (self.importance < priority)
        governing = ledger.quotas.tree.governing if plugins.capacity_scheduling.weight else {}
        if governing and priority < SYSTEM_CRITICAL:
            own = governing.get(party.namespace)
            ours = [hash(name) for name, quota in governing.items() if own in (quota, None)]
            self.prey &= (positions(roster.namespace, ours) >= 0) == (own is not None)
            if reclaim:
                self.reclaim = reclaim
                borrowed, discount = reclaim.borrowed(self.importance)
                self.prey |= others & borrowed
                self.importance -= discount

    def _weigh_gangs(self) -> None:
        """A gang's members are all as important as the most important of them."""
        gangs = [
            gang for gang in self.ledger.gangs.by_key.values() if gang.standing and gang.defined
        ]
        if not gangs:
            return
        roster = self.ledger.roster
        which = positions(roster.gang, [id(gang) for gang in gangs])
        rows = np.flatnonzero((which >= 0) & (roster.node >= 0))
        highest = np.full(len(gangs), -np.inf)
        np.maximum.at(highest, which[rows], self.importance[rows])
        for index, gang in enumerate(gangs):
            if len(gang.members) > gang.standing:
                highest[index] = max(pod.priority for pod in gang.members)
        self.importance[rows] = highest[which[rows]]
        self.toll[rows] = np.array([g.standing * (g.spare <= 0) for g in gangs])[which[rows]]

    def in_turn(self, prey: list[PodState], lacks: Lacks) -> Iterator[list[PodState]]:
        prey = sorted(prey, key=self.importance_of)
        guarded, stuck = set(self.ledger.budgets.violators(prey)), self.ledger.roster.stuck
        breaking = self._beyond_spares(prey)

        def reluctance(pod: PodState) -> tuple[bool, bool]:
            return pod in stuck, pod in guarded

        prey.sort(key=lambda pod: (reluctance(pod), self.importance_of(pod), pod in breaking))
        for _, tier in groupby(prey, key=reluctance):
            for victim in self._borrowers_first(list(tier), lacks):
                if victim.placed:
                    yield self._lot_of(victim)

    def lots(self, lifted: Sequence[PodState]) -> list[list[PodState]]:
        lots: dict[object, list[PodState]] = {}
        for pod in lifted:
            whole = pod.gang and self._in_gang(pod) and not pod.gang.standing
            lots.setdefault(pod.gang if whole else pod, []).append(pod)
        return list(lots.values())

    def cost(self, victims: Sequence[PodState]) -> Cost:
        """They must be in place."""
        if not victims:
            return FREE
        weights = [self.importance_of(pod) for pod in victims]
        violations = len(self.ledger.budgets.violators(victims))
        violations += len(self.ledger.roster.stuck.intersection(victims))
        gangs = len({pod.gang for pod in self._beyond_spares(victims)})
        return Cost(violations, max(weights), gangs, len(victims), sum(weights))

    def _lot_of(self, victim: PodState) -> list[PodState]:
        gang = victim.gang if self._in_gang(victim) else None
        return gang.standing_members() if gang and gang.spare <= 0 else [victim]

    def _in_gang(self, pod: PodState) -> bool:
        return self._spares_gangs and pod.gang is not None and pod.gang.defined

    def _beyond_spares(self, pods: Sequence[PodState]) -> set[PodState]:
        """Those whose gang would fall below its minimum, if they went in this order."""
        taken, beyond = Counter[object](), set()
        for pod in pods:
            if pod.gang and self._in_gang(pod):
                taken[pod.gang] += 1
                if taken[pod.gang] > pod.gang.spare:
                    beyond.add(pod)
        return beyond

    def _borrowers_first(self, prey: list[PodState], lacks: Lacks) -> Iterator[PodState]:
        if not self.reclaim:
            yield from prey
            return
        lines: dict[Quota, deque[PodState]] = {}
        for pod in prey:
            lines.setdefault(self.ledger.quotas.tree.governing[pod.cls.namespace], deque()).append(
                pod
            )
        own = lines.pop(self.reclaim.quota, deque())
        while lines and (victim := self.reclaim.next_victim(lines, lacks(), self._lot_of)):
            yield victim
        yield from own
