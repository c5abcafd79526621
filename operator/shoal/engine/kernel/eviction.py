"""A floor under the cost of making room by eviction, on each of many nodes."""

from typing import NamedTuple

import numpy as np

from shoal.engine.kernel.jit import compiled
from shoal.engine.model.arrays import Bools, Floats, Ints

# Each distinct value on a node takes one pass over its pods. Past this many, the floor is looser.
_MOST_PASSES = 64
# The parts of an EvictionCost, and then the newest candidate's start, negated.
COLUMNS = 8


class PodColumns(NamedTuple):
    """What the victim policy makes of each placed pod."""

    guarded: Floats
    importance: Floats
    work: Floats
    """Empty if lost work is not weighed."""
    gang_cost: Floats
    rank: Floats
    owns: Floats
    started: Floats


@compiled
def group_by_node(node: Ints, chosen: Bools, first: Ints, rows: Ints) -> None:
    """Lists the chosen rows so that those on node n are `rows[first[n] : first[n + 1]]`."""
    for row in range(len(node)):
        if chosen[row]:
            first[node[row]] += 1
    for n in range(1, len(first)):
        first[n] += first[n - 1]
    for row in range(len(node)):
        if chosen[row]:
            first[node[row]] -= 1
            rows[first[node[row]]] = row


@compiled
def floors(
    slots: Ints,
    first: Ints,
    rows: Ints,
    pods: PodColumns,
    relief: Floats,
    excess: Floats,
    costs: Floats,
) -> None:
    """Writes a row of `costs` for each slot, and reorders `rows` within each node.

    `excess[slot, lack]` must be freed, and evicting a pod frees `relief[lack, row]`. Costs are
    compared part by part, so each part's floor may assume that the parts before it are at theirs.
    """
    guarded, importance, work, gang_cost, rank, owns, started = pods
    lowest = np.inf
    for value in importance:
        lowest = min(lowest, value)
    for i in range(len(slots)):
        own, need = rows[first[slots[i]] : first[slots[i] + 1]], excess[slots[i]]
        if _suffice(own, guarded, -np.inf, relief, need):
            costs[i, 1] = -np.inf
            continue
        costs[i, 0] = violations = _least_ceiling(own, guarded, relief, need)
        own = own[: _keep(own, guarded, violations)]
        costs[i, 1] = highest = _least_ceiling(own, importance, relief, need)
        own = own[: _keep(own, importance, highest)]
        if len(work):
            costs[i, 2] = _least_ceiling(own, work, relief, need)
            for lack in range(len(need)):
                in_part = _least_work(own, work, relief[lack], need[lack])
                whole = _least_sum(own, work, _fewest(own, relief[lack], need[lack]), False)
                costs[i, 2] = max(costs[i, 2], in_part, whole)
        newest = -np.inf
        for row in own:
            newest = max(newest, started[row])
        gang = _least_ceiling(own, gang_cost, relief, need)
        if gang == 0:
            own = own[: _keep(own, gang_cost, gang)]
        costs[i, 4] = top = _least_ceiling(own, rank, relief, need)
        own = own[: _keep(own, rank, top)]
        victims = max(gang, 1 + _least_ceiling(own, owns, relief, need))
        for lack in range(len(need)):
            victims = max(victims, _fewest(own, relief[lack], need[lack]))
        costs[i, 3], costs[i, 5], costs[i, 7] = min(gang, 1.0), victims, -newest
        if _any_positive(own, owns):  # A pod may own one of any importance, on any node.
            costs[i, 6] = highest + (victims - 1) * lowest
        else:
            repeats = _any_positive(own, gang_cost)  # A member stands for its whole gang.
            costs[i, 6] = highest + _least_sum(own, importance, victims - 1, repeats)


@compiled
def cheapest(costs: Floats, left: Bools) -> int:
    """The first of the lowest rows that are left, or -1."""
    best = -1
    for i in range(len(left)):
        if left[i]:
            part = 0
            while best >= 0 and part < COLUMNS - 1 and costs[i, part] == costs[best, part]:
                part += 1
            if best < 0 or costs[i, part] < costs[best, part]:
                best = i
    return best


@compiled
def _suffice(own: Ints, values: Floats, ceiling: float, relief: Floats, need: Floats) -> bool:
    """Whether evicting all the pods with a value up to the ceiling frees enough."""
    for lack in range(len(need)):
        freed = 0.0
        for row in own:
            if values[row] <= ceiling:
                freed += relief[lack, row]
        if freed < need[lack]:
            return False
    return True


@compiled
def _least_ceiling(own: Ints, values: Floats, relief: Floats, need: Floats) -> float:
    """How high a value some victim must have."""
    ceiling = -np.inf
    for _ in range(_MOST_PASSES):
        following, top = np.inf, -np.inf
        for row in own:
            top = max(top, values[row])
            if values[row] > ceiling:
                following = min(following, values[row])
        ceiling = following
        if ceiling >= top or _suffice(own, values, ceiling, relief, need):
            break
    return ceiling


@compiled
def _keep(own: Ints, values: Floats, ceiling: float) -> int:
    """Moves the pods with a value up to the ceiling to the front, and counts them."""
    kept = 0
    for i in range(len(own)):
        if values[own[i]] <= ceiling:
            own[kept], own[i] = own[i], own[kept]
            kept += 1
    return kept


@compiled
def _fewest(own: Ints, relief: Floats, need: float) -> float:
    """How many of the largest pods it takes to free what is needed."""
    taken, size = 0.0, np.inf
    for passes in range(_MOST_PASSES):
        below, size, count = size, 0.0, 0
        for row in own:
            if size < relief[row] < below:
                size, count = relief[row], 1
            elif relief[row] == size:
                count += 1
        if need <= 0 or size == 0:
            break
        if count * size >= need or passes == _MOST_PASSES - 1:
            return taken - (-need // size)
        taken, need = taken + count, need - count * size
    return taken


@compiled
def _least_work(own: Ints, work: Floats, relief: Floats, need: float) -> float:
    """The work lost in freeing what is needed, if a pod could be evicted in part."""
    total, rate = 0.0, -1.0
    for _ in range(_MOST_PASSES):
        above, rate, freed, lost = rate, np.inf, 0.0, 0.0
        for row in own:
            each = work[row] / relief[row] if relief[row] > 0 else -1.0
            if above < each < rate:
                rate, freed, lost = each, relief[row], work[row]
            elif each == rate:
                freed, lost = freed + relief[row], lost + work[row]
        if need <= 0 or freed == 0:
            break
        total += lost if freed <= need else np.floor(lost * need / freed)
        need -= freed
    return total


@compiled
def _any_positive(own: Ints, values: Floats) -> bool:
    found = False
    for row in own:
        found |= values[row] > 0
    return found


@compiled
def _least_sum(own: Ints, values: Floats, victims: float, repeats: bool) -> float:
    """The least that so many victims' values add up to. With `repeats`, one may count often."""
    total, value = 0.0, -np.inf
    for passes in range(_MOST_PASSES):
        above, value, count = value, np.inf, 0
        for row in own:
            if above < values[row] < value:
                value, count = values[row], 1
            elif values[row] == value:
                count += 1
        if value == np.inf:
            return total + victims * above
        if repeats or count >= victims or passes == _MOST_PASSES - 1:
            break
        total, victims = total + count * value, victims - count
    return total + victims * value
