"""The parts of failover and health that need no API server."""

import asyncio
import json
import threading
from types import SimpleNamespace

import msgspec
import pytest
from structlog.testing import capture_logs

from shoal.api.core import Pod
from shoal.api.requests import requests
from shoal.controllers import process
from shoal.controllers.queue import WorkQueue
from shoal.engine.engine import Engine
from shoal.kube.echoes import Echoes
from shoal.kube.writer import Priority, Writer
from shoal.scheduler import fence, handover, health
from shoal.scheduler.cycle import Cycle
from shoal.scheduler.health import Health
from shoal.scheduler.process import _log_problem
from shoal.scheduler.salvage import salvage
from tests.objects import node, pod
from tests.world import World


def odd_pod(**spec):
    made = pod("odd", cpu=3, labels={"app": "odd"}, tolerations="all", **spec)
    made["spec"]["containers"][0]["ports"] = [{"hostPort": "http"}, {"hostPort": 80}]
    made["status"] = {"phase": "Running", "conditions": 7}
    return json.dumps(made).encode()


def test_a_bound_pod_that_does_not_decode_keeps_its_room_labels_and_ports():
    saved = salvage(odd_pod(nodeName="a"))
    assert requests(saved) == {"cpu": 3000, "pods": 1}
    assert saved.metadata.labels == {"app": "odd"}
    assert 80 in [port.host_port for port in saved.spec.containers[0].ports]
    world = World(node("a", cpu=4))
    world.engine.observe(saved)
    assert "Insufficient cpu" in world.add(pod("next", cpu=2)).settle().waiting("next").message


@pytest.mark.parametrize("raw", [odd_pod(), b"[]", b'{"spec": 3}', b"\xff"])
def test_a_pod_that_does_not_decode_and_has_no_node_is_left_alone(raw):
    assert salvage(raw) is None


async def test_no_note_is_left_until_the_watch_has_shown_every_bind(monkeypatch):
    monkeypatch.setattr(handover, "_ECHO_SECONDS", 0)
    binds = Echoes()
    binds.expect("default/web", "old")
    binds.expect("default/web", "new")
    binds.cancel("default/web", "old")
    assert await handover.write_note([], binds) == ""
    binds.heard("default/web")
    assert await handover.write_note([], binds) == "{}"


async def until(check):
    async with asyncio.timeout(20):
        while not check():
            await asyncio.sleep(0.01)


@pytest.fixture
async def stuck():
    """A cycle whose engine does not return from loading its profiles until it is freed."""
    entered, freed = threading.Event(), threading.Event()

    class Stuck(Engine):
        def set_profiles(self, profiles):
            if threading.current_thread() is not threading.main_thread():
                entered.set()
                freed.wait(60)

    engine, session = Stuck(), SimpleNamespace(host="")
    cycle = Cycle(engine, session, Writer(session), "test", lambda: 0)
    cycle.swap({})
    running = asyncio.create_task(cycle.run(lambda *_: None))
    await until(entered.is_set)
    yield SimpleNamespace(cycle=cycle, engine=engine, free=freed.set)
    freed.set()
    running.cancel()


async def test_a_stuck_cycle_fails_the_probe_until_it_turns_again(stuck, monkeypatch):
    monkeypatch.setattr(health, "STUCK_SECONDS", 0.1)
    monkeypatch.setattr(health, "_PULSE_SECONDS", 0.01)
    probe = Health()
    pulse = asyncio.create_task(probe.take_pulse(stuck.cycle))
    await until(lambda: not probe.is_alive())
    stuck.free()
    await until(probe.is_alive)
    pulse.cancel()


async def test_a_new_leader_waits_until_the_engine_has_all_that_it_caught_up_on(stuck):
    stuck.cycle.saw(salvage(odd_pod(nodeName="a")))
    digested = asyncio.create_task(stuck.cycle.digested())
    stuck.free()
    await digested
    assert "default/odd" in stuck.engine.ledger.pods


def test_pods_that_do_not_fit_leave_half_of_the_fence_to_the_untried(monkeypatch):
    monkeypatch.setattr(fence, "MOST_PODS", 4)
    refused = {"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}}
    made = [*(pod(f"old-{n}") | refused for n in range(5)), *(pod(f"new-{n}") for n in range(3))]
    queue = msgspec.convert(made, list[Pod])
    names = [each.metadata.name for each in fence.at_risk(queue)]
    assert names == ["new-0", "old-0", "new-1", "old-1"]
    assert fence.at_risk(queue[:5]) == queue[:4]


async def test_a_fence_that_cannot_be_written_gives_up_and_asks_for_a_list(monkeypatch):
    monkeypatch.setattr(fence, "_PATIENCE_SECONDS", 0.01)
    writer = Writer(SimpleNamespace(host=""))
    assert await fence.Fence(writer, "next").touch([msgspec.convert(pod("web"), Pod)]) is None
    assert not writer.unfinished(Priority.BIND)


@pytest.mark.parametrize("still_waits", [True, False])
async def test_a_fence_that_has_given_up_waits_no_more_and_warns_only_of_waiting_pods(
    monkeypatch, still_waits
):
    monkeypatch.setattr(fence, "_PATIENCE_SECONDS", 0.01)
    waiting = [msgspec.convert(pod("web"), Pod)]
    failed = fence.Fence(Writer(SimpleNamespace(host="")), "next")
    await failed.touch(waiting)
    assert await failed.touch(waiting if still_waits else []) == 0
    with capture_logs() as logs:
        failed.report()
    assert (logs[0]["event"] == "late binds may still land") == still_waits


@pytest.mark.parametrize(("error", "loud"), [("the handler is closed", False), ("odd", True)])
async def test_a_connection_that_is_cut_short_is_no_error_even_before_the_stop(error, loud):
    told, running = [], asyncio.get_running_loop().create_future()
    loop = SimpleNamespace(default_exception_handler=told.append)
    _log_problem(running, loop, {"message": "Fatal error", "exception": RuntimeError(error)})
    assert bool(told) == loud


async def test_a_stuck_reconcile_fails_the_operators_probe_until_it_ends(monkeypatch):
    monkeypatch.setattr(process, "_DEAD_AFTER_SECONDS", 0.05)
    freed = asyncio.Event()
    queue = WorkQueue("stuck", lambda _: freed.wait(), keys=lambda: ["a"])
    operator = process._Operator(None, [SimpleNamespace(queue=queue, informers=[])], [], {})
    running = asyncio.create_task(queue.run())
    await until(lambda: not operator._is_alive())
    freed.set()
    await until(operator._is_alive)
    running.cancel()
