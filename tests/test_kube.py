import asyncio
import socket
import statistics
from unittest.mock import Mock

import aiohttp
import pytest

from shoal.api.errors import ShoalError
from shoal.kube.errors import ApiError, explain, message_of
from shoal.kube.login import check_version, login, retry_after
from shoal.kube.pacing import PoolLimit, TokenBucket, Window, backoff
from shoal.kube.watch import Watch
from shoal.telemetry.probes import parse_address, serve_probes


async def test_a_missing_kubeconfig_is_named_with_the_fix(tmp_path):
    with pytest.raises(ShoalError, match=r"no kubeconfig at .*absent: set KUBECONFIG"):
        await login(tmp_path / "absent")


@pytest.mark.parametrize("text", ["", "a: [", "clusters: 3", "current-context: gone"])
async def test_a_malformed_kubeconfig_gives_one_line(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(ShoalError, match=r"\Acannot use the kubeconfig .*config .*another\Z"):
        await login(tmp_path / "config")


def test_a_server_older_than_1_30_is_refused():
    check_version("v1.30.0-eks-1")
    check_version("v1.100.2")
    with pytest.raises(ShoalError, match=r"v1\.29\.9: Shoal needs 1\.30 or newer"):
        check_version("v1.29.9")


@pytest.mark.parametrize(
    ("status", "message", "path", "expected"),
    [
        (403, "", "/api/v1/pods?limit=5", "no permission to list pods:"),
        (403, "", "/api/v1/namespaces", "no permission to list namespaces:"),
        (403, "", "/apis/a.io/v1/namespaces/x/bs", "no permission to list bs.a.io in namespace x:"),
        (404, "", "/apis/a.io/v1/bs", "the CRD bs.a.io is not installed"),
        (404, 'namespaces "x" not found', "/api/v1/namespaces/x/pods", "or set --namespace"),
        (401, "", "/api/v1/pods", "rejected the credentials"),
    ],
)
def test_a_refusal_names_what_is_missing(status, message, path, expected):
    assert expected in str(explain(ApiError(status, message), "list", path))


def test_a_reply_that_is_no_status_still_gives_a_message():
    assert message_of(b'{"message": "two\\nlines"}') == "two lines"
    assert message_of(b"Bad\nGateway") == "Bad Gateway"


def test_retry_after_is_bounded_and_has_a_default():
    assert [retry_after(each) for each in (b"3", b"", "a date", "9999")] == [3, 1, 1, 60]


def test_the_window_halves_once_for_each_overload_and_recovers():
    window = Window(8)
    for now in (0.0, 0.01, 0.02, 1.0):
        window.throttled(now)
    assert window.size == 2
    for _ in range(100):
        window.succeeded()
    assert window.size == 8


def pool_sizes(seconds, *, limit=None, connections=0, now=0.0, reviews=10):
    """At each review of a backlog, whose answers take each of these times in turn."""
    limit, sizes = limit or PoolLimit(64), []
    for review in range(reviews):
        connections += limit.room(connections, now + review * 0.25)
        for answer in range(int(connections * 0.25 / statistics.mean(seconds))):
            limit.answered(seconds[answer % len(seconds)])
        sizes.append(connections)
    return sizes


@pytest.mark.parametrize(
    ("seconds", "sizes"),
    [
        pytest.param([0.005], [64] * 10, id="quick"),
        pytest.param([0.005, 0.2], [64] * 10, id="busy"),
        pytest.param([0.05], [64] * 8 + [200] * 2, id="distant"),
        pytest.param([8], [64 * 2**review for review in range(10)], id="hanging"),
    ],
)
def test_the_pool_grows_only_where_more_connections_would_help(seconds, sizes):
    assert pool_sizes(seconds) == sizes


def test_a_long_backlog_gets_more_connections_even_from_a_quick_server():
    assert pool_sizes([0.05, 0.001], reviews=42) == [64] * 40 + [128, 256]


def test_each_backlog_sizes_the_pool_afresh():
    limit = PoolLimit(64)
    assert pool_sizes([0.005], limit=limit)[-1] == 64
    assert pool_sizes([0.05], limit=limit, connections=64, now=10) == [64] * 8 + [200] * 2
    assert pool_sizes([0.005], limit=limit, connections=1, now=100) == [64] * 10


def test_the_bucket_allows_a_burst_and_then_the_rate():
    bucket = TokenBucket(qps=2, burst=3)
    assert [bucket.take(0) for _ in range(4)] == [0, 0, 0, 0.5]
    assert [bucket.take(0.5), bucket.take(0.5)] == [0, 0.5]
    assert [bucket.take(99) for _ in range(4)] == [0, 0, 0, 0.5]


def test_backoff_doubles_up_to_its_limit():
    assert [backoff(failures) for failures in (1, 2, 3, 10**6)] == [0.1, 0.2, 0.4, 5]


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_a_watch_gives_whole_lines_however_the_bytes_arrive(size):
    stream = (
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"6\r\none\ntw\r\n8\r\no\nthree\n\r\n3\r\ncut\r\n"
    )
    lines = []
    watch = Watch(lines.append)
    watch.connection_made(asyncio.Transport())
    for start in range(0, len(stream), size):
        watch.data_received(stream[start : start + size])
    assert lines == [b"one", b"two", b"three"]


async def test_a_watch_that_gathers_pauses_after_a_small_read_but_not_when_behind():
    transport = Mock(asyncio.Transport)
    watch = Watch(lambda _: None, gather_seconds=0.001)
    watch.connection_made(transport)
    watch.data_received(b"HTTP/1.1 200 OK\r\n\r\n" + b"line\n" * 20_000)
    assert not transport.pause_reading.called

    resumed = asyncio.Event()
    transport.resume_reading.side_effect = resumed.set
    watch.data_received(b"line\n")
    assert transport.pause_reading.called
    await resumed.wait()


async def test_probes_answer_from_their_callables():
    ready = asyncio.Event()
    async with (
        serve_probes("127.0.0.1:0", healthy=lambda: True, ready=ready.is_set) as port,
        aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client,
    ):
        assert (await client.get("/healthz")).status == 200
        assert (await client.get("/readyz")).status == 503
        ready.set()
        assert (await client.get("/readyz")).status == 200
        assert "python_info" in await (await client.get("/metrics")).text()


async def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(ShoalError, match=f"cannot listen on {listen} .*in use.*--listen"):
            async with serve_probes(listen, healthy=bool, ready=bool):
                pass


@pytest.mark.parametrize("listen", ["8080", "host:", "host:99999"])
def test_an_address_needs_a_host_and_a_port(listen):
    with pytest.raises(ShoalError, match="HOST:PORT"):
        parse_address(listen)
