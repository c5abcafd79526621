from itertools import permutations

import msgspec
import pytest

from shoal.api.core import Pod
from shoal.api.errors import ShoalError
from shoal.api.quantity import amount, quantity
from shoal.api.requests import limits, requests, scored_requests
from shoal.engine.model.request import ReplicaRequests, request_of
from tests.objects import pod
from tests.rules import container

MI, GI = 2**20, 2**30


def decoded(status=None, **spec):
    return msgspec.convert(pod("any", **spec) | {"status": status or {}}, Pod)


def cpu(**fields):
    return requests(decoded(**fields))["cpu"]


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [("2", 2000), ("100m", 100), ("0.1", 100), (".5", 500), ("1.", 1000), ("+1", 1000),
     ("1e-3", 1), ("1500u", 2), ("1n", 1), ("0", 0), (3, 3000), (1.1, 1100), ("1k", 10**6)],
)  # fmt: skip
def test_cpu_is_read_in_thousandths_rounded_up(text, thousandths):
    assert amount("cpu", text) == thousandths


@pytest.mark.parametrize(
    ("text", "units"),
    [("1Ki", 1024), ("1.5Gi", 3 * GI // 2), ("1G", 10**9), ("129e6", 129 * 10**6), ("1E3", 1000),
     ("1E", 10**18), ("7Ei", 7 * 2**60), ("100m", 1), ("0.1Ki", 103), ("1e-999999999", 1),
     ("9007199254740993", 2**53 + 1)],
)  # fmt: skip
def test_memory_is_read_in_exact_bytes_rounded_up(text, units):
    assert amount("memory", text) == units


@pytest.mark.parametrize("text", ["", "lots", "1GB", "1K", "1ki", "1 Gi", "1e", "1.2.3", "Gi"])
def test_a_malformed_quantity_is_refused_by_name(text):
    with pytest.raises(ShoalError, match=f"'{text}' is not a quantity"):
        amount("memory", text)


@pytest.mark.parametrize(
    ("resource", "text"),
    [("cpu", "4"), ("cpu", "1500m"), ("cpu", "0"), ("cpu", "2k"), ("memory", "2Gi"),
     ("memory", "1536Mi"), ("memory", "16G"), ("memory", "1001"), ("example.com/gpu", "1024")],
)  # fmt: skip
def test_a_canonical_quantity_is_written_as_it_was_read(resource, text):
    assert quantity(resource, amount(resource, text)) == text


def test_containers_add_up_and_the_pod_counts_as_one():
    containers = [container(cpu="1", memory="1Gi"), container("log", cpu="250m", memory="0")]
    assert requests(decoded(containers=containers)) == {"cpu": 1250, "memory": GI, "pods": 1}


def test_the_largest_init_container_counts_resource_by_resource():
    inits = [container("a", cpu="3"), container("b", cpu="2", memory="1Mi")]
    asked = requests(decoded(requests={"memory": "1Gi"}, initContainers=inits))
    assert asked == {"cpu": 3000, "memory": GI, "pods": 1}


def test_a_sidecar_adds_to_the_containers_and_to_the_init_containers_after_it():
    sidecar, setup = container("proxy", cpu="2", sidecar=True), container("setup", cpu="4")
    assert cpu(initContainers=[sidecar]) == 3000
    assert cpu(initContainers=[setup, sidecar]) == 4000
    assert cpu(initContainers=[sidecar, setup]) == 6000


def test_pod_level_requests_replace_what_they_name_and_overhead_comes_on_top():
    whole = decoded(
        requests={"memory": "1Gi", "example.com/gpu": 1},
        resources={"requests": {"cpu": "3"}},
        overhead={"cpu": "100m", "memory": "1Mi"},
    )
    assert requests(whole) == {"cpu": 3100, "memory": GI + MI, "example.com/gpu": 1, "pods": 1}


@pytest.mark.parametrize("sizes", [(3, 1, 2), (1, 3, 2), (1, 2, 3)])
def test_a_resizing_container_holds_the_largest_of_wanted_allocated_and_actual(sizes):
    wanted, allocated, actual = sizes
    seen = container(cpu=actual) | {"allocatedResources": {"cpu": allocated}}
    assert cpu(cpu=wanted, status={"containerStatuses": [seen]}) == 3000


@pytest.mark.parametrize(("reason", "held"), [("Infeasible", 1000), ("Deferred", 64000)])
def test_only_an_infeasible_resize_is_left_out(reason, held):
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    status = {"containerStatuses": [container(cpu=1)], "conditions": [pending]}
    assert cpu(cpu=64, status=status) == held


def test_a_sidecar_that_is_shrinking_still_holds_its_old_size():
    status = {"initContainerStatuses": [container("proxy", cpu=2)]}
    assert cpu(initContainers=[container("proxy", cpu=1, sidecar=True)], status=status) == 3000


def test_a_missing_request_has_a_default_in_scores_but_an_explicit_zero_has_none():
    sparse = decoded(containers=[container("a"), container("b", cpu="0")])
    assert requests(sparse) == {"pods": 1}
    assert scored_requests(sparse, requests(sparse)) == {"cpu": 100, "memory": 400 * MI}


def test_limits_follow_the_same_arithmetic():
    capped = container() | {"resources": {"limits": {"cpu": "2"}}}
    assert limits(decoded(containers=[capped, capped], overhead={"cpu": "1"})) == {"cpu": 5000}


def test_replicas_share_a_request_and_pods_that_differ_in_any_size_do_not():
    shrunk, whole = [container(cpu=1)], {"requests": {"cpu": "2"}}
    infeasible = {"type": "PodResizePending", "reason": "Infeasible"}
    card, sidecar = {"nvidia.com/gpu": 1}, [container("proxy", cpu=1, sidecar=True)]
    unlike = [
        decoded(cpu=4),
        decoded(cpu=5),
        decoded(cpu=4, overhead={"cpu": "2"}),
        decoded(cpu=4, initContainers=sidecar),
        decoded(
            {"initContainerStatuses": [container("proxy", cpu=3)]}, cpu=4, initContainers=sidecar
        ),
        decoded(cpu=4, resources=whole),
        decoded({"allocatedResources": {"cpu": "7"}}, cpu=4, resources=whole),
        decoded({"resources": {"requests": {"cpu": "8"}}}, cpu=4, resources=whole),
        decoded({"containerStatuses": shrunk}, cpu=4),
        decoded({"containerStatuses": shrunk, "conditions": [infeasible]}, cpu=4),
        decoded(requests=card),
        decoded(requests=card, annotations={"nvidia.com/use-gputype": "A100"}),
    ]
    for first, second in permutations(unlike, 2):
        replicas = ReplicaRequests()
        assert [replicas.of(first), replicas.of(second)] == [request_of(first), request_of(second)]
    assert replicas.of(decoded(cpu=4)) is replicas.of(decoded(cpu=4, nodeName="n"))
