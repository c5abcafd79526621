"""Runs: unlike pods that are placed together get the nodes that they would get one at a time."""

from random import Random

import pytest

from shoal.engine.framework.profile import Profile
from shoal.engine.kernel import placement as kernel
from tests import storage
from tests.objects import node, pod, pods
from tests.rules import (
    HOST,
    ZONE,
    about,
    apart,
    likes_nodes,
    listens,
    namespace,
    near,
    needs_nodes,
    on_labels,
    rule,
    skew,
    spread,
    taint,
    workload,
)
from tests.tenants import GPU, quota
from tests.world import World

APPS = "abcde"


def fleet(count, cpu=64):
    return [node(f"n{n}", cpu, "64Gi", {ZONE: "xyz"[n % 3]}, {GPU: 8}) for n in range(count)]


def on_node(name):
    return needs_nodes({"matchFields": [rule("metadata.name", "In", name)]})


def placed(world):
    return {each["metadata"]["name"]: world.node_of(each) for each in world.pods}


def calls_of(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or function(*args))
    return calls


def some_rules(dice):
    other, key = dice.choice(APPS), dice.choice([HOST, ZONE])
    choices = [
        {},
        {"nodeSelector": {ZONE: "x"}},
        {"requests": {GPU: 1}},
        {"tolerations": [{"operator": "Exists"}]},
        on_node(f"n{dice.randrange(40)}"),
        likes_nodes((5, on_labels(rule(ZONE, "In", "y")))),
        apart(about(other, HOST)),
        apart(about(other, key), weight=50),
        near(about(other, key), weight=50),
        spread(skew(other, key, 30)),
        spread(skew(other, key, hard=False)),
    ]
    return dice.choice(choices) | dice.choice(choices)


@pytest.mark.parametrize("seed", range(20))
def test_a_batch_of_unlike_pods_goes_where_it_would_pod_by_pod(seed):
    dice = Random(seed)
    nodes = [*fleet(40), node("tainted", 128, labels={ZONE: "x"}, taints=[taint("k")])]
    rules = {app: some_rules(dice) for app in APPS}
    queue = [
        pod(f"p{n}", f"{dice.choice([100, 100, 700])}m", labels={"app": app}, **rules[app])
        for n, app in enumerate(dice.choices(APPS, k=24))
    ]
    together, singly = World(nodes, queue).settle(), World(nodes)
    for each in queue:
        singly.add(each).settle()
    assert placed(together) == placed(singly)


QUEUES = {
    "quotas": lambda n: [quota(f"t{n}", 1, 2), pod(f"p{n}", namespace=f"t{n}")],
    "daemons": lambda n: [pod(f"p{n}", **on_node(f"n{n % 30}"))],
    "volumes": lambda n: [*storage.bound(f"c{n}"), storage.user(f"p{n}", f"c{n}")],
    "ports": lambda n: [pod(f"p{n}", **listens(80 + n % 9))],
    "resources": lambda n: [pod(f"p{n}", requests={GPU: n % 2 or None})],
    "spread": lambda n: [pod(f"p{n}", labels={"app": f"a{n % 7}"}, **spread(skew(f"a{n % 7}")))],
}


@pytest.mark.parametrize("name", QUEUES)
def test_a_queue_in_which_no_pod_is_like_the_last_takes_one_kernel_call(name, monkeypatch):
    limits = [storage.attach_limit(f"n{n}", 10) for n in range(30)]
    world = World(fleet(30), limits, [QUEUES[name](n) for n in range(120)])
    calls = calls_of(monkeypatch, kernel, "place")
    assert len(world.plan().placements) == 120
    assert len(calls) == 1


def test_pods_of_several_quotas_are_admitted_in_turn_up_to_each_limit():
    queue = [pod(f"p{n}", labels={"app": "ab"[n % 2]}, namespace="ab"[n % 2]) for n in range(20)]
    world = World(fleet(3), quota("a", 3, 3), quota("b", 8, 8), queue).settle()
    waiting = [name for name, host in placed(world).items() if not host]
    assert waiting == ["p6", "p8", "p10", "p12", "p14", "p16", "p17", "p18", "p19"]


def test_a_pinned_pod_waits_when_its_node_is_full_or_breaks_its_other_rules():
    queue = [pod(f"p{n}", **on_node(f"n{n % 2}")) for n in range(3)]
    picky = pod("picky", nodeSelector={ZONE: "x"}, **on_node("n2"))
    world = World(fleet(4, cpu=1), queue, picky).settle()
    assert {name: host for name, host in placed(world).items() if host} == {"p0": "n0", "p1": "n1"}


def test_a_pod_whose_shard_is_full_finds_room_in_another():
    queue = [pod(f"p{n}", **listens(80 + n % 2) if n % 3 else {}) for n in range(150)]
    nodes = [
        node(f"n{n}", 8 if n % 2 else 0, allocatable={"pods": 3 * (n % 2)}) for n in range(100)
    ]
    assert len(World(nodes, queue, pooling={"shardingCount": 2}).plan().placements) > 100


@pytest.mark.parametrize("same_disk", [False, True])
def test_a_run_attaches_no_more_disks_than_the_limit_and_counts_a_shared_one_once(same_disk):
    disk = {"csi": {"driver": storage.DRIVER, "volumeHandle": "one"}} if same_disk else {}
    queue = [[storage.bound(f"c{n}", **disk), storage.user(f"p{n}", f"c{n}")] for n in range(5)]
    world = World(fleet(1), storage.attach_limit("n0", 2), queue)
    assert len(world.plan().placements) == (5 if same_disk else 2)


def test_a_class_is_compiled_once_for_all_of_its_batches(monkeypatch):
    world = World(fleet(3), workload("Service", "web"), pods("web", 2))
    compiled = calls_of(monkeypatch, Profile, "_program")
    world.settle().add(pod("later", labels={"app": "web"})).settle()
    assert len(world.hosts("web")) == 3
    assert len(compiled) == 1


def rival(**term):
    return pod(
        "rival", "1m", namespace="other", nodeName="large", **apart(about("web", HOST, **term))
    )


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ([], lambda world: world.patch("large", spec={"taints": [taint("k")]})),
        ([], lambda world: world.add(workload("Service", "web"))),
        ([], lambda world: world.add(rival(namespaces=["default"]))),
        (
            [rival(namespaceSelector={"matchLabels": {"team": "a"}})],
            lambda world: world.update(namespace("default", team="a")),
        ),
    ],
)
def test_a_kept_program_does_not_outlast_a_change_that_bears_on_it(before, change):
    nodes = node("large", 1000, "1Ti"), node("small", 16)
    world = World(nodes, namespace("default"), before, pods("web", 8)).settle()
    assert world.hosts("web") == ["large"] * 8
    change(world).settle().add(pod("later", labels={"app": "web"})).settle()
    assert world.node_of("later") == "small"


def test_a_workloads_own_anti_affinity_coming_into_force_drops_no_kept_program(monkeypatch):
    shy = pods("shy", 2, **apart(about("shy", HOST)))
    world = World(fleet(3), pods("web", 2), shy).settle()
    compiled = calls_of(monkeypatch, Profile, "_program")
    assert len(world.add(pod("later", labels={"app": "web"})).settle().hosts("web")) == 3
    assert not compiled


def test_a_kept_program_gains_a_waiting_pods_anti_affinity_once_that_pod_is_placed():
    gated = pod("shy", schedulingGates=[{"name": "wait"}], **apart(about("web", ZONE)))
    world = World(node("a", 1000, "1Ti", {ZONE: "x"}), gated, pods("web", 2, cpu=0.1)).settle()
    world.patch("shy", spec={"schedulingGates": [], "nodeName": "a"}).settle()
    assert not world.add(pod("later", 0.1, labels={"app": "web"})).settle().node_of("later")


def test_a_full_quota_does_not_split_the_other_teams_pods_into_many_runs(monkeypatch):
    queue = [pod(f"p{n}", "10m", namespace="ab"[n % 2]) for n in range(100)]
    world = World(fleet(3), quota("a", 0, 0), quota("b", 8, 8), queue)
    calls = calls_of(monkeypatch, kernel, "place")
    assert len(world.plan().placements) == 50
    assert len(calls) == 1


def test_a_batch_of_many_workloads_that_spread_over_many_hosts_is_one_run(monkeypatch):
    apps = [f"a{n}" for n in range(300)]
    queue = [pod(app, labels={"app": app}, **spread(skew(app, HOST, hard=False))) for app in apps]
    world, calls = World(fleet(1000), queue), calls_of(monkeypatch, kernel, "place")
    assert len(world.engine.plan(0).placements) == 300
    assert len(calls) == 1


def test_a_batch_whose_first_pod_fits_nowhere_compiles_each_class_only_for_its_turn(monkeypatch):
    queue = [pod(f"p{n}", 100 + n, labels={"job": f"j{n}"}) for n in range(60)]
    world, compiled = World(fleet(3), queue), calls_of(monkeypatch, Profile, "_program")
    assert len(world.engine.plan(0).waits) == 60
    assert len(compiled) <= 61
