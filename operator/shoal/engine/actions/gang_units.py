"""Makes a scheduling unit of a gang's waiting members."""

import functools

from shoal.api.errors import ShoalError
from shoal.api.limits import GANG_MINIMUM
from shoal.api.quantity import amounts
from shoal.api.topology import topology_terms
from shoal.engine.actions.allocate.levels import set_topology
from shoal.engine.cache.cache import Cache
from shoal.engine.framework.profile import Profile
from shoal.engine.model import facts
from shoal.engine.model.gang import Gang
from shoal.engine.model.heads import heads_of, needed_heads
from shoal.engine.model.pod import PodState
from shoal.engine.model.roles import RoleNeed, beside_heads, role_needs, still_needed
from shoal.engine.model.unit import SchedulingUnit
from shoal.engine.model.wording import Audience, worded


class GangNotReadyError(ShoalError):
    def __init__(self, cause: facts.GangNotReady) -> None:
        super().__init__(worded(cause, Audience.ADMIN))
        self.cause = cause


def unit_of_gang(
    gang: Gang, waiting: list[PodState], profile: Profile, cache: Cache
) -> SchedulingUnit:
    """Raises GangNotReadyError if the gang is not all there."""
    if gang.minimum > GANG_MINIMUM.most:
        raise GangNotReadyError(facts.MinimumTooLarge(gang.key, gang.minimum))
    if missing := gang.missing_terms:
        raise GangNotReadyError(missing)
    if (topology := topology_terms(gang.annotation)).refusal:
        raise GangNotReadyError(facts.TopologyRefused(gang.key, topology.refusal))
    nodes = cache.nodes
    cache.work.charge(len(gang.members) / 2)
    counted = gang.counted(waiting)
    roles = role_needs(gang, waiting)
    _check_roles(gang, roles, waiting)
    if (present := counted + len(waiting)) < gang.minimum:
        absent = _left_out(gang, waiting)
        raise GangNotReadyError(facts.TooFewMembers(gang.key, gang.minimum, present, absent))
    largest = {r: int(nodes.allocatable(r).max(initial=0)) or 1 for r in nodes.offered()}

    @functools.cache
    def size(*demand: tuple[str, int]) -> list[float]:
        shares = (n / largest.get(r, 1) for r, n in demand if r != "pods")
        return sorted(shares, reverse=True)

    cache.work.charge(12 * len(waiting))  # Sorting them, and queueing them again.
    members = sorted(waiting, key=lambda pod: (pod.failures, pod.name))
    members.sort(key=lambda pod: size(*pod.demand.items()), reverse=True)
    unit = SchedulingUnit(members, still_needed(gang, waiting), gang, roles=roles)
    heads = heads_of(gang)
    if unit.needed:
        unit.heads = frozenset(heads.intersection(waiting))
        required = needed_heads(gang, heads)
        _check_heads(gang, required - unit.heads)
        if roles and unit.heads:  # The roles' minimums may leave no place for the heads.
            every = required and not counted
            least = len(unit.heads) if every else 1
            unit.needed = max(unit.needed, beside_heads(roles, unit.heads) + least)
    else:
        members.sort(key=lambda pod: pod not in heads)
    set_topology(unit, topology, profile, nodes)
    if gang.min_resources and not counted:
        try:
            unit.min_resources = amounts(gang.min_resources)
        except ShoalError as error:
            raise GangNotReadyError(facts.MinResourcesUnreadable(gang.key, str(error))) from None
    if (network := profile.spec.plugins.network_overhead).weight:
        unit.arrange = lambda pods: cache.network.dependencies_first(pods, network.namespaces)
    return unit


def _check_roles(gang: Gang, roles: tuple[RoleNeed, ...], waiting: list[PodState]) -> None:
    for role, members, needed in roles:
        if (missing := needed - len(members)) > 0:
            minimum, absent = gang.min_roles[role], _left_out(gang, waiting, role)
            short = facts.TooFewMembers(gang.key, minimum, minimum - missing, absent, role)
            raise GangNotReadyError(short)


def _check_heads(gang: Gang, not_waiting: set[PodState]) -> None:
    absent = [pod for pod in not_waiting if not pod.placed]
    if head := min(absent, key=lambda pod: pod.name, default=None):
        raise GangNotReadyError(facts.HeadAbsent(gang.key, _absent(head)))


def _left_out(gang: Gang, waiting: list[PodState], role: str = "") -> facts.AbsentMember | None:
    """Names a member that exists and does not count, which would make the number a puzzle."""
    queued = set(waiting)
    idle = [pod for pod in gang.members if not (pod in queued or pod.placed or pod.terminating)]
    idle = [pod for pod in idle if not role or gang.role_of(pod) == role]
    schedulers = {pod.cls.scheduler_name for pod in waiting} if idle else set()
    for pod in sorted(idle, key=lambda pod: pod.name):
        if pod.pod.spec.scheduling_gates or pod.cls.scheduler_name not in schedulers:
            return _absent(pod)
    return None


def _absent(pod: PodState) -> facts.AbsentMember:
    gated = pod.pod.spec.scheduling_gates
    return facts.AbsentMember(pod.name, None if gated else pod.cls.scheduler_name)
