"""Keeps a pod on the nodes that its selector and affinity name, and favours those it prefers."""

from collections.abc import Hashable, Iterator

import numpy as np

from shoal.engine.arrays import Bools
from shoal.engine.changes import Change
from shoal.engine.nodes import Nodes
from shoal.engine.plugin import NodePlugin
from shoal.engine.pods import PodClass
from shoal.engine.terms import Bias, Mask, Term


class NodeAffinity(NodePlugin):
    wakes_on = Change.NODE_LABELS

    def reads(self, pod: PodClass) -> Hashable:
        return pod.node_selector, pod.affinity.node_affinity

    def terms(self, pod: PodClass, nodes: Nodes) -> Iterator[Term]:
        affinity = pod.affinity.node_affinity
        if pod.node_selector or affinity.required:
            reason = "node(s) didn't match Pod's node affinity/selector"
            yield Mask(selected_nodes(pod, nodes), reason)
        if affinity.preferred:
            liking = np.zeros(nodes.size)
            for wish in affinity.preferred:
                liking += wish.weight * nodes.matching_term(wish.preference)
            yield Bias(liking)


def selected_nodes(pod: PodClass, nodes: Nodes) -> Bools:
    selected = nodes.matching(pod.node_selector)
    if required := pod.affinity.node_affinity.required:
        selected &= nodes.matching_any(required)
    return selected
