"""The compiled scores: how full a node would be, node preferences, spreading and affinity."""

import math

import numpy as np

from shoal.engine.kernel.inputs import (
    AS_GIVEN,
    ATTRACT,
    BELOW_HIGHEST,
    BENT,
    EVEN,
    IF_NEEDED,
    LOWEST_TO_HIGHEST,
    SPREAD,
    STRAIGHT,
    Counters,
    Curves,
)
from shoal.engine.kernel.jit import compiled
from shoal.engine.model.arrays import Bools, Floats, Ints

_ROUNDING = 1e-9


@compiled
def score_before(curves: Curves, start: int, end: int, work: Floats) -> None:
    """Fills `curves.before`. An EVEN curve scores how much the pod lowers the deviation of the
    gauges: 75 + 50 * (the deviation before - the deviation with the pod)."""
    before, size = curves.before[start:end], end - start
    sums, squares = work[0, :size], work[1, :size]
    for i in range(size):
        before[i] = 0.0
    for c in range(len(curves.kind)):
        if curves.kind[c] == EVEN:
            for i in range(size):
                sums[i], squares[i] = 0.0, 0.0
            for g in range(curves.first[c], curves.first[c + 1]):
                used, step = curves.used[g, start:end], curves.step[g, start:end]
                share = curves.share[g, start:end]
                for i in range(size):
                    full = _fullness(used[i], 0.0, step[i])
                    sums[i] += share[i] * full
                    squares[i] += share[i] * full * full
            top = curves.table[c, 0]
            for i in range(size):
                before[i] += top * (0.75 + 0.5 * _deviation(sums[i], squares[i]))


@compiled
def score_curves(
    curves: Curves, pod: int, start: int, end: int, score: Floats, work: Floats
) -> None:
    size = len(score)
    sums, squares, before = work[0, :size], work[1, :size], curves.before[start:end]
    for i in range(size):
        score[i] = before[i]
    for c in range(len(curves.kind)):
        kind, table = curves.kind[c], curves.table[c]
        empty, slope = table[0], table[100] - table[0]
        if kind == IF_NEEDED:
            if curves.need[pod, curves.first[c]] == 0:
                continue
            kind = STRAIGHT
        if kind != STRAIGHT:
            for i in range(size):
                sums[i], squares[i] = 0.0, 0.0
        for g in range(curves.first[c], curves.first[c + 1]):
            need, used = curves.need[pod, g], curves.used[g, start:end]
            step, share = curves.step[g, start:end], curves.share[g, start:end]
            if kind == STRAIGHT:
                for i in range(size):
                    score[i] += share[i] * (empty + slope * _fullness(used[i], need, step[i]))
            elif kind == EVEN:
                for i in range(size):
                    full = _fullness(used[i], need, step[i])
                    sums[i] += share[i] * full
                    squares[i] += share[i] * full * full
            else:
                for i in range(size):
                    percent = 100 * _fullness(used[i], need, step[i])
                    below = min(int(percent), 99)
                    value = table[below] + (percent - below) * (table[below + 1] - table[below])
                    # As in kube-scheduler, a resource that scores nothing has no weight either.
                    if value > _ROUNDING:
                        sums[i] += share[i] * value
                        squares[i] += share[i]
        if kind == EVEN:
            for i in range(size):
                score[i] -= empty * 0.5 * _deviation(sums[i], squares[i])
        elif kind == BENT:
            for i in range(size):
                score[i] += sums[i] / squares[i] if squares[i] > 0 else 0.0


@compiled
def _deviation(mean: float, mean_square: float) -> float:
    variance = mean_square - mean * mean
    return math.sqrt(variance if variance > 0 else 0.0)


@compiled
def _fullness(used: float, need: float, step: float) -> float:
    full = (used + need) * step
    return full if full < 1 else 1.0


@compiled
def _extremes(values: Floats, allowed: Bools) -> tuple[float, float]:
    lowest, highest = math.inf, -math.inf
    for i in range(len(values)):
        if allowed[i]:
            if values[i] < lowest:
                lowest = values[i]
            if values[i] > highest:
                highest = values[i]
    return lowest, highest


@compiled
def add_scaled(values: Floats, scaling: int, weight: float, allowed: Bools, score: Floats) -> None:
    slope, offset = 1.0, 0.0
    if scaling != AS_GIVEN:
        lowest, highest = _extremes(values, allowed)
        zero = lowest if scaling == LOWEST_TO_HIGHEST else 0.0
        slope = 100 / (highest - zero) if highest > zero else 0.0
        offset = -slope * zero if slope else 0.0
        if scaling == BELOW_HIGHEST:
            slope, offset = -slope, 100.0
    for i in range(len(score)):
        score[i] += weight * (slope * values[i] + offset)


@compiled
def score_spread(
    counters: Counters,
    own: Ints,
    start: int,
    end: int,
    allowed: Bools,
    score: Floats,
    work: Floats,
    seen: Ints,
    stamp: int,
) -> None:
    size, weight = len(score), 0.0
    crowding, scored = work[0, :size], allowed
    for c in own:
        if counters.rule[c] != SPREAD:
            continue
        first, domain = counters.first[c], counters.domains[counters.topology[c], start:end]
        if weight == 0:
            weight, scored = counters.weight[c], allowed.copy()
            for i in range(size):
                crowding[i] = 0.0
                scored[i] &= domain[i] > 0 or not counters.strict[c]
        domains, mark = 0, stamp * len(counters.rule) + c
        for i in range(size):
            if scored[i] and seen[domain[i]] != mark:
                seen[domain[i]] = mark
                domains += 1
        each, flat = math.log(domains + 2), counters.amount[c]
        for i in range(size):
            if domain[i] > 0:
                crowding[i] += counters.counts[first + domain[i]] * each + flat
    if weight == 0:
        return
    lowest, highest = _extremes(crowding, scored)
    for i in range(size):
        if scored[i]:
            gap = (crowding[i] - lowest) / highest if highest > 0 else 0.0
            score[i] += weight * 100 * (1 - gap)


@compiled
def score_attraction(
    counters: Counters, own: Ints, start: int, end: int, allowed: Bools, score: Floats, work: Floats
) -> None:
    size, weight = len(score), 0.0
    pull = work[0, :size]
    for c in own:
        if counters.rule[c] != ATTRACT:
            continue
        if weight == 0:
            weight = counters.weight[c]
            for i in range(size):
                pull[i] = 0.0
        first, domain = counters.first[c], counters.domains[counters.topology[c], start:end]
        for i in range(size):
            if domain[i] > 0:
                pull[i] += counters.amount[c] * counters.counts[first + domain[i]]
    if weight:
        add_scaled(pull, np.int64(LOWEST_TO_HIGHEST).item(), weight, allowed, score)
