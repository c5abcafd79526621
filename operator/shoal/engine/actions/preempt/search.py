"""Finds the node where a pod costs the fewest and least important evictions."""

import heapq
from collections.abc import Hashable, Iterable
from functools import partial
from typing import NamedTuple

from shoal.api import gpu
from shoal.api.quantity import Amounts
from shoal.engine.actions.preempt.bounds import Bounds
from shoal.engine.actions.preempt.claim_holders import ClaimHolders, is_short_of_devices
from shoal.engine.actions.preempt.cost import FREE, EvictionCost, overlap
from shoal.engine.actions.preempt.policy import VictimPolicy
from shoal.engine.actions.preempt.victims import pick
from shoal.engine.cache.cache import Cache
from shoal.engine.cache.placed_pods import newest_first
from shoal.engine.cache.undo import Savepoint
from shoal.engine.framework.profile import Profile
from shoal.engine.framework.program import Program
from shoal.engine.framework.terms import CountKind
from shoal.engine.model.arrays import Bools
from shoal.engine.model.pod import PodState
from shoal.engine.model.progress import SearchProgress

# Where the bounds cannot tell nodes apart, the best of this many workable ones is taken.
_MOST_COMPARED = 32
# After a pause a gang's members are all assigned again, so a few failures must not cause one.
_FAILURES_BEFORE_PAUSING = 16
_WORK_A_NODE, _WORK_A_RESIDENT = 30, 5


class NodeCandidate(NamedTuple):
    cost: EvictionCost
    node: int
    victims: list[PodState]
    awaited: list[PodState]
    """Pods that are already terminating or being evicted, and whose room is counted on."""


class NodeSearch:
    """One search can serve several like pods, if `changed` is told which nodes have changed."""

    def __init__(
        self, pod: PodState, profile: Profile, policy: VictimPolicy, within: Bools
    ) -> None:
        self.pod, self._profile, self.policy, self._within = pod, profile, policy, within
        self._cache = policy.cache
        self.bounds = Bounds(profile.compile(pod.cls, self._cache), pod, policy, within)
        self.is_loose = False
        """The bounds have been too low to end a search. It then learns the nodes' real costs, and
        so serves later pods much quicker than a new search would."""
        self._untried = self.bounds.in_order()
        self._next: list[tuple[EvictionCost, int]] = []
        self._advance()

    def serves(self, pod: PodState) -> bool:
        return pod.fits_like(self.pod)

    def changed(self, nodes: Iterable[int]) -> None:
        for node in set(nodes):
            if self._within[node]:
                heapq.heappush(self._next, (FREE, node))

    def best(self, pod: PodState, progress: SearchProgress, step: Hashable) -> NodeCandidate | None:
        """Pauses if many nodes fail by a rule that the bounds do not see, such as a GPU share's.

        `step` tells this call from the others of the unit's turn, and is the same in each turn.
        """
        failures = 0
        found: dict[int, NodeCandidate] = {}
        best: NodeCandidate | None = None
        while self._next and len(found) < _MOST_COMPARED:
            if best and best.cost <= self._next[0][0]:
                break
            floor, node = heapq.heappop(self._next)
            self._advance()
            if node in found:
                continue
            trial = partial(
                room_on, node, pod, self._profile, self.policy, floor, self.bounds.holders
            )
            may_pause = pod.lone or failures >= _FAILURES_BEFORE_PAUSING
            if room := progress.attempt((step, node), trial) if may_pause else trial():
                found[node] = room
                best = room if best is None or room.cost < best.cost else best
            else:
                failures += 1
        self.is_loose |= len(found) == _MOST_COMPARED
        for room in found.values():
            heapq.heappush(self._next, (room.cost, room.node))
        return best

    def _advance(self) -> None:
        if following := next(self._untried, None):
            heapq.heappush(self._next, following)


class _Fit:
    """Whether a pod fits on a node, while pods are taken off it and put back."""

    def __init__(
        self, pod: PodState, node: int, profile: Profile, cache: Cache, devices: Amounts
    ) -> None:
        self._devices = devices
        self._pod, self._node, self._profile, self._cache = pod, node, profile, cache
        nodes = cache.nodes
        self._limits = [
            (resource, nodes.used(resource), int(nodes.allocatable(resource)[node]) - size)
            for resource, size in pod.node_demand.items()
        ]
        self._program: Program | None = None

    def compile(self) -> Program:
        """Call it before any pod is taken off: the program then has the rules of all of them."""
        program = self._profile.compiler(self._cache)(self._pod.cls)
        stale = any(mask.relieved_by_eviction or mask.pod_counts for mask in program.masks)
        self._program = None if stale or program.alone or program.refusal else program
        return program

    def shortfall(self) -> Amounts:
        node = self._node
        short = {r: int(used[node]) - most for r, used, most in self._limits if used[node] > most}
        return self._cache.hami.shortfall(self._pod, node) | short

    def lacks(self) -> Amounts:
        """The shortfall, with what no card has room for and the devices that claims cannot get."""
        lacking = self.shortfall()
        if gpu.SHARE_RESOURCES.isdisjoint(lacking):
            lacking |= self._cache.gpus.lacks(self._pod, self._node)
        if not self._devices:
            return lacking
        program = self._program or self._profile.compile(self._pod.cls, self._cache)
        short = is_short_of_devices(program, self._pod, self._node)
        return (self._devices if short else {}) | lacking

    def __call__(self) -> bool:
        for _, used, most in self._limits:
            if used[self._node] > most:
                return False
        program = self._program or self._profile.compile(self._pod.cls, self._cache)
        return program.admits(self._pod, self._node)


def room_on(
    node: int,
    pod: PodState,
    profile: Profile,
    policy: VictimPolicy,
    floor: EvictionCost = FREE,
    holders: ClaimHolders | None = None,
) -> NodeCandidate | None:
    """The victims that the pod needs on this node. None if no eviction makes it fit.

    `floor` is a cost that no choice of victims here can beat.
    """
    cache, holders = policy.cache, holders or ClaimHolders(pod, policy)
    fits = _Fit(pod, node, profile, cache, holders.wanted)
    residents = [resident for resident in cache.nodes.residents[node] if resident.placed]
    residents += holders.elsewhere(node, residents)
    cache.work.charge(_WORK_A_NODE + _WORK_A_RESIDENT * len(residents))
    going = [resident for resident in residents if policy.is_going(resident)]
    candidates = [r for r in residents if policy.is_candidate(r) and not policy.is_going(r)]
    for resource, lacking in fits.shortfall().items():
        if sum(other.demand.get(resource, 0) for other in going + candidates) < lacking:
            return None
    program = fits.compile()
    with cache.savepoint() as savepoint:
        savepoint.remove(going)
        if going and fits():
            return NodeCandidate(FREE, node, [], going)
        candidates = newest_first(candidates)
        victims = pick(candidates, fits, fits.lacks, policy)
        if not victims and (partners := _partners(candidates, program)):
            candidates.remove(max(partners, key=policy.importance_of))
            victims = pick(candidates, fits, fits.lacks, policy)
        if len(victims) > 1 and policy.cost(victims) > floor:
            # The newest go first, but not if that takes more pods than the largest would.
            wanted = fits.lacks() or pod.node_demand
            by_size = sorted(candidates, key=lambda other: overlap(other, wanted), reverse=True)
            if by_size != candidates or policy.work:
                largest = pick(by_size, fits, fits.lacks, policy, wanted)
                victims = min(victims, largest or victims, key=policy.cost)
    return NodeCandidate(policy.cost(victims), node, victims, going) if victims else None


def take_again(
    room: NodeCandidate, pod: PodState, profile: Profile, policy: VictimPolicy, savepoint: Savepoint
) -> bool:
    """Removes the pods of a room that was found earlier, if the policy still gives just those.

    They must break no more budgets or gangs than they did then, and own no more pods.
    """
    policy.cache.work.charge(_WORK_A_NODE)
    if not all(each.placed and policy.is_going(each) for each in room.awaited):
        return False
    if not all(each.staying and policy.is_candidate(each) for each in room.victims):
        return False
    now, then = policy.cost(room.victims), room.cost
    if now.violations > then.violations or now.gangs > then.gangs or now.victims > then.victims:
        return False
    fits = _Fit(pod, room.node, profile, policy.cache, ClaimHolders(pod, policy).wanted)
    savepoint.remove(taken := list(room.awaited))
    nearest_first = sorted(room.victims, key=lambda each: each.node != room.node)
    for group in policy.in_eviction_order(nearest_first, fits.lacks):
        if fits():  # The rest are no longer needed, as when their gang can now spare a member.
            break
        savepoint.remove(group)
        taken += group
    if not (same := set(taken) == {*room.victims, *room.awaited}):
        savepoint.restore(taken)
    return same


def _partners(candidates: list[PodState], program: Program) -> list[PodState]:
    """The candidates that the preemptor has required affinity to. One may have to stay."""
    wanted = [
        term.pod_count.classes for term, _ in program.counters if term.rule is CountKind.FLOOR
    ]
    return [other for other in candidates if any(other.cls in classes for classes in wanted)]
