"""The scheduler's cache: the nodes, and which pod is on which. All profiles share it.

`add` and `remove` undo each other exactly and raise no event, so what-ifs use them, inside a
`savepoint`. `assume` and `release` are the same steps taken for real: they wake waiting pods.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from shoal.api.core import Metadata, Node, Object, Pod, PodSpec
from shoal.api.gangs import Membership
from shoal.api.owners import membership_of
from shoal.engine.cache.nodes import Nodes
from shoal.engine.cache.placed_pods import PlacedPods
from shoal.engine.cache.pod_counts import PodCounts
from shoal.engine.cache.tracker import Tracker, overriding
from shoal.engine.cache.trackers.broken_gangs import BrokenGangTracker
from shoal.engine.cache.trackers.budgets import BudgetTracker
from shoal.engine.cache.trackers.claim_uses import ClaimUseTracker
from shoal.engine.cache.trackers.class_memos import ClassMemos
from shoal.engine.cache.trackers.consolidations import ConsolidationTracker
from shoal.engine.cache.trackers.devices.tracker import DeviceTracker
from shoal.engine.cache.trackers.gangs import GangTracker
from shoal.engine.cache.trackers.gpus.tracker import GpuTracker
from shoal.engine.cache.trackers.hami.tracker import HamiTracker
from shoal.engine.cache.trackers.holds import HoldTracker
from shoal.engine.cache.trackers.kept_room import KeptRoomTracker
from shoal.engine.cache.trackers.load.tracker import LoadTracker
from shoal.engine.cache.trackers.moves import MoveTracker
from shoal.engine.cache.trackers.network import NetworkTracker
from shoal.engine.cache.trackers.pools import PoolTracker
from shoal.engine.cache.trackers.priorities import PriorityTracker
from shoal.engine.cache.trackers.quotas import QuotaTracker
from shoal.engine.cache.trackers.searches import SearchTracker
from shoal.engine.cache.trackers.shares import ShareTracker
from shoal.engine.cache.trackers.storage.tracker import StorageTracker
from shoal.engine.cache.trackers.term_variants import TermVariantTracker
from shoal.engine.cache.trackers.unreadable import UnreadableTracker
from shoal.engine.cache.trackers.workloads import WorkloadTracker
from shoal.engine.cache.undo import Savepoint, UndoLog
from shoal.engine.model.allocation import Allocations
from shoal.engine.model.events import ClusterEvent, ClusterEvents, EventKinds
from shoal.engine.model.limits import limit_passed
from shoal.engine.model.pod import NOWHERE, WAITING, PodState, Position, Stage, seconds
from shoal.engine.model.pod_class import ClassFields, PodClass, class_fields, class_key, with_claims
from shoal.engine.model.pod_versions import only_bound
from shoal.engine.model.request import ReplicaRequests, Request, with_devices

_SPARE_POD_COUNTS = 1024
_POD_COUNTS_A_CLASS = 8


class Cache:
    def __init__(self, home: str) -> None:
        """`home` is Shoal's own namespace."""
        self.nodes = Nodes()
        self.work = self.nodes.work
        self.pods: dict[str, PodState] = {}
        self.classes: dict[bytes, PodClass] = {}
        self.events = ClusterEvents()
        self.epoch = 0
        """Rises whenever the cluster has changed in a way that could help a waiting pod."""
        self._undo = UndoLog(self._move)
        self._requests = ReplicaRequests()

        self.pod_counts = PodCounts()
        self.term_variants = TermVariantTracker()
        self.class_memos = ClassMemos()
        self.workloads = WorkloadTracker()
        self.budgets = BudgetTracker(self.pod_counts)
        self.storage = StorageTracker(self.nodes)
        self.devices = DeviceTracker(self.nodes)
        self.claim_uses = ClaimUseTracker(self.devices, self.nodes, self.pods)
        self.gangs = GangTracker()
        self.broken = BrokenGangTracker(self.gangs)
        self.kept = KeptRoomTracker()
        self.searches = SearchTracker()
        self.quotas = QuotaTracker(home, self.nodes, self.claim_uses)
        self.holds = HoldTracker(self.nodes, self.quotas.reserved)
        self.placed_pods = PlacedPods(self.quotas.charge, self.quotas.nodes_of)
        self.claim_uses.on_charge_changed.append(self.placed_pods.touch_users)
        self.priorities = PriorityTracker(self.pods, self.placed_pods)
        self.unreadable = UnreadableTracker(self.quotas, home)
        self.shares = ShareTracker(self.quotas, self.nodes, self.pods, self.claim_uses)
        self.pools = PoolTracker()
        self.gpus = GpuTracker(self.nodes)
        self.hami = HamiTracker(self.nodes)
        self.loads = LoadTracker(self.nodes)
        self.moves = MoveTracker()
        self.consolidations = ConsolidationTracker()
        self.network = NetworkTracker(self.pod_counts, home)

        trackers = [each for each in vars(self).values() if isinstance(each, Tracker)]
        self._by_kind = {kind: tracker for tracker in trackers for kind in tracker.kinds}
        self._by_allocation = {tracker.holds: tracker for tracker in trackers if tracker.holds}
        self._hooks = {
            name: overriding(name, trackers)
            for name, hook in vars(Tracker).items()
            if callable(hook)
        }
        self._counting = [tracker.count for tracker in self._hooks["count"]]

    # Moving pods

    def savepoint(self) -> Savepoint:
        return Savepoint(self._undo)

    def add(self, pod: PodState, node: int, stage: Stage, allocations: Allocations = ()) -> None:
        """The pod must be on no node."""
        if self._undo.open:
            self._undo.note(pod)
        pod.move(node, stage, allocations)
        self._count(pod, 1)

    def remove(self, pod: PodState) -> None:
        if self._undo.open:
            self._undo.note(pod)
        self._move(pod, WAITING)

    def assume(self, pod: PodState, node: int, stage: Stage, allocations: Allocations = ()) -> None:
        self.add(pod, node, stage, allocations)
        self.note_arrived(pod)

    def release(self, pod: PodState) -> None:
        if pod.stage is not Stage.WAITING:
            position = pod.position
            self.remove(pod)
            pod.leaving = False
            self.note_left(pod, position)

    def set_stage(self, pod: PodState, stage: Stage) -> None:
        node, _, allocations = pod.position
        self.remove(pod)
        self.add(pod, node, stage, allocations)

    def set_leaving(self, pod: PodState, leaving: bool) -> None:
        with self._editing(pod):
            pod.leaving = leaving

    def note_arrived(self, pod: PodState) -> None:
        for tracker in self._hooks["pod_arrived"]:
            tracker.pod_arrived(pod, self.events)

    def note_left(self, pod: PodState, position: Position) -> None:
        self.events.note(ClusterEvent.ROOM_FREED, position.node)
        for tracker in self._hooks["pod_left"]:
            tracker.pod_left(pod, position, self.events)
        self.nodes.vacate(position.node)

    def stand_in_for(self, pod: PodState) -> PodState:
        """A waiting pod like this one, which is in no gang and not in `pods`. See `dismiss`."""
        meta = Metadata(name=f"{pod.name}'s replacement", namespace=pod.cls.namespace)
        source = Pod(meta, PodSpec(priority=pod.priority))
        stand_in = PodState(source)
        stand_in.source = source
        _describe(stand_in, pod.cls, pod.request, terminating=False)
        return stand_in

    def bare_stand_in(self, name: str, namespace: str, spec: PodSpec) -> PodState:
        """Like `stand_in_for`, but with no request and no rule: it only carries a hold or claim."""
        # No pod can have this label, so none shares the class.
        source = Pod(Metadata(name, namespace, labels={"stand-in for": "room"}), spec)
        stand_in, request = PodState(source), Request({"pods": 0}, {}, (0, 0))
        stand_in.source, stand_in.bound_at = source, "0"  # So it is no newcomer to its node's load.
        _describe(stand_in, self._class_of(class_fields(source, request.demand)), request, False)
        return stand_in

    def dismiss(self, stand_in: PodState) -> None:
        """Removes a stand-in. Only the room that it gives up, if any, wakes waiting pods."""
        self.release(stand_in)
        for tracker in self._hooks["remove_pod"]:
            tracker.remove_pod(stand_in, ClusterEvents())
        self._leave_class(stand_in, stand_in.cls)

    def take_events(self) -> ClusterEvents:
        taken, self.events = self.events, ClusterEvents()
        if taken.kinds:
            self.epoch += 1
            for progress in self.searches.paused.values():
                progress.note(taken)
        return taken

    def trim(self) -> None:
        """Drops what is cached and no longer asked for. No program may be in use."""
        self.pod_counts.trim(_SPARE_POD_COUNTS + _POD_COUNTS_A_CLASS * len(self.classes))
        if not self.holds.min_resources:  # Those are charged to the nodes' columns themselves.
            self.nodes.trim()

    # Following the cluster

    def kinds_raising(self, events: EventKinds) -> frozenset[type[Object]]:
        """Nodes, and the other kinds of object whose changes raise one of these events."""
        return frozenset([Node, *(k for k, each in self._by_kind.items() if each.wakes & events)])

    def observe_other(self, obj: Object) -> None:
        if isinstance(obj, Node):
            self.nodes.observe(obj, self.events)
            self._saw_node(self.nodes.slots[obj.key])
        else:
            self._by_kind[type(obj)].observe(obj, self.events)

    def remove_other(self, kind: type[Object], key: str) -> None:
        if kind is not Node:
            self._by_kind[kind].remove(kind, key, self.events)
        elif (slot := self.nodes.slots.get(key)) is not None:
            self.nodes.remove(key, self.events)
            self._saw_node(slot)

    def observe_pod(self, pod: Pod) -> tuple[PodState, bool]:
        """Records an unfinished pod. Also says whether what plugins read of it has changed."""
        known = self.pods.get(pod.key)
        has_claims = known in self.devices.pods.names
        if known and known.source and not has_claims and only_bound(known.source, pod):
            state, changed = known, False
        else:
            state = known or PodState(pod)
            changed = self._classify(state, pod, is_new=known is None)
        if (joined := membership_of(pod)) or self.gangs.owned:
            joined = self.gangs.in_force(state, joined, self.events)
        if (joined and joined.group) != (state.gang and state.gang.key):
            self._regroup(state, joined)
            changed = True
        if pod.spec.node_name:
            self._confirm(state, pod)
        else:
            state.source = pod
        if joined:
            self.gangs.saw_member(state, joined, pod, self.events)
        for tracker in () if known else self._hooks["add_pod"]:
            tracker.add_pod(state, pod)
        for tracker in self._hooks["saw_pod"]:
            tracker.saw_pod(state, pod, self.events)
        return state, changed

    def follow_claims(self) -> list[PodState]:
        """Revises the pods whose ResourceClaims have changed, and gives those that need a turn."""
        claims, revised = self.devices.pods, []
        stale, claims.stale = claims.stale, {}
        for pod, woken in stale.items():
            own, devices = claims.resolve(pod, placed=pod.placed)
            request = with_devices(pod.request, devices)
            if changed := own != pod.cls.device_claims or request != pod.request:
                cls = self._class_of(with_claims(pod.cls, request.demand, own))
                self._revise(pod, cls, request, pod.terminating)
                self.devices.note_demand(pod)
            if changed or woken:
                revised.append(pod)
        self.devices.settle(self.events)
        if self.devices.classes.backing_changed:
            self.devices.follow_backing(self.pods.values())
            revised += self.follow_claims()
        return revised

    def regroup_owned(self) -> None:
        """Makes or dissolves automatic gangs, after a change of profiles."""
        for pod, offered in self.gangs.owned.items():
            joined = self.gangs.in_force(pod, offered, self.events)
            if bool(joined) != bool(pod.gang):
                self._regroup(pod, joined)

    def remove_pod(self, pod: PodState) -> None:
        self.release(pod)
        del self.pods[pod.key]
        for tracker in self._hooks["remove_pod"]:
            tracker.remove_pod(pod, self.events)
        self.gangs.leave(pod, self.events)
        self._leave_class(pod, pod.cls)

    def _saw_node(self, slot: int) -> None:
        for tracker in self._hooks["saw_node"]:
            tracker.saw_node(slot, self.events)

    def _classify(self, state: PodState, pod: Pod, *, is_new: bool) -> bool:
        """Gives the pod its class and request, and says whether they have changed."""
        request = self._requests.of(pod)
        fields = class_fields(pod, request.demand)
        if self.devices.follows(state, pod, request.demand):
            placed = state.placed or bool(pod.spec.node_name)
            fields.device_claims, devices = self.devices.pods.resolve(state, placed=placed)
            request = with_devices(request, devices)
            fields.resources = tuple(request.demand)
        cls, terminating = self._class_of(fields), pod.metadata.deletion_timestamp is not None
        if is_new:
            self.pods[state.key] = state
            _describe(state, cls, request, terminating)
        elif state.cls is cls and state.request == request and state.terminating == terminating:
            return False
        else:
            self._revise(state, cls, request, terminating)
        return True

    def _regroup(self, pod: PodState, joined: Membership | None) -> None:
        if pod.holding:
            self.release(pod)
        with self._editing(pod):
            self.gangs.leave(pod, self.events)
            if joined:
                self.gangs.join(pod, joined, self.events)
        if pod.gang and pod.placed:
            self.events.gangs[pod.gang] = None

    def _confirm(self, pod: PodState, seen: Pod) -> None:
        """Records that the API server has the pod bound."""
        node_name, pod.source = seen.spec.node_name, None
        pod.started = seen.status.start_time or ""
        self.placed_pods.touch(pod)
        if pod.placed and self.nodes.names[pod.node] == node_name:
            pod.move(pod.node, Stage.BOUND, pod.allocations)
        else:
            self.release(pod)
            self.assume(pod, self.nodes.slot(node_name), Stage.BOUND)
            if pod.gang:
                self.events.gangs[pod.gang] = None
        if pod.terminating:
            pod.grace_ends = seconds(seen.metadata.deletion_timestamp or "")
        if pod.terminating and not pod.leaving:
            disruption = seen.status.condition("DisruptionTarget")
            if disruption and disruption.reason == "PreemptionByScheduler":
                self.set_leaving(pod, True)

    def _revise(self, pod: PodState, cls: PodClass, request: Request, terminating: bool) -> None:
        old = pod.cls
        if pod.stage is not Stage.WAITING:
            if pod.demand != request.demand or old.preemptible != cls.preemptible:
                self.note_left(pod, pod.position)
            if pod.gang and pod.terminating != terminating:
                self.events.gangs[pod.gang] = None
            if pod.terminating != terminating or set(old.pod_counts) != set(cls.pod_counts):
                self.events.note_counts(*old.pod_counts, *cls.pod_counts)
        with self._editing(pod):
            _describe(pod, cls, request, terminating)
            if old is not cls:
                self._leave_class(pod, old)

    def _class_of(self, fields: ClassFields) -> PodClass:
        key = class_key(fields)
        cls = self.classes.get(key)
        if cls is None:
            self.classes[key] = cls = PodClass.of(fields, key)
            cls.past_limit = limit_passed(cls)
            for tracker in self._hooks["add_class"]:
                tracker.add_class(cls)
        return cls

    def _leave_class(self, pod: PodState, cls: PodClass) -> None:
        del cls.pods[pod]
        if not cls.pods:
            del self.classes[cls.key]
            for tracker in self._hooks["remove_class"]:
                tracker.remove_class(cls, self.events)

    @contextmanager
    def _editing(self, pod: PodState) -> Iterator[None]:
        """Takes the pod out of every tracker's counts while a field that they read is changed."""
        position = pod.position
        self._move(pod, WAITING)
        yield
        self._move(pod, position)

    def _move(self, pod: PodState, position: Position) -> None:
        if pod.node != NOWHERE:
            self._count(pod, -1)
        pod.move(*position)
        if pod.node != NOWHERE:
            self._count(pod, 1)

    def _count(self, pod: PodState, sign: int) -> None:
        self.work.done += 6 + len(pod.cls.pod_counts) / 3
        self.nodes.charge(pod, sign)
        for count in self._counting:
            count(pod, sign)
        for allocation in pod.allocations:
            if (tracker := self._by_allocation.get(type(allocation))) is not None:
                tracker.hold(pod, allocation, sign)


def _describe(pod: PodState, cls: PodClass, request: Request, terminating: bool) -> None:
    pod.cls, pod.request, pod.demand, pod.terminating = cls, request, request.demand, terminating
    cls.pods[pod] = None
