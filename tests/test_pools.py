"""PlacementPolicy in the engine."""

import random
from unittest.mock import Mock

import pytest

from shoal.api.pools import DELETION_COST
from shoal.engine.plugins import node_pools
from tests.gangs import controlled, gang
from tests.objects import node, pod, pods, profile
from tests.pools import group, owned_then_spot, policy, pools, split
from tests.world import World

ANYWAY = {"whenUnsatisfiable": "ScheduleAnyway"}
TOGETHER = {"countBy": "Policy"}


def web(world, app="web"):
    return split(world.hosts(app))


def cost(world, name):
    return world.get(name)["metadata"].get("annotations", {}).get(DELETION_COST)


def capped(count, spec=None, **caps):
    """Only the owned pool is in a group."""
    only = policy(group("owned", **caps), **spec or {})
    return World(pools(owned=2, other=1), only, pods("web", count)).settle()


def test_a_higher_group_fills_before_a_lower_one_gets_any():
    ordered = policy(group("c", -5), group("a", 7), group("b", 6))
    world = World(pools(2, a=2, b=2, c=2), ordered, pods("web", 9)).settle()
    assert web(world) == {"a": 4, "b": 4, "c": 1}


def test_groups_of_one_priority_fill_together():
    world = World(pools(a=1, b=1), policy(group("a"), group("b")), pods("web", 4)).settle()
    assert web(world) == {"a": 2, "b": 2}


def test_a_node_belongs_only_to_the_highest_group_that_it_matches():
    overlapping = policy({"name": "any"}, group("owned", 1, max=2))
    world = World(pools(owned=1, spot=1), overlapping, pods("web", 6)).settle()
    assert web(world) == {"owned": 2, "spot": 4}


@pytest.mark.parametrize("shards", [2, 7, 100])
@pytest.mark.parametrize("owned", [1, 12])
@pytest.mark.parametrize(
    ("caps", "allowed"),
    [
        ({"max": 37}, 37),
        ({"maxPercent": 33}, 50),
        ({"max": 9, "maxPercent": 33}, 9),
        ({"max": 0}, 0),
    ],
)
def test_caps_are_exact_at_any_shard_count(shards, owned, caps, allowed):
    world = World(pools(owned=owned, spot=30), pooling={"shardingCount": shards}, parallelism=2)
    world.add(owned_then_spot(**caps), pods("web", 150, cpu="100m")).settle()
    assert (web(world)["owned"], web(world)["spot"]) == (allowed, 150 - allowed)


def test_shards_with_no_node_of_the_higher_group_do_not_jump_the_order():
    world = World(pools(owned=3, spot=40), owned_then_spot(), pods("web", 150)).settle()
    assert web(world) == {"owned": 48, "spot": 102}


def test_scoring_only_some_nodes_does_not_miss_the_higher_group():
    world = World(pools(spot=300, owned=1), percentageOfNodesToScore=1)
    assert web(world.add(owned_then_spot(), pods("web", 6)).settle()) == {"owned": 6}


def test_a_pod_over_the_cap_is_told_the_group_and_the_number():
    assert (
        capped(3, max=2)
        .waiting("web-2")
        .message.startswith(
            "0/3 nodes are available: 1 node(s) were in no group of PlacementPolicy pools, "
            "2 node(s) were in group owned of PlacementPolicy pools, which is at its cap of 2."
        )
    )


def test_schedule_anyway_uses_other_nodes_last_and_keeps_the_cap():
    assert web(capped(2, ANYWAY, max=2)) == {"owned": 2}
    assert web(capped(20, ANYWAY, max=2)) == {"owned": 2, "other": 16}


@pytest.mark.parametrize(("spec", "owned"), [({}, 8), (TOGETHER, 2)])
def test_caps_count_each_controller_and_each_namespace_s_loose_pods_or_all_together(spec, owned):
    world = World(pools(owned=1, spot=1), owned_then_spot(spec=spec, max=2))
    world.add(controlled(pods("old", 3), "1"), controlled(pods("new", 3), "2"))
    world.add(pods("a", 2), pods("b", 2), pods("c", 3, namespace="shop")).settle()
    assert split(map(world.node_of, world.pods))["owned"] == owned


def test_the_highest_matching_policy_governs_and_then_the_first_by_name():
    in_shop = {"namespaces": ["shop"], "podSelector": {"matchLabels": {"app": "cart"}}}
    world = World(pools(a=1, b=1, z=1), policy(group("b"), name="b"), policy(group("a"), name="a"))
    world.add(policy(group("z"), name="z", priority=1, targets=in_shop))
    world.add(pods("cart", 1), pods("cart", 2, namespace="shop"), pods("web", 1, namespace="shop"))
    assert (web(world.settle(), "cart"), web(world)) == ({"a": 1, "z": 2}, {"a": 1})


def test_a_pod_that_no_policy_targets_is_left_alone():
    elsewhere = policy(group("owned"), targets={"namespaces": ["shop"]})
    world = World(pools(other=1), elsewhere, pod("free")).settle()
    assert (world.node_of("free"), cost(world, "free")) == ("other-0", None)


@pytest.mark.parametrize(
    "event",
    [
        lambda world: world.terminate("web-0"),
        lambda world: world.delete("web-0"),
        lambda world: world.patch("web-0", status={"phase": "Succeeded"}),
        lambda world: world.patch("web-0", metadata={"labels": {"app": "debug"}}),
        lambda world: world.delete(world.node_of("web-0")),
        lambda world: world.patch(world.node_of("web-0"), metadata={"labels": {"pool": "x"}}),
        lambda world: world.patch("pools", spec={"nodeGroups": [group("owned", max=3)]}),
        lambda world: world.patch("pools", spec=ANYWAY),
        lambda world: world.delete("pools"),
        lambda world: world.update(profile(plugins={"PlacementPolicy": {"weight": 0}})),
    ],
)
def test_a_pod_over_the_cap_is_woken_by_whatever_lifts_it(event):
    world = capped(3, {"targets": {"podSelector": {"matchLabels": {"app": "web"}}}}, max=2)
    assert not world.node_of("web-2")
    assert event(world).settle().node_of("web-2")


def test_a_percentage_counts_waiting_pods_and_grows_with_them():
    world = capped(4, maxPercent=50)
    assert web(world) == {"owned": 2}
    world.add(pod("gated", schedulingGates=[{"name": "later"}])).settle()
    assert web(world) == {"owned": 3}


def test_a_percentage_leaves_terminating_and_finished_pods_out():
    world = World(pools(owned=1, spot=1), owned_then_spot(maxPercent=50))
    world.add(pods("old", 4, nodeName="spot-0")).terminate("old-0").terminate("old-1")
    world.patch("old-2", status={"phase": "Failed"}).delete("old-3").add(pods("web", 4)).settle()
    assert web(world) == {"owned": 2, "spot": 2}


def test_a_late_policy_and_a_new_process_count_the_pods_that_are_there():
    world = World(pools(owned=1, spot=1), pods("web", 2, nodeName="owned-0")).settle()
    world.add(owned_then_spot(max=3), pods("more", 2)).settle()
    assert web(world, "more") == {"owned": 1, "spot": 1}
    assert world.restart().add(pod("last")).settle().node_of("last") == "spot-0"


def test_a_lower_cap_evicts_nobody_and_holds_for_the_next_pod():
    world = World(pools(owned=1, spot=1), owned_then_spot(max=5), pods("web", 3)).settle()
    world.update(owned_then_spot(max=1)).add(pod("next")).settle()
    assert (web(world), world.node_of("next")) == ({"owned": 3}, "spot-0")


def test_a_failed_bind_gives_its_place_under_the_cap_back():
    world = World(pools(owned=1), policy(group("owned", max=1)), pods("web", 2))
    world.refused.add("web-0")
    assert world.settle().node_of("web-1")


def test_the_deletion_cost_falls_with_the_group_and_a_pod_s_own_is_kept():
    ordered = policy(group("a", 9, max=1), group("b", -3, max=1), **ANYWAY)
    world = World(pools(a=1, b=1, other=1), ordered, pods("web", 3))
    world.add(pod("own", annotations={DELETION_COST: "-7"})).settle()
    costs = [cost(world, name) for name in ("web-0", "web-1", "web-2", "own")]
    assert costs == ["200", "100", "0", "-7"]


def test_weight_0_turns_the_caps_and_the_deletion_cost_off():
    world = World(pools(owned=1), plugins={"PlacementPolicy": {"weight": 0}})
    world.add(policy(group("owned", max=0)), pod("web")).settle()
    assert (world.node_of("web"), cost(world, "web")) == ("owned-0", None)


def test_a_small_score_still_decides_within_a_group():
    world = World(pools(1000, owned=2), owned_then_spot(), pod("dust", "1m", nodeName="owned-0"))
    assert world.add(pod("web")).settle().node_of("web") == "owned-1"


def test_a_gang_is_split_by_the_cap_or_waits_whole():
    world = World(pools(owned=2), owned_then_spot(max=3), gang("train", 5)).settle()
    assert not web(world, "train")
    assert "cap of 3" in world.waiting("train-0").message
    assert web(world.add(pools(spot=1)).settle(), "train") == {"owned": 3, "spot": 2}


def test_no_stranger_is_evicted_for_a_pod_that_the_cap_would_still_bar():
    world = World(pools(2, owned=1), policy(group("owned", max=1)))
    world.add(controlled([pod("stranger")], "2"), pod("first", priority=5)).settle()
    world.add(pod("second", priority=5)).settle()
    assert (world.evicted, world.node_of("second")) == ([], None)


def test_a_pod_takes_the_place_under_the_cap_of_a_lower_priority():
    world = capped(2, max=2).add(pod("urgent", priority=5)).settle()
    assert (len(world.evicted), bool(world.node_of("urgent"))) == (1, True)


def test_nobody_is_evicted_if_the_percentage_would_fall_with_the_victim():
    world = World(pools(owned=1), policy(group("owned", maxPercent=50)))
    world.add(pod("low", nodeName="owned-0"), pod("peer", priority=5, nodeName="owned-0"))
    assert world.add(pod("urgent", priority=5)).settle().evicted == []


def test_a_nominated_pod_keeps_its_place_under_the_cap():
    world = World(pools(1, owned=1), policy(group("owned", max=1)), controlled([pod("low")]))
    world.settle().add(pod("urgent", cpu=1, priority=5)).settle(linger=True)
    world.add(node("owned-1", "500m", labels={"pool": "owned"}), pod("small", "500m"))
    assert not world.settle(linger=True).node_of("small")
    assert world.delete("low").settle().node_of("urgent") == "owned-0"


@pytest.mark.parametrize("seed", range(10))
def test_amid_churn_no_bind_passes_the_cap_and_no_pod_waits_below_it(seed):
    chance, world = random.Random(seed), capped(0, maxPercent=50)
    percent = 50
    for step in range(60):
        live = [each for each in world.pods if "deletionTimestamp" not in each["metadata"]]
        match chance.randrange(6) if live else 0:
            case 0 | 1:
                world.add(pods(f"p{step}", chance.randint(1, 3), cpu="10m"))
            case 2:
                world.terminate(chance.choice(live))
            case 3:
                world.delete(chance.choice(world.pods))
            case 4:
                percent = chance.randint(0, 100)
                world.update(policy(group("owned", maxPercent=percent)))
            case 5:
                world.restart()
        if chance.random() < 0.6:
            live = [each for each in world.pods if "deletionTimestamp" not in each["metadata"]]
            before = len(list(filter(world.node_of, live)))
            after = len(list(filter(world.settle().node_of, live)))
            assert after == max(before, -(-len(live) * percent // 100))


def test_a_batch_with_many_policies_lays_out_each_only_once(monkeypatch):
    lay_out = Mock(wraps=node_pools._lay_out)
    monkeypatch.setattr(node_pools, "_lay_out", lay_out)
    monkeypatch.setattr("shoal.engine.cache.nodes._MEMO_ENTRIES", 8)
    apps = [{"app": f"a{n}"} for n in range(20)]
    own = [
        policy(group("owned"), name=app["app"], targets={"podSelector": {"matchLabels": app}})
        for app in apps
    ]
    world = World(
        pools(owned=8), own, [pod(app["app"] + "-pod", labels=app) for app in apps]
    ).settle()
    assert cost(world, "a0-pod") == "100"
    assert lay_out.call_count == len(apps)
