"""Finds out which rule keeps a pod off each node."""

from collections import Counter as Tally
from collections.abc import Hashable
from dataclasses import replace
from itertools import groupby

import numpy as np

from shoal.api.reasons import UNSCHEDULABLE
from shoal.engine.framework.plugin import Plugin
from shoal.engine.framework.program import Program
from shoal.engine.framework.terms import (
    Capacity,
    CountRule,
    GpuFit,
    HamiFit,
    MovingLimit,
    NodeMask,
    Term,
)
from shoal.engine.model.arrays import Bools
from shoal.engine.model.events import ClusterEvent
from shoal.engine.model.facts import NoNodeAvailable, Obstacle, RefusedByPlugin, Rejection, Ruling
from shoal.engine.model.pod import PodState
from shoal.engine.model.verdict import Verdict


def explain(program: Program, pod: PodState, within: Bools | None = None) -> Verdict:
    """As in kube-scheduler, each node is put down to the first plugin that rejects it."""
    nodes = program.nodes
    if program.refusal:
        plugin, refusal = program.refusal
        size = len(nodes) if refusal.reason == UNSCHEDULABLE else None
        refused = RefusedByPlugin(plugin.name, refusal.message, size)
        return Verdict(refused, reason=refusal.reason, wakes_on=plugin.wakes_on)
    if not nodes:
        return Verdict(Obstacle.NO_NODES, reason=UNSCHEDULABLE, wakes_on=ClusterEvent.NODE_ADDED)
    excess = program.excess(pod, np.arange(nodes.size))
    left, wakes_on = nodes.alive, ClusterEvent.NODE_ADDED
    pod_counts: set[Hashable] = set()
    rejections: dict[str, Tally[Rejection]] = {}
    if within is not None and (outside := int(np.count_nonzero(left & ~within))):
        left, wakes_on = left & within, wakes_on | ClusterEvent.NODE_LABELS
        rejections["Coscheduling"] = Tally({Ruling.OUTSIDE_GANG_TOPOLOGY: outside})
    for plugin, terms in groupby(program.terms, key=lambda pair: pair[0]):
        reached = left
        for _, term in terms:
            if isinstance(term, NodeMask):
                rejected = left & ~term.allowed
            elif isinstance(term, Capacity):
                # A node is listed under every resource that it lacks.
                rejected = (left if term.of_devices else reached) & (excess[term] > 0)
            elif isinstance(term, GpuFit | HamiFit) or (isinstance(term, CountRule) and term.hard):
                rejected = left & (excess[term] > 0)
            else:
                continue
            if np.count_nonzero(rejected):
                left = left & ~rejected
                wakes_on |= plugin.wakes_on
                pod_counts |= _counted_by(term)
                _record(rejections, plugin, term, rejected)
    reasons: dict[Rejection, int] = {}
    for tally in rejections.values():
        for reason, count in tally.items():
            reasons[reason] = reasons.get(reason, 0) + count
    helpful = program.helped_by_eviction(pod, excess)
    return Verdict(
        NoNodeAvailable(len(nodes), reasons),
        reason=UNSCHEDULABLE,
        wakes_on=wakes_on,
        counts=frozenset(pod_counts),
        rejections=rejections,
        helpful=helpful if within is None else helpful & within,
        fits=bool(np.count_nonzero(left)),
    )


def waking_for_any_rule(verdict: Verdict, program: Program) -> Verdict:
    """Has the pod woken by a change to any of the program's hard rules, not only those it broke."""
    wakes_on = verdict.wakes_on
    for plugin, _ in program.terms:
        wakes_on |= plugin.wakes_on
    counts = verdict.counts.union(*(_counted_by(term) for _, term in program.terms))
    return replace(verdict, wakes_on=wakes_on, counts=counts)


def _counted_by(term: Term) -> frozenset[Hashable]:
    if isinstance(term, CountRule) and term.hard:
        return frozenset([term.pod_count])
    return term.pod_counts if isinstance(term, NodeMask) else frozenset()


def _record(
    rejections: dict[str, Tally[Rejection]],
    plugin: Plugin,
    term: NodeMask | MovingLimit,
    rejected: Bools,
) -> None:
    tally = rejections.setdefault(plugin.name, Tally())
    if isinstance(term.reason, Rejection):
        tally[term.reason] += int(np.count_nonzero(rejected))
    else:
        tally.update(map(term.reason, np.flatnonzero(rejected).tolist()))
