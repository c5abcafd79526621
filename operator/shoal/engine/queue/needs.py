"""What a parked unit waits for: the events that wake it at once, and the room that it must have."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from shoal.api.devices.charges import is_class_resource
from shoal.api.quantity import Amounts
from shoal.api.quotas import QUOTA_EXCEEDED, Quota
from shoal.api.reasons import UNSCHEDULABLE
from shoal.api.weights import Mode
from shoal.api.whole_cards import CHARGED_BY_NODE
from shoal.engine.cache.cache import Cache
from shoal.engine.cache.trackers.quotas import ANY_QUOTA
from shoal.engine.framework.explain import waking_for_any_rule
from shoal.engine.framework.plugin import NodePlugin
from shoal.engine.framework.profile import Profile, profile_for
from shoal.engine.framework.terms import NodeMask
from shoal.engine.model.arrays import Bools
from shoal.engine.model.events import LOCAL_EVENTS, ClusterEvent, EventKinds
from shoal.engine.model.facts import NoPreemption
from shoal.engine.model.pod import SYSTEM_CRITICAL, PodState, Stage
from shoal.engine.model.roles import still_needed
from shoal.engine.model.verdict import Verdict
from shoal.engine.queue.claims import Claim
from shoal.engine.queue.line import AmountRow, within
from shoal.engine.queue.room import UNLIMITED, Rights, Room

_NODE_CHANGES = ClusterEvent.NODE_LABELS | ClusterEvent.NODE_TAINTS
_SHAPES_COUNTED = 4


class OnNode(NamedTuple):
    """Room on some node: for a gang, for its least member."""

    resources: tuple[str, ...]
    rights: Rights
    barred: bytes | None
    """A bit for each node where room is of no use. None if only a new node could help."""

    def bars(self, node: int) -> bool:
        if (bits := self.barred) is None:
            return True
        return node >> 3 < len(bits) and bool(bits[node >> 3] >> (node & 7) & 1)


class InQuota(NamedTuple):
    """Room under the limit of the unit's quota, of an ancestor or, with None, of all quotas."""

    resources: tuple[str, ...]
    rights: Rights
    scope: Quota | None


class InGuarantee(NamedTuple):
    """Room within the `min` of the unit's quota or an ancestor, to reclaim or pass reservations."""

    resources: tuple[str, ...]
    scope: Quota


class AReservation(NamedTuple):
    """Another unit's reservation to end, so that a starving gang may have one."""

    resources: tuple[str, ...] = ()


Wanted = OnNode | InQuota | InGuarantee | AReservation


class GangNeed(NamedTuple):
    shapes: list[tuple[Amounts, int]]
    """Each a demand, and how many pods that large must have nodes."""
    topology_key: str


class Need(NamedTuple):
    wakes_on: EventKinds
    counts: frozenset[Hashable]
    room: list[tuple[Wanted, AmountRow]]
    """Any one of them is worth a turn."""
    rights: Rights
    gang: GangNeed | None = None


def need_of(
    members: list[PodState], verdict: Verdict, profile: Profile, cache: Cache, room: Room
) -> Need:
    """For a lone pod, or for a gang's waiting members."""
    gang = members[0].gang if verdict.gang else None
    needed = min(max(still_needed(gang, members), 1), len(members)) if gang else 1
    rights, wanted = _rights(members, verdict, profile, cache), list[tuple[Wanted, AmountRow]]()
    if verdict.reason == UNSCHEDULABLE and not gang and room.has_victims(rights):
        # A node is put down to the first rule that rejects it, but any may stop a preemption there.
        verdict = waking_for_any_rule(verdict, profile.compile(members[0].cls, cache))
    starving = verdict.reason in (UNSCHEDULABLE, QUOTA_EXCEEDED) and verdict.retry_at == math.inf
    if gang and starving and not any(pod.holding for pod in members):
        wanted.append((AReservation(), ()))
    kinds, counts = verdict.wakes_on, verdict.counts
    quota, closed = rights.quota, None
    plain = quota is not None and _quota_is_plain(members, verdict, rights, cache)
    if quota and plain and verdict.charges:
        closed, by_room_alone = _want_flavors(verdict, rights, profile, cache, room, wanted)
        if by_room_alone:
            counts -= {*quota.lineage(), None, ANY_QUOTA}
    elif quota and plain:
        names, claim = _least_claim(members, needed, quota.limited)
        if verdict.reason in (UNSCHEDULABLE, QUOTA_EXCEEDED):
            named = {name for each in quota.lineage() for name in each.min}
            for name, size in zip(*_least_claim(members, needed, named), strict=True):
                scopes = _mins_in_the_way(quota, name, size, room, exact=not gang)
                wanted += [(InGuarantee((name,), scope), (size,)) for scope in scopes]
        if verdict.reason != QUOTA_EXCEEDED:
            counts -= set(quota.lineage())
            if not (verdict.may_reclaim and verdict.held_on):  # A holder may lose its guarantee.
                counts -= {ANY_QUOTA}
        else:
            rules = profile.spec.plugins.capacity_scheduling
            for short in cache.quotas.shortfalls(
                quota, dict(zip(names, claim, strict=True)), rules
            ):
                if not within(claim, room.in_quota(short.quota, names, rights)):
                    wanted.append((InQuota(names, rights, short.quota), claim))
                    claims = frozenset(each for each in counts if isinstance(each, Claim))
                    return Need(ClusterEvent.NONE, claims, wanted, rights)
    if kinds & LOCAL_EVENTS:
        least = {} if verdict.any_room_helps else _least([pod.node_demand for pod in members])
        anywhere = gang and gang.min_resources and not gang.started
        barred = b"" if anywhere else _barred(members, kinds, closed, profile, cache)
        wanted.append((OnNode(tuple(least), rights, barred), tuple(least.values())))
    key = gang.required_topology if gang and not gang.started else ""
    together = GangNeed(_shapes(members, needed), key) if gang else None
    counts = counts if kinds & ClusterEvent.COUNT else frozenset()
    return Need(kinds & ~LOCAL_EVENTS & ~ClusterEvent.COUNT, counts, wanted, rights, together)


def _rights(members: list[PodState], verdict: Verdict, profile: Profile, cache: Cache) -> Rights:
    plugins, first = profile.spec.plugins, members[0]
    highest = max(pod.priority for pod in members)
    unbounded = highest >= SYSTEM_CRITICAL
    evicts = plugins.default_preemption.mode is not Mode.DISABLED and any(
        pod.stage is not Stage.NOMINATED and pod.pod.spec.preemption_policy != "Never"
        for pod in members
    )
    quotas = cache.quotas
    return Rights(
        math.inf if unbounded else highest,
        evicts,
        quotas.of(first.cls.namespace, plugins.capacity_scheduling),
        bool(plugins.capacity_scheduling.weight and quotas.tree.governing and not unbounded),
        verdict.may_reclaim,
        bool(first.gang and first.gang.started),
        lent=cache.holds.latest(members) if verdict.lent else None,
    )


def _quota_is_plain(
    members: list[PodState], verdict: Verdict, rights: Rights, cache: Cache
) -> bool:
    """Whether `Room` covers all that quotas mean to the unit. If not, any change wakes it."""
    return (
        rights.priority < math.inf
        and not verdict.kept_for
        and verdict.preemption is not NoPreemption.WOULD_BE_RECLAIMED
        and not any(
            pod.stage is Stage.NOMINATED
            or pod.gang in cache.kept.rooms
            or (not verdict.charges and cache.quotas.steers(pod))
            or pod.cls.scheduler_name != members[0].cls.scheduler_name
            # The memory of whole cards depends on the node.
            or (pod.request.whole_cards and not cache.quotas.tree.named.isdisjoint(CHARGED_BY_NODE))
            # A claim that is shared, or that has lost its pods, is in no pod's demand.
            or (pod.cls.has_claims and any(map(is_class_resource, cache.quotas.tree.named)))
            for pod in members
        )
    )


def _want_flavors(
    verdict: Verdict,
    rights: Rights,
    profile: Profile,
    cache: Cache,
    room: Room,
    wanted: list[tuple[Wanted, AmountRow]],
) -> tuple[Bools, bool]:
    """Adds to `wanted` the room in its quota that a steered unit lacks, flavor by flavor.

    Gives the nodes that are of no use until there is such room, and whether that covers all of the
    limits that the unit has met.
    """
    quota, rules = rights.quota, profile.spec.plugins.capacity_scheduling
    assert quota
    closed, reachable, covered = cache.nodes.only(), cache.nodes.only(), True
    sizes: dict[Wanted, int] = {}
    for charge, nodes in verdict.charges:
        found: list[tuple[Wanted, int]] = [
            (InGuarantee((key,), scope), size)
            for key, size in charge.items()
            if size and key in quota.limited
            for scope in _mins_in_the_way(quota, key, size, room, exact=True)
        ]
        shortfalls = list(cache.quotas.shortfalls(quota, charge, rules))
        for short in shortfalls:
            if room.in_quota(short.quota, (short.resource,), rights) < [short.asked]:
                found.append((InQuota((short.resource,), rights, short.quota), short.asked))
                closed[nodes.nonzero()] = True
                break
        else:
            reachable[nodes.nonzero()], covered = True, covered and not shortfalls
        for each, size in found:
            sizes[each] = min(size, sizes.get(each, UNLIMITED))
    wanted += [(each, (size,)) for each, size in sizes.items()]
    return closed & ~reachable, covered


def _mins_in_the_way(quota: Quota, name: str, size: int, room: Room, *, exact: bool) -> list[Quota]:
    """The quotas whose using less of a resource could bring a claim within their `min`.

    Unless the size is `exact`, it is only the least that the unit may ask for.
    """
    naming = [each for each in quota.lineage() if name in each.all_min]
    passed = [each for each in naming if room.below_min(each, (name,)) < [size]]
    if naming[:1] == passed[:1]:  # No ancestor's `min` serves a team that is past its own.
        return passed[:1]
    return passed if exact else naming


def _least_claim(
    members: list[PodState], needed: int, named: Iterable[str]
) -> tuple[tuple[str, ...], AmountRow]:
    """The least that so many of the members count for in a quota."""
    asked = {name for pod in members for name in pod.demand}
    names = sorted(asked.intersection(named).difference(CHARGED_BY_NODE))
    claim = {
        name: min(sum(sorted(pod.demand.get(name, 0) for pod in members)[:needed]), UNLIMITED)
        for name in names
    }
    claim = {name: size for name, size in claim.items() if size}
    return tuple(claim), tuple(claim.values())


def _least(demands: list[Amounts]) -> Amounts:
    least = {name: min(demand.get(name, 0) for demand in demands) for name in demands[0]}
    return {name: size for name, size in least.items() if size}


def _shapes(members: list[PodState], needed: int) -> list[tuple[Amounts, int]]:
    demands = [pod.node_demand for pod in members]
    alike = Counter(tuple(demand.items()) for demand in demands).most_common(_SHAPES_COUNTED)
    spare = len(members) - needed
    shapes = [(_least([dict(shape)]), count - spare) for shape, count in alike if count > spare]
    if len(alike) > 1:
        shapes.append((_least(demands), needed))
    return shapes


def _barred(
    members: list[PodState], kinds: EventKinds, closed: Bools | None, profile: Profile, cache: Cache
) -> bytes | None:
    """The nodes that no member may use, by rules that cannot change without waking the unit."""
    if not kinds & ClusterEvent.ROOM_FREED:
        return None
    if not kinds & _NODE_CHANGES:
        return b""
    usable = cache.nodes.only()
    for cls in {pod.cls for pod in members}:
        allowed = cache.nodes.alive.copy()
        for plugin in (profile_for(cls.scheduler_name, profile.peers) or profile).plugins:
            if isinstance(plugin, NodePlugin) and plugin.wakes_on & kinds & _NODE_CHANGES:
                for term in plugin.compile(cls, cache):
                    if isinstance(term, NodeMask):
                        allowed &= term.allowed
        usable |= allowed
        if np.count_nonzero(usable) == len(cache.nodes):
            break
    if closed is not None:
        usable &= ~closed
    return np.packbits(cache.nodes.alive & ~usable, bitorder="little").tobytes().rstrip(b"\0")
