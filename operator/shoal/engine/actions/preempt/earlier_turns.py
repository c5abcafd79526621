"""Lets a gang's search for victims pause between two members, and carry on in a later turn.

A pause undoes every move. The next turn gives each member the node and the victims that it had,
which is several times cheaper than a search, unless the cluster has changed in a way that matters.
"""

from collections.abc import Callable, Hashable

from shoal.engine.actions.preempt.cost import FREE
from shoal.engine.actions.preempt.policy import VictimPolicy
from shoal.engine.actions.preempt.search import NodeCandidate, take_again
from shoal.engine.actions.state import CycleState
from shoal.engine.cache.undo import Savepoint
from shoal.engine.model.arrays import Bools
from shoal.engine.model.pod import Assignments, PodState
from shoal.engine.model.progress import SearchProgress


def _rooms_by_attempt() -> dict[Hashable, dict[PodState, NodeCandidate]]:
    return {}


class EarlierTurns:
    def __init__(
        self, attempt: Hashable, within: Bools, progress: SearchProgress, state: CycleState
    ) -> None:
        """`attempt` tells this attempt from the unit's others, and is the same in each turn."""
        self._progress, self._state = progress, state
        self._rooms = progress.kept(_rooms_by_attempt).setdefault(attempt, {})
        changed = progress.missed.nodes if progress.missed else ()
        self._opened = within & state.cache.nodes.only(*changed)
        """The nodes that may have gained room since the search first paused."""
        self._last_miss: PodState | None = None

    def note(self, pod: PodState, room: NodeCandidate, *, may_pause: bool = True) -> None:
        """The member has been given this room."""
        self._rooms[pod] = room
        if may_pause:
            self._progress.advance()

    def assign_again(
        self,
        policy: Callable[[], VictimPolicy],
        may_stay: Callable[[PodState, int], bool],
        savepoint: Savepoint,
    ) -> Assignments:
        """Assigns the members that need no new search, and removes their victims."""
        assignments, unsettled = Assignments(), False
        for pod, before in list(self._rooms.items()):
            stays = not unsettled and may_stay(pod, before.node)
            if stays and (room := self._assign(pod, before, policy(), savepoint)):
                assignments[pod] = room.node
                self.note(pod, room)
            else:
                del self._rooms[pod]
                # Later members follow a pod set, or may take the room in its domain.
                unsettled |= bool(pod.cls.pod_sets)
        return assignments

    def _assign(
        self, pod: PodState, room: NodeCandidate, policy: VictimPolicy, savepoint: Savepoint
    ) -> NodeCandidate | None:
        state, leaving = self._state, room.victims + room.awaited
        if leaving and self._fits_on_an_opened_node(pod):
            if pod.cls.pod_sets or not state.placer.fill(
                [pod], within=self._opened, in_quota=False
            ):
                return None
            return NodeCandidate(FREE, pod.node, [], [])
        if leaving and self._opened[room.node]:
            return None
        if leaving and not take_again(room, pod, state.profile, policy, savepoint):
            return None
        program = state.profile.compiler(state.cache)(pod.cls)
        if not program.admits(pod, room.node):
            savepoint.restore(leaving)
            return None
        state.placer.assign(pod, room.node, program)
        return room

    def _fits_on_an_opened_node(self, pod: PodState) -> bool:
        if not self._opened.any() or (self._last_miss and pod.is_like(self._last_miss)):
            return False
        if not (fits := bool(self._state.compile(pod.cls).feasible(pod)[self._opened].any())):
            self._last_miss = pod
        return fits
