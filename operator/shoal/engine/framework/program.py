"""The terms that a profile's plugins give for one pod class, ready to run."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from shoal.engine.cache.nodes import Nodes
from shoal.engine.framework import scratch
from shoal.engine.framework.plugin import Allocator, Plugin
from shoal.engine.framework.shards import Shards, ShardWork, Threads
from shoal.engine.framework.terms import (
    FULLEST_FIRST,
    Capacity,
    CountKind,
    CountRule,
    Curve,
    Gauge,
    GpuFit,
    HamiFit,
    MovingLimit,
    NodeBias,
    NodeMask,
    OneAtATime,
    Refusal,
    Scaling,
    Term,
)
from shoal.engine.kernel import placement as kernel
from shoal.engine.kernel.gpus import assess, picked
from shoal.engine.kernel.inputs import NO_NODE, Turns
from shoal.engine.model.arrays import Bools, Ints
from shoal.engine.model.pod import PodState
from shoal.engine.model.pod_class import PodClass


class Program:
    """Valid until a node changes, or a pod of another class is placed or removed."""

    def __init__(
        self, cls: PodClass, terms: list[tuple[Plugin, Term]], nodes: Nodes, percent: int
    ) -> None:
        self.cls, self.terms, self.nodes, self.percent = cls, terms, nodes, percent
        self.refusal: tuple[Plugin, Refusal] | None = None
        self.alone = False
        self.masks: list[NodeMask] = []
        self.capacities: list[Capacity] = []
        self.counters: list[tuple[CountRule, float]] = []
        self.curves: list[tuple[Curve, float]] = []
        self.biases: list[tuple[NodeBias, float]] = []
        self.cards: tuple[GpuFit, float] | None = None
        self.hami: HamiFit | None = None
        self.picked: dict[PodState, tuple[int, ...]] = {}
        """For each pod just placed, the GPU cards that the kernel chose on its node."""
        self.allocators: list[Allocator] = []
        for plugin, term in terms:
            weight = plugin.weight
            if isinstance(plugin, Allocator) and plugin not in self.allocators:
                self.allocators.append(plugin)
            if isinstance(term, Capacity):
                self.capacities.append(term)
            elif isinstance(term, Curve):
                if weight:
                    self.curves.append((term, weight * term.part))
            elif isinstance(term, NodeMask):
                self.masks.append(term)
            elif isinstance(term, OneAtATime):
                self.alone = True
            elif isinstance(term, GpuFit):
                self.cards = term, weight
            elif isinstance(term, HamiFit):
                self.hami = term
            elif isinstance(term, Refusal):
                self.refusal = self.refusal or (plugin, term)
            elif isinstance(term, CountRule):
                if weight or term.hard:
                    self.counters.append((term, weight))
            elif weight and isinstance(term, NodeBias):
                self.biases.append((term, weight))

    def copy(self) -> "Program":
        return Program(self.cls, self.terms, self.nodes, self.percent)

    def pack_tightly(self) -> None:
        """Replaces the scores with one for the fullest node."""
        gauges = tuple(t.gauge for t in self.capacities if t.resource not in (None, "pods"))
        self.curves, self.biases = [(Curve(gauges, (1,) * len(gauges), FULLEST_FIRST), 1)], []
        self.counters = [(term, weight) for term, weight in self.counters if term.hard]
        self.cards = self.cards and (self.cards[0], 0)

    def serves(self, other: "Program") -> bool:
        """Whether the other class's pods can be planned as if they were of this one."""
        if self.terms != other.terms:
            return False
        for term, _ in self.counters:
            if (self.cls in term.pod_count.classes) != (other.cls in term.pod_count.classes):
                return False
        return True

    @cached_property
    def allowed(self) -> Bools:
        if self.refusal:
            return self.nodes.only()
        allowed = self.nodes.alive.copy()
        for mask in self.masks:
            allowed &= mask.allowed
        return allowed

    @property
    def packs(self) -> bool:
        """Whether some score fills nodes up. In shards, it would leave one part-filled in each."""
        cards = self.cards is not None and self.cards[0].packs and self.cards[1] > 0
        return cards or any(curve.packs(self.cls) for curve, _ in self.curves)

    @property
    def shardable(self) -> bool:
        """False if a pod in one shard could change a rule's answer in another."""
        return not (self.packs or self.hami) and all(
            (term.rule is CountKind.CAP and term.topology.one_node_each)
            or self.cls not in term.pod_count.classes
            if term.hard
            else not term.stated
            for term, _ in self.counters
        )

    def place(
        self, pods: Sequence[PodState], within: Bools | None = None, cursor: int = 0
    ) -> list[int]:
        """The best node for each pod in turn, up to the first pod that fits nowhere."""
        rows = np.flatnonzero(self.allowed if within is None else self.allowed & within)
        if self.hami:
            (pod,) = pods
            rows = rows[self.hami.fits(pod, rows)]
            # The pod's last bind may have failed on a node's lock, so locked nodes come last.
            if pod.failures:
                rows = self.hami.tracker.unlocked_first(rows)
        if not len(rows):
            return []
        self._charge(len(rows), len(pods))
        slots = np.full(len(pods), NO_NODE, np.int64)
        self._place_shards(pods, cursor, slots, [ShardWork(list(range(len(pods))), rows)])
        return until_first_miss(slots, slots != NO_NODE)

    def place_in_shards(
        self, pods: Sequence[PodState], shards: Shards, threads: Threads, cursor: int
    ) -> list[int]:
        """Like `place`, up to the first pod whose shard lacks room or the nodes that it prefers.

        Later pods' nodes are dropped, because they may have taken the room that this pod needs.
        """
        if not self.allowed.any():
            return []
        slots = np.full(len(pods), NO_NODE, np.int64)
        work = shards.deal(self.allowed, len(pods), cursor)
        self._charge(self.nodes.size, len(pods) / len(work))
        if self.cards:
            self.cards[0].tracker.refresh()
        threads.run(partial(self._place_shards, pods, cursor, slots), work)
        good = slots != NO_NODE
        for bias, _ in self.biases:
            if bias.stated:
                best = np.min if bias.scaling is Scaling.BELOW_HIGHEST else np.max
                good &= bias.values[slots] == best(bias.values[self.allowed])
        return until_first_miss(slots, good)

    def excess(self, pod: PodState, rows: Ints) -> dict[MovingLimit, Ints]:
        """By how much each moving limit rejects the pod on each node. Up to 0 is a pass."""
        self._charge(len(rows), 0)
        room = scratch.room(self.capacities, rows, [pod])
        hard = [(term, weight) for term, weight in self.counters if term.hard]
        over = kernel.excess(room, scratch.counters(hard, rows, self.cls))
        terms: list[MovingLimit] = [*self.capacities, *(term for term, _ in hard)]
        excess = dict(zip(terms, over, strict=True))
        if self.cards and len(rows):
            cards, fits = self.cards[0], np.ones(len(rows), np.bool_)
            assess(scratch.gpu_arrays((cards, 0), rows, [pod]), 0, 0, fits, np.zeros(len(rows)))
            excess[cards] = (~fits).astype(np.int64)
        if self.hami:
            excess[self.hami] = (~self.hami.fits(pod, rows)).astype(np.int64)
        return excess

    def feasible(self, pod: PodState) -> Bools:
        fits = self.allowed.copy()
        for over in self.excess(pod, np.arange(self.nodes.size)).values():
            fits &= over <= 0
        return fits

    def admits(self, pod: PodState, node: int) -> bool:
        if self.refusal or not self.nodes.alive[node]:
            return False
        if not all(mask.allowed[node] for mask in self.masks):
            return False
        if self._plain_gauges is None:
            return all(over[0] <= 0 for over in self.excess(pod, np.array([node])).values())
        # For one node, the kernel's arrays would cost ten times as much as the answer.
        self.nodes.work.charge(2 + len(self._plain_gauges))
        return all(g.need(pod) <= g.limit[node] - g.used[node] for g in self._plain_gauges)

    @cached_property
    def _plain_gauges(self) -> list[Gauge] | None:
        """The capacities' gauges, if a pod must fit under each and has no other moving limit."""
        if self.cards or self.hami or any(term.hard for term, _ in self.counters):
            return None
        gauges = [term.gauge for term in self.capacities if not term.waiver]
        return gauges if len(gauges) == len(self.capacities) else None

    def helped_by_eviction(self, pod: PodState, excess: dict[MovingLimit, Ints]) -> Bools:
        """The nodes where evicting other pods might clear every rule that rejects the pod."""
        helped = self.nodes.alive.copy()
        for mask in self.masks:
            if not mask.relieved_by_eviction:
                helped &= mask.allowed
        for term, over in excess.items():
            if isinstance(term, CountRule):
                if term.rule is CountKind.FLOOR:
                    helped &= over <= 0
            elif isinstance(term, GpuFit):
                continue
            elif isinstance(term, HamiFit):
                helped &= (over <= 0) | term.fits(pod, np.arange(len(helped)), empty=True)
            elif term.relieved_by_eviction:
                helped &= term.gauge.limit >= term.gauge.need(pod)
            else:
                helped &= over <= 0
        return helped

    def _charge(self, rows: int, passes: float) -> None:
        """Charges for copying the terms on that many nodes, and for the kernel's passes on them."""
        tallied = sum(len(term.pod_count.placed) for term, _ in self.counters)
        copied = (120 if passes else 40) + 10 * len(self.counters) + tallied / 15
        self.nodes.work.charge(copied + rows * len(self.terms) * (3 + passes) / 1000)

    def _place_shards(
        self, run: Sequence[PodState], cursor: int, slots: Ints, work: Sequence[ShardWork]
    ) -> None:
        """Writes the nodes of these shards' pods to `slots`. Threads share nothing else."""
        places = [place for shard in work for place in shard.pods]
        pods, rows = [run[place] for place in places], np.concatenate([h.rows for h in work])
        edges = np.cumsum([0, *(len(shard.rows) for shard in work)])
        shard_of = np.repeat(np.arange(len(work)), [len(shard.pods) for shard in work])
        gpu_arrays, chosen = scratch.gpu_arrays(self.cards, rows, pods), np.full(len(pods), NO_NODE)
        room = scratch.room(self.capacities, rows, pods)
        counters = scratch.counters(self.counters, rows, self.cls)
        never = np.zeros(len(pods), np.bool_)
        kernel.place(
            Turns(edges[shard_of], edges[shard_of + 1], never, self.percent, cursor * 7919),
            scratch.one_class(len(pods), room, counters, len(self.biases)),
            room,
            scratch.curves(self.curves, rows, pods),
            counters,
            scratch.biases(self.biases, rows),
            gpu_arrays,
            chosen,
        )
        slots[places] = np.where(chosen == NO_NODE, chosen, rows[chosen])
        if self.cards:
            self.picked.update(zip(pods, picked(gpu_arrays), strict=True))


def until_first_miss(slots: Ints, good: Bools) -> list[int]:
    placed: list[int] = slots[: len(good) if good.all() else good.argmin()].tolist()
    return placed
