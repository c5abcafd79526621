"""Who may evict whom across quotas."""

import pytest

from shoal.engine.actions.preempt.borrowers import Borrowers
from tests.objects import node, pod
from tests.tenants import GPU, bound, branch, gang, leaf, member, pod_group, quota, team
from tests.test_runs import calls_of
from tests.world import World

CRITICAL = 2_000_000_000
SAFE = {"shoal.dev/preemptible": "false"}
CLUSTER = {"CapacityScheduling": {"borrowFrom": "Cluster"}}


def full(cpu, *objects, **plugins):
    return World(node("n", cpu), *objects, plugins=CLUSTER | plugins).settle()


def test_a_guarantee_is_taken_back_whatever_the_priority_and_no_further():
    world = full(6, quota("a", 2), quota("b", 1), team("b", 6, priority=99))
    assert bound(world.add(team("a", 4)).settle(), "a", "b") == (2, 4)


@pytest.mark.parametrize(
    "quotas",
    [[quota("a", 2), quota("b", 2)], [branch("root", 4, 4), leaf("a", 2), leaf("b", 2)]],
    ids=["sum of min", "parent"],
)
def test_lent_quota_is_taken_back_though_nodes_are_free(quotas):
    world = World(node("n", 64), quotas, team("b", 4)).settle().add(team("a", 3)).settle()
    assert (bound(world, "a", "b"), len(world.evicted)) == ((2, 2), 2)


@pytest.mark.parametrize("cpu", [8, 64], ids=["nodes are short", "quota is short"])
def test_victims_come_one_at_a_time_from_the_leaf_furthest_above_its_min(cpu):
    quotas = quota("a", 4), quota("b", 2), quota("c", 2)
    world = World(node("n", cpu), quotas, team("b", 5), team("c", 3)).settle()
    world.add(pod("claim", 2, namespace="a")).settle()
    assert sorted(world.evicted) == ["b-3", "b-4"]
    assert bound(world.add(pod("more", 2, namespace="a")).settle(), "b", "c") == (2, 2)


def test_the_leaf_furthest_above_gives_first_across_nodes():
    world = full(3, quota("a", 1), quota("b", 1), quota("c", 1), team("b", 3))
    world.add(node("m", 2), team("c", 2)).settle().add(team("a", 1)).settle()
    assert world.evicted == ["b-2"]


def test_within_a_leaf_the_lowest_priority_goes_and_then_the_newest():
    world = full(4, quota("a", 3), quota("b"), team("b", 2, "low"), team("b", 2, priority=5))
    assert world.add(team("a", 3)).settle().evicted == ["low-1", "low-0", "b-1"]


@pytest.mark.parametrize(
    "holders",
    [
        [quota("b", 2), team("b", 2)],
        [team("free", 2, priority=100)],
        [team("free", 2, nodeName="n", schedulerName="default-scheduler")],
        [quota("b"), team("b", 2, nodeName="n", annotations=SAFE)],
        [quota("kube-system", 0), team("kube-system", 2, priority=CRITICAL)],
    ],
    ids=[
        "within min",
        "no quota, and higher",
        "no quota, and not ours",
        "not preemptible",
        "system-critical",
    ],
)
def test_some_pods_are_never_reclaimed(holders):
    world = full(2, quota("a", 2), holders).add(team("a", 1, priority=99)).settle()
    assert world.evicted == []


def test_a_pod_that_could_itself_reclaim_is_not_taken_for_another_resource():
    world = World(node("n", 2, allocatable={GPU: 2}), quota("a", 2), quota("b", {GPU: 1}))
    world.add(team("b", 1, "plain")).settle().add(team("b", 1, requests={GPU: 1})).settle()
    assert world.add(team("a", 2)).settle().evicted == ["plain-0"]


@pytest.mark.parametrize(
    "claim",
    [
        [quota("a", 1), pod("claim", 2, namespace="a", priority=99)],
        [quota("a", {GPU: 1}), pod("claim", namespace="a", priority=99)],
        [quota("a", 2), pod("claim", namespace="a", preemptionPolicy="Never")],
        [pod("claim", namespace="free")],
    ],
    ids=["above min", "asks for nothing guaranteed", "never preempts", "no quota"],
)
def test_some_pods_may_not_reclaim(claim):
    assert full(2, quota("b"), team("b", 2)).add(claim).settle().evicted == []


def test_pods_with_no_quota_evict_each_other():
    world = full(2, quota("b", 1), team("free", 1, priority=5), team("b", 1))
    assert world.add(team("other", 2, priority=9)).settle().evicted == ["free-0"]


def test_a_pod_evicts_lower_priorities_of_its_own_quota_to_stay_within_max():
    world = full(64, quota("a", most=2), quota("b"), team("a", 2), team("b", 1, priority=-1))
    world.add(team("a", 1, "urgent", priority=9)).settle()
    assert (world.evicted, bound(world, "urgent")) == (["a-1"], (1,))


@pytest.mark.parametrize("order", ["xyz", "zyx", "xzy"])
@pytest.mark.parametrize(("cpu", "most"), [(3, 64), (64, 3)], ids=["node", "quota"])
def test_of_equal_victims_the_same_goes_whichever_was_seen_first(order, cpu, most):
    equals = [pod(name, namespace="a", nodeName="n") for name in order]
    for each in equals:
        each["status"] = {"startTime": "2026-01-01T00:00:00Z"}
    world = full(cpu, quota("a", most=most), *equals)
    assert world.add(team("a", 1, "urgent", priority=9)).settle().evicted == ["z"]


def test_a_system_critical_pod_preempts_across_quotas():
    world = full(1, quota("b", 1), team("b", 1)).add(team("kube-system", 1, priority=CRITICAL))
    assert world.settle().evicted == ["b-0"]


@pytest.mark.parametrize("restart", [False, True])
def test_nominees_count_as_used_and_leaving_victims_are_no_longer_above_min(restart):
    world = full(4, quota("a", 1), quota("b", 2), quota("c", 2), team("b", 4))
    world.add(team("a", 2)).settle(linger=True)
    assert len(world.evicted) == 1
    (world.restart() if restart else world).add(team("c", 2)).settle(linger=True)
    assert len(world.evicted) == 2
    world.add(team("b", 2, "again", priority=0)).delete(f"b/{name}" for name in world.evicted)
    assert bound(world.settle(), "a", "b", "c", "again") == (1, 2, 1, 0)


def test_reclaimed_room_is_held_against_the_borrowers_higher_priority():
    world = full(2, quota("a", 2), quota("b"), team("b", 2, priority=9))
    world.add(team("a", 1, cpu=2)).settle(linger=True)
    world.add(team("b", 2, "again", priority=9)).delete("b/b-0").settle().delete("b/b-1").settle()
    assert bound(world, "a", "again") == (1, 0)


@pytest.mark.parametrize(("cpu", "at_once"), [(1, True), (2, False)])
def test_a_higher_pod_of_the_same_quota_takes_reclaimed_room_at_once_only_within_min(cpu, at_once):
    world = full(2, quota("a", 1), quota("b"), team("b", 1, cpu=2)).add(team("a", 1))
    world.settle(linger=True).add(pod("high", cpu, namespace="a", priority=9)).settle(linger=True)
    assert bool(world.nominated("a/high")) == at_once
    assert world.delete("b/b-0").settle().node_of("a/high") == "n"


@pytest.mark.parametrize(("mode", "tells"), [("Report", True), ("Disabled", False)])
def test_the_preemption_mode_governs_reclaim(mode, tells):
    world = full(1, quota("a", 1), quota("b"), team("b", 1), DefaultPreemption={"mode": mode})
    world.add(team("a", 1)).settle()
    assert (world.evicted, world.nominated("a/a-0")) == ([], None)
    assert ("would evict 1 pod of" in world.waiting("a/a-0").message) == tells


def test_a_waiting_pod_reclaims_once_its_min_is_raised():
    world = full(1, quota("a"), quota("b"), team("b", 1)).add(team("a", 1)).settle()
    assert world.update(quota("a", 1)).settle().evicted == ["b-0"]


def test_a_waiting_pod_reclaims_once_the_holder_borrows_elsewhere():
    here = {"kubernetes.io/hostname": "n"}
    world = full(1, quota("a", 1), quota("b", 1), team("b", 1)).add(node("m", 1))
    world.add(team("a", 1, nodeSelector=here)).settle()
    assert world.add(team("b", 1, "more")).settle().evicted == ["b-0"]


@pytest.mark.parametrize(("size", "started"), [(3, 3), (4, 0)])
def test_a_gang_reclaims_only_if_all_of_it_is_within_min(size, started):
    world = full(4, quota("a", 3), quota("b"), team("b", 4)).add(gang("job", size, namespace="a"))
    assert (bound(world.settle(), "job"), len(world.evicted)) == ((started,), started)


def test_a_borrowing_gang_is_reclaimed_whole():
    world = full(4, quota("a", 1), quota("b", 3), gang("job", 4, namespace="b"))
    assert bound(world.add(team("a", 1)).settle(), "a", "job") == (1, 0)


def test_a_gang_that_could_reclaim_is_not_taken_through_a_member_that_could_not():
    members = [
        member("launcher", "job", namespace="b"),
        member("worker", "job", namespace="b", requests={GPU: 1}),
    ]
    world = World(node("n", 2, allocatable={GPU: 1}), quota("a", 2), quota("b", {GPU: 1}))
    world.add(pod_group("job", 2, "b"), members).settle()
    assert world.add(team("a", 1)).settle().evicted == []


def test_a_pod_may_evict_its_own_to_borrow_and_is_reclaimed_like_any_borrower():
    world = full(4, quota("a", 2), quota("b", 2), team("a", 1, cpu=2))
    world.add(pod("big", 3, namespace="a", priority=9), team("b", 1, cpu=2)).settle()
    assert (world.evicted, bound(world, "a", "b")) == (["a-0", "big"], (0, 1))


def test_a_guaranteed_pod_that_can_never_run_stops_no_preemption():
    world = full(4, quota("a", 2), quota("b", 2), team("a", 1, cpu=2))
    world.add(team("b", 1, cpu=2, nodeSelector={"no": "such"})).settle()
    assert world.add(pod("big", 3, namespace="a", priority=9)).settle().node_of("a/big") == "n"


def test_a_reclaim_weighs_no_more_borrowers_once_the_quota_has_room(monkeypatch):
    borrowers = team("b", 60, nodeName="a")
    world = World(node("a", 100), quota("a", 30, 60), quota("b", 30, 60), borrowers).settle()
    weighed = calls_of(monkeypatch, Borrowers, "_right_over")
    assert len(world.add(team("a", 1)).plan().evictions) == 1
    assert len(weighed) < 10
