"""A pod takes an earlier pod's verdict only if its own turn would have given the same."""

from random import Random

import pytest

from shoal.engine.cycle import Cycle
from tests.objects import node, pod
from tests.rules import HOST, about, apart, near, skew, spread
from tests.tenants import GPU
from tests.test_consolidation import cluster, hosts, job
from tests.test_runs import APPS, calls_of, fleet, placed, some_rules
from tests.world import World


def test_pods_that_differ_only_in_labels_fail_in_one_turn_for_each_size(monkeypatch):
    queue = [pod(f"p{n}", 100 + n % 3, labels={"index": str(n)}) for n in range(60)]
    world, turns = World(fleet(3), queue), calls_of(monkeypatch, Cycle, "_schedule")
    assert len(world.plan().waits) == 60
    assert len(turns) == 3


def test_a_pod_fits_though_another_of_its_size_was_repelled_for_its_label():
    guard = pod("guard", nodeName="a", **apart(about("web", HOST)))
    queue = [pod(app, labels={"app": app}) for app in ("web", "db")]
    assert World(node("a", 8), guard, queue).settle().hosts("db") == ["a"]


def test_a_pod_fits_once_a_pod_in_between_has_given_it_a_partner():
    follower = near(about("db", HOST))
    between = pod("db", labels={"app": "db"}), pod("huge", 99)
    plan = World(node("a", 8), pod("early", **follower), between, pod("late", **follower)).plan()
    assert [each.pod.metadata.name for each in plan.placements] == ["db", "late"]


def test_pods_are_moved_for_a_pod_though_another_label_had_kept_them_from_moving():
    """`light` may join `heavy` only if a pod of `web` takes its place, and evens the spread."""
    light = job("light", 1, "n0", **spread(skew("web", HOST)))
    heavy = pod("heavy", requests={GPU: 3}, nodeName="n1", labels={"app": "web"})
    second = pod("second", nodeName="n1", labels={"app": "web"})
    queue = [pod(app, requests={GPU: 4}, labels={"app": app}) for app in ("db", "web")]
    plan = cluster(hosts(2), light, heavy, second, queue).plan()
    assert {each.pod.metadata.name: each.nominated_node for each in plan.waits} == {
        "db": "",
        "web": "n0",
    }


@pytest.mark.parametrize("seed", range(30))
def test_each_pod_of_a_batch_is_told_what_its_own_turn_would_tell_it(seed, monkeypatch):
    dice = Random(seed)
    rules = [some_rules(dice) for _ in range(3)]

    def some_pod(name, **options):
        labels = {"app": dice.choice(APPS), "name": name}
        return pod(name, dice.choice([1, 2, 5]), labels=labels, **dice.choice(rules), **options)

    running = [some_pod(f"old{n}", nodeName=f"n{n}", priority=n % 2) for n in range(4)]
    objects = fleet(4, cpu=4), running, [some_pod(f"p{n}", priority=seed % 2) for n in range(40)]

    def outcome():
        world = World(*objects).settle()
        told = [(w.pod.key, w.verdict.full_message) for plan in world.plans for w in plan.waits]
        return placed(world), told

    shared = outcome()
    monkeypatch.setattr("shoal.engine.cycle.Failures.verdict_for", lambda *_: None)
    assert shared == outcome()
