"""The compiled loop that places a run of pods, one after another, with its filters.

The loop works on a scratch copy of the candidate nodes' columns and never on the cache, so threads
need no lock and a plan that is not wanted is simply dropped. Each pod has a span of the candidates
to choose from: all of them, or its shard. The loops are kept plain so that LLVM vectorises them.

Numba keys a function's compiled code on that function's file alone, so the Makefile touches each
kernel file when one that it imports has changed.
"""

import math

import numpy as np

from shoal.engine.kernel import gpus
from shoal.engine.kernel.gpus import GpuArrays
from shoal.engine.kernel.inputs import (
    CAP,
    FLOOR,
    NO_MASK,
    NO_NODE,
    SKEW,
    UNBOUNDED,
    Biases,
    Capacities,
    Classes,
    Counters,
    Curves,
    Turns,
)
from shoal.engine.kernel.jit import compiled
from shoal.engine.kernel.scoring import (
    add_scaled,
    score_attraction,
    score_before,
    score_curves,
    score_spread,
)
from shoal.engine.model.arrays import Bools, Floats, Ints


@compiled
def place(
    turns: Turns,
    classes: Classes,
    capacities: Capacities,
    curves: Curves,
    counters: Counters,
    biases: Biases,
    gpu_arrays: GpuArrays,
    chosen: Ints,
) -> None:
    """Writes each pod's node to `chosen`. Once a pod fails, later pods of its span are skipped."""
    size, has_gpus = capacities.free.shape[1], len(gpu_arrays.width) > 0
    fits, feasible = np.empty(size, np.bool_), np.empty(size, np.bool_)
    base, total = np.empty(size), np.empty(size)
    work = np.empty((2, size))
    most_domains = np.diff(counters.first).max() if len(counters.rule) else 0
    seen = np.zeros(most_domains, np.int64)
    score_before(curves, 0, size, work)
    before, last, given_up, cursor, stamp = -1, -1, -1, turns.cursor, 0
    assessed = -1, -1
    for pod in range(len(chosen)):
        start, end, cls = turns.start[pod], turns.end[pod], classes.of[pod]
        if start == given_up:
            continue
        own, own_biases, counting = (
            _list(classes, cls, 0),
            _list(classes, cls, 1),
            _list(classes, cls, 2),
        )
        for c in own:
            counters.adds[c] = 0
        for c in counting:
            counters.adds[c] = 1
        mask, best = classes.mask[cls], NO_NODE
        while True:
            # After a pod of the same size, only the node that it took needs another look.
            again = assessed == (start, end) and _same_size(
                classes, capacities, curves, pod, before
            )
            again = again and (not has_gpus or gpus.same_request(gpu_arrays, pod, before))
            low, high = (last, last + 1) if again else (start, end)
            _fit(capacities, classes.checks[cls], pod, low, high, fits[low:high])
            score_curves(curves, pod, low, high, base[low:high], work)
            if has_gpus:
                gpus.assess(gpu_arrays, pod, low, fits[low:high], base[low:high])
            allowed, score = fits[start:end], base[start:end]
            if len(own) or len(own_biases) or mask != NO_MASK or turns.percent < 100:
                allowed, score = feasible[start:end], total[start:end]
                within = fits[start:end] if mask == NO_MASK else classes.allowed[mask, start:end]
                _narrow(fits[start:end], within, base[start:end], allowed, score)
                _apply_counters(counters, own, start, end, allowed)
                cursor, stamp = _stop_early(allowed, turns.percent, cursor), stamp + 1
                for b in own_biases:
                    values = biases.values[b, start:end]
                    add_scaled(values, biases.scaling[b], biases.weight[b], allowed, score)
                score_spread(counters, own, start, end, allowed, score, work, seen, stamp)
                score_attraction(counters, own, start, end, allowed, score, work)
            best, assessed = _best(allowed, score), (-1, -1)
            if best != NO_NODE or not turns.widens[pod] or end - start == size:
                break
            start, end = 0, size
        if best == NO_NODE:
            if end - start == size:
                return
            given_up = start
            continue
        before, last, assessed = pod, start + best, (start, end)
        chosen[pod] = last
        _take(capacities, curves, pod, last)
        for c in counting:
            counters.counts[counters.first[c] + counters.domains[counters.topology[c], last]] += 1
        score_before(curves, last, last + 1, work)
        if has_gpus:
            gpus.take(gpu_arrays, pod, last)


@compiled
def excess(capacities: Capacities, counters: Counters) -> Ints:
    """By how much each gauge, and then each counter, rejects the first pod on each node."""
    gauges, size = capacities.free.shape
    over = np.zeros((gauges + len(counters.rule), size), np.int64)
    for g in range(gauges):
        for i in range(size):
            over[g, i] = _shortfall(capacities.need[0, g], capacities.free[g, i])
    for w in range(len(capacities.waived)):
        g = capacities.waived[w]
        for i in range(size):
            over[g, i] = min(over[g, i], _shortfall(capacities.least[0, w], capacities.spare[w, i]))
    own = np.arange(len(counters.rule))
    for c in range(len(own)):
        if counters.rule[c] <= FLOOR:
            sign, slack = _leeway(counters, own, c)
            for i in range(size):
                at = counters.first[c] + counters.domains[counters.topology[c], i]
                over[gauges + c, i] = _overrun(
                    counters.counts[at], counters.bounds[at], sign, slack
                )
    return over


@compiled
def _list(classes: Classes, cls: int, which: int) -> Ints:
    return classes.lists[classes.first[3 * cls + which] : classes.first[3 * cls + which + 1]]


@compiled
def _narrow(fits: Bools, within: Bools, base: Floats, allowed: Bools, score: Floats) -> None:
    for i in range(len(fits)):
        allowed[i] = fits[i] & within[i]
    for i in range(len(fits)):
        score[i] = base[i]


@compiled
def _shortfall(need: int, free: int) -> int:
    return need - free


@compiled
def _overrun(count: int, bound: int, sign: int, slack: int) -> int:
    return sign * count - bound - slack


@compiled
def _leeway(counters: Counters, own: Ints, c: int) -> tuple[int, int]:
    """The direction of a hard counter's bound, and by how much it is relaxed just now."""
    if counters.rule[c] == SKEW:
        least = UNBOUNDED // 2
        for at in range(counters.first[c] + 1, counters.first[c + 1]):
            least = min(least, counters.counts[at])
        return 1, least
    if counters.rule[c] == CAP:
        return 1, 0
    for other in own:
        if counters.rule[other] == FLOOR:
            for at in range(counters.first[other] + 1, counters.first[other + 1]):
                if counters.counts[at]:
                    return -1, 0
    return -1, counters.adds[c]


@compiled
def _same_size(
    classes: Classes, capacities: Capacities, curves: Curves, pod: int, other: int
) -> bool:
    same = True
    for g in range(capacities.need.shape[1]):
        same &= capacities.need[pod, g] == capacities.need[other, g]
        same &= classes.checks[classes.of[pod], g] == classes.checks[classes.of[other], g]
    for w in range(len(capacities.waived)):
        same &= capacities.least[pod, w] == capacities.least[other, w]
    for g in range(curves.need.shape[1]):
        same &= curves.need[pod, g] == curves.need[other, g]
    return same


@compiled
def _fit(
    capacities: Capacities, checks: Bools, pod: int, start: int, end: int, fits: Bools
) -> None:
    for i in range(len(fits)):
        fits[i] = True
    w = 0
    for g in range(capacities.free.shape[0]):
        need, free = capacities.need[pod, g], capacities.free[g, start:end]
        if w < len(capacities.waived) and capacities.waived[w] == g:
            least, spare = capacities.least[pod, w], capacities.spare[w, start:end]
            for i in range(len(fits) if checks[g] else 0):
                fits[i] &= min(_shortfall(need, free[i]), _shortfall(least, spare[i])) <= 0
            w += 1
        elif checks[g]:
            for i in range(len(fits)):
                fits[i] &= _shortfall(need, free[i]) <= 0


@compiled
def _apply_counters(counters: Counters, own: Ints, start: int, end: int, allowed: Bools) -> None:
    for c in own:
        if counters.rule[c] <= FLOOR:
            sign, slack = _leeway(counters, own, c)
            counts, bounds = (
                counters.counts[counters.first[c] :],
                counters.bounds[counters.first[c] :],
            )
            domain = counters.domains[counters.topology[c], start:end]
            for i in range(len(allowed)):
                at = np.uint32(domain[i])
                allowed[i] &= _overrun(counts[at], bounds[at], sign, slack) <= 0


@compiled
def _stop_early(allowed: Bools, percent: int, cursor: int) -> int:
    """Keeps only the feasible nodes that a search from the cursor finds first."""
    size = len(allowed)
    wanted = max(100, size * percent // 100)
    if wanted >= size:
        return cursor
    origin = cursor
    for step in range(size):
        i = (origin + step) % size
        if wanted == 0:
            allowed[i] = False
        elif allowed[i]:
            wanted -= 1
            cursor = i + 1
    return cursor


@compiled
def _best(allowed: Bools, score: Floats) -> int:
    best, highest = NO_NODE, -math.inf
    for i in range(len(score)):
        if score[i] > highest and allowed[i]:
            best, highest = i, score[i]
    return best


@compiled
def _take(capacities: Capacities, curves: Curves, pod: int, node: int) -> None:
    for g in range(capacities.free.shape[0]):
        capacities.free[g, node] -= capacities.need[pod, g]
    for w in range(len(capacities.waived)):
        left = capacities.spare[w, node] - capacities.least[pod, w]
        capacities.spare[w, node] = left if capacities.shared else -UNBOUNDED
    for g in range(curves.used.shape[0]):
        curves.used[g, node] += curves.need[pod, g]
