"""Copies what the terms read, for the candidate nodes, into the kernel's arrays."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.engine.cache.nodes import Nodes
from shoal.engine.cache.topology import Topology
from shoal.engine.cache.trackers.gpus.tracker import GpuTracker
from shoal.engine.framework.terms import (
    Capacity,
    CountKind,
    CountRule,
    Curve,
    Gauge,
    GpuFit,
    NodeBias,
)
from shoal.engine.kernel import inputs as kernel
from shoal.engine.kernel.gpus import GpuArrays
from shoal.engine.kernel.jit import compiled
from shoal.engine.model.arrays import Floats, Ints
from shoal.engine.model.pod import PodState
from shoal.engine.model.pod_class import PodClass

_NO_WAIVERS = np.zeros(0, np.int64), np.zeros((0, 0), np.int64), np.zeros((0, 0), np.int64)
_NO_MASKS = np.zeros((0, 0), np.bool_)
_INTS, _FLOATS = np.zeros(0, np.int64), np.zeros(0)
_NO_COUNTERS = kernel.Counters(
    _INTS,
    _INTS,
    _FLOATS,
    _FLOATS,
    np.zeros(0, np.bool_),
    _INTS,
    _INTS,
    np.zeros((0, 0), np.int32),
    _INTS,
    _INTS,
)
_NO_GPUS = GpuTracker(Nodes()).gpu_arrays(np.zeros(0, np.int64), [], 0, 0)


def room(terms: Sequence[Capacity], rows: Ints, pods: Sequence[PodState]) -> kernel.Capacities:
    gauges = [term.gauge for term in terms]
    free, need = _free(gauges, rows), _needs(gauges, pods, np.int64)
    waivers = {index: term.waiver for index, term in enumerate(terms) if term.waiver}
    if not waivers:
        return kernel.Capacities(free, need, *_NO_WAIVERS, False)
    gang = pods[0].gang if all(pod.gang is pods[0].gang for pod in pods) else None
    gauges = [waiver(gang) for waiver in waivers.values()]
    spare, least = _free(gauges, rows), _needs(gauges, pods, np.int64)
    return kernel.Capacities(
        free, need, np.fromiter(waivers, np.int64), spare, least, gang is not None
    )


def curves(
    terms: Sequence[tuple[Curve, float]], rows: Ints, pods: Sequence[PodState]
) -> kernel.Curves:
    gauges = [gauge for curve, _ in terms for gauge in curve.gauges]
    used, step, share = np.empty((3, len(gauges), len(rows)))
    for index, gauge in enumerate(gauges):
        _copy_use(gauge.limit, gauge.used, rows, used[index], step[index])
    first, kinds, table = [0], [], np.empty((len(terms), 101))
    for index, (curve, weight) in enumerate(terms):
        first.append(first[-1] + len(curve.gauges))
        own = slice(*first[-2:])
        _share_out(np.array(curve.weights, np.float64), step[own], share[own])
        kind, scores = _tabulate(curve.shape, curve.skips_zero)
        kinds.append(kernel.IF_NEEDED if curve.only_for else kind)
        table[index] = weight * scores
    return kernel.Curves(
        np.array(kinds, np.int64),
        np.array(first, np.int64),
        table,
        used,
        step,
        share,
        _needs(gauges, pods, np.float64),
        np.empty(len(rows)),
    )


def counters(
    terms: Sequence[tuple[CountRule, float]], rows: Ints, cls: PodClass
) -> kernel.Counters:
    if not terms:
        return _NO_COUNTERS
    rules = [term for term, _ in terms]
    first = np.array([0, *accumulate(term.topology.count + 1 for term in rules)], np.int64)
    numbers: dict[Topology, int] = {}
    topology = np.array([numbers.setdefault(t.topology, len(numbers)) for t in rules], np.int64)
    domains = np.array([each.domain for each in numbers], np.int32)
    counters = kernel.Counters(
        np.array([term.rule for term in rules], np.int64),
        np.array([cls in term.pod_count.classes for term in rules], np.int64),
        np.array([term.bound for term in rules], np.float64),
        np.array([weight for _, weight in terms], np.float64),
        np.array([term.stated for term in rules], np.bool_),
        first,
        topology,
        domains.take(rows, axis=1),
        np.zeros(first[-1], np.int64),
        np.empty(first[-1], np.int64),
    )
    _tally([term.pod_count.placed for term in rules], 1, domains, counters, counters.counts)
    if any(term.hard for term in rules):
        _set_bounds(counters.rule, counters.amount, first, counters.bounds)
        # Pods that only hold room keep others out, but attract none.
        held = [t.pod_count.held if t.rule < CountKind.FLOOR else {} for t in rules]
        _tally(held, -1, domains, counters, counters.bounds)
    return counters


def one_class(
    pods: int, room: kernel.Capacities, counters: kernel.Counters, biases: int
) -> kernel.Classes:
    """For a run in which every term applies to every pod."""
    lists = range(len(counters.rule)), range(biases), counters.adds.nonzero()[0].tolist()
    return kernel.Classes(
        np.zeros(pods, np.int64),
        np.array([kernel.NO_MASK]),
        _NO_MASKS,
        np.ones((1, len(room.free)), np.bool_),
        *end_to_end(lists),
    )


def end_to_end(lists: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """The lists as one array, and where each starts in it."""
    first = np.array([0, *accumulate(map(len, lists))], np.int64)
    return np.fromiter(chain.from_iterable(lists), np.int64, first[-1]), first


def biases(terms: Sequence[tuple[NodeBias, float]], rows: Ints) -> kernel.Biases:
    return kernel.Biases(
        _gather([term.values for term, _ in terms], rows, np.float64),
        np.array([term.scaling for term, _ in terms], np.int64),
        np.array([weight for _, weight in terms], np.float64),
    )


def gpu_arrays(
    term: tuple[GpuFit, float] | None, rows: Ints, pods: Sequence[PodState]
) -> GpuArrays:
    if term is None:
        return _NO_GPUS
    cards, weight = term
    return cards.tracker.gpu_arrays(rows, pods, cards.strategy, weight)


def _free(gauges: Sequence[Gauge], rows: Ints) -> Ints:
    free = np.empty((len(gauges), len(rows)), np.int64)
    for gauge, row in zip(gauges, free, strict=True):
        _copy_free(gauge.limit, gauge.used, rows, row)
    return free


@compiled
def _copy_free(limit: Ints, used: Ints, rows: Ints, free: Ints) -> None:
    for i in range(len(rows)):
        slot = np.uint64(rows[i])
        free[i] = limit[slot] - used[slot]


@compiled
def _copy_use(limit: Ints, used: Ints, rows: Ints, copy: Floats, step: Floats) -> None:
    for i in range(len(rows)):
        slot = np.uint64(rows[i])
        copy[i], step[i] = used[slot], limit[slot]
    for i in range(len(rows)):
        step[i] = 1 / step[i] if step[i] > 0 else 0.0


@compiled
def _share_out(weights: Floats, step: Floats, share: Floats) -> None:
    """On each node, the weights of the gauges that it has, as parts of their sum."""
    total = np.zeros(step.shape[1])
    for g in range(len(weights)):
        for i in range(len(total)):
            total[i] += weights[g] if step[g, i] > 0 else 0.0
    for g in range(len(weights)):
        for i in range(len(total)):
            share[g, i] = weights[g] / total[i] if step[g, i] > 0 else 0.0


@compiled
def _set_bounds(rules: Ints, amounts: Floats, first: Ints, bounds: Ints) -> None:
    """Soft rules have no bounds, so their part of the array costs no page of memory."""
    for c in range(len(rules)):
        if rules[c] <= kernel.FLOOR:
            bounds[first[c] : first[c + 1]] = -1 if rules[c] == kernel.FLOOR else int(amounts[c])
            bounds[first[c]] = kernel.UNBOUNDED if rules[c] == kernel.CAP else -kernel.UNBOUNDED


def _tally(
    by_node: list[dict[int, int]],
    sign: int,
    domains: NDArray[np.int32],
    counters: kernel.Counters,
    by_domain: Ints,
) -> None:
    """Adds each counter's pods to its domains. `domains` covers all slots."""
    sizes = list(map(len, by_node))
    if total := sum(sizes):
        slots = np.fromiter(chain.from_iterable(by_node), np.int64, total)
        counts = np.fromiter(chain.from_iterable(map(dict.values, by_node)), np.int64, total)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        cells = counters.first[owner] + domains[counters.topology[owner], slots]
        np.add.at(by_domain, cells, sign * counts)


def _gather(columns: Sequence[NDArray[Any]], rows: Ints, kind: type[np.generic]) -> NDArray[Any]:
    copy = np.empty((len(columns), len(rows)), kind)
    for index, column in enumerate(columns):
        copy[index] = column[rows]
    return copy


def _needs(
    gauges: Sequence[Gauge], pods: Sequence[PodState], kind: type[np.generic]
) -> NDArray[Any]:
    needs = np.empty((len(pods), len(gauges)), kind)
    for index, gauge in enumerate(gauges):
        needs[:, index] = list(map(gauge.need, pods))
    return needs


@lru_cache(maxsize=256)
def _tabulate(shape: tuple[tuple[int, float], ...] | None, skips_zero: bool) -> tuple[int, Floats]:
    if shape is None:
        return kernel.EVEN, np.full(101, 100.0)
    percents, scores = zip(*shape, strict=True)
    kind = kernel.STRAIGHT if percents == (0, 100) and not skips_zero else kernel.BENT
    return kind, np.interp(np.arange(101), percents, scores)
