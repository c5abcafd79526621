"""Waiters in the order of their turns, searched for those whose need is within some limit."""

import heapq
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from operator import le
from typing import Any, NamedTuple

import numpy as np

from shoal.engine.queue.heap import Rank

MOST_IN_A_LINE = 8192
"""Joining or leaving a line moves its columns, so a longer one is kept as several."""
_READ_ONE_BY_ONE = 8
_FIRST_CHUNK = 256
_FAILURES_KEPT = 16

AmountRow = tuple[int, ...]
"""An amount of each of a line's resources."""


class Place(NamedTuple):
    rank: Rank
    serial: int
    """Says when the waiter was parked. No two have the same."""
    need: AmountRow
    waiter: Any


class Offer(NamedTuple):
    room: AmountRow
    since: int
    """A waiter whose serial is above this has had a turn with that room there."""
    before: Rank | None = None
    """If set, the room is only for lower ranks."""


class Line:
    def __init__(self, resources: int) -> None:
        self._places: list[Place] = []
        self._columns = [array("q") for _ in range(resources + 1)]
        """The places' needs, and last their serials."""
        self._too_small: list[AmountRow] = []
        """Amounts of room that were searched for, and hold nobody's need."""

    def __len__(self) -> int:
        return len(self._places)

    def first(self) -> Place:
        return self._places[0]

    def add(self, place: Place) -> None:
        index = bisect_left(self._places, place)
        self._places.insert(index, place)
        for column, value in zip(self._columns, (*place.need, place.serial), strict=True):
            column.insert(index, value)
        if self._too_small:
            self._too_small = [room for room in self._too_small if not within(place.need, room)]

    def remove(self, place: Place) -> None:
        index = bisect_left(self._places, place)
        del self._places[index]
        for column in self._columns:
            del column[index]

    def served_by(self, offer: Offer) -> Iterator[Place]:
        """In order. The line must not change meanwhile."""
        room, since, before = offer
        places = self._places
        end = len(places) if before is None else bisect_left(places, (before,))
        if end <= _READ_ONE_BY_ONE:
            return (p for p in places[:end] if p.serial < since and within(p.need, room))
        if any(within(room, failed) for failed in self._too_small):
            return iter(())
        return self._search(room, since, end)

    def _search(self, room: AmountRow, since: int, end: int) -> Iterator[Place]:
        start, stop, holds_any = 0, min(_FIRST_CHUNK, end), False
        while start < end:
            fits = np.ones(stop - start, np.bool_)
            for column, most in zip(self._columns, room, strict=False):
                fits &= np.frombuffer(column, np.int64)[start:stop] <= most
            if fits.any():
                holds_any = True
                fits &= np.frombuffer(self._columns[-1], np.int64)[start:stop] < since
                for index in fits.nonzero()[0]:
                    yield self._places[start + index]
            start, stop = stop, end
        if not holds_any and end == len(self._places):
            others = [failed for failed in self._too_small if not within(failed, room)]
            self._too_small = [room, *others[: _FAILURES_KEPT - 1]]


def served_in(lines: list[Line], offer: Offer) -> Iterator[Place]:
    """In order, over all the lines. A line is searched only once its first place could be next."""
    unsearched = sorted(lines, key=Line.first, reverse=True)
    heads: list[tuple[Place, Iterator[Place]]] = []
    while heads or unsearched:
        if unsearched and (not heads or unsearched[-1].first() < heads[0][0]):
            rest = unsearched.pop().served_by(offer)
        else:
            place, rest = heapq.heappop(heads)
            yield place
        if following := next(rest, None):
            heapq.heappush(heads, (following, rest))


def within(sizes: Sequence[int], limits: Sequence[int]) -> bool:
    return all(map(le, sizes, limits))
