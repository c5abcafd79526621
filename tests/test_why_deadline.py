"""`shoal why` ends its search on time. The clock here moves a second with each plan."""

import math
from types import SimpleNamespace

import pytest

from shoal.offline.simulation import Simulation
from shoal.offline.why import replay, search
from shoal.offline.why.ask import ask
from shoal.offline.why.search import SearchBudget
from tests.objects import node, pod, pods
from tests.tenants import HOME
from tests.test_why import snapshot

AHEAD = 8


@pytest.fixture
def searched(monkeypatch):
    """Gives the answer, and the clock at the end. Each pod ahead takes a plan of its own."""
    clock, plan = SimpleNamespace(now=0, monotonic=lambda: clock.now), Simulation.plan

    def slow_plan(simulation):
        clock.now += 1
        return plan(simulation)

    monkeypatch.setattr(Simulation, "plan", slow_plan)
    for module in (replay, search):
        monkeypatch.setattr(module, "time", clock)
    ahead = [pod(f"p{n}", 1, priority=n + 1) for n in range(AHEAD)]
    usual = snapshot(node("a", AHEAD), ahead, pod("last", 4))

    def run(*budget, cluster=usual):
        clock.now, budget = 0, SearchBudget(*budget)
        return ask(cluster, "Pod", "default/last", home=HOME, live=False, budget=budget), clock.now

    return run


@pytest.mark.parametrize("seconds", [1, 3, AHEAD + 3])
def test_the_search_stops_in_the_middle_of_a_replay(searched, seconds):
    (_, start), (answer, end) = searched(0), searched(seconds)
    assert (end - start, answer.search_complete) == (seconds, False)


def test_the_search_goes_past_the_sooner_deadline_only_for_its_first_suggestion(searched):
    (whole, _), (prompt, _) = searched(0, math.inf), searched(0, math.inf, 0)
    assert len(whole.suggestions) > 1
    assert (prompt.suggestions, prompt.search_complete) == (whole.suggestions[:1], False)


def test_the_sooner_deadline_holds_once_a_change_is_proved_behind_the_stuck_pods(searched):
    stuck = snapshot(node("a"), pods("stuck", 9, cpu=4, priority=1), pod("last", 4))
    whole, _ = searched(0, math.inf, cluster=stuck)
    prompt, ended = searched(0, math.inf, 0, cluster=stuck)
    assert prompt.suggestions == whole.suggestions[:1]
    assert not searched(0, ended - 1, cluster=stuck)[0].suggestions
