"""How many connections the writer opens, and who gets them."""

from unittest.mock import Mock

from e2e import test_kube
from e2e.test_kube import binding, until
from shoal.kube import writer as writer_module
from shoal.kube.writer import CONCURRENCY, Priority, Writer
from tests.objects import pod, pods

io, proxy = test_kube.io, test_kube.proxy


async def test_the_pool_grows_until_a_bind_gets_past_those_that_hang(control_plane, io):
    *stuck, plain = control_plane.create([*pods("stuck", CONCURRENCY - 1), pod("plain")])
    io.proxy.inject("stuck.*/binding", io.proxy.hold)
    run = binding(io, io.session)
    for each in (*stuck, plain):
        run.bind(each)
    await until(lambda: run.outcomes and len(io.proxy.held) >= len(stuck))
    assert run.outcomes == {"plain": "bound"}
    assert len(io.proxy.held) == len(stuck)  # None has been given up on, and sent again.


async def test_a_pool_that_was_slow_to_open_is_not_taken_for_a_slow_server(io, monkeypatch):
    monkeypatch.setattr(writer_module.PoolLimit, "room", Mock(return_value=0))
    writer = Writer(io.session)
    io.start(writer.run())
    await writer.open_pool()
    assert len(writer._idle) == writer_module.FIRST_CONNECTIONS
    writer_module.PoolLimit.room.assert_not_called()


async def test_evictions_that_hang_leave_connections_for_binds(control_plane, io):
    (plain,) = control_plane.create(pod("plain"))
    io.proxy.inject("DELETE", io.proxy.hold)
    run = binding(io, io.session)
    for index in range(CONCURRENCY):
        run.writer.submit(Priority.EVICTION, "DELETE", f"/victim-{index}", b"", lambda *_: None)
    await until(lambda: len(io.proxy.held) >= 32)
    run.bind(plain)
    await until(lambda: run.outcomes)
    assert (run.outcomes, len(io.proxy.held)) == ({"plain": "bound"}, 32)
