"""The pods that fit nowhere, and which of them a change could help.

Most changes wake at once all who wait for them. Freed room is different: it is an *opening*, which
is offered in order of rank to the units that it could hold, a few at a time, until it is used up.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from shoal.engine.cache.cache import Cache
from shoal.engine.cache.index import unfile
from shoal.engine.cache.trackers.holds import Reservation
from shoal.engine.cache.trackers.quotas import ANY_QUOTA
from shoal.engine.framework.profile import Profile
from shoal.engine.model.events import ClusterEvent, ClusterEvents, EventKinds
from shoal.engine.model.gang import Gang
from shoal.engine.model.pod import PodState
from shoal.engine.model.verdict import Verdict
from shoal.engine.queue.active_by_team import ActiveByTeam
from shoal.engine.queue.candidates import Candidates, Woken
from shoal.engine.queue.claims import Claim, HighestShares
from shoal.engine.queue.gang_room import GangRoom
from shoal.engine.queue.heap import Rank
from shoal.engine.queue.line import Line, Place
from shoal.engine.queue.lines import Lines
from shoal.engine.queue.needs import Need, OnNode, Wanted, need_of
from shoal.engine.queue.nominees import awaits_victims
from shoal.engine.queue.openings import Openings
from shoal.engine.queue.room import Room


@dataclass(eq=False, slots=True)
class _Waiter:
    """A lone pod, or the members of a gang that were parked together."""

    pods: dict[PodState, None]
    namespace: str
    gang: Gang | None
    need: Need
    rank: Rank
    held_on: tuple[int, ...]
    places: list[tuple[Wanted, Line, Place]] = field(default_factory=list)


class UnschedulablePods:
    def __init__(self, cache: Cache, profile_of: Callable[[PodState], Profile | None]) -> None:
        self._cache, self._profile_of = cache, profile_of
        self._unfiled: dict[PodState, Verdict] = {}
        self._waiters: dict[PodState, _Waiter] = {}
        self._by_kinds: dict[EventKinds, dict[_Waiter, None]] = {}
        self._by_count: dict[Hashable, dict[_Waiter, None]] = {}
        self._by_claim: dict[Claim, dict[_Waiter, None]] = {}
        self._by_held_node: dict[int, dict[_Waiter, None]] = {}
        self._lines = Lines(cache)
        self._openings = Openings(cache)
        self._serial = count(1)
        self._reservations: set[Reservation] = set()
        self._were_held: dict[PodState, None] = {}
        self._offered: set[PodState] = set()
        self._misses = 0
        """How many pods have come back empty-handed from the present openings."""
        self.next_rank: Rank | None = None
        """That of the first unit that the openings could hold, and that has not been woken."""

    def __len__(self) -> int:
        return len(self._waiters) + len(self._unfiled)

    def __contains__(self, pod: PodState) -> bool:
        return pod in self._waiters or pod in self._unfiled

    def __iter__(self) -> Iterator[PodState]:
        return iter([*self._waiters, *self._unfiled])

    def add(self, pod: PodState, verdict: Verdict) -> None:
        self._unfiled[pod] = verdict
        self._misses += pod in self._offered

    def discard(self, pod: PodState) -> bool:
        """Returns whether the pod was in this queue."""
        if not (waiter := self._waiters.pop(pod, None)):
            return self._unfiled.pop(pod, None) is not None
        if pod.holding:
            self._were_held[pod] = None
        del waiter.pods[pod]
        if not waiter.pods:
            self._unfile(waiter)
        return True

    def file(self, rank_of: Callable[[PodState], Rank]) -> None:
        """Works out what the pods added since the last call wait for. No savepoint may be open."""
        if not self._unfiled:
            return
        units: dict[Hashable, list[PodState]] = {}
        for pod, verdict in self._unfiled.items():
            units.setdefault((pod.gang, id(verdict)) if verdict.gang else pod, []).append(pod)
        room, needs = Room(self._cache), dict[int, Need]()
        for members in units.values():
            first, verdict = members[0], self._unfiled[members[0]]
            if id(verdict) not in needs or first.gang:  # Like pods share a verdict.
                profile = self._profile_of(min(members, key=rank_of) if verdict.gang else first)
                assert profile, "only our own pods are queued"
                needs[id(verdict)] = need_of(members, verdict, profile, self._cache, room)
            held_on = tuple({pod.node for pod in members if pod.holding})
            gang, rank = first.gang if verdict.gang else None, min(map(rank_of, members))
            namespace, need = first.cls.namespace, needs[id(verdict)]
            self._file(_Waiter(dict.fromkeys(members), namespace, gang, need, rank, held_on))
        self._unfiled = {}

    def woken_by(self, events: ClusterEvents) -> list[PodState]:
        """The pods that the events wake at once. The caller must take them out."""
        if events.kinds & ClusterEvent.WAKE_ALL:
            return list(self._waiters)
        woken: dict[_Waiter, None] = {}
        for kinds, waiters in self._by_kinds.items():
            if kinds & events.kinds:
                woken |= waiters
        for counted in events.counts if self._by_count else ():
            waiters = self._by_count.get(counted, {})
            consolidating = counted in self._cache.consolidations.wanted
            woken |= _first_of_each_kind(waiters) if consolidating else waiters
        if self._by_claim and ANY_QUOTA in events.counts:
            shares = HighestShares(self._cache)
            for claim, waiters in self._by_claim.items():
                if claim.is_due(events, self._cache, shares):
                    woken |= waiters
        if self._by_held_node:
            woken |= dict.fromkeys(self._holders_woken(events.nodes))
        return [pod for waiter in woken for pod in waiter.pods]

    def open(self, events: ClusterEvents) -> bool:
        """Notes the room that has been freed, and says whether there is any."""
        nodes, ended = events.nodes, False
        if self._were_held:  # Once it is placed, a holder may become another's victim.
            nodes = nodes | {pod.node for pod in self._were_held if pod.placed}
            self._were_held = {pod: None for pod in self._were_held if pod.holding}
        if self._reservations != (in_force := self._cache.holds.reservations.keys()):
            ended, self._reservations = bool(self._reservations - in_force), set(in_force)
        openings = self._openings
        if not self._lines:
            openings.added.clear()
            self._close()
            return False
        serial, scopes = next(self._serial), list(filter(self._lines.wait_in, events.counts))
        openings.added.update(dict.fromkeys(events.added, serial))
        openings.nodes.update(dict.fromkeys(nodes, serial))
        openings.quotas.update(dict.fromkeys(scopes, serial))
        if ended:
            openings.reservations = serial
        return bool(nodes or scopes or ended)

    def next_in_line(self, head: Rank | None) -> list[PodState]:
        """The first pods that the openings could hold, unless the active queue's `head` is ahead.

        None that could use the room is skipped, so each still has its turn in order. There are as
        many as the room would hold together, and more if earlier ones could not use it.
        """
        woken, self.next_rank = self._first_served(head, ())
        if self.next_rank is None:
            self._close()
        elif woken:
            self._offered = set(woken)
        return woken

    def next_between(self, aside: Container[str]) -> list[PodState]:
        """Like `next_in_line`, but past these namespaces, for which the openings stay open."""
        woken, _ = self._first_served(None, aside)
        self._offered.update(woken)
        return woken

    def next_by_team(self, active: ActiveByTeam) -> list[PodState]:
        """Like `next_in_line`, under fair share. `active` keeps each team's next in line."""
        woken, candidates = Woken(self._misses), self._candidates()
        active.choose_parked(partial(candidates.by_team, active.team_of), woken.takes)
        self.next_rank = None
        if not active.has_parked:
            self._close()
        elif woken.pods:
            self._offered = set(woken.pods)
        return woken.pods

    def _first_served(
        self, head: Rank | None, aside: Container[str]
    ) -> tuple[list[PodState], Rank | None]:
        """The pods to wake, and the rank of the next unit that the openings could hold."""
        woken = Woken(self._misses)
        for candidate in self._candidates().by_rank(aside):
            rank = candidate.place.rank
            if (not woken.pods and head is not None and head < rank) or not woken.takes(candidate):
                return woken.pods, rank
        return woken.pods, None

    def _close(self) -> None:
        self._openings.close()
        self.next_rank, self._misses, self._offered = None, 0, set()

    def _candidates(self) -> Candidates:
        return Candidates(self._cache, self._lines, self._openings)

    def _holders_woken(self, nodes: set[int]) -> Iterator[_Waiter]:
        """Those with room held on these nodes, but for nominees that must still wait."""
        cache = self._cache
        gang_room = GangRoom(cache, Room(cache), ())
        for waiter in {w: None for node in nodes for w in self._by_held_node.get(node, ())}:
            rights, here = waiter.need.rights, [pod for pod in waiter.pods if pod.node in nodes]
            # A hold that is lent waits for no progress, but only for room for the whole gang.
            lent = rights.lent and all(cache.nodes.alive[pod.node] for pod in here)
            if not (lent or all(awaits_victims(pod, rights, cache) for pod in here)) or (
                waiter.gang  # Some of its members may do without their nominations.
                and waiter.need.gang
                and gang_room.could_hold(
                    waiter.gang, waiter.need.gang, OnNode((), rights, b""), waiter.rank
                )
            ):
                yield waiter

    def _file(self, waiter: _Waiter) -> None:
        self._waiters.update(dict.fromkeys(waiter.pods, waiter))
        for index, key in self._keys(waiter):
            index.setdefault(key, {})[waiter] = None
        serial = next(self._serial)
        for wanted, sizes in waiter.need.room:
            place = Place(waiter.rank, serial, sizes, waiter)
            waiter.places += [(*joined, place) for joined in self._lines.join(wanted, place)]

    def _unfile(self, waiter: _Waiter) -> None:
        for index, key in self._keys(waiter):
            unfile(index, key, waiter)
        while waiter.places:
            self._lines.leave(*waiter.places.pop())

    def _keys(self, waiter: _Waiter) -> Iterable[tuple[dict[Any, dict[_Waiter, None]], Hashable]]:
        if waiter.need.wakes_on:
            yield self._by_kinds, waiter.need.wakes_on
        for counted in waiter.need.counts:
            yield self._by_claim if isinstance(counted, Claim) else self._by_count, counted
        for node in waiter.held_on:
            yield self._by_held_node, node


def _first_of_each_kind(waiters: Iterable[_Waiter]) -> dict[_Waiter, None]:
    """Of a namespace's waiters that need the same room on the same nodes, the first in the queue.

    If pods are moved for that one, the change wakes the next. If only its own affinity or the like
    was in the way, the next has its turn in the sweep.
    """
    first: dict[Hashable, _Waiter] = {}
    for waiter in waiters:
        kind = waiter.namespace, waiter.gang, *waiter.need.room
        if kind not in first or waiter.rank < first[kind].rank:
            first[kind] = waiter
    return dict.fromkeys(first.values())
