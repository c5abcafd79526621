"""One contender's lap on the track, timed by the binds that a watch confirms."""

import asyncio
import time
from contextlib import asynccontextmanager
from typing import NamedTuple

import msgspec
import psutil

from e2e.cluster import eventually
from shoal.kube.informer import Informer
from shoal.kube.login import login
from shoal.sandbox.cluster import OPERATOR, SCHEDULER
from shoal.sandbox.kubelets import NAMESPACE

SHOAL, BARE, PEER = "Shoal", "bare client", "kube-scheduler"
_PEER_SECONDS = 15
_PATIENCE_SECONDS = 180
FASTEST_GOGC = 400


class Lap(NamedTuple):
    rate: float
    first_bind: float
    """Seconds from launch."""
    cpu: float
    """Milliseconds a pod."""


class _Metadata(msgspec.Struct, rename="camel"):
    name: str
    namespace: str
    resource_version: str


class _Pod(msgspec.Struct):
    metadata: _Metadata


@asynccontextmanager
async def watching_binds(track, labels=""):
    """Gives the time of each new bind, by the pod's name."""
    times, session = {}, await login(track.plane.kubeconfig)

    def bound(pod):
        if informer.synced.is_set():
            times.setdefault(pod.metadata.name, time.monotonic())

    informer = Informer(
        session,
        "/api/v1/pods",
        _Pod,
        on_change=bound,
        on_delete=lambda _: None,
        field_selector="spec.nodeName!=",
        label_selector=labels,
    )
    watch = asyncio.create_task(informer.run())
    try:
        await informer.synced.wait()
        yield times
    finally:
        watch.cancel()
        await asyncio.wait([watch])
        await session.close()


async def until(track, holds, seconds=_PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        track.check_alive()
        await asyncio.sleep(0.02)
    return holds()


def cpu_seconds(processes):
    return sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in processes)


def start_operator(track, throttled=False, elect=False):
    operator = track.run_shoal("operator", _token(track, OPERATOR, throttled), elect=elect)
    eventually(lambda: track.client.get("Deployment", SCHEDULER, NAMESPACE), timeout=60)
    return operator


async def run_lap(track, who, shape):
    """The contender starts cold, on a backlog. The clock runs from its first bind to its last."""
    processes = [start_operator(track, shape.throttled)] if who == SHOAL else []
    token = _token(track, SCHEDULER, shape.throttled)
    async with watching_binds(track) as times, asyncio.TaskGroup() as tasks:
        await asyncio.sleep(1)  # The API server has only just started.
        launched = time.monotonic()
        if who == SHOAL:
            processes.append(track.run_shoal("scheduler", token))
        elif who == PEER:
            processes.append(track.run_kube_scheduler(FASTEST_GOGC))
        else:
            tasks.create_task(track.post_all(_blind_bindings(shape), token))
        if not await until(track, lambda: times):
            raise RuntimeError(f"{who} bound nothing")
        cpu, bound = cpu_seconds(processes), len(times)
        seconds = _PEER_SECONDS if who == PEER else _PATIENCE_SECONDS
        if not await until(track, lambda: len(times) == len(shape.pods), seconds) and who != PEER:
            raise RuntimeError(f"{who} bound only {len(times)} of {len(shape.pods)} pods")
        if time.time() > shape.expires:
            raise RuntimeError("the load readings have expired: run fewer rounds")
        cpu, bound = cpu_seconds(processes) - cpu, len(times) - bound
        first, last = min(times.values()), max(times.values())
        return Lap((len(times) - 1) / (last - first), first - launched, 1000 * cpu / bound)


def _token(track, account, throttled):
    return track.token(account) if throttled else track.plane.admin_token


def _blind_bindings(shape):
    for index, pod in enumerate(shape.pods):
        name, node = pod["metadata"]["name"], shape.nodes[index % len(shape.nodes)]
        body = {"metadata": {"name": name}, "target": {"name": node["metadata"]["name"]}}
        yield f"/api/v1/namespaces/default/pods/{name}/binding", body
