"""The scheduler's writes: a bounded pool of keep-alive connections, most important request first.

A request costs no task and no future: the reply to one sends the next. Each write costs the server
about as much as a bind, so the lesser kinds get few connections, and only when no bind waits.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Container
from enum import IntEnum

import structlog
from prometheus_client import Counter

from shoal.kube.connection import Connection, Endpoint
from shoal.kube.errors import ApiError
from shoal.kube.expectations import Expectations
from shoal.kube.login import JSON, Session, retry_after
from shoal.kube.pacing import POOL_REVIEW_SECONDS, PoolLimit, TokenBucket, Window

# etcd commits concurrent writes together: 256 costs it a quarter less for each bind than 32 does.
CONCURRENCY = 256
# So many keep a nearby API server busy. More are opened for a slow one, or a long backlog.
FIRST_CONNECTIONS = 64
# The server gives up on a write after this long at most, and the client a little later.
REQUEST_SECONDS = 8
_GRACE_SECONDS = 2.0
# Of the Lease, this much is left for a request to reach the server, and for clocks to drift.
FENCE_SECONDS = 1.0
MAX_WAITING_EVENTS = 2000
# Events flow once other writes have paused for this long. Until then they only trickle.
_QUIET_SECONDS = 0.05
_TRICKLE_SECONDS = 0.25
_RECONNECT_SECONDS = 0.5
_HANDSHAKES_AT_ONCE = 8
_IDLE_SECONDS = 60.0

THROTTLED = Counter("shoal_writes_throttled", "Writes that the API server answered with 429.")
EVENTS_DROPPED = Counter("shoal_events_dropped", "Events given up so that pods bind sooner.")

log = structlog.get_logger()


class Priority(IntEnum):
    """The Lease is above them all, on a connection of its own."""

    BIND = 0
    EVICTION = 1
    CONDITION = 2
    EVENT = 3


_BIND, _EVICTION, _CONDITION, _EVENT = Priority
_EVICTIONS_IN_FLIGHT = 32
_CONDITIONS_IN_FLIGHT = 8
_EVENTS_IN_FLIGHT = 2

Done = Callable[[int, bytes], None]
_Request = tuple[Priority, str, str, bytes, Done, str]


class _Line(Connection):
    """A pooled connection, and the request that it carries."""

    def __init__(self, writer: "Writer") -> None:
        super().__init__()
        self.writer = writer
        self.request: _Request | None = None
        self.sent_at = self.deadline = 0.0
        self.reusable = True

    def on_message_complete(self) -> None:
        status = self.parser.get_status_code()
        if status >= 200:
            self.reusable = self.parser.should_keep_alive()
            self.writer._answered(self, status, self.take_body())

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.writer._lost(self)


class Writer:
    """Writes only while `run` is running."""

    def __init__(
        self,
        session: Session,
        *,
        qps: float | None = None,
        burst: int | None = None,
        concurrency: int = CONCURRENCY,
    ) -> None:
        self.binds = Expectations()
        self._session = session
        self._endpoint = Endpoint(session)
        self._loop = asyncio.get_running_loop()
        self._concurrency = concurrency
        self._window = Window(concurrency)
        self._pool_limit = PoolLimit(FIRST_CONNECTIONS)
        self._bucket = TokenBucket(qps, burst) if qps else None
        self._seconds_left: Callable[[], float] = lambda: math.inf
        self._queues: list[deque[_Request]] = [deque() for _ in Priority]
        self._unfinished = [0 for _ in Priority]
        self._idle: list[_Line] = []
        self._busy: set[_Line] = set()
        self._connecting: set[asyncio.Task[None]] = set()
        self._parked = 0
        self._headers = ""
        self._connect_after = 0.0
        self._unreachable = False
        self._last_important = 0.0
        self._last_event = 0.0
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._guarding_evictions = False
        self._drained = asyncio.Event()

    def fence(self, seconds_left: Callable[[], float]) -> None:
        """From now on a write is sent only well within the Lease.

        An eviction that is unanswered near the Lease's end is hung up on, which cancels it on the
        server. Other writes may outlast the Lease. Those that place a pod or say why it waits name
        their object's version, so the server refuses one that comes after the next leader's write.
        """
        self._seconds_left = seconds_left

    def unfinished(self, priority: Priority) -> int:
        return self._unfinished[priority]

    def submit(
        self,
        priority: Priority,
        method: str,
        path: str,
        body: bytes,
        done: Done,
        content_type: str = JSON,
    ) -> None:
        """`done(status, reply)` is called once, later. Status 0: the outcome is unknown.

        A 401 or 429 is waited out here. Only two kinds of request are given a 429: an Event that
        is dropped, and a call to the Eviction API, where it means that a budget forbids it.
        """
        if priority is _EVENT and self._unfinished[_EVENT] >= MAX_WAITING_EVENTS:
            EVENTS_DROPPED.inc()
            self._loop.call_soon(done, 429, b"")
            return
        self._unfinished[priority] += 1
        self._queues[priority].append((priority, method, path, body, done, content_type))
        if len(self._busy) < self._window.size:
            self._pump()

    async def open_pool(self) -> None:
        """Makes the first connections now, so that a backlog's binds need not wait for TLS."""
        wanted = min(FIRST_CONNECTIONS, self._concurrency)
        for _ in range(wanted // _HANDSHAKES_AT_ONCE):
            missing = wanted - len(self._idle) - len(self._busy)
            self._grow(missing, time.monotonic())
            if not self._connecting:
                return
            await asyncio.wait(self._connecting)
            if self._unreachable:
                return

    def unsent_paths(self, priority: Priority) -> set[str]:
        return {request[2] for request in self._queues[priority]}

    def drop_unsent(self, priority: Priority, *, but: Container[str] = ()) -> None:
        """Answers each queued request, `but` those paths, with a 409 that has no body."""
        queue = self._queues[priority]
        self._queues[priority] = deque(request for request in queue if request[2] in but)
        for request in [request for request in queue if request[2] not in but]:
            self._finish(request, 409, b"")

    async def drain(self) -> None:
        """Waits until nothing but Events is left. The caller sets the time limit."""
        while any(self._unfinished[:_EVENT]):
            self._drained.clear()
            await self._drained.wait()

    async def run(self) -> None:
        """Until cancelled: follows the token, and ends requests that have had their time."""
        watchdog = asyncio.create_task(self._expire(), name="writer time-outs")
        try:
            while True:
                self._headers = await self._endpoint.headers()
                if not self._idle and not self._busy:  # Spares the next pod a handshake.
                    self._grow(1, time.monotonic())
                self._pump()
                await asyncio.sleep(1)
        finally:
            self._headers = ""
            for task in (watchdog, *self._connecting):
                task.cancel()
            for line in (*self._idle, *self._busy):
                line.transport.abort()

    async def _expire(self) -> None:
        while True:
            await asyncio.sleep(1)
            now = time.monotonic()
            overdue = [line for line in self._busy if line.deadline < now]
            # Whatever swallowed one connection has probably swallowed the idle ones too.
            stale = [line for line in self._idle if overdue or line.deadline + _IDLE_SECONDS < now]
            for line in stale:
                self._idle.remove(line)
            for line in (*overdue, *stale):
                line.transport.abort()

    def _pump(self) -> None:
        while self._headers:
            now = time.monotonic()
            busy = len(self._busy)
            if busy >= self._window.size or busy + self._parked >= self._concurrency:
                return None
            queue = self._queues[_BIND] or self._lesser_queue(now)
            if not queue:
                return None
            if self._seconds_left() - FENCE_SECONDS < 1:
                return self._wake_in(0.1, now)
            if not self._idle:
                if (room := self._pool_limit.room(busy, now)) <= 0:
                    return self._wake_in(POOL_REVIEW_SECONDS, now)
                return self._grow(min(len(queue), room), now)
            if self._bucket and (wait := self._bucket.take(now)):
                return self._wake_in(wait, now)
            self._send(queue.popleft(), now)
        return None

    def _lesser_queue(self, now: float) -> deque[_Request] | None:
        _, evictions, conditions, events = self._queues
        if evictions:
            sent = self._unfinished[_EVICTION] - len(evictions)
            return evictions if sent < _EVICTIONS_IN_FLIGHT else None
        if conditions:
            return conditions if len(self._busy) < _CONDITIONS_IN_FLIGHT else None
        if not events or len(self._busy) >= _EVENTS_IN_FLIGHT or any(self._unfinished[:_EVENT]):
            return None
        due = min(self._last_important + _QUIET_SECONDS, self._last_event + _TRICKLE_SECONDS)
        if now < due:
            self._wake_in(due - now, now)
            return None
        return events

    def _send(self, request: _Request, now: float) -> None:
        priority, method, path, body, _, content_type = request
        line, seconds = self._idle.pop(), REQUEST_SECONDS
        line.request, line.sent_at = request, now
        line.deadline = now + seconds + _GRACE_SECONDS
        self._busy.add(line)
        if priority is _EVENT:
            self._last_event = now
        elif priority is _EVICTION and not self._guarding_evictions:
            self._guard_evictions()
        head = (
            f"{method} {self._endpoint.prefix}{path}{'&' if '?' in path else '?'}timeout={seconds}s"
            f" HTTP/1.1\r\n{self._headers}Content-Type: {content_type}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        if not line.transport.is_closing():  # Otherwise connection_lost is on its way.
            line.transport.write(head.encode() + body)

    def _guard_evictions(self) -> None:
        """Runs each time that the Lease would have run out, while evictions are unanswered."""
        lines = [line for line in self._busy if line.request and line.request[0] is _EVICTION]
        left = self._seconds_left() - FENCE_SECONDS
        self._guarding_evictions = bool(lines) and left > 0
        if self._guarding_evictions:
            self._loop.call_later(min(left, REQUEST_SECONDS), self._guard_evictions)
        else:
            for line in lines:
                line.transport.abort()

    def _answered(self, line: _Line, status: int, reply: bytes) -> None:
        request, line.request = line.request, None
        self._busy.discard(line)
        # A connection keeps the client certificate that it was made with, even an expired one.
        outdated = status == 401 and self._session.configuration.cert_file
        if request is None or outdated or not line.reusable:
            line.transport.abort()
        else:
            self._idle.append(line)
        if request is None:
            return
        if status == 429 or status == 401:
            self._turned_away(request, status, reply, retry_after(line.retry_after))
        else:
            self._window.succeeded()
            self._pool_limit.answered(time.monotonic() - line.sent_at)
            self._finish(request, status, reply)
        self._pump()

    def _turned_away(self, request: _Request, status: int, reply: bytes, wait: float) -> None:
        if status == 401:
            self._session.credentials_rejected()
            if not self._parked:
                log.warning("the API server rejected the credentials; reading them again")
        elif request[2].endswith("/eviction"):
            return self._finish(request, status, reply)
        else:
            THROTTLED.inc()
            self._window.throttled(time.monotonic())
            if request[0] is _EVENT:
                EVENTS_DROPPED.inc()
                return self._finish(request, status, reply)
        # It keeps a place in the pool, so a server that refuses everything is left in peace.
        self._parked += 1
        self._loop.call_later(wait, self._unpark, request)
        return None

    def _unpark(self, request: _Request) -> None:
        self._parked -= 1
        self._queues[request[0]].appendleft(request)
        self._pump()

    def _lost(self, line: _Line) -> None:
        request, line.request = line.request, None
        line.reusable = False
        self._busy.discard(line)
        if line in self._idle:
            self._idle.remove(line)
        if request:
            self._finish(request, 0, b"")
        self._wake_in(0.01, time.monotonic())

    def _finish(self, request: _Request, status: int, reply: bytes) -> None:
        priority = request[0]
        self._unfinished[priority] -= 1
        if priority is not _EVENT:
            self._last_important = time.monotonic()
            if not self._unfinished[priority]:
                self._drained.set()
        try:
            request[4](status, reply)
        except Exception:  # One caller's bug must not take the connection from the others.
            log.exception("a write's callback failed", path=request[2])

    def _grow(self, waiting: int, now: float) -> None:
        """Handshakes are costly on both sides, so only a few run at a time."""
        if now < self._connect_after:
            return self._wake_in(self._connect_after - now, now)
        room = self._window.size - len(self._busy)
        while len(self._connecting) < min(
            waiting, room, 1 if self._unreachable else _HANDSHAKES_AT_ONCE
        ):
            task = asyncio.create_task(self._connect(), name="writer connection")
            self._connecting.add(task)
            task.add_done_callback(self._connected)
        return None

    async def _connect(self) -> None:
        try:
            line = await self._endpoint.connect(_Line(self))
        except ApiError as error:
            if not self._unreachable:
                log.warning("writes are waiting", cause=error.message)
            self._unreachable = True
            self._connect_after = time.monotonic() + _RECONNECT_SECONDS
            return
        self._unreachable = False
        if line.reusable:
            line.deadline = time.monotonic()
            self._idle.append(line)

    def _connected(self, task: asyncio.Task[None]) -> None:
        self._connecting.discard(task)
        self._pump()

    def _wake_in(self, seconds: float, now: float) -> None:
        if now + seconds < self._alarm_at - 0.001:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = now + seconds
            self._alarm = self._loop.call_later(max(seconds, 0.001), self._wake)

    def _wake(self) -> None:
        self._alarm, self._alarm_at = None, math.inf
        self._pump()
