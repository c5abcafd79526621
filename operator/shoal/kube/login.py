"""Finds the cluster, keeps the credentials fresh, and makes the calls that are off the hot path."""

import asyncio
import logging
import os
import ssl
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
import structlog
from kubernetes_asyncio import client, config
from multidict import CIMultiDict

from shoal.api.errors import ShoalError
from shoal.api.kubernetes_version import OLDEST, minor_version
from shoal.kube.credentials import Loader, context_loader, load_service_account
from shoal.kube.errors import ApiError, explain, message_of
from shoal.kube.kubeconfig import kubeconfig_paths, read_context

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
USER_AGENT = "shoal"
_CREDENTIALS_SECONDS = 60.0
_LISTS_AT_ONCE = 4
_LIST_TURN_SECONDS = 1.0
_POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

log = structlog.get_logger()
# At the debug level the client would log every reply, and so the values of Secrets.
logging.getLogger("kubernetes_asyncio.client.rest").setLevel(logging.INFO)


def retry_after(header: str | bytes | int | None) -> float:
    """Seconds to wait after a 429."""
    try:
        return min(max(int(header or 1), 0.1), 60.0)
    except ValueError:
        return 1.0


class Throttled(ApiError):
    """A 429, with the seconds that the server asks its client to wait."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(429, message)
        self.seconds = seconds


class Session:
    """One identity on one cluster. Made by `login`."""

    def __init__(
        self, configuration: Any, load: Loader, impersonation: Sequence[tuple[str, str]] = ()
    ) -> None:
        self.configuration = configuration
        self.host: str = configuration.host
        self.tls = _tls_context(configuration)
        self.impersonation = impersonation
        """Headers that every request must carry. A name may come more than once."""
        self.version = ""
        """The server's, as it was at the login."""
        self._lists = asyncio.Semaphore(_LISTS_AT_ONCE)
        self._load = load
        self._api = client.ApiClient(configuration)
        self._last_api: Any = None
        self._certificate = _certificate(configuration)
        self._loaded_at = time.monotonic()
        self._rejected = False
        self._reloading = asyncio.Lock()

    async def authorization(self) -> str:
        """The Authorization header's value; empty with a client certificate."""
        async with self._reloading:
            if time.monotonic() - self._loaded_at > (1 if self._rejected else _CREDENTIALS_SECONDS):
                try:
                    async with asyncio.timeout(30):
                        configuration = await self._load(self._rejected)
                    await self._adopt(configuration)
                except Exception as error:  # A plugin can fail in any way; the old token may do.
                    log.warning("cannot renew the credentials", error=str(error) or "timed out")
                self._loaded_at, self._rejected = time.monotonic(), False
        token = self.configuration.api_key.get("BearerToken", "")
        return str(token).strip()  # Token files end in a newline.

    async def _adopt(self, configuration: Any) -> None:
        if (certificate := _certificate(configuration)) != self._certificate:
            _load_certificate(self.tls, configuration)
            # A client keeps the certificate that it was made with. The last one may have calls
            # under way, so it is closed only at the next change.
            unused = self._last_api
            self._api, self._last_api = client.ApiClient(configuration), self._api
            self._certificate = certificate
            if unused:
                await unused.close()
        self.configuration = configuration

    def credentials_rejected(self) -> None:
        """After a 401: read the credentials again, without waiting for their turn."""
        self._rejected = True

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str | None = None,
        timeout: float = 30.0,
    ) -> Any:
        """Sends JSON and returns the decoded reply. A PATCH is a merge patch unless told."""
        reply = await self.fetch(method, path, body, content_type, timeout)
        try:
            return msgspec.json.decode(reply) if reply else None
        except msgspec.DecodeError:
            raise ApiError(0, f"{self.host} did not answer {path} with JSON") from None

    async def fetch(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str | None = None,
        timeout: float = 30.0,
        *,
        extra_headers: Mapping[str, str] | None = None,
    ) -> bytes:
        """As `call`, undecoded. Waits out 429s for as long as `timeout` allows."""
        deadline = time.monotonic() + timeout
        data = msgspec.json.decode(body) if isinstance(body, bytes) else msgspec.to_builtins(body)
        headers = CIMultiDict(self.impersonation)
        headers.update(
            {
                "Accept": JSON,
                "Accept-Encoding": "identity",  # Compression costs both sides more than it saves.
                "Content-Type": content_type or (MERGE_PATCH if method == "PATCH" else JSON),
                "User-Agent": USER_AGENT,
                **(extra_headers or {}),
            }
        )
        while True:
            if token := await self.authorization():
                headers["Authorization"] = token
            credentials = token, self._certificate
            status, wait, reply = await self._exchange(method, path, data, headers, deadline)
            if 200 <= status < 300:
                return reply
            if status == 401:
                self.credentials_rejected()
                if (await self.authorization(), self._certificate) != credentials:
                    continue
            message = message_of(reply) or f"HTTP {status}"
            if status != 429:
                raise ApiError(status, message)
            if time.monotonic() + wait >= deadline:
                raise Throttled(message, wait)
            await asyncio.sleep(wait)

    async def fetch_page(self, path: str) -> bytes:
        """A page of a list. Lists take turns, so that two dozen share a few TLS handshakes."""
        async with AsyncExitStack() as turn:
            with suppress(TimeoutError):  # Those ahead may hang, as on a webhook that is down.
                async with asyncio.timeout(_LIST_TURN_SECONDS):
                    await turn.enter_async_context(self._lists)
            return await self.fetch("GET", path, timeout=65)

    async def _exchange(
        self, method: str, path: str, data: object, headers: CIMultiDict[str], deadline: float
    ) -> tuple[int, float, bytes]:
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                reply = await self._api.request(
                    method, self.host + path, headers=headers, body=data
                )
            return reply.status, 0, reply.data
        except client.ApiException as refusal:
            wait = retry_after((refusal.headers or {}).get("Retry-After"))
            return refusal.status, wait, refusal.body or b""
        except (aiohttp.ClientError, OSError) as error:
            cause = cause_of(error)
            raise ApiError(0, f"no answer from the API server at {self.host}: {cause}") from None

    async def close(self) -> None:
        for api in filter(None, (self._api, self._last_api)):
            await api.close()


def cause_of(error: Exception) -> str:
    """Why a request got no answer. aiohttp's own words would quote the proxy's password."""
    if isinstance(error, aiohttp.ClientResponseError):
        who = "the proxy" if isinstance(error, aiohttp.ClientHttpProxyError) else "it"
        return f"{who} answered {error.status} {' '.join(error.message.split())}"
    return " ".join(str(error).split()) or "timed out"


async def login(
    kubeconfig: str | Path | None = None, context: str | None = None, *, any_version: bool = False
) -> Session:
    """Logs in from `kubeconfig`, KUBECONFIG, ~/.kube/config or else the pod's ServiceAccount."""
    if _as_service_account(kubeconfig, context):
        session = await _login_in_cluster()
    else:
        session = await _login_from_files(kubeconfig_paths(kubeconfig), context)
    try:
        session.version = (await session.call("GET", "/version", timeout=10)).get("gitVersion", "")
        if not any_version:
            check_version(session.version)
    except BaseException as error:
        await session.close()
        if not isinstance(error, ApiError):
            raise
        if error.status == 401:
            raise explain(error, "get", "/version") from error
        raise ShoalError(f"{error.message}; check KUBECONFIG and that the cluster is up") from error
    return session


def check_version(version: str) -> None:
    if (found := minor_version(version)) and found < OLDEST:
        oldest = ".".join(map(str, OLDEST))
        raise ShoalError(f"the cluster runs Kubernetes {version}: Shoal needs {oldest} or newer")


def default_namespace(kubeconfig: Path | None, context: str | None) -> str:
    """The one that kubectl would use. A kubeconfig's faults are left for `login` to name."""
    with suppress(Exception):
        if _as_service_account(kubeconfig, context):
            return os.environ.get("POD_NAMESPACE") or _POD_NAMESPACE_FILE.read_text().strip()
        return read_context(kubeconfig_paths(kubeconfig), context).namespace
    return "default"


def _as_service_account(kubeconfig: str | Path | None, context: str | None) -> bool:
    if kubeconfig or context or os.environ.get("KUBECONFIG"):
        return False
    return "KUBERNETES_SERVICE_HOST" in os.environ and not os.access(
        kubeconfig_paths(None)[0], os.F_OK
    )


async def _login_in_cluster() -> Session:
    try:
        return Session(await load_service_account(False), load_service_account)
    except (config.ConfigException, OSError) as error:
        raise ShoalError(
            f"cannot log in as this pod's ServiceAccount ({error}): "
            "set automountServiceAccountToken to true, or set KUBECONFIG"
        ) from error


async def _login_from_files(paths: list[Path], name: str | None) -> Session:
    listed = os.pathsep.join(map(str, paths))
    if not any(os.access(path, os.F_OK) for path in paths):
        raise ShoalError(
            f"no kubeconfig at {listed}: set KUBECONFIG to your cluster's, "
            "or start a local cluster with `shoal sandbox`"
        )
    try:
        context = read_context(paths, name)
        load, impersonation = context_loader(context), context.impersonation()
        return Session(await load(False), load, impersonation)
    except Exception as error:  # A malformed file can cause any error, here or in the library.
        cause = " ".join(str(error).split())
        raise ShoalError(
            f"cannot use the kubeconfig {listed} ({cause}): repair it, or set KUBECONFIG to another"
        ) from error


def _certificate(configuration: Any) -> bytes:
    return Path(configuration.cert_file).read_bytes() if configuration.cert_file else b""


def _tls_context(configuration: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    if configuration.disable_strict_ssl_verification:
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    _load_certificate(context, configuration)
    return context


def _load_certificate(context: ssl.SSLContext, configuration: Any) -> None:
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
