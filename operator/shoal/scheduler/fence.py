"""Voids the binds that a crashed leader may still have on their way.

A bind names its pod's version. So a new leader writes to the waiting pods before it plans: an old
bind has then either landed, and is counted, or will be refused.
"""

import asyncio
import time
from collections.abc import Iterable
from functools import partial
from itertools import chain, zip_longest

import msgspec
import structlog

from shoal.api.core import Object, Pod
from shoal.kube.clock import timestamp
from shoal.kube.errors import message_of
from shoal.kube.pacing import backoff
from shoal.kube.writer import Priority, Writer
from shoal.scheduler.notices import STRATEGIC_PATCH, status_path

# A leader plans no further once a batch of binds is unanswered, so it has about two at most.
MOST_PODS = 2000
_PATIENCE_SECONDS = 10.0
_CONDITION = "shoal.dev/LeaderChanged"
_TOO_LATE = "no answer in time"

log = structlog.get_logger()


def at_risk(queue: Iterable[Pod]) -> list[Pod]:
    """The head of the queue. Pods that were found not to fit cannot crowd out the others."""
    untried: list[Pod] = []
    refused: list[Pod] = []
    for pod in queue:
        (refused if pod.status.condition("PodScheduled") else untried).append(pod)
    in_turns = chain.from_iterable(zip_longest(untried, refused))
    return [pod for pod in in_turns if pod][:MOST_PODS]


class Fence:
    def __init__(self, writer: Writer, leader: str) -> None:
        self._writer = writer
        self._seconds_left = _PATIENCE_SECONDS
        # The leader's name makes it a change, whatever an earlier leader wrote.
        self._condition = {
            "type": _CONDITION,
            "status": "True",
            "lastTransitionTime": timestamp(),
            "message": f"{leader} took over while this pod waited",
        }
        self._touched: dict[str, str] = {}
        """The UID of each pod whose write was answered."""
        self._unanswered: set[str] = set()
        self._answered = asyncio.Event()
        self._newest: int | None = 0
        self._unfenced: dict[str, str] = {}
        """Why not, by pod."""

    async def touch(self, pods: list[Pod]) -> int | None:
        """Gives the version that the watch must reach to show what landed first.

        That is 0 if nothing was sent, and None if only a list can show it. A pod that an earlier
        call got an answer for is left alone, and all calls share one time limit.
        """
        self._unfenced = {p.key: self._unfenced[p.key] for p in pods if p.key in self._unfenced}
        pods = [pod for pod in pods if self._touched.get(pod.key) != pod.metadata.uid]
        if not pods or self._seconds_left <= 0:
            self._unfenced |= {pod.key: _TOO_LATE for pod in pods}
            return 0
        self._unanswered, self._newest, began = {pod.key for pod in pods}, 0, time.monotonic()
        self._answered.clear()
        for pod in pods:
            self._send(pod, 0)
        try:
            async with asyncio.timeout(self._seconds_left):
                await self._answered.wait()
            self._seconds_left -= time.monotonic() - began
        except TimeoutError:
            self._newest, self._seconds_left = None, 0
            self._unfenced |= dict.fromkeys(self._unanswered, _TOO_LATE)
        finally:
            self._unanswered.clear()
            self._writer.drop_unsent(Priority.BIND)
        return self._newest

    def report(self) -> None:
        if self._unfenced:
            cause = next(iter(self._unfenced.values()))
            log.warning("late binds may still land", pods=len(self._unfenced), cause=cause)
        log.info("fenced off the last leader", pods=len(self._touched.keys() - self._unfenced))

    def _send(self, pod: Pod, tries: int) -> None:
        if pod.key in self._unanswered:
            patch = {"status": {"conditions": [self._condition]}}
            body = msgspec.json.encode({"metadata": {"uid": pod.metadata.uid}} | patch)
            done = partial(self._patched, pod, tries)
            self._writer.submit(
                Priority.BIND, "PATCH", status_path(pod), body, done, STRATEGIC_PATCH
            )

    def _patched(self, pod: Pod, tries: int, status: int, reply: bytes) -> None:
        if pod.key not in self._unanswered:
            return
        if status in (0, 408) or status >= 500 or (status == 409 and not reply):
            delay = backoff(tries + 1, longest=1.0)
            asyncio.get_running_loop().call_later(delay, self._send, pod, tries + 1)
            return
        self._unfenced.pop(pod.key, None)
        if status == 200:
            self._reached(reply)
        elif status != 404 and "metadata.uid" not in (cause := message_of(reply)):
            self._newest = None
            self._unfenced[pod.key] = cause
        self._touched[pod.key] = pod.metadata.uid
        self._unanswered.remove(pod.key)
        if not self._unanswered:
            self._answered.set()

    def _reached(self, reply: bytes) -> None:
        try:
            version = int(msgspec.json.decode(reply, type=Object).metadata.resource_version)
        except (msgspec.DecodeError, ValueError):
            self._newest = None
        else:
            self._newest = None if self._newest is None else max(self._newest, version)
