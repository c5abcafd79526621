"""Fills a PlacementPolicy's node groups in order, each up to its cap."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shoal.api.pools import DELETION_COST, NodeGroup, PlacementPolicy
from shoal.api.selectors import selector
from shoal.engine.arrays import Ints
from shoal.engine.changes import Change
from shoal.engine.ledger import Ledger
from shoal.engine.nodes import Nodes, Topology
from shoal.engine.plugin import Plugin
from shoal.engine.pods import PodClass, PodState
from shoal.engine.terms import Bias, Counter, Mask, Rule, Scaling, Term

_COST_A_RANK = 100


class _Layout(NamedTuple):
    policy: PlacementPolicy
    """Kept alive, since the layout is filed under its `id`."""
    rank: Ints
    """For each node: 1 in the lowest group, and upwards from there. 0 in none."""
    groups: list[tuple[NodeGroup, Topology]]
    terms: list[Term]


class NodePools(Plugin):
    wakes_on = Change.POLICIES | Change.NODE_LABELS | Change.NODE_REMOVED | Change.COUNT

    @property
    def name(self) -> str:
        return "PlacementPolicy"

    def compile(self, pod: PodClass, ledger: Ledger) -> Iterator[Term]:
        if not (cohort := ledger.pools.cohort(pod)):
            return
        layout = _layout(cohort.policy, ledger.nodes)
        yield from layout.terms
        for group, topology in layout.groups:
            if (cap := group.cap(cohort.size)) is not None:
                named = f"group {group.name} of PlacementPolicy {cohort.policy.key}"
                reason = f"node(s) were in {named}, which is at its cap of {cap}"
                yield Counter(Rule.CAP, cohort, topology, cap - 1, reason)

    def choose(self, pod: PodState, node: int, ledger: Ledger) -> None:
        cohort = ledger.pools.cohort(pod.cls)
        if cohort and DELETION_COST not in pod.cls.annotations:
            rank = _layout(cohort.policy, ledger.nodes).rank[node]
            pod.annotate({DELETION_COST: str(rank * _COST_A_RANK)})


def _layout(policy: PlacementPolicy, nodes: Nodes) -> _Layout:
    return nodes.memo((NodePools, id(policy)), lambda: _lay_out(policy, nodes))


def _lay_out(policy: PlacementPolicy, nodes: Nodes) -> _Layout:
    priorities = sorted({group.priority for group in policy.groups})
    rank, groups = np.zeros(nodes.size, np.int64), []
    for group in policy.groups:
        members = nodes.matching(selector(group.node_selector)) & (rank == 0)
        rank[members] = 1 + priorities.index(group.priority)
        groups.append((group, Topology.of(members.astype(np.int32), 1)))
    terms: list[Term] = [Bias(rank * 100 / max(len(priorities), 1), Scaling.AS_GIVEN)]
    if not policy.allows_other_nodes:
        terms.append(Mask(rank > 0, f"node(s) were in no group of PlacementPolicy {policy.key}"))
    return _Layout(policy, rank, groups, terms)
