"""The parked units that freed room could hold, and how many of them are woken at once."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from operator import add
from typing import Any, NamedTuple

from shoal.api.fair_share import Team
from shoal.engine.cache.cache import Cache
from shoal.engine.model.pod import PodState
from shoal.engine.queue.gang_room import GangRoom
from shoal.engine.queue.line import AmountRow, Offer, Place, served_in, within
from shoal.engine.queue.lines import Lines, shared_by_quotas
from shoal.engine.queue.needs import AReservation, OnNode, Wanted
from shoal.engine.queue.openings import Openings, fewest
from shoal.engine.queue.room import Room

_MOST_WOKEN_AT_ONCE = 512

_Search = tuple[Place, Iterator[Place], Wanted, list[Offer]]
"""A line's first place that an offer serves, and the later ones."""


class Candidate(NamedTuple):
    place: Place
    pod: PodState
    """One of the unit's pods."""
    wanted: Wanted
    offers: list[Offer]


class Candidates:
    """Valid until the cache or a line changes."""

    def __init__(self, cache: Cache, lines: Lines, openings: Openings) -> None:
        self._work, self._lines, self._openings = cache.work, lines, openings
        self._room = Room(cache)
        self._gang_room = GangRoom(cache, self._room, openings.added)

    def by_rank(self, aside: Container[str] = ()) -> Iterator[Candidate]:
        """All but those of the namespaces that have stepped aside."""
        return self._merged(list(self._searches(each_quota=False)), aside)

    def by_team(self, team_of: Callable[[PodState], Team]) -> dict[Team, Iterator[Candidate]]:
        """Each team's, by rank."""
        if next(self.by_rank(), None) is None:  # That is quick, however many teams wait.
            return {}
        searches = defaultdict[Team, list[_Search]](list)
        for search in self._searches(each_quota=True):
            first, rest, wanted, offers = search
            if isinstance(wanted, AReservation):  # All teams wait in this one line.
                for place in (first, *rest):
                    searches[team_of(_pod(place))].append((place, iter(()), wanted, offers))
            else:
                searches[team_of(_pod(first))].append(search)
        return {team: self._merged(own, ()) for team, own in searches.items()}

    def _searches(self, *, each_quota: bool) -> Iterator[_Search]:
        openings, room = self._openings, self._room
        for wanted, lines in self._lines.concerned(openings, room, each_quota=each_quota):
            offers = openings.offers(wanted, room)
            self._work.charge(10 + 3 * len(offers))
            for offer in fewest(offers):
                if first := next(rest := served_in(lines, offer), None):
                    yield first, rest, wanted, offers

    def _merged(self, searches: list[_Search], aside: Container[str]) -> Iterator[Candidate]:
        heads: list[tuple[Any, ...]] = [(s[0][:2], tie, *s) for tie, s in enumerate(searches)]
        heapq.heapify(heads)
        last = None
        while heads:
            _, tie, place, rest, wanted, offers = heads[0]
            waiter = place.waiter
            self._work.charge(2)
            if waiter is not last and waiter.namespace not in aside and self._holds(place, wanted):
                last = waiter
                yield Candidate(place, _pod(place), wanted, offers)
            if following := next(rest, None):
                heapq.heapreplace(heads, (following[:2], tie, following, rest, wanted, offers))
            else:
                heapq.heappop(heads)

    def _holds(self, place: Place, wanted: Wanted) -> bool:
        """Whether the cluster could hold the whole of a gang that waits for nodes."""
        gang, need = place.waiter.gang, place.waiter.need
        return not (gang and isinstance(wanted, OnNode)) or self._gang_room.could_hold(
            gang, need.gang, wanted._replace(rights=need.rights), place.rank
        )


class Woken:
    """As many pods as the room would hold together, and more after so many `misses`."""

    def __init__(self, misses: int) -> None:
        self.pods: list[PodState] = []
        self._misses = misses
        self._spent: dict[Wanted, AmountRow] = {}

    def takes(self, candidate: Candidate) -> bool:
        """Adds the unit's pods, unless there are enough."""
        place, _, wanted, offers = candidate
        before = self._spent.get(room := shared_by_quotas(wanted) or wanted)
        need = self._spent[room] = tuple(map(add, before, place.need)) if before else place.need
        if self.pods:
            total = tuple(map(sum, zip(*(offer.room for offer in offers), strict=True)))
            holds_all = need and not place.waiter.gang and within(need, total)
            if len(self.pods) >= (_MOST_WOKEN_AT_ONCE if holds_all else self._misses):
                return False
        self.pods += place.waiter.pods
        return True


def _pod(place: Place) -> PodState:
    pod: PodState = next(iter(place.waiter.pods))
    return pod
