"""Tells a consumer of every change to one collection: LIST, then WATCH, and LIST again on a gap.

It keeps only each object's version. Changes in a gap are merged, so an object that was deleted
and made again under the same name may arrive as one change with a new UID.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import urlencode

import msgspec
import structlog
from prometheus_client import Counter, Gauge

from shoal.kube.connection import Endpoint
from shoal.kube.errors import ApiError, explain
from shoal.kube.login import Session, Throttled, retry_after
from shoal.kube.pacing import backoff
from shoal.kube.watch import Watch

PAGE_SIZE = 2500
# The server ends each watch after about this long, so even an idle one is heard from.
WATCH_SECONDS = 8
SILENCE_SECONDS = 12.0
_LAG_SECONDS = 1.0
_LAG_POLL_SECONDS = 0.01
_ITEMS_BETWEEN_YIELDS = 250
_ABSENT_POLL_SECONDS = 3.0
_MAX_BACKOFF_SECONDS = 3.0
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

UNDECODABLE = Counter("shoal_undecodable_objects", "Objects skipped as unreadable.", ["resource"])
LISTS = Counter(
    "shoal_informer_lists",
    "Full lists of a watched resource. A steady rise means that watches keep expiring.",
    ["resource"],
)
AGE = Gauge(
    "shoal_watch_age_seconds",
    "Time since a watch was last heard from. It stays under 30 while all is well.",
    ["resource"],
)

log = structlog.get_logger()


class HasVersion(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def namespace(self) -> str | None: ...
    @property
    def resource_version(self) -> str: ...


class HasMetadata(Protocol):
    @property
    def metadata(self) -> HasVersion: ...


T = TypeVar("T", bound=HasMetadata)
Item = TypeVar("Item")


def key_of(metadata: HasVersion) -> str:
    return f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Header(msgspec.Struct):
    metadata: _Metadata


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: int = 1


class _Failure(msgspec.Struct):
    code: int = 500
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


class _Event(msgspec.Struct, Generic[Item], gc=False):
    type: str
    object: Item


class _Page(msgspec.Struct, Generic[Item]):
    metadata: _Metadata
    items: list[Item] | None = None


def _decoder(container: Any, item_type: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(container[item_type])


_RAW_EVENT = _decoder(_Event, msgspec.Raw)
_RAW_PAGE = _decoder(_Page, msgspec.Raw)


class Informer(Generic[T]):
    """Callbacks run on the event loop and must be quick. One that raises ends `run`.

    `on_delete` is also called for an object that was only ever reported as undecodable.
    `refine` may replace each decoded object. It also gets the JSON: that of the object in a list,
    and that of the whole event in a watch. With `gives_up`, `run` raises the ApiError of a first
    list that fails, and of any later 403 or 404.
    """

    def __init__(
        self,
        session: Session,
        path: str,
        item_type: type[T],
        *,
        on_change: Callable[[T], None],
        on_delete: Callable[[str], None],
        on_undecodable: Callable[[str, bytes, Exception], None] | None = None,
        refine: Callable[[T, bytes | msgspec.Raw], T] | None = None,
        field_selector: str = "",
        label_selector: str = "",
        optional: bool = False,
        gives_up: bool = False,
        gather_seconds: float = 0,
    ) -> None:
        self.synced = asyncio.Event()
        self.resource = path.rpartition("/")[2]
        self.broken_at: float | None = None
        """When, by `time.monotonic`, it last failed or had to list again: changes may be merged."""
        self._session = session
        self._endpoint = Endpoint(session)
        self._path = path
        self._selectors = {"fieldSelector": field_selector, "labelSelector": label_selector}
        self._optional, self._gives_up = optional, gives_up
        self._gather_seconds = gather_seconds
        self._on_change = on_change
        self._on_delete = on_delete
        self._on_undecodable = on_undecodable
        self._refine = refine
        self._item_decoder = msgspec.json.Decoder(item_type)
        self._event_decoder = _decoder(_Event, item_type)
        self._page_decoder = _RAW_PAGE if refine else _decoder(_Page, item_type)
        self._versions: dict[str, str] = {}
        self._resume_from = ""  # Empty when only a list can say what is true.
        self._heard_at = time.monotonic()
        self._watch: Watch | None = None
        self._catching_up: list[asyncio.Event] = []
        self._wanted = asyncio.Event()

    def age(self) -> float:
        """Seconds since the server last said anything. Under SILENCE_SECONDS while all is well."""
        return time.monotonic() - max(self._heard_at, self._watch.heard_at if self._watch else 0)

    def version_of(self, key: str) -> str:
        return self._versions.get(key, "")

    def clear(self) -> None:
        """Forgets every object. `run` must have ended."""
        self._versions, self._resume_from = {}, ""

    def newest(self) -> int | None:
        """The version of the latest change to an object that exists, if versions are numbers."""
        try:
            return max(map(int, self._versions.values()), default=0)
        except ValueError:
            return None

    async def catch_up(self, version: int | None = None) -> None:
        """Returns once all up to `version` has been delivered. Needs `run`.

        With no version, or if the watch lags, that is all that a quorum read shows now.
        """
        deadline = time.monotonic() + _LAG_SECONDS
        while version is not None and time.monotonic() < deadline:
            if not version or (self._resume_from.isdecimal() and int(self._resume_from) >= version):
                return
            await asyncio.sleep(_LAG_POLL_SECONDS)
        caught_up = asyncio.Event()
        self._catching_up.append(caught_up)
        self._wanted.set()
        if self._watch:
            self._watch.stop()
        await caught_up.wait()

    async def run(self) -> None:
        """Runs until cancelled. Raises ShoalError if the first list is refused."""
        AGE.labels(self.resource).set_function(self.age)
        try:
            await self._list_and_watch()
        finally:
            if self._watch:
                self._watch.stop()

    async def _list_and_watch(self) -> None:
        failures = 0
        while True:
            position = self._resume_from
            began = time.monotonic()
            try:
                if self._catching_up or not self._resume_from:
                    await self._list()
                else:
                    await self._follow()
                    if self._resume_from == position and time.monotonic() - began < 1:
                        await self._pause(0.5)
                if not self._resume_from:
                    await self._pause(_ABSENT_POLL_SECONDS)
                elif position:
                    failures = 0
            except ApiError as error:
                if self._gives_up and (error.status in (403, 404) or not self.synced.is_set()):
                    raise
                if not self.synced.is_set() and error.status in (401, 403, 404):
                    raise explain(error, "list", self._path) from error
                self.broken_at = time.monotonic()
                if error.status == 401:
                    self._session.credentials_rejected()
                # 504 is how a server that was restored, or lags, refuses a version from its future.
                if error.status in (404, 410, 504):
                    self._resume_from = ""
                if time.monotonic() - began > 1 and self.age() < 1:
                    failures = 0
                cause = str(explain(error, "watch", self._path))
                (log.warning if failures else log.debug)("watch interrupted", cause=cause)
                delay = backoff(failures, longest=_MAX_BACKOFF_SECONDS) if failures else 0
                asked = error.seconds if isinstance(error, Throttled) else 0
                await asyncio.sleep(max(delay, asked) * random.uniform(1, 1.2))
                failures += 1

    async def _pause(self, seconds: float) -> None:
        self._wanted.clear()
        if not self._catching_up:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._wanted.wait()

    def _url(self, query: dict[str, object]) -> str:
        given = {name: value for name, value in (self._selectors | query).items() if value}
        return f"{self._path}?{urlencode(given)}"

    async def _list(self) -> None:
        waiting = len(self._catching_up)  # Those who ask later need a later list.
        self._resume_from = ""
        missing = set(self._versions)
        try:
            version = await self._read_pages(missing)
        except ApiError as error:
            if error.status != 404 or not self._optional:
                raise
            version, missing = "", set(self._versions)
        for key in missing:
            self._deleted(key)
        self._resume_from = version
        self._heard_at = time.monotonic()
        self.synced.set()
        for caught_up in self._catching_up[:waiting]:
            caught_up.set()
        del self._catching_up[:waiting]

    async def _read_pages(self, missing: set[str]) -> str:
        """Delivers what differs, takes all that exists out of `missing`, and gives the version."""
        fetching = self._fetch_page("")
        try:
            while True:
                page = self._decode_page(await fetching)
                self._heard_at = time.monotonic()
                if self.synced.is_set():
                    self.broken_at = self._heard_at
                if page.metadata.next_page:
                    fetching = self._fetch_page(page.metadata.next_page)
                for count, item in enumerate(page.items or ()):
                    if count % _ITEMS_BETWEEN_YIELDS == 0:
                        await asyncio.sleep(0)
                    raw = isinstance(item, msgspec.Raw)
                    missing.discard(self._changed_raw(item) if raw else self._changed(item))
                if not page.metadata.next_page:
                    LISTS.labels(self.resource).inc()
                    return page.metadata.resource_version
        finally:
            fetching.cancel()

    def _fetch_page(self, token: str) -> asyncio.Task[bytes]:
        url = self._url({"limit": PAGE_SIZE, "continue": token})
        return asyncio.create_task(self._session.fetch_page(url), name=f"list {self.resource}")

    def _decode_page(self, data: bytes) -> _Page[Any]:
        for decoder in (self._page_decoder, _RAW_PAGE):
            with contextlib.suppress(*_UNDECODABLE):
                page: _Page[Any] = decoder.decode(data)
                return page
        raise ApiError(0, "the reply is not a list")

    async def _follow(self) -> None:
        # An idle watch says nothing until it ends, so after a break a short one goes first.
        seconds = 1 if self.age() > _LAG_SECONDS else WATCH_SECONDS + random.randrange(3)
        url = self._url(
            {
                "watch": "true",
                "allowWatchBookmarks": "true",
                "resourceVersion": self._resume_from,
                "timeoutSeconds": seconds,
            }
        )
        if not (self._watch and self._watch.reusable):
            self._heard_at = time.monotonic() - self.age()
            self._watch = Watch(self._on_line, gather_seconds=self._gather_seconds)
        await self._watch.follow(self._endpoint, url, silence=SILENCE_SECONDS)

    def _on_line(self, line: bytes) -> None:
        try:
            event = self._event_decoder.decode(line)
        except _UNDECODABLE:
            return self._on_odd_line(line)
        if event.type == "MODIFIED" or event.type == "ADDED":
            self._changed(self._refine(event.object, line) if self._refine else event.object)
        elif event.type == "DELETED":
            self._deleted(key_of(event.object.metadata))
        else:
            return self._on_odd_line(line)
        self._resume_from = event.object.metadata.resource_version
        return None

    def _on_odd_line(self, line: bytes) -> None:
        """A bookmark, an error, or an object that does not fit its type."""
        try:
            event = _RAW_EVENT.decode(line)
            if event.type == "ERROR":
                failure = msgspec.json.decode(event.object, type=_Failure)
                if failure.code == 429:
                    raise Throttled(
                        failure.message, retry_after(failure.details.retry_after_seconds)
                    )
                raise ApiError(failure.code, failure.message)
            metadata = msgspec.json.decode(event.object, type=_Header).metadata
        except _UNDECODABLE as error:
            raise ApiError(410, f"the stream is garbled: {error}") from error
        if event.type == "DELETED":
            self._deleted(key_of(metadata))
        elif event.type != "BOOKMARK":
            self._changed_raw(event.object)
        self._resume_from = metadata.resource_version

    def _changed(self, item: T) -> str:
        metadata = item.metadata
        key = key_of(metadata)
        if self._versions.get(key) != metadata.resource_version:
            self._versions[key] = metadata.resource_version
            self._on_change(item)
        return key

    def _changed_raw(self, raw: msgspec.Raw) -> str:
        try:
            item = self._item_decoder.decode(raw)
        except _UNDECODABLE as error:
            metadata = msgspec.json.decode(raw, type=_Header).metadata
            key = key_of(metadata)
            if self._versions.get(key) != metadata.resource_version:
                self._versions[key] = metadata.resource_version
                UNDECODABLE.labels(self.resource).inc()
                log.error("cannot decode", resource=self.resource, key=key, error=str(error))
                if self._on_undecodable:
                    self._on_undecodable(key, bytes(raw), error)
            return key
        return self._changed(self._refine(item, raw) if self._refine else item)

    def _deleted(self, key: str) -> None:
        if self._versions.pop(key, None) is not None:
            self._on_delete(key)
