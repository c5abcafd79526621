"""One namespace's awkward work does not hold up another's pods."""

from unittest.mock import Mock

import pytest

from shoal.api.gangs import GROUP_LABEL, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from shoal.api.topology import KUEUE
from shoal.engine.actions.preempt import search
from shoal.engine.model.work import BATCH_WORK
from tests.gangs import RACK, group, members, racks
from tests.objects import manifest, node, pod, pods
from tests.rules import HOST, about, apart, listens, skew, spread
from tests.tenants import quota
from tests.world import World

ON_A_HOST = {REQUIRED_TOPOLOGY: HOST}
BYSTANDER = pod("bystander", "10m", namespace="other")


def hosts(count):
    return [node(f"n{index:03}") for index in range(count)]


def uneven_gang(annotations=ON_A_HOST, **options):
    """Its spread rule keeps it off every single host, which only a trial there shows."""
    rules = spread(skew("uneven", HOST)) | options
    labels = {GROUP_LABEL: "uneven", "app": "uneven"}
    unlike = [pod(f"uneven-{i}", f"{100 + i}m", labels=labels, **rules) for i in range(4)]
    return [group("uneven", 4, annotations=annotations), *unlike]


def too_large(count):
    return [
        pod(f"large-{index}", f"{5000 + index}m", labels={"n": str(index)})
        for index in range(count)
    ]


def step(world, seconds=0.1):
    """Carries out one batch, which takes that long. Gives its work."""
    work = world.engine.cache.work
    before = work.done
    world.carry_out(world.plan())
    world.now += seconds
    return work.done - before


@pytest.mark.parametrize(
    "rules", [listens(80), apart(about("ring", HOST))], ids=["ports", "anti-affinity"]
)
@pytest.mark.parametrize("priority", [0, 9], ids=["placing", "preempting"])
def test_hosts_that_a_gangs_own_rules_exclude_are_not_tried(rules, priority):
    low = [pod(f"low-{index}", nodeName=f"n{index:03}") for index in range(300)]
    ring = members("ring", 2, cpu="100m", priority=priority, **rules)
    world = World(hosts(300), low, group("ring", 2, annotations=ON_A_HOST), ring)
    assert step(world) < BATCH_WORK / 2
    assert world.waiting("ring-0").reason == "Unschedulable"


@pytest.mark.parametrize("priority", [0, 9], ids=["placing", "preempting"])
def test_a_long_search_lets_another_namespace_go_between_and_still_ends(priority):
    low = [pod(f"low-{index}", nodeName=f"n{index:03}") for index in range(90)]
    world = World(hosts(90), low, uneven_gang(priority=priority), BYSTANDER)
    assert max(step(world) for _ in range(3)) < 2 * BATCH_WORK
    assert world.node_of("other/bystander")
    assert not world.waiting("uneven-0")
    assert world.settle().waiting("uneven-0").reason == "Unschedulable"
    assert not world.evicted


def test_a_paused_search_carries_on_to_the_place_that_fits():
    world = World(hosts(40), uneven_gang({PREFERRED_TOPOLOGY: HOST})).settle()
    assert len(world.plans) > 1
    assert len(set(world.hosts("uneven"))) == 4


def test_a_search_is_made_again_if_the_cluster_changed_while_it_was_paused():
    world = World(hosts(40), uneven_gang())
    step(world)
    assert world.engine.cache.searches.paused
    world.delete([each["metadata"]["name"] for each in hosts(40)[1:]], kind="Node")
    assert world.advance(1.5).hosts("uneven") == ["n000"] * 4


def test_a_search_that_saw_no_change_is_not_made_again():
    world = World(hosts(40), uneven_gang(), plugins={"Coscheduling": {"reserveAfterSeconds": 900}})
    plans = len(world.settle().plans)
    assert plans > 1
    assert len(world.advance(60).plans) == plans


def test_pods_that_fit_nowhere_step_aside_only_if_time_passes():
    slow, frozen = (World(hosts(3), too_large(2500), BYSTANDER) for _ in range(2))
    for _ in range(3):
        step(slow)
        step(frozen, seconds=0)
    assert slow.node_of("other/bystander")
    assert not frozen.node_of("other/bystander")
    assert slow.settle().waiting("large-2499").reason == "Unschedulable"


def test_a_burst_that_binds_keeps_its_place_however_long_it_takes():
    roomy = [node(f"n{index}", 50) for index in range(30)]
    world = World(roomy, pods("burst", 1500), BYSTANDER)
    while world.engine.has_work(world.now):
        step(world, seconds=1)
    assert len(world.hosts("burst")) == 1500
    assert not world.node_of("other/bystander")


def test_members_beyond_the_minimum_get_their_verdicts_over_several_turns():
    extra = too_large(500)
    for each in extra:
        each["metadata"]["labels"][GROUP_LABEL] = "elastic"
    first = members("elastic", 1, nodeName="n000")
    world = World(hosts(3), group("elastic", 1), first, extra).settle()
    assert len(world.plans) > 1
    assert all(world.waiting(each).reason == "Unschedulable" for each in extra)


@pytest.mark.parametrize("costly", [uneven_gang(), too_large(3000)], ids=["search", "hopeless"])
def test_a_parked_pod_goes_between_when_room_is_freed_for_it(costly):
    pool = {"pool": "b"}
    nodes = hosts(120), node("b", labels=pool), pod("old", 4, nodeName="b")
    young = pod("parked", 4, namespace="other", nodeSelector=pool)
    young["metadata"]["creationTimestamp"] = "1971-01-01T00:00:00Z"
    world = World(nodes, young).settle().add(costly)
    step(world)
    world.delete("old")
    for _ in range(3):
        step(world)
    assert world.node_of("other/parked") == "b"
    assert world.engine.queue.sizes()["active"]


def gang_paused_in_preemption():
    """Only the racks `free` and `taken` have the two hosts that its spread rule needs."""
    racks = {f"n{index:03}": f"r{index:03}" for index in range(90)}
    racks |= {"free-0": "free", "free-1": "free", "taken-0": "taken", "taken-1": "taken"}
    nodes = [node(name, labels={"rack": rack}) for name, rack in racks.items()]
    old = [pod(f"on-{name}", 4, nodeName=name, priority=99 * ("free" in name)) for name in racks]
    old[-4] = pod("on-free-0", 3, nodeName="free-0", priority=99)
    gang = uneven_gang({REQUIRED_TOPOLOGY: "rack"}, priority=9)[:3]
    gang[0] = group("uneven", 2, annotations={REQUIRED_TOPOLOGY: "rack"})
    world = World(nodes, old, gang)
    step(world)
    assert world.engine.queue.incoming["active", "SearchPaused"]
    return world


def test_a_resumed_search_evicts_nobody_if_the_gang_now_fits():
    world = gang_paused_in_preemption().delete("on-free-1").settle()
    assert not world.evicted
    assert world.hosts("uneven") == ["free-0", "free-1"]


def test_a_resumed_search_ends_though_the_cluster_changes_before_every_turn():
    world = gang_paused_in_preemption()
    for _ in range(30):
        world.add(pod("brief", "0", nodeName="n000")).delete("brief")
        step(world)
    assert world.hosts("uneven") == ["taken-0", "taken-1"]
    assert sorted(world.evicted) == ["on-taken-0", "on-taken-1"]


def test_a_namespace_that_has_just_gone_between_does_so_again_after_the_next_turn():
    world = World(hosts(120), uneven_gang())
    for name in ("first", "second", "third"):
        step(world, seconds=0.2)
        step(world.add(pod(name, "10m", namespace="other")), seconds=0)
        assert world.node_of(f"other/{name}")


WIDE = 400


def wide_gang_paused(*, each_node=1):
    """Each member needs a node's victims. Those of the first nodes are the least important."""
    low = [
        pod(f"low-{n}-{i}", 4 // each_node, labels={"n": str(n)}, nodeName=f"n{n:03}", priority=n)
        for n in range(WIDE + 20)
        for i in range(each_node)
    ]
    wide = members("wide", WIDE, cpu=4, priority=1000)
    world = World(hosts(WIDE + 20), low, group("wide", WIDE), wide)
    step(world, seconds=0)
    assert world.engine.cache.searches.paused
    assert not world.evicted
    return world


def victims_nodes(world):
    assert len(world.settle().hosts("wide")) == WIDE
    return {int(name.split("-")[1]) for name in world.evicted}


def test_a_gangs_search_for_victims_pauses_between_members_and_takes_the_same_victims():
    world = wide_gang_paused(each_node=2)
    world.now += 0.2
    step(world.add(pod("plain", "0", namespace="other")))
    assert world.node_of("other/plain")
    assert victims_nodes(world) == set(range(WIDE))


def test_a_paused_search_does_not_look_for_a_members_victims_twice(monkeypatch):
    monkeypatch.setattr(search, "pick", pick := Mock(wraps=search.pick))
    victims_nodes(wide_gang_paused())
    assert pick.call_count == WIDE


def test_a_victim_chosen_before_a_pause_is_spared_if_a_budget_now_guards_it():
    spec, status = {"selector": {"matchLabels": {"n": "0"}}}, {"disruptionsAllowed": 0}
    guard = manifest("policy/v1", "PodDisruptionBudget", "n0", "default", spec=spec, status=status)
    assert victims_nodes(wide_gang_paused().add(guard)) == set(range(1, WIDE + 1))


def test_a_node_chosen_before_a_pause_is_given_up_if_the_member_no_longer_fits_there():
    world = wide_gang_paused().add(pod("high", 1, nodeName="n000", priority=2000))
    assert victims_nodes(world) == set(range(1, WIDE + 1))


def test_room_that_opens_during_a_pause_is_taken_before_any_victims():
    world = wide_gang_paused().delete([f"low-{n}-0" for n in range(200, WIDE + 20)])
    assert len(victims_nodes(world)) == 180


def test_a_gangs_search_for_victims_ends_though_its_victims_keep_ending():
    world = wide_gang_paused(each_node=2)
    for n in range(10):
        if not world.evicted:
            step(world.delete(f"low-{n}-0"))
    assert world.evicted
    assert victims_nodes(world) == set(range(WIDE))


def test_members_that_differ_only_in_a_label_share_a_search(monkeypatch):
    monkeypatch.setattr(search, "Bounds", bounds := Mock(wraps=search.Bounds))
    low = [pod(f"low-{n}", 4, nodeName=f"n{n:03}") for n in range(70)]
    indexed = [
        pod(f"job-{n}", 4, labels={GROUP_LABEL: "job", "index": str(n)}, priority=9)
        for n in range(70)
    ]
    assert len(World(hosts(70), low, group("job", 70), indexed).settle().evicted) == 70
    assert bounds.call_count < 5


def reclaiming_gang(victims_cpu):
    cpus = 4 * WIDE
    lent = [
        pod(f"low-{n}-{i}", cpu, namespace="lender", nodeName=f"n{n:03}")
        for n in range(WIDE)
        for i, cpu in enumerate(victims_cpu)
    ]
    quotas = quota("default", cpus, cpus), quota("lender", 0, cpus)
    return World(hosts(WIDE), quotas, lent, group("wide", 300), members("wide", 300, cpu=3))


def test_a_victim_chosen_before_a_pause_is_spared_if_its_team_is_now_guaranteed_the_room():
    first = pod("first", 4, namespace="small", nodeName="extra", priority=-1)
    world = reclaiming_gang([4]).add(node("extra"), quota("small", 0, 4), first)
    step(world)
    assert world.engine.cache.searches.paused
    world.update(quota("small", 4, 4)).settle()
    assert len(world.hosts("wide")) == 300
    assert world.node_of("small/first")


def test_a_search_that_has_to_learn_the_nodes_costs_does_not_lose_them_to_a_pause(monkeypatch):
    monkeypatch.setattr(search, "room_on", tried := Mock(wraps=search.room_on))
    assert len(reclaiming_gang([2.5, 1.2, 0.3]).settle().hosts("wide")) == 300
    assert tried.call_count < 5 * WIDE


def test_the_bound_on_lost_work_counts_whole_victims_so_that_a_reclaim_can_pause():
    world = reclaiming_gang([2, 2])
    step(world)
    assert world.engine.cache.searches.paused


@pytest.mark.parametrize("taken", ["x0", "x138"])
def test_a_pod_set_moves_to_another_domain_if_its_own_loses_room_during_a_pause(taken):
    def pod_set(name, count):
        labels = {GROUP_LABEL: "sets", f"{KUEUE}podset": name}
        notes = {f"{KUEUE}podset-required-topology": RACK}
        return pods(name, count, cpu=1, priority=9, labels=labels, annotations=notes)

    nodes = racks(a=150, x=140, y=140)
    names = [each["metadata"]["name"] for each in nodes]
    low = [pod(f"low-{name}", 1, nodeName=name) for name in names]
    world = World(nodes, low, group("sets", 290), pod_set("one", 150), pod_set("two", 140))
    step(world), step(world)  # The second pause comes among the second set's members.
    assert world.engine.cache.searches.paused
    world.add(pod("high", "100m", nodeName=taken, priority=99)).settle()
    assert {host[0] for host in world.hosts("two")} == {"y"}


def test_a_gang_chosen_before_a_pause_stays_if_it_can_now_spare_the_one_member_in_the_way():
    low = [pod(f"low-{n}", 4, nodeName=f"n{n:03}", priority=5) for n in range(1, WIDE)]
    aside = members("run", 2, "aside", cpu=1, nodeName="small")
    running = group("run", 3), aside, members("run", 1, cpu=4, nodeName="n000")
    wide = group("wide", WIDE), members("wide", WIDE, cpu=4, priority=9)
    world = World(hosts(WIDE), node("small", 2), low, running, wide)
    while not world.engine.cache.searches.paused:
        assert step(world)
    assert len(world.update(group("run", 2)).settle().hosts("wide")) == WIDE
    assert world.hosts("aside") == ["small", "small"]
