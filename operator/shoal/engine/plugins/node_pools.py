"""Fills a PlacementPolicy's node groups in order, each up to its cap."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from shoal.api.pools import DELETION_COST, NodeGroup, PlacementPolicy
from shoal.api.selectors import selector
from shoal.engine.cache.cache import Cache
from shoal.engine.cache.nodes import Nodes
from shoal.engine.cache.topology import Topology
from shoal.engine.cache.trackers.pools import PoolTracker
from shoal.engine.framework.plugin import Allocator
from shoal.engine.framework.terms import CountKind, CountRule, NodeBias, NodeMask, Scaling, Term
from shoal.engine.model.allocation import Allocation
from shoal.engine.model.events import ClusterEvent
from shoal.engine.model.facts import NodeGroupAtCap
from shoal.engine.model.pod import PodState
from shoal.engine.model.pod_class import PodClass

_COST_A_RANK = 100


class _Layout(NamedTuple):
    policy: PlacementPolicy
    """Kept alive, since the layout is filed under its `id`."""
    groups: list[tuple[NodeGroup, Topology]]
    terms: list[Term]


class NodePools(Allocator):
    wakes_on = (
        PoolTracker.wakes
        | ClusterEvent.NODE_LABELS
        | ClusterEvent.NODE_REMOVED
        | ClusterEvent.COUNT
    )

    @property
    def name(self) -> str:
        return "PlacementPolicy"

    def lasts(self, pod: PodClass, cache: Cache) -> bool:
        return not cache.pools.capped_pods(pod)

    def revision(self, cache: Cache) -> Hashable:
        return cache.pools.revision

    def compile(self, pod: PodClass, cache: Cache) -> Iterator[Term]:
        if not (capped_pods := cache.pools.capped_pods(pod)):
            return
        layout = _layout(capped_pods.policy, cache.nodes)
        yield from layout.terms
        for group, topology in layout.groups:
            if (cap := group.cap(capped_pods.size)) is not None:
                reason = NodeGroupAtCap(capped_pods.policy.key, group.name, cap)
                yield CountRule(CountKind.CAP, capped_pods, topology, cap - 1, reason)

    def choose(
        self, pod: PodState, node: int, cache: Cache, picked: tuple[int, ...]
    ) -> Allocation | None:
        capped_pods = cache.pools.capped_pods(pod.cls)
        if not capped_pods or DELETION_COST in pod.cls.annotations:
            return None
        # Not from the layout, which a batch with many policies has pushed out of the memo by now.
        policy = capped_pods.policy
        rank = _rank(policy.group_of(cache.nodes.objects[node].metadata.labels), policy)
        return Allocation(annotations={DELETION_COST: str(rank * _COST_A_RANK)})


def _layout(policy: PlacementPolicy, nodes: Nodes) -> _Layout:
    return nodes.memo((NodePools, id(policy)), lambda: _lay_out(policy, nodes))


def _rank(group: NodeGroup | None, policy: PlacementPolicy) -> int:
    """1 for the policy's lowest group, and upwards from there. 0 for none."""
    if group is None:
        return 0
    return len({g.priority for g in policy.spec.node_groups if g.priority <= group.priority})


def _lay_out(policy: PlacementPolicy, nodes: Nodes) -> _Layout:
    highest = len({group.priority for group in policy.spec.node_groups})
    rank, groups = np.zeros(nodes.size, np.int64), []
    for group in policy.groups:
        members = nodes.matching(selector(group.node_selector)) & (rank == 0)
        rank[members] = _rank(group, policy)
        groups.append((group, Topology.of(members.astype(np.int32), 1)))
    terms: list[Term] = [NodeBias(rank * 100 / max(highest, 1), Scaling.AS_GIVEN)]
    if not policy.allows_other_nodes:
        terms.append(
            NodeMask(rank > 0, f"node(s) were in no group of PlacementPolicy {policy.key}")
        )
    return _Layout(policy, groups, terms)
