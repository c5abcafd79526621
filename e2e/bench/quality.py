"""What sharding costs in spreading and packing: `python -m e2e.bench.quality`."""

from collections import Counter
from statistics import pstdev

import uvloop

from e2e.bench import shapes
from e2e.bench.laps import FASTEST_GOGC, PEER, until, watching_binds
from e2e.bench.report import Options, options_given, table
from e2e.bench.track import track
from shoal.api.quantity import amount
from shoal.offline.applying import apply
from shoal.offline.manifests import Manifest
from shoal.offline.simulation import Simulation
from tests.objects import profile

_STRATEGIES = ("LeastAllocated", "MostAllocated")
_MILLICORES = 32_000


def by_shoal(shape, strategy, shards):
    pooling = {"shardingCount": shards} if shards > 1 else {"enabled": False}
    given = profile(pooling=pooling, plugins={"NodeResourcesFit": {"strategy": strategy}})
    manifests = [Manifest(each, "") for each in (given, *shape.nodes, *shape.pods)]
    return {each.name: each.node for each in Simulation(apply(manifests, now=0)).run().placed}


async def by_peer(course, shape, strategy):
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": strategy}}}
    async with watching_binds(course) as bound:
        course.run_kube_scheduler(FASTEST_GOGC, pluginConfig=[fit])
        await until(course, lambda: len(bound) == len(shape.pods))
    return {
        each["metadata"]["name"]: each["spec"]["nodeName"] for each in course.client.list("Pod")
    }


def cells(shape, spread, packed):
    def percents(placed):
        used = Counter()
        for each in shape.pods:
            asked = each["spec"]["containers"][0]["resources"]["requests"]["cpu"]
            used[placed[each["metadata"]["name"]]] += amount("cpu", asked)
        return [100 * used[each["metadata"]["name"]] / _MILLICORES for each in shape.nodes]

    evenly, tightly = percents(spread), [share for share in percents(packed) if share]
    return [
        f"{pstdev(evenly):.1f}",
        f"{max(evenly):.0f}%",
        f"{len(tightly):,}",
        f"{sum(tightly) / len(tightly):.0f}%",
    ]


def report(options: Options):
    shape = shapes.mixed(options.nodes // 5, options.pods)
    placed = {
        f"Shoal, {shards} shard{'s' * (shards > 1)}": [
            by_shoal(shape, strategy, shards) for strategy in _STRATEGIES
        ]
        for shards in (1, 10, 100)
    }
    with track() as course:
        course.fill(shape.nodes, shape.pods)
        start, placed[PEER] = course.mark(), []
        for strategy in _STRATEGIES:
            course.wind_back(start)
            placed[PEER].append(uvloop.run(by_peer(course, shape, strategy)))
    header = [
        f"{len(shape.nodes):,} nodes, {len(shape.pods):,} pods",
        "Spreading: deviation, points",
        "Fullest node",
        "Packing: nodes used",
        "How full they are",
    ]
    return table(header, [[who, *cells(shape, *both)] for who, both in placed.items()])


if __name__ == "__main__":
    print(report(options_given(__doc__)))
