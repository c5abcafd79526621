"""Times pods from submission to bind, at a steady rate: `python -m e2e.bench.stream`."""

import asyncio
import sys
import time
from statistics import median, quantiles

import uvloop

from e2e.bench import shapes
from e2e.bench.laps import FASTEST_GOGC, PEER, SHOAL, start_operator, until, watching_binds
from e2e.bench.report import Options, options_given, table
from e2e.bench.track import post, track
from tests.objects import pod, profile

RATE = 100
SECONDS = 10
_PODS = "/api/v1/namespaces/default/pods"


async def percentiles(course, who, pods):
    """The median and the 99th percentile, in milliseconds."""
    if who == SHOAL:
        start_operator(course)
        course.run_shoal("scheduler", course.plane.admin_token)
    else:
        course.run_kube_scheduler(FASTEST_GOGC)
    async with watching_binds(course) as bound, course.session(course.plane.admin_token) as session:
        await post(session, _PODS, pod("warm-up"))
        await until(course, lambda: bound)
        await asyncio.sleep(3)
        began, sent = time.monotonic(), {}
        async with asyncio.TaskGroup() as tasks:
            for index, each in enumerate(pods):
                await asyncio.sleep(max(0, began + index / RATE - time.monotonic()))
                sent[each["metadata"]["name"]] = time.monotonic()
                tasks.create_task(post(session, _PODS, each))
        if not await until(course, lambda: len(bound) > len(pods)):
            raise RuntimeError(f"{who} left pods waiting")
    cuts = quantiles([1000 * (bound[name] - at) for name, at in sent.items()], n=100)
    print(f"stream, {who}: p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms", file=sys.stderr)
    return cuts[49], cuts[98]


def report(options: Options):
    shape, laps = shapes.basic(options.nodes, RATE * SECONDS), {SHOAL: [], PEER: []}
    with track() as course:
        course.fill([profile(), *shape.nodes])
        start = course.mark()
        for who in [*laps] * options.rounds:
            course.wind_back(start)
            laps[who].append(uvloop.run(percentiles(course, who, shape.pods)))
    rows = [
        [who, *(f"{median(column):.1f}" for column in zip(*figures, strict=True))]
        for who, figures in laps.items()
    ]
    return table([f"At {RATE} pods/s", "Median, ms", "p99, ms"], rows)


if __name__ == "__main__":
    print(report(options_given(__doc__)))
