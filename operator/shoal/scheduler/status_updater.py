"""Tells users why a pod waits: its PodScheduled condition, its nominated node, and Events.

A patch can race with a bind, ours or anyone's. So each names the UID and the resourceVersion at
which the pod was seen unbound, and the server refuses it if anything has happened since. Then the
pod is read again, and patched only if it is still the same pod and still unbound.
"""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec
import structlog

from shoal.api.core import Pod
from shoal.api.kinds import PODS
from shoal.api.reasons import PRE_BINDING
from shoal.kube.clock import timestamp
from shoal.kube.errors import message_of
from shoal.kube.pacing import backoff
from shoal.kube.writer import Priority, Writer
from shoal.scheduler.events import EventRecorder, one_line
from shoal.scheduler.lookup import look_up

MESSAGE_BYTES = 8192
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
# The rest wait here, where a newer message can still replace them.
_IN_FLIGHT = 8
# With many pods waiting, each one's message is refreshed less often, to keep to about this rate.
_REWRITES_A_SECOND = 100
_decode_pod = msgspec.json.Decoder(Pod).decode

log = structlog.get_logger()


class _WantedStatus(NamedTuple):
    reason: str
    message: str
    nominated_node: str | None  # None leaves it as it is.


@dataclass(slots=True)
class _StatusUpdate:
    pod: Pod  # The newest version seen, from the caller or from the server.
    wanted: _WantedStatus
    stale: bool = False  # The server has a newer version still.
    busy: bool = False  # In flight, or backing off.
    failures: int = 0
    written_at: float = 0
    rewrite: asyncio.TimerHandle | None = None


class StatusUpdater:
    """Call `forget` or `scheduled` for every pod that stops waiting."""

    def __init__(self, writer: Writer, instance: str) -> None:
        self._writer = writer
        self._events = EventRecorder(writer, instance)
        self.event = self._events.record
        self._updates: dict[str, _StatusUpdate] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._in_flight = 0

    def waiting(
        self,
        pod: Pod,
        reason: str,
        message: str,
        nominated_node: str | None = None,
        *,
        outdated: bool = False,
    ) -> None:
        """Sets PodScheduled=False, with an Event if that is news. "" clears the nominated node.

        A pod that may be `outdated`, and seems to say all this already, is read again.
        """
        message = one_line(message, MESSAGE_BYTES)
        update = self._updates.get(pod.key)
        if update is None or update.pod.metadata.uid != pod.metadata.uid:
            update = self._updates[pod.key] = _StatusUpdate(
                pod, _WantedStatus(reason, message, nominated_node)
            )
        else:
            if nominated_node is None and not _shows(update.pod, update.wanted):
                nominated_node = update.wanted.nominated_node
            update.wanted = _WantedStatus(reason, message, nominated_node)
            update.pod = _newer(update.pod, pod)
        update.stale |= outdated and not update.written_at and _shows(update.pod, update.wanted)
        wait = update.written_at + len(self._updates) / _REWRITES_A_SECOND - time.monotonic()
        if wait <= 0 or not _shows(update.pod, update.wanted, in_any_words=True):
            self._enqueue(update)
        elif not update.rewrite and not _shows(update.pod, update.wanted):
            update.rewrite = asyncio.get_running_loop().call_later(wait, self._rewrite, update)

    def forget(self, key: str) -> None:
        if self._updates.pop(key, None):
            self._due.pop(key, None)

    def scheduled(self, pod: Pod, node: str) -> None:
        update = self._updates.get(pod.key)
        if update and update.pod.metadata.uid == pod.metadata.uid:
            self.forget(pod.key)
        self._events.scheduled(pod, node)

    def _rewrite(self, update: _StatusUpdate) -> None:
        update.rewrite = None
        self._enqueue(update)

    def _enqueue(self, update: _StatusUpdate) -> None:
        key = update.pod.key
        if self._updates.get(key) is update and not update.busy:
            self._due[key] = None
        while self._due and self._in_flight < _IN_FLIGHT:
            self._send(self._updates[self._due.popitem(last=False)[0]])

    def _send(self, update: _StatusUpdate) -> None:
        pod = update.pod
        if pod.spec.node_name or (not update.stale and _shows(pod, update.wanted)):
            return
        update.busy = True
        self._in_flight += 1
        namespace, name = pod.metadata.namespace, pod.metadata.name
        if update.stale:
            look_up(self._writer, Priority.CONDITION, namespace, name, partial(self._read, update))
        else:
            path = status_path(pod)
            done, body = partial(self._patched, update, update.wanted), _patch(pod, update.wanted)
            self._writer.submit(Priority.CONDITION, "PATCH", path, body, done, STRATEGIC_PATCH)

    def _read(self, update: _StatusUpdate, pods: list[Pod] | None) -> None:
        self._in_flight -= 1
        update.busy = False
        if pods is None:
            self._back_off(update)
        elif pods and pods[0].metadata.uid == update.pod.metadata.uid:
            update.pod, update.stale = _newer(update.pod, pods[0]), False
        elif self._updates.get(update.pod.key) is update:
            self.forget(update.pod.key)
        self._enqueue(update)

    def _patched(
        self, update: _StatusUpdate, sent: _WantedStatus, status: int, reply: bytes
    ) -> None:
        self._in_flight -= 1
        update.busy = False
        pod = _pod_in(reply) if status == 200 else None
        if pod and _shows(pod, sent):
            update.pod, update.failures = _newer(update.pod, pod), 0
            update.written_at = time.monotonic()
            if sent.reason in PRE_BINDING:
                self.event(pod, "Normal", sent.reason, "Scheduling", sent.message)
            else:
                self.event(pod, "Warning", "FailedScheduling", "Scheduling", sent.message)
        else:
            update.stale = True
            if status in (400, 403) and not update.failures:
                log.warning("cannot set PodScheduled", pod=update.pod.key, cause=message_of(reply))
            self._back_off(update)
        self._enqueue(update)

    def _back_off(self, update: _StatusUpdate) -> None:
        update.busy = True
        update.failures += 1
        delay = backoff(update.failures, longest=60.0)
        asyncio.get_running_loop().call_later(delay, self._retry, update)

    def _retry(self, update: _StatusUpdate) -> None:
        update.busy = False
        self._enqueue(update)


def pod_path(pod: Pod) -> str:
    return PODS.path_of(pod.metadata.name, pod.metadata.namespace)


def status_path(pod: Pod) -> str:
    return f"{pod_path(pod)}/status"


def _pod_in(reply: bytes) -> Pod | None:
    try:
        return _decode_pod(reply)
    except msgspec.DecodeError:
        return None


def _newer(first: Pod, second: Pod) -> Pod:
    """Versions of one resource are decimal numbers that only grow."""
    ours, theirs = first.metadata.resource_version, second.metadata.resource_version
    return first if (len(ours), ours) > (len(theirs), theirs) else second


def _shows(pod: Pod, wanted: _WantedStatus, *, in_any_words: bool = False) -> bool:
    return wanted.nominated_node in (None, pod.status.nominated_node_name or "") and any(
        (c.type, c.status, c.reason) == ("PodScheduled", "False", wanted.reason)
        and (in_any_words or c.message == wanted.message)
        for c in pod.status.conditions
    )


def _patch(pod: Pod, wanted: _WantedStatus) -> bytes:
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": wanted.reason,
        "message": wanted.message,
    }
    if not any(c.type == "PodScheduled" and c.status == "False" for c in pod.status.conditions):
        condition["lastTransitionTime"] = timestamp()
    status: dict[str, object] = {"conditions": [condition]}
    if wanted.nominated_node is not None:
        status["nominatedNodeName"] = wanted.nominated_node or None
    metadata = {"uid": pod.metadata.uid, "resourceVersion": pod.metadata.resource_version}
    return msgspec.json.encode({"metadata": metadata, "status": status})
