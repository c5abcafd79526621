"""PlacementPolicy and NetworkOverhead, with real Deployments and the shipped examples."""

import pytest

from e2e.cluster import condition, eventually
from shoal.api.errors import ShoalError
from shoal.api.network import GROUP_LABEL, WORKLOAD_LABEL
from shoal.api.well_known import ZONE
from shoal.sandbox import shipped
from tests.network import tier
from tests.objects import node, pod, pods, profile
from tests.pools import group, owned_then_spot, policy, pools, split

EXAMPLES = shipped.manifests() / "examples" / "pools"
CRDS = shipped.manifests().parent / "crds"


def split_becomes(cluster, app, **expected):
    def check():
        assert split(cluster.placements(f"app={app}").values()) == expected
        return True

    eventually(check)


def status_becomes(cluster, name, outside=0, waiting=0, **groups):
    """Each group is given as (nodes, pods)."""

    def check():
        found = cluster.get("PlacementPolicy", name)
        status = found["status"]
        assert status["observedGeneration"] == found["metadata"]["generation"]
        assert {g["name"]: (g["nodes"], g["pods"]) for g in status["nodeGroups"]} == groups
        assert (status["outside"], status["waiting"]) == (outside, waiting)
        return found

    return eventually(check, timeout=15)


@pytest.mark.warm
def test_deployments_keep_their_split_through_a_burst_a_rollout_and_a_scale_in(cluster):
    taint = {"key": "virtual-kubelet.io/provider", "effect": "NoSchedule"}
    serverless = node("serverless-0", labels={"type": "virtual-kubelet"}, taints=[taint])
    cluster.create([*pools(owned=2, spot=3), serverless, profile()])
    cluster.wait_until_loaded()

    cluster.kubectl("apply", "-f", EXAMPLES)
    split_becomes(cluster, "storefront", owned=3, spot=7)
    status_becomes(cluster, "serverless-overflow", ordinary=(7, 4), serverless=(1, 2))

    before = cluster.placements("app=storefront").keys()
    cluster.kubectl("rollout", "restart", "deployment/storefront")
    cluster.kubectl("rollout", "status", "deployment/storefront", "--timeout=60s")
    eventually(lambda: before.isdisjoint(cluster.placements("app=storefront")))
    split_becomes(cluster, "storefront", owned=3, spot=7)

    cluster.kubectl("scale", "deployment/storefront", "--replicas=4")
    split_becomes(cluster, "storefront", owned=3, spot=1)
    status_becomes(cluster, "owned-then-spot", owned=(2, 3), spot=(3, 1))
    assert "owned=3,spot=1" in cluster.kubectl("get", "placementpolicies")


@pytest.mark.warm
def test_a_policy_s_status_follows_pods_nodes_and_other_policies(cluster):
    in_default = owned_then_spot(spec={"targets": {"namespaces": ["default"]}})
    cluster.create([*pools(owned=1, other=1), in_default, pod("waits")])
    cluster.create([*pods("web", 2, nodeName="owned-0"), pod("stray", nodeName="other-0")])
    found = status_becomes(cluster, "pools", owned=(1, 2), spot=(0, 0), outside=1, waiting=1)
    assert condition(found, "Ready")["status"] == "True"
    assert "No node belongs to spot" in condition(found, "Constrained")["message"]

    cluster.patch("Node", "other-0", {"metadata": {"labels": {"pool": "spot"}}})
    cluster.delete("Pod", "waits")
    assert not condition(status_becomes(cluster, "pools", owned=(1, 2), spot=(1, 1)), "Constrained")

    targets = {"podSelector": {"matchLabels": {"app": "web"}}}
    cluster.create(policy(group("owned", maxPercent=60), name="web", priority=1, targets=targets))
    status_becomes(cluster, "pools", owned=(1, 0), spot=(1, 1))
    found = status_becomes(cluster, "web", owned=(1, 2))
    assert condition(found, "Constrained")["reason"] == "PercentagesBelow100"

    cluster.patch("Pod", "stray", {"metadata": {"labels": {"app": "web"}}})
    status_becomes(cluster, "pools", owned=(1, 0), spot=(1, 0))
    cluster.patch("Pod", "stray", {"metadata": {"labels": {"app": None}}})
    status_becomes(cluster, "pools", owned=(1, 0), spot=(1, 1))

    never = {"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}
    cluster.patch("PlacementPolicy", "web", {"spec": {"targets": {"podSelector": never}}})
    ready = condition(status_becomes(cluster, "web", owned=(1, 0)), "Ready")
    assert (ready["status"], ready["reason"]) == ("False", "ImpossibleSelector")
    status_becomes(cluster, "pools", owned=(1, 2), spot=(1, 1))


@pytest.mark.warm
def test_a_bad_policy_is_refused_with_its_field(cluster):
    no_values = {"matchExpressions": [{"key": "pool", "operator": "In"}]}
    for bad, words in [
        (policy(), "spec.nodeGroups.*at least 1"),
        (policy(group("a"), group("a")), "name of its own"),
        (policy(group("a", max=-1)), r"nodeGroups\[0\].max.*or equal to 0"),
        (policy(group("a", maxPercent=101)), "maxPercent.*or equal to 100"),
        (policy(group("a", nodeSelector=no_values)), "values are required"),
        (policy(group("a"), countBy="Pod"), "countBy.*Workload.*Policy"),
        (policy(group("a"), whenUnsatisfiable="Never"), "DoNotSchedule.*ScheduleAnyway"),
        (policy(group("a"), targets={"namespaces": ["Shop"]}), "spec.targets.namespaces"),
    ]:
        with pytest.raises(ShoalError, match=words):
            cluster.create(bad)


@pytest.fixture
def network_crds(cluster):
    yield CRDS / "network"
    cluster.kubectl("delete", "--ignore-not-found", "-f", CRDS / "network")


@pytest.mark.warm
def test_network_costs_hold_once_their_crds_are_installed_beside_a_running_scheduler(
    cluster, network_crds
):
    assert "diktyo" not in cluster.kubectl("apply", "--dry-run=client", "-f", CRDS)
    assert "diktyo" not in cluster.kubectl("get", "crds")
    in_c = {"schedulerName": "network-aware", "nodeSelector": {ZONE: "zone-c"}}
    cluster.create(node(zone, labels={ZONE: f"zone-{zone}"}) for zone in "ac")
    cluster.create([profile("network-aware", plugins={"NetworkOverhead": {"weight": 5}})])
    cluster.create(tier("alone", **in_c))
    eventually(lambda: cluster.placements("app=alone"), timeout=90)
    processes = {each.pid for each in cluster.local_pods()}

    cluster.kubectl("cordon", "c")
    cluster.kubectl("apply", "-f", network_crds)
    cluster.kubectl("wait", "--for=condition=Established", "-f", network_crds)
    cluster.kubectl("apply", "-f", shipped.manifests() / "network")
    eventually(lambda: cluster.placements("app=catalog-db"))
    cluster.kubectl("uncordon", "c")

    joined = {GROUP_LABEL: "catalog", WORKLOAD_LABEL: "api"}

    def a_pod_in_the_far_zone_is_barred():
        """Until the scheduler has found the new kinds, each try is bound."""
        found = cluster.get("Pod", "far")
        if not found or "nodeName" in found["spec"]:
            cluster.delete("Pod", "far")
            (found,) = cluster.create(pod("far", labels=joined, **in_c))
        message = condition(found, "PodScheduled")["message"]
        return (
            "maxNetworkCost of AppGroup catalog" in message and "no NetworkTopology" not in message
        )

    eventually(a_pod_in_the_far_zone_is_barred)
    cluster.kubectl("delete", "appgroup", "catalog")
    eventually(lambda: cluster.placements()["far"] == "c")
    assert processes <= {each.pid for each in cluster.local_pods()}
