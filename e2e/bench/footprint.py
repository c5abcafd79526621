"""Memory on a large cluster, and CPU while idle: `python -m e2e.bench.footprint`."""

import asyncio
import time

import psutil
import uvloop

from e2e.bench import shapes
from e2e.bench.laps import PEER, SHOAL, cpu_seconds, start_operator, until, watching_binds
from e2e.bench.report import Options, options_given, table
from e2e.bench.track import track
from e2e.cluster import condition, eventually
from tests.objects import pod, profile

PODS_A_NODE = 30
_DEFAULT_GOGC = 100
_SETTLING_SECONDS = 5
_IDLE_SECONDS = 25  # Longer than a watch lasts.


async def resident_megabytes(course, who):
    """Once it has bound a pod, and so has read the whole cluster."""
    async with watching_binds(course, "app=last") as bound:
        if who == SHOAL:
            start_operator(course)
            process = course.run_shoal("scheduler", course.plane.admin_token)
        else:
            process = course.run_kube_scheduler(_DEFAULT_GOGC)
        launched = time.monotonic()
        course.client.create(pod(f"last-{process.pid}", "10m", labels={"app": "last"}))
        if not await until(course, lambda: bound):
            raise RuntimeError(f"{who} bound nothing")
        started = time.monotonic() - launched
        await asyncio.sleep(_SETTLING_SECONDS)
        megabytes = psutil.Process(process.pid).memory_info().rss / 1e6
    course.stop_runners()
    return [who, f"{megabytes:,.0f}", f"{started:.0f}"]


def memory(options: Options):
    shape = shapes.basic(options.nodes, PODS_A_NODE * options.nodes)
    for index, each in enumerate(shape.pods):
        each["spec"]["nodeName"] = f"node-{index % options.nodes}"
    with track() as course:
        course.fill([profile(), *shape.nodes], shape.pods)
        rows = [uvloop.run(resident_megabytes(course, who)) for who in (SHOAL, PEER)]
    return table([f"With {len(shape.pods):,} bound pods", "Memory, MB", "First bind, s"], rows)


def idle(options: Options):
    hopeless = [shapes.hopeless(index) for index in range(options.pods)]
    with track() as course:
        course.fill([profile(), *shapes.basic(options.nodes, 0).nodes], hopeless)
        processes = {"operator": start_operator(course, elect=True)}
        processes["scheduler"] = course.run_shoal("scheduler", course.plane.admin_token, elect=True)

        def all_are_told():
            return all(condition(each, "PodScheduled") for each in course.client.list("Pod"))

        eventually(all_are_told, timeout=180, interval=10)
        time.sleep(_SETTLING_SECONDS)
        before = {name: cpu_seconds([process]) for name, process in processes.items()}
        time.sleep(_IDLE_SECONDS)
        course.check_alive()
        rows = [
            [name, f"{(cpu_seconds([process]) - before[name]) / _IDLE_SECONDS:.2%}"]
            for name, process in processes.items()
        ]
    return table([f"Idle, with {options.pods:,} hopeless pods", "Share of a core"], rows)


if __name__ == "__main__":
    given = options_given(__doc__, ["memory", "idle"])
    for part in (memory, idle):
        if part.__name__ in given.only or not given.only:
            print(part(given), flush=True)
