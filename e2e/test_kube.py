"""The scheduler's I/O against the real API server, some of it through a proxy that misbehaves."""

import asyncio
import json
import math
from types import SimpleNamespace
from typing import Literal

import msgspec
import pytest
from aiohttp import web

from e2e.proxy import answer, expire, proxy_to
from shoal.api import compiled
from shoal.api.core import Object, Pod
from shoal.api.errors import ShoalError
from shoal.kube import informer as informer_module
from shoal.kube import login as login_module
from shoal.kube.clock import micro_timestamp
from shoal.kube.informer import Informer
from shoal.kube.lease import Lease
from shoal.kube.login import login
from shoal.kube.writer import Priority, Writer
from shoal.scheduler import binder as binder_module
from shoal.scheduler.binder import Binder
from shoal.scheduler.reload import Reloader
from shoal.scheduler.status_updater import StatusUpdater
from tests.objects import manifest, pod, pods

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


async def until(check):
    async with asyncio.timeout(20):
        while not (result := check()):
            await asyncio.sleep(0.02)
    return result


@pytest.fixture
async def proxy(control_plane):
    async with proxy_to(control_plane.plane) as running:
        yield running


@pytest.fixture
async def io(control_plane, proxy):
    """A session through the proxy, a direct one, and `start` for tasks that end with the test."""
    session = await login(control_plane.kubeconfig(url=proxy.url))
    direct = await login(control_plane.kubeconfig())
    tasks = []

    def start(job):
        tasks.append(asyncio.create_task(job))
        return tasks[-1]

    yield SimpleNamespace(session=session, direct=direct, proxy=proxy, start=start)
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for close in (session.close, direct.close):
        await close()
    assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]


class Numbered(Object, frozen=True):
    data: dict[Literal["n"], str] = msgspec.field(default_factory=dict)


def config_map(name, **data):
    return manifest("v1", "ConfigMap", name, "default", labels={"test": "io"}, data=data)


def follow(session, path=CONFIG_MAPS, **options):
    seen = SimpleNamespace(data={}, changes=[], bad=[])

    def changed(item):
        seen.data[item.key] = item.data.get("n")
        seen.changes.append(item.metadata.name)

    seen.informer = Informer(
        session,
        path,
        Numbered,
        on_change=changed,
        on_delete=lambda key: seen.data.pop(key, None),
        on_undecodable=lambda key, raw, error: seen.bad.append((key, json.loads(raw)["data"])),
        label_selector="test=io",
        **options,
    )
    return seen


async def test_a_watch_is_renewed_on_its_connection_unless_that_is_cut(
    control_plane, io, monkeypatch
):
    monkeypatch.setattr(informer_module, "_LAG_SECONDS", -1)  # Each watch then lasts a second.
    connections = []

    async def note(request):
        connections.append(request.transport)
        return await io.proxy.forward(request)

    io.proxy.inject("watch=", note)
    seen = follow(io.session)
    io.start(seen.informer.run())
    await until(lambda: len(connections) >= 2)
    assert connections[0] is connections[1]

    connections[0].abort()
    control_plane.create(config_map("renewed", n="1"))
    await until(lambda: connections[-1] is not connections[0] and "default/renewed" in seen.data)
    control_plane.delete("ConfigMap", "renewed")


async def test_an_informer_pages_watches_and_skips_what_it_cannot_decode(
    control_plane, io, monkeypatch
):
    monkeypatch.setattr(informer_module, "PAGE_SIZE", 2)
    control_plane.create([*(config_map(n, n="1") for n in "abcd"), config_map("bad", odd="1")])
    seen = follow(io.direct)
    io.start(seen.informer.run())
    await seen.informer.synced.wait()
    assert seen.data == {f"default/{name}": "1" for name in "abcd"}

    large = "7" * 500_000
    control_plane.create(config_map("worse", odd="2"))
    control_plane.delete("ConfigMap", "a")
    control_plane.patch("ConfigMap", "b", {"data": {"n": large}})
    await until(lambda: seen.data == {"default/b": large, "default/c": "1", "default/d": "1"})

    control_plane.delete("ConfigMap", "c")
    await seen.informer.catch_up()
    assert set(seen.data) == {"default/b", "default/d"}
    assert seen.changes == list("abcdb")
    assert seen.bad == [("default/bad", {"odd": "1"}), ("default/worse", {"odd": "2"})]


async def test_deletions_are_found_after_a_watch_goes_silent_and_expires(
    control_plane, io, monkeypatch
):
    monkeypatch.setattr(informer_module, "SILENCE_SECONDS", 0.5)
    control_plane.create([config_map("kept", n="1"), config_map("gone", n="1")])

    async def silent(request):
        await web.StreamResponse().prepare(request)
        control_plane.delete("ConfigMap", "gone")
        await asyncio.Event().wait()

    for pattern, act in [("limit=", answer(503)), ("watch=", silent), ("watch=", expire)]:
        io.proxy.inject(pattern, act, 1)
    seen = follow(io.session)
    io.start(seen.informer.run())
    await until(lambda: seen.data == {"default/kept": "1"})
    assert seen.changes == ["gone", "kept"]
    assert io.proxy.spent()


async def test_lists_that_hang_do_not_hold_up_another(io):
    io.proxy.inject("/secrets", io.proxy.hold)
    for _ in range(8):
        io.start(follow(io.session, "/api/v1/secrets").informer.run())
    await until(lambda: len(io.proxy.held) >= 4)
    seen = follow(io.session)
    io.start(seen.informer.run())
    await until(seen.informer.synced.is_set)


async def test_a_missing_crd_or_permission_is_named_unless_the_crd_is_optional(control_plane, io):
    widgets = "/apis/test.shoal.dev/v1/widgets"
    with pytest.raises(ShoalError, match=r"the CRD widgets\.test\.shoal\.dev is not installed"):
        await follow(io.direct, widgets).informer.run()
    powerless = await login(control_plane.kubeconfig("default", "default"))
    with pytest.raises(ShoalError, match="no permission to list configmaps in namespace default"):
        await follow(powerless).informer.run()
    with pytest.raises(ShoalError, match=r"no permission to get leases\.coordination"):
        await Lease(powerless, "default", "lock").acquire()
    await powerless.close()

    seen = follow(io.direct, widgets, optional=True)
    io.start(seen.informer.run())
    await seen.informer.synced.wait()
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "test.shoal.dev",
        "scope": "Cluster",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    name = "widgets.test.shoal.dev"
    control_plane.apply(
        manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
    )
    control_plane.kubectl("wait", "--for=condition=Established", "crd", name)
    widget = manifest("test.shoal.dev/v1", "Widget", "w", labels={"test": "io"})
    await io.direct.call("POST", widgets, widget)
    await until(lambda: "w" in seen.data)
    control_plane.kubectl("delete", "crd", name)
    await until(lambda: not seen.data)


def binding(io, session, seconds_left=lambda: math.inf):
    writer = Writer(session)
    io.start(writer.run())
    outcomes = {}
    binder = Binder(
        writer,
        seconds_left,
        lambda name: outcomes.update({name: "bound"}),
        lambda name, status, message: outcomes.update({name: status}),
    )

    def bind(made, node="n1", annotations=None, **changes):
        meta = made["metadata"] | changes
        binder.bind(meta["name"], "default", meta["name"], meta["uid"], node, annotations)

    return SimpleNamespace(writer=writer, binder=binder, bind=bind, outcomes=outcomes)


async def test_a_later_bind_goes_between_those_of_a_paced_group(control_plane, io, monkeypatch):
    monkeypatch.setattr(binder_module, "CONCURRENCY", 2)
    *gang, plain = control_plane.create([*pods("member", 20), pod("plain")])
    run = binding(io, io.session)
    with run.binder.paced():
        for member in gang:
            run.bind(member)
    run.bind(plain)
    assert (run.binder.in_flight, run.binder.backlog) == (21, 3)
    assert len(run.writer.unsent_paths(Priority.BIND)) == 3
    await run.binder.drain()
    assert list(run.outcomes.values()) == ["bound"] * 21

    dropped = control_plane.create(pods("dropped", 5))
    run.writer.fence(lambda: 0)
    with run.binder.paced():
        for member in dropped:
            run.bind(member)
    run.binder.drop_unsent()
    assert list(run.outcomes.values())[21:] == [409] * 5
    assert run.binder.in_flight == 0


async def test_no_paced_group_holds_planning_back(control_plane, io, monkeypatch):
    monkeypatch.setattr(binder_module, "CONCURRENCY", 2)
    run = binding(io, io.session)
    for name in ("first", "second"):
        with run.binder.paced():
            for member in control_plane.create(pods(name, 5)):
                run.bind(member)
    assert (run.binder.in_flight, run.binder.backlog) == (10, 2)
    await run.binder.drain()
    assert list(run.outcomes.values()) == ["bound"] * 10


async def test_a_bind_is_one_write_and_each_refusal_is_reported(control_plane, io):
    many = control_plane.create(pods("web", 100))
    (taken,) = control_plane.create(pod("taken", nodeName="n2"))
    (reused,) = control_plane.create(pod("reused"))
    run = binding(io, io.direct)
    for made in many:
        run.bind(made, annotations={"shoal.dev/note": '"é"'})
    run.bind(taken)
    run.bind(reused, uid="an-earlier-pod")
    run.bind(reused, name="absent")
    await run.binder.drain()

    names = [made["metadata"]["name"] for made in many]
    refused = {"taken": 409, "reused": 409, "absent": 404}
    assert run.outcomes == dict.fromkeys(names, "bound") | refused
    assert control_plane.placements() == dict.fromkeys(names, "n1") | {"taken": "n2"}
    assert control_plane.get("Pod", "web-7")["metadata"]["annotations"]["shoal.dev/note"] == '"é"'


async def test_a_bind_whose_outcome_is_unknown_is_repeated_until_it_is_known(control_plane, io):
    async def lose_reply_then_delete(request):
        response = await io.proxy.lose_reply(request)
        await io.direct.call("DELETE", "/api/v1/namespaces/default/pods/leaving")
        return response

    async def bind_elsewhere(_):
        body = {"metadata": {"name": "stolen"}, "target": {"name": "n2"}}
        await io.direct.call("POST", "/api/v1/namespaces/default/pods/stolen/binding", body)
        return web.Response(status=504)

    faults = [
        ("/lost/", io.proxy.lose_reply),
        ("/failed/", answer(500)),
        ("/throttled/", answer(429, **{"Retry-After": "1"})),
        ("/denied/", answer(403)),
        ("/lost-then-denied/", io.proxy.lose_reply),
        ("/lost-then-denied/", answer(403)),
        ("/leaving/", lose_reply_then_delete),
        ("/stolen/", bind_elsewhere),
    ]
    for pattern, act in faults:
        io.proxy.inject(pattern, act, 1)
    expected = dict.fromkeys(["lost", "failed", "throttled", "lost-then-denied"], "bound")
    expected |= {"leaving": "bound", "denied": 403, "stolen": 409}
    run = binding(io, io.session)
    for made in control_plane.create(pod(name) for name in expected):
        run.bind(made)
    await run.binder.drain()
    assert run.outcomes == expected
    assert io.proxy.spent()


async def test_nothing_is_written_near_the_end_of_the_lease_and_events_go_last(control_plane, io):
    (made,) = control_plane.create(pod("web"))
    lease = SimpleNamespace(left=1.5, asked=0)

    def seconds_left():
        lease.asked += 1
        return lease.left

    run = binding(io, io.session, seconds_left)
    io.proxy.seen.clear()
    answered = []
    run.writer.submit(Priority.EVENT, "GET", "/version", b"", lambda *reply: answered.append(reply))
    run.writer.submit(Priority.EVICTION, "DELETE", "/api/v1/nodes/absent", b"", lambda *_: None)
    run.bind(made)
    await until(lambda: lease.asked > 3)
    assert io.proxy.seen == []

    lease.left = 4
    await until(lambda: answered)
    assert set(io.proxy.seen[:-1]) == {
        "POST /api/v1/namespaces/default/pods/web/binding?timeout=8s",
        "DELETE /api/v1/nodes/absent?timeout=8s",
    }
    assert io.proxy.seen[-1] == "GET /version?timeout=8s"


async def test_a_slow_eviction_lasts_while_the_lease_is_renewed_and_no_longer(io, monkeypatch):
    monkeypatch.setattr("shoal.kube.writer.FENCE_SECONDS", 0)
    lease, answers = SimpleNamespace(left=1, asked=0), []

    def seconds_left():
        lease.asked += 1
        return lease.left

    async def slow(request):
        lease.left, lease.asked = 0.01, 0
        await until(lambda: lease.asked > 3)
        return await io.proxy.forward(request)

    def evict():
        path = "/api/v1/namespaces/default/pods/absent"
        run.writer.submit(Priority.EVICTION, "DELETE", path, b"", lambda s, _: answers.append(s))

    async def deposed(request):
        lease.left = 0
        await io.proxy.hold(request)

    run = binding(io, io.session, seconds_left)
    io.proxy.inject("DELETE", slow, times=1)
    evict()
    await until(lambda: answers)
    assert answers == [404]

    monkeypatch.setattr("shoal.kube.writer._GRACE_SECONDS", 3600)  # No time-out can end it.
    lease.left = 1
    io.proxy.inject("DELETE", deposed, times=1)
    evict()
    await until(lambda: answers == [404, 0])


async def test_writes_follow_a_rotated_token_file(control_plane, io, monkeypatch):
    plane = control_plane.plane
    token = plane.write("rotating.token", plane.admin_token + "\n")
    session = await login(plane.write_kubeconfig("rotating", {"tokenFile": str(token)}))
    plane.write(token.name, "revoked")
    with monkeypatch.context() as patch:
        patch.setattr(login_module, "_CREDENTIALS_SECONDS", 0)
        assert await session.authorization() == "Bearer revoked"
    run = binding(io, session)
    run.bind(control_plane.create(pod("web"))[0])
    plane.write(token.name, plane.admin_token)
    await until(lambda: run.outcomes == {"web": "bound"})
    await session.close()


async def test_a_notice_lands_only_on_the_pod_that_still_waits(control_plane, io):
    names = ["waits", "edited", "bound", "reused"]
    made = {m["metadata"]["name"]: m for m in control_plane.create(pod(name) for name in names)}
    seen = {name: msgspec.convert(each, Pod) for name, each in made.items()}
    run = binding(io, io.session)
    run.bind(made["bound"])
    await run.binder.drain()
    control_plane.patch("Pod", "edited", {"metadata": {"labels": {"new": "label"}}})
    control_plane.delete("Pod", "reused")
    control_plane.create(pod("reused"))

    def shown(name):
        found = msgspec.convert(control_plane.get("Pod", name), Pod).status
        return [(c.status, c.message) for c in found.conditions], found.nominated_node_name

    def events():
        return sorted(
            (e["involvedObject"]["name"], e["reason"], e.get("series", {}).get("count", 1))
            for e in control_plane.list("Event")
            if e.get("reportingInstance") == "test"
        )

    updater = StatusUpdater(run.writer, "test")
    long = "é" * 900
    for each in seen.values():
        updater.waiting(each, "Unschedulable", long, "n1")
    await until(lambda: shown("waits") == shown("edited") == ([("False", long)], "n1"))
    updater.waiting(seen["waits"], "Unschedulable", long, "")
    updater.scheduled(seen["bound"], "n1")
    expected = [("bound", "Scheduled", 1), ("edited", "FailedScheduling", 1)]
    await until(lambda: events() == [*expected, ("waits", "FailedScheduling", 2)])
    assert shown("waits") == ([("False", long)], "")
    assert shown("bound") == ([("True", "")], "")
    assert shown("reused") == ([], "")


async def test_a_lease_passes_on_release_or_expiry_and_never_has_two_holders(control_plane, io):
    first, second, third = (Lease(io.direct, "default", "lock", n, duration=3) for n in "abc")
    await first.acquire()
    keeping = io.start(first.keep())
    waiting = io.start(second.acquire())
    path = "/apis/coordination.k8s.io/v1/namespaces/default/leases/lock"
    await until(lambda: second._holder() == "a")
    await io.direct.call("DELETE", path)
    remade = await until(lambda: control_plane.get("Lease", "lock"))
    assert remade["spec"]["holderIdentity"] == "a"
    assert not waiting.done()

    await first.release()
    assert (await io.direct.call("GET", path))["spec"]["holderIdentity"] != "a"
    await asyncio.gather(keeping, waiting)
    assert first.seconds_left() == 0 < second.seconds_left()

    await third.acquire()  # The second never renews, as if it had crashed.
    assert second.seconds_left() == 0 < third.seconds_left()
    await io.direct.call("PATCH", path, {"spec": {"holderIdentity": "another"}})
    await third.keep()
    assert third.seconds_left() == 0


async def test_profiles_reload_and_the_last_good_version_outlives_a_restart(control_plane, io):
    def publish(text):
        data = {compiled.PROFILES_KEY: text}
        control_plane.apply(config_map(compiled.PROFILES_CONFIG_MAP, **data))

    def profiles(generation, names=("shoal",), **spec):
        each = [{"name": n, "uid": n, "generation": generation, "spec": spec} for n in names]
        return json.dumps({"profiles": each})

    def load(profile):
        if profile.spec.get("broken"):
            raise ShoalError("no such plugin")
        return [profile.generation]

    def reported():
        found = control_plane.get("ConfigMap", compiled.REPORT_CONFIG_MAP)
        report = compiled.parse_report(found["data"][compiled.REPORT_KEY]) if found else None
        return {p.name: p for p in report.profiles} if report else {}

    async def start():
        swaps = []
        reloader = Reloader(io.direct, "default", load, swaps.append)
        task = io.start(reloader.run())
        await reloader.synced.wait()
        return reloader, swaps, task

    reloader, swaps, task = await start()
    reloader.leading = True
    publish(profiles(1))
    await until(lambda: swaps == [{}, {"shoal": [1]}])
    assert not reported()
    reloader.report(swaps[-1], {"shoal": [3, 2]}, {})
    assert (await until(reported))["shoal"].shard_nodes == [3, 2]

    publish("garbled")
    publish(profiles(2, broken=True))
    assert (await until(lambda: reported()["shoal"].failed)).message == "no such plugin"
    control_plane.delete("ConfigMap", compiled.REPORT_CONFIG_MAP)
    assert (await until(reported))["shoal"].running.generation == 1
    assert len(swaps) == 2

    task.cancel()
    reloader, swaps, _ = await start()
    assert swaps == [{"shoal": [1]}]

    reloader.leading = True
    publish(profiles(3, ["shoal", "default-scheduler"]))
    await until(lambda: swaps[-1] == {"shoal": [3]})
    reloader.report(swaps[-1], {}, {})
    stock = await until(lambda: reported().get("default-scheduler"))
    assert "kube-scheduler is renewing" in stock.inactive

    control_plane.plane.kill("kube-scheduler")
    last_words = {"spec": {"renewTime": micro_timestamp(), "leaseDurationSeconds": 1}}
    control_plane.patch("Lease", "kube-scheduler", last_words, "kube-system")
    await until(lambda: "default-scheduler" in swaps[-1])
