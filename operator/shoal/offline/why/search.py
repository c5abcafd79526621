"""Finds the smallest changes that start a pod or gang. Each is proved by a replay first."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from shoal.engine import Diagnosis, WaitingUnit
from shoal.offline.why import claim_remedies, node_remedies, pod_remedies, policy_remedies
from shoal.offline.why.answer import Step, Suggestion
from shoal.offline.why.remedy import Remedy
from shoal.offline.why.replay import OutOfTimeError, Replay

_MOST_STEPS = 4
_MOST_PATHS = 24
_MOST_SUGGESTIONS = 8
_MOST_OF_A_KIND = 2
# These give something up, so a longer list of changes that does not is still worth finding.
_SACRIFICES = {
    *("SmallerRequest", "SmallerRequests", "LowerMinMember"),
    *("EndWorkloads", "RaisePriority", "AllowPreemption"),
}

_Path = list[tuple[Remedy, int]]
"""Changes, each with its size."""


class SearchBudget(NamedTuple):
    """The search ends when both have passed."""

    seconds: float
    until: float = -math.inf
    """By `time.monotonic`."""
    until_if_found: float = math.inf
    """Takes the place of `until`, if it is sooner, once there is a suggestion."""


class SuggestionSearch:
    """The replay must just have played the unit's turn, with no edits."""

    def __init__(self, unit: WaitingUnit, replay: Replay) -> None:
        self._unit, self._replay = unit, replay
        self._deadline_if_found = math.inf
        self.found: list[Suggestion] = []
        self.complete = True
        self._moving = replay.what_if.placed(unit.ahead)
        """Those of the pods ahead that start without any change."""
        # Room that is reserved now was reserved before any change, so every replay starts with it.
        replay.what_if.save_reservations(but_for=unit.members)
        self.diagnosis = replay.diagnose(unit)

    def run(self, budget: SearchBudget) -> None:
        """It leaves the replay unfit for other questions."""
        soonest = time.monotonic() + budget.seconds
        self._replay.deadline = max(soonest, budget.until)
        self._deadline_if_found = max(soonest, min(budget.until, budget.until_if_found))
        try:
            self._breadth_first(self._remedies(self.diagnosis))
        except OutOfTimeError:
            self.complete = False
        self.found.sort(key=lambda each: each.steps[-1].action in _SACRIFICES)

    def _breadth_first(self, first: list[Remedy]) -> None:
        """Changes are combined only where no shorter list of them will do."""
        paths: deque[_Path] = deque([[]])
        seen: set[frozenset[str]] = set()
        while paths and len(seen) <= _MOST_PATHS * _MOST_STEPS:
            path = paths.popleft()
            shorter = {each.steps[-1].action for each in self.found if len(each.steps) <= len(path)}
            if shorter - _SACRIFICES:
                return
            for remedy in self._remedies_after(path) if path else first:
                needless = self._has_enough(remedy) or (shorter and remedy.action in _SACRIFICES)
                if needless or self._try(remedy, path):
                    continue
                if remedy.clears and len(path) + 1 < _MOST_STEPS and len(paths) < _MOST_PATHS:
                    longer = [*path, (remedy, remedy.clears)]
                    if (
                        texts := frozenset(each.edit(size).text for each, size in longer)
                    ) not in seen:
                        seen.add(texts)
                        paths += [longer] * (len(texts) == len(longer))

    def _has_enough(self, remedy: Remedy) -> bool:
        last = [each.steps[-1].action for each in self.found]
        covered = remedy.action == "SmallerRequests" and "SmallerRequest" in last
        most = 1 if remedy.action in ("AddNodes", "EndWorkloads") else _MOST_OF_A_KIND
        return covered or last.count(remedy.action) >= most or len(last) >= _MOST_SUGGESTIONS

    def _remedies_after(self, path: _Path) -> list[Remedy]:
        if self._play(path, self._unit.ahead):
            return []
        self._replay.check_time()
        return self._remedies(self._replay.diagnose(self._unit))

    def _remedies(self, found: Diagnosis) -> list[Remedy]:
        remedies = []
        for remedy in _remedies_for(found, self._unit, self._replay):
            self._replay.check_time()
            remedies.append(remedy)
        return remedies

    def _try(self, remedy: Remedy, path: _Path) -> bool:
        """Looks for the least size that starts the unit, and says whether there is one.

        It looks first without the pods that are stuck ahead, since they may be thousands.
        """
        proofs: dict[int, Suggestion | None] = {}

        def starts(others: list[str], size: int) -> bool:
            if size not in proofs:
                proofs[size] = self._play([*path, (remedy, size)], others)
            return proofs[size] is not None

        def starts_behind_all(size: int) -> bool:
            if proven := starts(ahead, size):  # There is an answer now, and only its size is open.
                self._replay.deadline = self._deadline_if_found
            return proven

        ahead, most = self._unit.ahead, remedy.most
        size = _least(1, 1, most, partial(starts, self._moving))
        if size and len(self._moving) < len(ahead):
            proofs.clear()
            try:
                guess = min(size + remedy.for_those_ahead, most)
                size = _least(size, guess, most, starts_behind_all)
            except OutOfTimeError:
                if proven := [size for size, proof in proofs.items() if proof]:
                    self._offer(proofs[min(proven)])
                raise
        if size and (proof := proofs[size]):
            self._trim([*path, (remedy, size)], proof)
        return bool(size)

    def _trim(self, path: _Path, proof: Suggestion) -> None:
        """The earlier changes of a list were made generously, before the rest were known."""

        def starts(index: int, size: int) -> bool:
            nonlocal proof, path
            smaller = [*path[:index], (path[index][0], size), *path[index + 1 :]]
            if found := self._play(smaller, self._unit.ahead):
                path, proof = smaller, found
            return found is not None

        try:
            for index, (_, size) in enumerate(path[:-1]):
                if size > 1:
                    _least(1, size - 1, size - 1, partial(starts, index))
        finally:
            self._offer(proof)

    def _offer(self, proof: Suggestion | None) -> None:
        if proof and all(_texts(each) != _texts(proof) for each in self.found):
            self.found.append(proof)
            self._replay.deadline = self._deadline_if_found

    def _play(self, path: _Path, others: list[str]) -> Suggestion | None:
        unit, replay = self._unit, self._replay
        replay.check_time()
        edits = [remedy.edit(size) for remedy, size in path]
        replay.play(edits, [*others, *unit.members])
        if not (nodes := replay.nodes_of(unit.goal)):
            return None
        steps = [
            Step(remedy.action, edit.text) for (remedy, _), edit in zip(path, edits, strict=True)
        ]
        evicts, awaits = replay.evicted_for(unit.members), replay.awaited_by(unit.goal)
        return Suggestion(steps, nodes, evicts, awaits)


def _remedies_for(found: Diagnosis, unit: WaitingUnit, replay: Replay) -> Iterator[Remedy]:
    """Those that leave the workload as it is come first, and those that harm others last."""
    if not (fit := found.fit):
        yield from pod_remedies.before_the_nodes(found, replay)
        return
    yield from policy_remedies.higher_quotas(fit, replay)
    yield from policy_remedies.wider_pools(fit)
    yield from policy_remedies.provided_volumes(fit, replay)
    yield from node_remedies.nodes_brought_back(fit)
    yield from node_remedies.upgraded_nodes(fit)
    yield from node_remedies.more_nodes(fit, len(unit.ahead), replay)
    yield from policy_remedies.higher_thresholds(fit)
    yield from policy_remedies.no_added_affinity(fit)
    yield from claim_remedies.on_the_claims(fit, found.waiting, replay)
    yield from pod_remedies.on_the_pods(found, fit)
    yield from policy_remedies.ended_workloads(fit)
    yield from pod_remedies.higher_priority(fit, found.waiting)


def _texts(suggestion: Suggestion) -> set[str]:
    return {step.text for step in suggestion.steps}


def _least(low: int, guess: int, high: int, works: Callable[[int], bool]) -> int | None:
    """The least size that works, by exponential search from the guess and then bisection."""
    stride = 1 + guess // 16
    if works(guess):
        fails, enough = low - 1, guess
        while (size := enough - stride) > fails and works(size):
            enough, stride = size, 2 * stride
        fails = max(size, fails)
    elif guess == high or (guess == low and not works(high)):
        return None
    else:
        fails = guess
        while not works(enough := min(fails + stride, high)):
            if enough == high:
                return None
            fails, stride = enough, 2 * stride
    while enough - fails > 1:
        middle = (fails + enough) // 2
        fails, enough = (fails, middle) if works(middle) else (middle, enough)
    return enough
