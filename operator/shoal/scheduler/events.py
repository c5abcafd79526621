"""Events about pods. They are a courtesy: under load they are late or dropped."""

import asyncio
import time
from collections import OrderedDict, deque
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import structlog

from shoal.api.core import Pod
from shoal.api.kinds import EVENTS
from shoal.api.prose import printable
from shoal.kube.clock import micro_timestamp
from shoal.kube.errors import message_of
from shoal.kube.login import MERGE_PATCH
from shoal.kube.writer import EVENTS_DROPPED, Done, Priority, Writer

NOTE_BYTES = 1024
SERIES_SECONDS = 10.0
MAX_WAITING_SCHEDULED = 1000
_SCHEDULED_AT_ONCE = 8
_MAX_SERIES = 4096

log = structlog.get_logger()


@dataclass(slots=True)
class _EventSeries:
    event: dict[str, Any]
    count: int = 1
    update_due: bool = False


class EventRecorder:
    def __init__(self, writer: Writer, instance: str) -> None:
        self._writer = writer
        self._instance = instance[:128]
        self._series: OrderedDict[tuple[str, ...], _EventSeries] = OrderedDict()
        self._scheduled: deque[tuple[Pod, str, float]] = deque()
        """Each bound pod whose Event waits for its turn, with its node and the time."""
        self._scheduled_sent = 0
        self._serial = 0
        self._refusals: set[int] = set()

    def record(
        self, pod: Pod, type: str, reason: str, action: str, note: str, related: Pod | None = None
    ) -> None:
        """A repeat raises the count of the first Event, with one write for many repeats."""
        note = one_line(note, NOTE_BYTES)
        key = (pod.metadata.uid, type, reason, action, note, related.key if related else "")
        if series := self._series.get(key):
            self._series.move_to_end(key)
            series.count += 1
            if not series.update_due:
                series.update_due = True
                delay = 0 if series.count == 2 else SERIES_SECONDS
                asyncio.get_running_loop().call_later(delay, self._update, series)
            return
        event = self._event(pod, type, reason, action, note, time.time())
        event["related"] = _reference(related) if related else None
        self._series[key] = _EventSeries(event)
        if len(self._series) > _MAX_SERIES:
            self._series.popitem(last=False)
        self._create(event, self._written)

    def scheduled(self, pod: Pod, node: str) -> None:
        """The Event is made only when its turn comes, so it delays no bind and few warnings."""
        if self._scheduled_sent < _SCHEDULED_AT_ONCE:
            self._scheduled_sent += 1
            self._say_scheduled(pod, node, time.time())
        elif len(self._scheduled) + self._scheduled_sent < MAX_WAITING_SCHEDULED:
            self._scheduled.append((pod, node, time.time()))
        else:
            EVENTS_DROPPED.inc()

    def _say_scheduled(self, pod: Pod, node: str, at: float) -> None:
        note = one_line(f"Successfully assigned {pod.key} to {node}", NOTE_BYTES)
        event = self._event(pod, "Normal", "Scheduled", "Binding", note, at)
        self._create(event, self._scheduled_written)

    def _scheduled_written(self, status: int, reply: bytes) -> None:
        if self._scheduled:
            self._say_scheduled(*self._scheduled.popleft())
        else:
            self._scheduled_sent -= 1
        self._written(status, reply)

    def _event(
        self, pod: Pod, type: str, reason: str, action: str, note: str, at: float
    ) -> dict[str, Any]:
        self._serial = max(self._serial + 1, time.time_ns())
        return {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": f"{pod.metadata.name[:230].rstrip('.-')}.{self._serial:x}"},
            "eventTime": micro_timestamp(at),
            "reportingController": pod.spec.scheduler_name[:63].rstrip(".-"),
            "reportingInstance": self._instance,
            "type": type,
            "reason": reason,
            "action": action,
            "note": note,
            "regarding": _reference(pod),
        }

    def _create(self, event: dict[str, Any], done: Done) -> None:
        body = msgspec.json.encode(event)
        self._writer.submit(Priority.EVENT, "POST", _collection(event), body, done)

    def _update(self, series: _EventSeries) -> None:
        series.update_due = False
        patch = {"series": {"count": series.count, "lastObservedTime": micro_timestamp()}}
        path = f"{_collection(series.event)}/{series.event['metadata']['name']}"
        done = partial(self._updated, series.event | patch)
        body = msgspec.json.encode(patch)
        self._writer.submit(Priority.EVENT, "PATCH", path, body, done, MERGE_PATCH)

    def _updated(self, event: dict[str, Any], status: int, reply: bytes) -> None:
        if status == 404:  # The first was dropped, or has expired.
            self._create(event, self._written)
        else:
            self._written(status, reply)

    def _written(self, status: int, reply: bytes) -> None:
        if status in (400, 403, 422) and status not in self._refusals:
            self._refusals.add(status)
            log.warning("an Event was refused; others like it go unlogged", cause=message_of(reply))


def _collection(event: dict[str, Any]) -> str:
    return EVENTS.path_in(event["regarding"]["namespace"])


def _reference(pod: Pod) -> dict[str, str]:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": pod.metadata.namespace,
        "name": pod.metadata.name,
        "uid": pod.metadata.uid,
    }


def one_line(text: str, most_bytes: int) -> str:
    """Messages quote what users wrote, which must not forge a line or steer a terminal."""
    shown = printable(text[: most_bytes + 1])
    encoded = shown.encode()
    if len(encoded) <= most_bytes:
        return shown
    return encoded[: most_bytes - 4].decode(errors="ignore") + " ..."
