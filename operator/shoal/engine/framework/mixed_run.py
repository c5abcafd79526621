"""A run of pods of unlike classes, which the kernel places in one call and in their order."""

from collections.abc import Sequence

import numpy as np

from shoal.engine.cache.pod_counts import PodCount, PodCounts
from shoal.engine.framework import scratch
from shoal.engine.framework.program import Program, until_first_miss
from shoal.engine.framework.shards import Shards
from shoal.engine.framework.terms import Capacity, CountRule, NodeBias, NodeMask
from shoal.engine.kernel import placement as kernel
from shoal.engine.kernel.gpus import picked
from shoal.engine.kernel.inputs import NO_NODE, Classes, Turns
from shoal.engine.model.arrays import Bools, Ints
from shoal.engine.model.pod import PodState
from shoal.engine.model.pod_class import PodClass

# A run ends once its terms need this many array cells, which bounds its scratch memory.
_MOST_CELLS = 2**21
# With fewer allowed nodes than this to a shard, dealing pods evenly would load the nodes unevenly.
_FEW_IN_A_SHARD = 20


class MixedRun:
    """The classes share their curves, and may differ in masks, capacities, counts and biases.

    A term that several classes have is copied once, so each pod sees what those before it took.
    """

    def __init__(self, first: Program, pod_counts: PodCounts) -> None:
        self._first, self._nodes, self._pod_counts = first, first.nodes, pod_counts
        self.programs: dict[PodClass, Program] = {}
        self.picked: dict[PodState, tuple[int, ...]] = {}
        """For each pod just placed, the GPU cards that the kernel chose on its node."""
        self._masks: dict[tuple[NodeMask, ...], int] = {}
        self._capacities: dict[tuple[Capacity, ...], int] = {}
        self._counters: dict[tuple[CountRule, float], int] = {}
        self._biases: dict[tuple[NodeBias, float], int] = {}
        self._cells = 0
        # By class, in the order of `programs`:
        self._mask_of: list[int] = []
        self._capacities_of: list[int] = []
        self._pin_of: list[int] = []
        self._lists_of: list[tuple[list[int], list[int]]] = []
        self._coming: set[PodCount] = set()
        """The declarers of affinity terms that only this run's pods will bring into force."""
        self._current: set[PodClass] = set()
        """The classes whose programs those terms are known to leave as they are."""

    def takes(self, program: Program) -> bool:
        """Whether a pod of the program's class may come next. If so, the class is entered."""
        cls = program.cls
        if cls in self._current:
            return True
        if self._coming and self._pod_counts.selected_by_any(cls, self._coming):
            return False
        if cls not in self.programs:
            if not self._mixes(program):
                return False
            self._enter(program)
            if coming := self._pod_counts.not_in_force(cls):
                self._coming.update(coming)
                self._current.clear()
        self._current.add(cls)
        return True

    def place(
        self, pods: Sequence[PodState], within: Bools | None, shards: Shards | None, cursor: int
    ) -> list[int]:
        """The best node for each pod in turn, up to the first pod that fits nowhere.

        With `shards`, a pod looks at one shard first, unless its scores need all the nodes.
        """
        first, numbers = self._first, {cls: index for index, cls in enumerate(self.programs)}
        of = np.array([numbers[pod.cls] for pod in pods], np.int64)
        mask_of, allowed = np.array(self._mask_of, np.int64), self._allowed(within)
        rows, turns = self._turns(of, mask_of, allowed, shards, cursor)
        if not len(rows):
            return []
        capacities = list(dict.fromkeys(term for own in self._capacities for term in own))
        checks = np.array([[term in own for term in capacities] for own in self._capacities], bool)
        classes = Classes(
            of,
            mask_of,
            allowed.take(rows, axis=1),
            checks[self._capacities_of],
            *scratch.end_to_end(self._lists()),
        )
        gpu_arrays, chosen = (
            scratch.gpu_arrays(first.cards, rows, pods),
            np.full(len(pods), NO_NODE),
        )
        kernel.place(
            turns,
            classes,
            scratch.room(capacities, rows, pods),
            scratch.curves(first.curves, rows, pods),
            scratch.counters(list(self._counters), rows, first.cls),
            scratch.biases(list(self._biases), rows),
            gpu_arrays,
            chosen,
        )
        if first.cards:
            self.picked = dict(zip(pods, picked(gpu_arrays), strict=True))
        self._charge(turns, of, len(rows))
        return until_first_miss(rows[chosen], chosen != NO_NODE)

    def _mixes(self, program: Program) -> bool:
        first = self._first
        return (
            self._cells < _MOST_CELLS
            and not (program.alone or program.refusal)
            and (program.curves, program.cards, program.percent)
            == (first.curves, first.cards, first.percent)
            and _of_devices(program) == _of_devices(first)
            # These masks were computed from pods, so another class's pod could outdate them.
            and not any(mask.pod_counts or mask.relieved_by_eviction for mask in program.masks)
        )

    def _enter(self, program: Program) -> None:
        self.programs[program.cls] = program
        masks, counters, biases = self._masks, self._counters, self._biases
        own, pin = program.masks, NO_NODE
        for mask in program.masks:
            if mask.only is not None:
                own, pin = [other for other in program.masks if other is not mask], mask.only
        columns = len(masks) + len(biases)
        self._pin_of.append(pin)
        self._mask_of.append(masks.setdefault(tuple(own), len(masks)))
        capacities = self._capacities
        self._capacities_of.append(
            capacities.setdefault(tuple(program.capacities), len(capacities))
        )
        own_counters = []
        for term in program.counters:
            known = len(counters)
            own_counters.append(counters.setdefault(term, known))
            if own_counters[-1] == known:
                self._cells += term[0].topology.count + self._nodes.size // 8
        own_biases = [biases.setdefault(term, len(biases)) for term in program.biases]
        self._lists_of.append((own_counters, own_biases))
        self._cells += (len(masks) + len(biases) - columns) * self._nodes.size

    def _allowed(self, within: Bools | None) -> Bools:
        allowed = np.empty((len(self._masks), self._nodes.size), np.bool_)
        allowed[:] = self._nodes.alive if within is None else self._nodes.alive & within
        for row, masks in zip(allowed, self._masks, strict=True):
            for mask in masks:
                row &= mask.allowed
        return allowed

    def _turns(
        self, of: Ints, mask_of: Ints, allowed: Bools, shards: Shards | None, cursor: int
    ) -> tuple[Ints, Turns]:
        """The nodes that any of the pods may use, and each pod's span of them."""
        pins = np.array(self._pin_of, np.int64)
        pinned = pins != NO_NODE
        usable = allowed[np.unique(mask_of[~pinned])].any(axis=0)
        usable[pins[pinned]] = True
        if shards is None or pinned.all() or self._first.packs or not usable.any():
            rows = np.flatnonzero(usable)
            start, end = np.zeros(len(of), np.int64), np.full(len(of), len(rows))
        else:
            rows, edges, shard = shards.spans(usable, len(of), cursor)
            few = allowed.sum(axis=1) < _FEW_IN_A_SHARD * (len(edges) - 1)
            programs = self.programs.values()
            whole = np.array([each.packs or _has_preferences(each) for each in programs])
            wide = (few[mask_of] | whole)[of]
            start, end = (
                np.where(wide, 0, edges[shard]),
                np.where(wide, len(rows), edges[shard + 1]),
            )
        if pinned.any():
            row_of = np.zeros(self._nodes.size, np.int64)
            row_of[rows] = np.arange(len(rows))
            own = row_of[pins[of]]
            start, end = np.where(pinned[of], own, start), np.where(pinned[of], own + 1, end)
        return rows, Turns(start, end, ~pinned[of], self._first.percent, cursor * 7919)

    def _lists(self) -> list[list[int]]:
        by_count: dict[object, list[int]] = {}
        for (term, _), index in self._counters.items():
            by_count.setdefault(term.pod_count, []).append(index)
        lists: list[list[int]] = []
        for cls, own in zip(self.programs, self._lists_of, strict=True):
            lists += own
            lists.append([index for each in cls.pod_counts for index in by_count.get(each, ())])
        return lists

    def _charge(self, turns: Turns, of: Ints, rows: int) -> None:
        terms = np.array([len(program.terms) for program in self.programs.values()])
        passes = int(((turns.end - turns.start) * terms[of]).sum())
        tallied = sum(len(term.pod_count.placed) for term, _ in self._counters)
        copied = self._cells + 3 * rows * len(self._first.terms)
        self._nodes.work.charge(200 + 5 * len(terms) + tallied / 15 + (copied + passes) / 1000)


def _has_preferences(program: Program) -> bool:
    """Whether someone has stated a preference, which no shard boundary may override."""
    return any(bias.stated for bias, _ in program.biases) or any(
        term.stated and not term.hard for term, _ in program.counters
    )


def _of_devices(program: Program) -> list[Capacity]:
    """The kernel would not see that two unlike requests can take the same device."""
    return [term for term in program.capacities if term.of_devices]
