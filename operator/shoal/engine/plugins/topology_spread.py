"""Keeps a pod's siblings evenly spread over zones, hosts or any other domains."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import msgspec

from shoal.api import plugins as settings
from shoal.api.core import SpreadConstraint
from shoal.api.selectors import NOTHING, Selector, matches
from shoal.api.well_known import HOSTNAME, ZONE
from shoal.engine.cache.cache import Cache
from shoal.engine.cache.nodes import Nodes
from shoal.engine.cache.topology import Topology
from shoal.engine.cache.trackers.workloads import WorkloadTracker
from shoal.engine.framework.plugin import Plugin
from shoal.engine.framework.terms import CountKind, CountRule, NodeMask, Term
from shoal.engine.model.events import ClusterEvent
from shoal.engine.model.pod_class import PodClass
from shoal.engine.model.queries import Query, narrowed
from shoal.engine.plugins.node_affinity import pinned_to, selected_nodes
from shoal.engine.plugins.taints import barred_by_taints

_HARD, _SOFT = "DoNotSchedule", "ScheduleAnyway"
_SKEWED = "node(s) didn't match pod topology spread constraints"
_BUILT_IN = (
    SpreadConstraint(3, HOSTNAME, _SOFT),
    SpreadConstraint(5, ZONE, _SOFT),
)


class PodTopologySpread(Plugin):
    wakes_on = (
        ClusterEvent.COUNT
        | ClusterEvent.NODE_LABELS
        | ClusterEvent.NODE_TAINTS
        | ClusterEvent.NODE_REMOVED
        | WorkloadTracker.wakes
    )

    def __init__(self, args: settings.PodTopologySpreadArgs) -> None:
        super().__init__(args.weight)
        self._defaults: tuple[SpreadConstraint, ...] = _BUILT_IN
        if args.default_constraints is not None:
            written = [c.model_dump(mode="json", by_alias=True) for c in args.default_constraints]
            self._defaults = msgspec.convert(written, tuple[SpreadConstraint, ...])

    def lasts(self, pod: PodClass, cache: Cache) -> bool:
        return True

    def revision(self, cache: Cache) -> Hashable:
        return cache.workloads.revision, cache.pod_counts.revision

    def compile(self, pod: PodClass, cache: Cache) -> Iterator[Term]:
        constraints = pod.spread or self._defaults
        if pod.spread:
            rules = [(c, narrowed(c.label_selector, pod, c.match_label_keys)) for c in constraints]
        elif siblings := cache.workloads.siblings(pod):
            rules = [(constraint, siblings) for constraint in constraints]
        else:
            return
        yield from _hard([r for r in rules if r[0].when_unsatisfiable == _HARD], pod, cache)
        if self.weight and pinned_to(pod, cache.nodes) is None:  # One node needs no ranking.
            soft = [rule for rule in rules if rule[0].when_unsatisfiable != _HARD]
            yield from _soft(soft, pod, cache, stated=constraints is not _BUILT_IN)


Rules = Sequence[tuple[SpreadConstraint, Selector]]


def _hard(rules: Rules, pod: PodClass, cache: Cache) -> Iterator[Term]:
    nodes, keys = cache.nodes, tuple(constraint.topology_key for constraint, _ in rules)
    for key in keys:
        yield nodes.memo(("labelled", key), partial(_labelled, key, nodes))
    for constraint, siblings in rules:
        if siblings:  # kube-scheduler counts nothing for an empty selector.
            pod_count = cache.pod_counts.siblings(Query.within(pod.namespace, siblings))
            topology = _eligible(constraint, keys, pod, nodes)
            # With too few domains, the emptiest is taken to hold none.
            rule = CountKind.SKEW if topology.count >= constraint.min_domains else CountKind.CAP
            bound = constraint.max_skew - matches(siblings, pod.labels)
            yield CountRule(rule, pod_count, topology, bound, _SKEWED)


def _soft(rules: Rules, pod: PodClass, cache: Cache, *, stated: bool) -> Iterator[Term]:
    keys = tuple(constraint.topology_key for constraint, _ in rules) if stated else ()
    for constraint, siblings in rules:
        query = Query.within(pod.namespace, siblings or NOTHING)
        pod_count = cache.pod_counts.siblings(query)
        topology = _eligible(constraint, keys, pod, cache.nodes)
        yield CountRule(
            CountKind.SPREAD, pod_count, topology, constraint.max_skew - 1, stated=stated
        )


def _labelled(key: str, nodes: Nodes) -> NodeMask:
    return NodeMask(nodes.topology(key).domain > 0, f"{_SKEWED} (missing required label)")


def _eligible(
    constraint: SpreadConstraint, keys: tuple[str, ...], pod: PodClass, nodes: Nodes
) -> Topology:
    """The constraint's domains, over the nodes that have all the keys and pass its policies."""
    by_affinity = constraint.node_affinity_policy == "Honor"
    by_taints = constraint.node_taints_policy == "Honor"

    def restrict() -> Topology:
        eligible = selected_nodes(pod, nodes) if by_affinity else nodes.alive.copy()
        if by_taints:
            eligible &= ~barred_by_taints(pod, nodes)
        for key in keys:
            eligible &= nodes.topology(key).domain > 0
        return nodes.topology(constraint.topology_key).within(eligible)

    affinity = by_affinity and (pod.node_selector, pod.affinity.node_affinity.required)
    reads = constraint.topology_key, keys, affinity, by_taints and pod.tolerations
    return nodes.memo(("spread", reads), restrict)
