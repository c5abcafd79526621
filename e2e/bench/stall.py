"""Times a plain pod's wait behind another namespace's awkward work: `python -m e2e.bench.stall`.

The engine runs with no API server. Its clock is the CPU time that planning has taken, and the
other namespace's next pod is submitted just after a batch has begun, which is the worst moment.
"""

import time
from typing import NamedTuple

import msgspec

from e2e.bench.report import Options, options_given, table
from shoal.api.gangs import GROUP_LABEL, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from shoal.api.kinds import STRUCTS
from shoal.api.profile import parse_profile
from shoal.api.roles import ROLE_LABEL
from shoal.engine import warm_up
from shoal.engine.engine import Engine
from shoal.engine.plugins.registry import load_profile
from shoal.scheduler.process import tune_interpreter
from tests.objects import node, pod, pods
from tests.rules import HOST, ZONE, about, apart, container, near, on_labels, rule, skew, spread
from tests.tenants import pod_group, quota

_MOST_SECONDS = 5
_START = 2e9


def _gang(members, minimum=None, annotations=None):
    for each in members:
        each["metadata"].setdefault("labels", {})[GROUP_LABEL] = "gang"
    return [pod_group("gang", minimum or len(members), annotations=annotations), *members]


def _ring(**options):
    sizes = [{"cpu": "50m"}, *[{"cpu": "100m"}] * 7]
    containers = [container(ports=[{"hostPort": 80}], **size) for size in sizes]
    return [pod(f"ring-{i}", containers=[c], **options) for i, c in enumerate(containers)]


def _uneven(**options):
    """No bound shows that these miss every host: only a trial does."""
    rules = spread(skew("uneven", HOST)) | options
    return [pod(f"uneven-{i}", f"{100 + i}m", labels={"app": "uneven"}, **rules) for i in range(8)]


def _indexed(count, cpu):
    """As in an indexed Job, each pod has a label of its own."""
    return [pod(f"job-{i}", cpu, labels={"index": str(i)}) for i in range(count)]


def _shapes(count, cpu, **options):
    return [
        pod(f"shape-{i}", f"{cpu + i % 500}m", {"memory": 2**20 + i}, {"shape": str(i)}, **options)
        for i in range(count)
    ]


def _pod_sets(count, **options):
    """Pairs of pods that must each share a host."""
    notes = {"kueue.x-k8s.io/podset-required-topology": HOST}
    return [
        pod(f"set-{i}", 3, labels={ROLE_LABEL: f"role-{i // 2}"}, annotations=notes, **options)
        for i in range(2 * count)
    ]


def _fillers(nodes):
    return [pod(f"low-{i}", 3, nodeName=f"n{i // 2}", priority=-1) for i in range(2 * nodes)]


def _lent(nodes):
    """A third team has borrowed most of what the first is guaranteed."""
    borrowers = [
        pod(f"low-{i}", 3, nodeName=f"n{i // 2}", namespace="third") for i in range(2 * nodes)
    ]
    return [quota("default", 7 * nodes, 8 * nodes), quota("third", 1, 8 * nodes), *borrowers]


def _with_terms(count, term, weight=None, bound=False):
    return [
        pod(f"terms-{i}", "10m", nodeName=f"n{i}" if bound else "", **rules)
        for i in range(count)
        for rules in [apart(*(term(i, j) for j in range(250)), weight=weight)]
    ]


def _about_everyone(i, j):
    selector = on_labels(rule("app", "NotIn", f"app-{i}-{j}"))
    return {"labelSelector": selector, "topologyKey": HOST, "namespaceSelector": {}}


_ON_A_HOST = {REQUIRED_TOPOLOGY: HOST}
WORKLOADS = {
    "ports": lambda n: _gang(_ring(), annotations=_ON_A_HOST),
    "ports-preferred": lambda n: _gang(_ring(), annotations={PREFERRED_TOPOLOGY: HOST}),
    "ports-preempting": lambda n: _fillers(n) + _gang(_ring(priority=9), annotations=_ON_A_HOST),
    "spread": lambda n: _gang(_uneven(), annotations=_ON_A_HOST),
    "spread-preempting": lambda n: _fillers(n) + _gang(_uneven(priority=9), None, _ON_A_HOST),
    "gang": lambda n: _gang(pods("big", 20_000, cpu="100m")),
    "gang-too-big": lambda n: _gang(pods("big", 20_000, cpu=3)),
    "gang-indexed": lambda n: _gang(_indexed(n, 5)),
    "gang-indexed-too-big": lambda n: _gang(_indexed(20_000, 5)),
    "gang-unlike": lambda n: _gang(_shapes(n + 100, 4100)),
    "gang-elastic": lambda n: _gang(_indexed(20_000, 5), minimum=1),
    "gang-preempting": lambda n: _fillers(n) + _gang(pods("big", n // 2, cpu=7, priority=9)),
    "gang-reclaiming": lambda n: _lent(n) + _gang(pods("big", n // 2, cpu=7)),
    "pod-sets": lambda n: _gang(_pod_sets(250)),
    "pod-sets-preempting": lambda n: _fillers(n) + _gang(_pod_sets(250, priority=9)),
    "terms": lambda n: _with_terms(400, lambda i, j: about(f"app-{i}-{j}", HOST)),
    "terms-bound": lambda n: _with_terms(400, _about_everyone, bound=True),
    "terms-bound-preferred": lambda n: _with_terms(400, _about_everyone, 1, bound=True),
    "shapes": lambda n: _shapes(2 * n, 100),
    "shapes-too-big": lambda n: _shapes(2 * n, 9000),
    "preemptors": lambda n: _fillers(n) + _shapes(n, 7000, priority=9, **near(about("no", ZONE))),
    "preemptors-blocked": lambda n: [
        *_fillers(n),
        *(
            pod(f"pin-{i}", 0, labels={"app": "pin"}, nodeName=f"n{i}", priority=9)
            for i in range(n)
        ),
        *_shapes(n, 7000, priority=9, **apart(about("pin", HOST))),
    ],
}


class Result(NamedTuple):
    longest_wait: float
    busy: float
    """Seconds until the awkward work had its nodes or its verdicts, if within the time allowed."""


def _observe(engine, manifests, created):
    for each in manifests:
        each["metadata"] |= {"uid": each["metadata"]["name"], "creationTimestamp": created}
        engine.observe(msgspec.convert(each, STRUCTS[each["kind"]]))


def run(workload, nodes):
    engine = Engine()
    engine.set_profiles({"shoal": load_profile("shoal", parse_profile("shoal", {}))})
    cluster = [node(f"n{i}", 8, labels={ZONE: f"z{i % 3}"}) for i in range(nodes)]
    _observe(engine, cluster + WORKLOADS[workload](nodes), "2020-01-01T00:00:00Z")
    began, waits, submitted, name = time.process_time(), [], None, ""
    while (spent := time.process_time() - began) < _MOST_SECONDS or submitted is not None:
        if not engine.has_work(_START + spent) and waits:
            break
        plan = engine.plan(_START + spent)
        if submitted is None:
            submitted, name = spent, f"plain-{len(waits)}"
            plain = pod(name, "1m", labels={"app": name}, namespace="other")
            _observe(engine, [plain], "2020-01-02T00:00:00Z")
        elif any(each.pod.metadata.name == name for each in plan.placements):
            waits.append(time.process_time() - began - submitted)
            submitted = None
        else:
            assert all(each.pod.metadata.name != name for each in plan.waits), "it must fit"
    return Result(max(waits), spent)


def report(options: Options):
    tune_interpreter()
    warm_up()
    rows = []
    for name in options.only or WORKLOADS:
        wait, busy = run(name, options.nodes)
        done = f"{busy:.2f}" if busy < _MOST_SECONDS else f"over {_MOST_SECONDS}"
        rows.append([f"`{name}`", f"{wait:.2f}", done])
    return table(["Workload", "Another's longest wait, s", "Its own planning, s"], rows)


if __name__ == "__main__":
    print(report(options_given(__doc__, WORKLOADS)))
