"""Who is evicted for whom, and what becomes of the room."""

import numpy as np
import pytest

from shoal.engine.cache.placed_pods import positions
from tests.objects import manifest, node, pod, pods, profile
from tests.rules import skew, spread
from tests.world import World

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def running(name, on, cpu=1, priority=0, app=None, started=0, **options):
    labels = {"app": app} if app else None
    status = {"phase": "Running", "startTime": f"2025-01-01T00:00:{started:02}Z"}
    return pod(name, cpu, labels=labels, nodeName=on, priority=priority, **options) | {
        "status": status
    }


def urgent(name="urgent", cpu=4, priority=100, **options):
    return pod(name, cpu, priority=priority, **options)


def budget(app, allowed, namespace="default", **status):
    spec = {"selector": {"matchLabels": {"app": app}}}
    status["disruptionsAllowed"] = allowed
    return manifest("policy/v1", "PodDisruptionBudget", app, namespace, spec=spec, status=status)


def term(side, app, key=HOST):
    return {
        side: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}
    }


def mode(name):
    return {"DefaultPreemption": {"mode": name}}


def outcome(world, name="urgent"):
    return world.waiting(name).message.partition(" preemption: ")[2]


def nominee():
    """`urgent` waits on node a for `victim`, which is terminating."""
    world = World(node("a"), running("victim", "a", 4), urgent()).settle(linger=True)
    assert (world.evicted, world.nominated("urgent")) == (["victim"], "a")
    return world


# Whether to evict


def test_a_victim_is_evicted_and_its_room_goes_to_the_preemptor():
    world = nominee()
    (eviction,) = world.plans[0].evictions
    assert eviction.note == "Preempted by pod default/urgent on node a"
    assert world.waiting("urgent") == (
        "Unschedulable",
        "0/1 nodes are available: 1 Insufficient cpu. "
        "preemption: waiting for default/victim to leave a.",
    )
    assert world.delete("victim").settle().node_of("urgent") == "a"


def test_nobody_is_evicted_while_a_node_has_room():
    world = World(node("a"), node("b"), running("low", "a", 4), urgent()).settle()
    assert (world.evicted, world.node_of("urgent")) == ([], "b")


@pytest.mark.parametrize("priority", [100, 101])
def test_an_equal_or_higher_priority_is_never_evicted(priority):
    world = World(node("a"), running("peer", "a", 4, priority), urgent()).settle()
    assert world.evicted == []
    assert outcome(world) == (
        "0/1 nodes are available: 1 No preemption victims found for incoming pod."
    )


def test_nobody_is_evicted_unless_the_pod_then_fits():
    world = World(node("a"), running("low", "a", 2), running("high", "a", 2, 200))
    world.add(node("small", cpu=2), running("on-small", "small", 2))
    world.add(node("cordoned", unschedulable=True), running("on-cordoned", "cordoned", 4))
    world.add(urgent()).settle()
    assert (world.evicted, world.nominated("urgent")) == ([], None)
    assert outcome(world) == (
        "0/3 nodes are available: 1 Insufficient cpu, 2 Preemption is not helpful for scheduling."
    )

    world.delete("high").settle()
    assert (world.evicted, world.node_of("urgent")) == (["low"], "a")


@pytest.mark.parametrize("cpu", [4, 64])
def test_a_pod_whose_policy_is_never_only_waits(cpu):
    world = World(node("a"), running("low", "a", 4), urgent(cpu=cpu, preemptionPolicy="Never"))
    assert world.settle().evicted == []
    assert outcome(world) == "not eligible due to preemptionPolicy=Never."


def test_a_pod_preempts_though_its_twin_ahead_may_not():
    world = World(node("a"), running("low", "a", 4), urgent("polite", preemptionPolicy="Never"))
    world.add(urgent()).settle()
    assert (world.evicted, world.node_of("urgent"), world.node_of("polite")) == (["low"], "a", None)


def test_report_names_the_victims_and_enforce_then_evicts_them():
    world = World(node("a"), running("low", "a", 4), urgent(), plugins=mode("Report")).settle()
    assert (world.evicted, world.nominated("urgent")) == ([], None)
    assert outcome(world) == "would evict default/low from a, but the mode is Report."
    assert world.add(profile()).settle().evicted == ["low"]


def test_report_says_when_the_room_is_coming_anyway():
    world = nominee().add(profile(plugins=mode("Report"))).settle()
    assert outcome(world) == "would wait for default/victim to leave a, but the mode is Report."


def test_disabled_neither_evicts_nor_mentions_preemption():
    world = World(node("a"), running("low", "a", 4), urgent(), plugins=mode("Disabled")).settle()
    assert world.evicted == []
    assert world.waiting("urgent").message == "0/1 nodes are available: 1 Insufficient cpu."


# Whom to evict. Each resident is (name, node, cpu, priority, the second at which it started).

CHOICES = {
    "the lowest priority": (2, [("x", "a", 2, 5, 0), ("y", "a", 2, 1, 0)], ["y"]),
    "the newest": (2, [("x", "a", 2, 0, 9), ("y", "a", 2, 0, 1)], ["x"]),
    "the newest, across nodes": (4, [("x", "a", 4, 0, 1), ("y", "b", 4, 0, 9)], ["y"]),
    "one large, not two new small": (
        2,
        [("x", "a", 2, 0, 0), ("y", "a", 1, 0, 9), ("z", "a", 1, 0, 9)],
        ["x"],
    ),
    "not one whose going adds nothing": (3, [("x", "a", 1, 0, 0), ("y", "a", 3, 5, 0)], ["y"]),
    "the node with fewer victims": (
        4,
        [("x", "a", 2, 0, 9), ("y", "a", 2, 0, 9), ("z", "b", 4, 0, 0)],
        ["z"],
    ),
    "two unimportant before one important": (
        4,
        [("x", "a", 4, 5, 0), ("y", "b", 2, 1, 0), ("z", "b", 2, 1, 0)],
        ["y", "z"],
    ),
    "the lower sum of priorities": (
        4,
        [("w", "a", 2, 5, 0), ("x", "a", 2, 4, 0), ("y", "b", 2, 5, 0), ("z", "b", 2, -3, 0)],
        ["y", "z"],
    ),
}


@pytest.mark.parametrize(("cpu", "residents", "victims"), CHOICES.values(), ids=CHOICES)
def test_the_victims_are_the_fewest_and_least_important(cpu, residents, victims):
    world = World(node(name) for name in sorted({resident[1] for resident in residents}))
    world.add(running(name, on, size, rank, started=at) for name, on, size, rank, at in residents)
    world.add(urgent(cpu=cpu)).settle()
    assert sorted(world.evicted) == victims
    assert world.node_of("urgent")


def test_a_pod_of_another_scheduler_or_namespace_can_be_a_victim():
    theirs = running("theirs", "a", 4, namespace="other", schedulerName="default-scheduler")
    assert World(node("a"), theirs, urgent()).settle().evicted == ["theirs"]


def test_the_holder_of_a_host_port_is_the_victim():
    ported = [{"name": "main", "ports": [{"hostPort": 80}]}]
    world = World(node("a"), running("holder", "a", priority=5, containers=ported))
    world.add(running("bystander", "a"), urgent(containers=ported)).settle()
    assert (world.evicted, world.node_of("urgent")) == (["holder"], "a")


@pytest.mark.parametrize("whose", ["urgent", "rival"])
def test_anti_affinity_in_either_direction_picks_the_victim(whose):
    affinity = {whose: term("podAntiAffinity", "rival" if whose == "urgent" else "urgent")}
    rival = running("rival", "a", priority=5, app="rival", affinity=affinity.get("rival", {}))
    world = World(node("a"), rival, running("bystander", "a"))
    world.add(urgent(cpu=1, labels={"app": "urgent"}, affinity=affinity.get("urgent", {})))
    assert (world.settle().evicted, world.node_of("urgent")) == (["rival"], "a")


def test_victims_are_never_taken_from_two_nodes():
    world = World(node(name, labels={ZONE: "z"}) for name in "ab")
    world.add(running(f"rival-{name}", name, app="rival") for name in "ab")
    world.add(urgent(cpu=1, affinity=term("podAntiAffinity", "rival", ZONE))).settle()
    assert (world.evicted, world.node_of("urgent")) == ([], None)


def test_just_enough_siblings_go_to_satisfy_a_spread_constraint():
    rule = {"maxSkew": 2, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"app": "web"}}
    world = World(node("a", cpu=8), node("b"), running("wall", "b", 4, 200))
    world.add(running(f"web-{index}", "a", app="web", started=index) for index in range(3))
    world.add(running("bystander", "a", priority=-1))
    world.add(urgent(cpu=1, labels={"app": "web"}, topologySpreadConstraints=[rule])).settle()
    assert (sorted(world.evicted), world.node_of("urgent")) == (["web-1", "web-2"], "a")


def test_the_pod_that_the_preemptor_must_be_near_is_never_its_victim():
    world = World(node("a"), running("partner", "a", 2, app="db"), running("other", "a", 2, 5))
    world.add(urgent(cpu=2, affinity=term("podAffinity", "db"))).settle()
    assert (world.evicted, world.node_of("urgent")) == (["other"], "a")


# Disruption budgets


@pytest.mark.parametrize("other_node", ["a", "b"])
def test_a_guarded_pod_is_spared_where_there_is_another_choice(other_node):
    world = World(budget("db", 0), running("guarded", "a", 4, app="db"))
    world.add([node("a", cpu=8)] if other_node == "a" else [node("a"), node("b")])
    world.add(running("important", other_node, 4, 50), urgent()).settle()
    assert world.evicted == ["important"]


def test_a_guarded_pod_goes_when_there_is_no_other_choice():
    world = World(node("a"), budget("db", 0), running("guarded", "a", 4, app="db"), urgent())
    assert world.settle().evicted == ["guarded"]


@pytest.mark.parametrize(
    "lenient",
    [
        budget("db", 1),
        budget("db", 0, namespace="other"),
        budget("db", 0, disruptedPods={"db": "2025-01-01T00:00:00Z"}),
    ],
    ids=["allows one", "another namespace", "counted already"],
)
def test_a_budget_that_is_not_broken_protects_nobody(lenient):
    world = World(node("a"), node("b"), lenient, running("db", "b", 4, 0, app="db"))
    assert world.add(running("important", "a", 4, 50), urgent()).settle().evicted == ["db"]


def one_disruption_allowed():
    world = World(map(node, "abc"), budget("db", 1), running("important", "c", 4, 50))
    return world.add(running(f"db-{name}", name, 4, app="db") for name in "ab")


def test_two_preemptors_do_not_both_spend_a_budgets_last_disruption():
    world = one_disruption_allowed().add(urgent("first"), urgent("second")).settle()
    assert [name[:2] for name in world.evicted] == ["db", "im"]


def test_an_update_of_a_budget_does_not_forget_an_eviction_in_flight():
    world = one_disruption_allowed().add(urgent("first"))
    in_flight = world.plan()
    world.update(budget("db", 1)).add(urgent("second")).settle().carry_out(in_flight)
    assert [name[:2] for name in world.evicted] == ["im", "db"]


def test_a_budget_that_has_recovered_can_be_spent_again():
    world = one_disruption_allowed().add(urgent("first")).settle()
    world.update(budget("db", 0)).update(budget("db", 1)).add(urgent("second")).settle()
    assert sorted(world.evicted) == ["db-a", "db-b"]


# Bursts


def test_a_burst_of_like_preemptors_takes_one_victim_each_lowest_first():
    world = World(node(f"n{index}") for index in range(50))
    world.add(running(f"low-{i}", f"n{i // 4}", priority=i * 37 % 200 - 200) for i in range(200))
    world.add(pods("urgent", 120, priority=100)).settle(linger=True)
    assert sorted(world.evicted) == sorted(f"low-{i}" for i in range(200) if i * 37 % 200 < 120)

    world.delete(world.evicted).settle()
    assert (len(world.hosts("urgent")), len(world.evicted)) == (120, 120)


def test_preemptors_share_the_room_of_one_large_victim():
    world = World(node("a"), node("b"), running("x", "a", 4), running("y", "b", 4, 1))
    world.add(pods("urgent", 4, priority=100)).settle()
    assert (world.evicted, world.hosts("urgent")) == (["x"], ["a"] * 4)


def test_preemptors_that_repel_each_other_make_room_on_different_nodes():
    world = World(map(node, "abc"), [running(f"low-{name}", name, 4) for name in "abc"])
    world.add(pods("web", 4, priority=100, affinity=term("podAntiAffinity", "web"))).settle()
    assert (world.hosts("web"), len(world.evicted)) == (["a", "b", "c"], 3)


# Nominations


def test_a_nominee_evicts_nobody_more_while_its_victim_lingers():
    world = nominee().add(node("b"), running("other", "b", 4, -5)).advance(600, linger=True)
    assert (world.evicted, world.nominated("urgent")) == (["victim"], "a")


def test_a_lower_pod_that_is_terminating_is_awaited_and_nobody_is_evicted():
    world = World(node("a"), node("b"), running("going", "a", 4, 50), running("low", "b", 4))
    world.terminate("going").add(urgent()).settle()
    assert (world.evicted, world.nominated("urgent")) == ([], "a")


@pytest.mark.parametrize("priority", [0, 100])
@pytest.mark.parametrize("restart", [False, True])
def test_the_room_is_held_against_equal_and_lower_priorities(priority, restart):
    world = World(node("a"), running("x", "a", 2), running("y", "a", 2))
    older = pod("older", 2, priority=priority, schedulingGates=[{"name": "wait"}])
    world.add(older, urgent()).settle(linger=True)
    world.delete("x").patch("older", spec={"schedulingGates": None})
    if restart:
        world.restart()
    world.settle(linger=True)
    assert (world.node_of("older"), world.nominated("urgent")) == (None, "a")
    world.delete("y").settle()
    assert (world.node_of("urgent"), len(world.evicted)) == ("a", 2)


def test_a_restart_keeps_the_nomination_and_evicts_nobody_more():
    world = nominee().add(node("b"), running("other", "b", 4, -5)).restart().settle(linger=True)
    assert (world.evicted, world.nominated("urgent")) == (["victim"], "a")


def test_a_crash_between_nomination_and_eviction_is_made_good():
    world = World(node("a"), running("victim", "a", 4), urgent())
    plan = world.plan()
    plan.evictions.clear()
    world.carry_out(plan).restart().settle()
    assert (world.evicted, world.node_of("urgent")) == (["victim"], "a")


def test_a_higher_priority_takes_the_room_and_the_nomination_is_cleared():
    world = nominee().add(urgent("top", priority=200)).settle(linger=True)
    assert (world.nominated("top"), world.nominated("urgent")) == ("a", None)
    world.delete("victim").settle()
    assert (world.node_of("top"), world.node_of("urgent"), world.evicted) == ("a", None, ["victim"])


def test_an_outranked_nominee_makes_room_elsewhere():
    world = nominee().add(node("b"), running("other", "b", 4))
    world.add(urgent("top", priority=200)).settle(linger=True)
    assert (world.nominated("top"), world.nominated("urgent")) == ("a", "b")
    assert world.evicted == ["victim", "other"]


def test_a_nominee_takes_room_that_comes_sooner_and_gives_up_its_hold():
    world = nominee().add(node("b"), pod("small", nodeSelector={HOST: "a"})).settle(linger=True)
    assert world.node_of("urgent") == "b"
    assert world.delete("victim").settle().node_of("small") == "a"


def test_deleting_a_nominee_frees_its_room():
    world = World(node("a"), running("x", "a", 2), running("y", "a", 2), urgent())
    world.settle(linger=True).delete("x").add(pod("small")).settle(linger=True)
    assert world.node_of("small") is None
    assert world.delete("urgent").settle(linger=True).node_of("small") == "a"


@pytest.mark.parametrize("restart", [False, True])
def test_a_nominee_whose_node_is_deleted_makes_room_elsewhere(restart):
    world = nominee().add(node("b"), running("other", "b", 4)).settle(linger=True).delete("a")
    if restart:
        world.restart()
    assert (world.settle().node_of("urgent"), world.evicted) == ("b", ["victim", "other"])


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.delete("a"),
        lambda world: world.patch("a", spec={"unschedulable": True}),
        lambda world: world.patch("a", status={"allocatable": {"cpu": "2"}}),
        lambda world: world.add(profile(plugins=mode("Disabled"))),
    ],
    ids=["node deleted", "node cordoned", "node shrunk", "preemption disabled"],
)
def test_a_nomination_that_can_no_longer_work_is_cleared(change):
    world = nominee()
    change(world).settle()
    assert (world.nominated("urgent"), list(world.engine.cache.holds.holders)) == (None, [])


def test_a_failed_eviction_is_decided_afresh_and_costs_its_budget_nothing():
    world = one_disruption_allowed().add(urgent())
    (eviction,) = world.plan().evictions
    world.engine.spare(eviction.victim)
    (other,) = {"db-a", "db-b"} - {eviction.victim.metadata.name}
    assert (world.settle().evicted, world.node_of("urgent")) == ([other], other[-1])


def test_a_victim_that_could_not_be_evicted_is_tried_again_if_there_is_no_other():
    world = World(node("a"), running("stuck", "a", 4), urgent())
    world.engine.spare(world.plan().evictions[0].victim)
    assert (world.settle().evicted, world.node_of("urgent")) == (["stuck"], "a")


def test_a_victim_that_cannot_be_evicted_does_not_block_another_choice():
    world = World(node("a"), node("b"), running("stuck", "a", 4), running("other", "b", 4, 50))
    (eviction,) = world.add(urgent()).plan().evictions
    assert eviction.victim.key == "default/stuck"
    world.engine.spare(eviction.victim)
    assert (world.settle().evicted, world.node_of("urgent")) == (["other"], "b")


@pytest.mark.parametrize("keys", [[], [5], [2**20 + 5, -7, 5], [2**62, -(2**62), 6]])
def test_a_column_s_values_are_found_among_keys_that_share_their_low_bits(keys):
    column = [5, 6, 2**20 + 5, -7, 2**62, 0, 5]
    expected = [keys.index(value) if value in keys else -1 for value in column]
    assert positions(np.array(column), keys).tolist() == expected


def test_a_sibling_that_is_being_evicted_does_not_make_up_a_spread_constraints_minimum():
    siblings = running("web-a", "a", app="web"), running("web-b", "b", 4, app="web")
    world = World(node("a", cpu=2), node("b", cpu=4), siblings, urgent())
    evicting = world.plan()
    assert [each.victim.metadata.name for each in evicting.evictions] == ["web-b"]
    world.add(pod("web-new", 1, labels={"app": "web"}, **spread(skew("web", HOST))))
    assert not world.plan().placements  # The delete might land first, and the skew would be 2.

    world.delete("urgent").engine.spare(evicting.evictions[0].victim)
    assert world.settle().node_of("web-new") == "a"
