"""Lets a unit's long search stop when it has used its work, and carry on in a later cycle."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from shoal.engine.model.events import ClusterEvents
from shoal.engine.model.work import BATCH_WORK, WorkMeter

T = TypeVar("T")


class SearchPausedError(Exception):
    """Ends a turn that has decided nothing yet. Savepoints undo its moves on the way out."""


class _FailedStep(NamedTuple):
    result: Any


_Steps = dict[Hashable, "_FailedStep | _Steps"]
"""By key: a step that has failed, or the inner steps of one that has not."""


class SearchProgress:
    """Remembers the steps that placed nothing. Run again, the search skips them."""

    def __init__(self, work: WorkMeter | None = None, subject: object = None, epoch: int = 0):
        """With no meter, the search never pauses and nothing is remembered."""
        self._work, self.subject = work, subject
        """What the search is of. When that changes, the progress is void."""
        self.epoch = epoch
        """The cache's epoch when the search began."""
        self.missed: ClusterEvents | None = None
        """What has changed since the search first paused. None if it never has."""
        self._steps: _Steps = {}
        self._kept: dict[object, Any] = {}
        self._furthest = 0
        """The most advances that a turn has made, outside of steps that have failed."""
        self.begin_turn()

    def note(self, events: ClusterEvents) -> None:
        missed = self.missed = self.missed or ClusterEvents()
        missed.kinds |= events.kinds
        missed.nodes.update(events.nodes)
        missed.counts.update(events.counts)

    def begin_turn(self) -> None:
        self._pause_at: float | None = None
        self._advances = 0
        self._began = self._caught_up = self._work.done if self._work else 0.0

    def attempt(
        self, key: Hashable, step: Callable[[], T], succeeded: Callable[[T], object] = bool
    ) -> T:
        """The step's result, from an earlier turn if it failed then. Steps may nest.

        A turn pauses only after a new step has failed, so the search ends.
        """
        if self._work is None:
            return step()
        outer, began, advances = self._steps, self._work.done, self._advances
        known = outer.setdefault(key, {})
        if isinstance(known, _FailedStep):
            remembered: T = known.result
            return remembered
        if self._pause_at is not None and began >= self._pause_at:
            raise SearchPausedError
        self._steps = known
        try:
            result = step()
        finally:
            self._steps = outer
        if not succeeded(result):
            outer[key] = _FailedStep(result)
            if self._advances > advances:  # Later turns skip the step, and so its advances.
                self._advances = self._furthest = advances
            if self._pause_at is None:
                self._pause_at = began + BATCH_WORK
        return result

    def remember(self, key: Hashable, step: Callable[[], T]) -> T:
        """Like `attempt`, for a step that moves no pod: any result serves later turns."""
        return self.attempt(key, step, lambda _: False)

    def kept(self, make: Callable[[], T]) -> T:
        """What `make` first gave, for a step that keeps its own progress from turn to turn."""
        if self._work is None:
            return make()
        if make not in self._kept:
            self._kept[make] = make()
        found: T = self._kept[make]
        return found

    def pause_if_due(self) -> None:
        """A step that uses `kept` calls this after each advance, and may be paused here."""
        if self._work is None:
            return
        if self._pause_at is None:
            self._pause_at = self._work.done + BATCH_WORK
        elif self._work.done >= self._pause_at:
            raise SearchPausedError

    def advance(self) -> None:
        """A step that each turn must go through again calls this as it goes, and may be paused.

        A turn first gets as far as the last, and then spends at least as much work on going
        further. So the search ends, and catching up costs no more than the search itself.
        """
        if self._work is None:
            return
        self._advances += 1
        if self._advances <= self._furthest:
            self._caught_up = self._work.done
        elif self._work.done - self._caught_up >= max(BATCH_WORK, self._caught_up - self._began):
            self._furthest = self._advances
            raise SearchPausedError


NEVER_PAUSES = SearchProgress()
