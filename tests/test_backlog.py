"""Freed room goes to the waiting pods that it could hold, in order, and wakes no others."""

from random import Random
from unittest.mock import patch

import pytest

from shoal.engine.queue.gang_room import GangRoom
from shoal.engine.queue.line import Line, Offer, Place, served_in, within
from shoal.engine.queue.openings import Openings
from tests.objects import node, pod, pods
from tests.rules import HOST
from tests.tenants import gang, quota, team
from tests.world import World


def turns_after(world, change):
    """The names of the pods that are planned after the change."""
    world.settle().plans.clear()
    change(world).settle()
    return [each.pod.metadata.name for p in world.plans for each in (*p.placements, *p.waits)]


def unlike(count, **options):
    return [pod(f"w{n}", f"{1001 + n}m", labels={"job": f"w{n}"}, **options) for n in range(count)]


def test_freed_room_is_offered_only_until_it_is_used_up():
    world = World(node("a", 4), pods("old", 2, cpu=2, nodeName="a"), pod("large", 3), unlike(40))
    assert turns_after(world, lambda w: w.delete("old-0")) == ["w0"]


def test_room_in_a_quota_is_offered_only_until_it_is_used_up():
    old = team("t", 2, cpu=2, nodeName="a")
    world = World(node("a", 64), quota("t", 4, 4), old, unlike(40, namespace="t"))
    assert turns_after(world, lambda w: w.delete("t/t-0")) == ["w0"]


def test_room_that_the_first_in_line_cannot_use_goes_to_the_next():
    nodes = [node(name, 2, labels={"pool": name}) for name in "ab"]
    old = [pod(f"on-{name}", 2, nodeName=name) for name in "ab"]
    world = World(nodes, old, unlike(20, nodeSelector={"pool": "b"}), pod("last", 2))
    assert turns_after(world, lambda w: w.delete("on-a")) == ["last"]


def pinned(count):
    nodes = [node(f"n{n}", 1) for n in range(count)]
    old = [pod(f"old-{n}", nodeName=f"n{n}") for n in range(count)]
    return nodes, old, [pod(f"w{n}", nodeSelector={HOST: f"n{n}"}) for n in range(count)]


def in_quotas(count, lent=999):
    quotas = [quota("lender", lent, lent), *(quota(f"t{n}", 0, 9) for n in range(count))]
    waiting = [pod(f"w{n}", namespace=f"t{n}") for n in range(count)]
    return node("a", 1), pod("old-0", nodeName="a"), quotas, waiting


def over_all_guarantees(count):
    _, _, quotas, waiting = in_quotas(count, lent=1)
    return node("a", 64), pod("old-0", nodeName="a", namespace="t9"), quotas, waiting


@pytest.mark.parametrize("backlog", [pinned, in_quotas, over_all_guarantees])
def test_an_opening_is_not_weighed_for_each_node_or_quota_that_has_a_waiter(backlog):
    world = World(backlog(100)).settle()
    with patch.object(Openings, "offers", autospec=True, side_effect=Openings.offers) as offers:
        assert turns_after(world, lambda w: w.delete(w.pods[0])) == ["w0"]
    assert offers.call_count < 10


@pytest.mark.parametrize("holder", [{"priority": 9}, {"namespace": "owner"}])
def test_waiters_that_have_a_guarantee_and_nobody_to_reclaim_from_sleep_too(holder):
    quotas = [quota("owner", 9), *(quota(f"t{n}", 1) for n in range(100))]
    world = World(node("a", 4), quotas, pods("old", 4, nodeName="a", **holder))
    world.add(pod(f"w{n}", namespace=f"t{n}") for n in range(100))
    assert turns_after(world, lambda w: w.delete(w.pods[0])) == ["w0"]


def test_a_pod_for_one_node_gets_room_freed_on_a_node_that_came_later():
    world = World(node("a"), pod("w", 4, nodeSelector={HOST: "b"})).settle()
    world.add(node("b"), pod("old", 4, nodeName="b")).settle()
    assert world.delete("old").settle().node_of("w") == "b"


def test_a_newcomer_does_not_take_freed_room_from_those_in_line():
    world = World(node("a", 2), pod("old", 2, nodeName="a"), unlike(3)).settle()
    world.delete("old").add(pod("newcomer", 2)).settle()
    assert (world.node_of("w0"), world.node_of("newcomer")) == ("a", None)


def test_a_gang_sleeps_until_the_cluster_could_hold_its_minimum():
    world = World(node("a", 3), pods("old", 3, nodeName="a"), gang("g", 3))
    assert turns_after(world, lambda w: w.delete("old-0", "old-1")) == []
    assert len(world.delete("old-2").settle().hosts("g")) == 3


@pytest.mark.parametrize("seed", range(3))
def test_a_long_line_serves_just_those_that_a_plain_search_finds(seed):
    dice, line, places = Random(seed), Line(2), []

    def sizes(least):
        return dice.randint(least, 40), dice.randint(least, 40)

    for serial in range(500):
        places.append(Place((dice.random(),), serial, sizes(10 - serial // 50), None))
        line.add(places[-1])
        if dice.random() < 0.2:
            line.remove(places.pop(dice.randrange(len(places))))
        room, since, before = sizes(0), dice.randint(0, 600), dice.choice((None, (0.7,)))
        served = [p for p in sorted(places) if p.serial < since and within(p.need, room)]
        expected = [p for p in served if not before or p.rank < before]
        assert list(line.served_by(Offer(room, since, before))) == expected


def lines_of(*ranks):
    lines = [Line(1) for _ in ranks]
    for line, own in zip(lines, ranks, strict=True):
        for rank in own:
            line.add(Place((rank,), rank, (rank % 2,), None))
    return lines


def test_the_parts_of_a_long_line_are_served_in_one_order():
    served = served_in(lines_of([5, 6, 12], [1, 2, 8], [3, 4, 10], [7]), Offer((0,), 99))
    assert [place.serial for place in served] == [2, 4, 6, 8, 10, 12]


def test_a_part_of_a_long_line_is_not_searched_before_its_turn():
    with patch.object(Line, "served_by", autospec=True, side_effect=Line.served_by) as search:
        assert next(served_in(lines_of([3, 4], [1, 2], [5, 6]), Offer((0,), 99))).serial == 2
    assert search.call_count == 1


def test_a_gang_with_too_few_places_rules_out_larger_gangs_but_no_smaller_one():
    larger = [gang(f"g{n}", 3, cpu=f"{1001 + n}m") for n in range(20)]
    old = pod("old-0", 3, nodeName="a"), pod("old-1", 5, nodeName="a")
    last = gang("pair", 2, cpu="1400m"), gang("small", 3, cpu="50m")
    world = World(node("a", 8), old, larger, last).settle()
    with patch.object(
        GangRoom, "_in_one_domain", autospec=True, side_effect=GangRoom._in_one_domain
    ) as counted:
        world.delete("old-0").settle()
    assert (len(world.hosts("pair")), len(world.hosts("small"))) == (2, 3)
    assert counted.call_count < 10
