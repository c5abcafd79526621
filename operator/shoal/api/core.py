"""Pods and Nodes as they come off the wire, with only the fields that scheduling reads.

Generated client models cost a hundred times more to decode, so these are msgspec structs.
"""

import re
from typing import Any

from msgspec import Struct, field

JsonObject = dict[str, Any]
Labels = dict[str, str]
Quantities = dict[str, str | int | float]

FINISHED_PHASES = ("Succeeded", "Failed")

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Wire(Struct, rename="camel", frozen=True, gc=False):
    """Base of every wire struct. They hold no cycles, so the collector need not track them.

    A pod's larger parts omit their defaults when encoded, since each bound pod is stored that way.
    """


class OwnerReference(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Wire, frozen=True, omit_defaults=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: Labels = {}
    annotations: Labels = {}
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Object(Wire, frozen=True):
    metadata: Metadata = Metadata()

    @property
    def key(self) -> str:
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name


class Requirement(Wire, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Wire, frozen=True):
    match_labels: Labels = {}
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(Wire, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Wire, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class PreferredNodes(Wire, frozen=True):
    weight: int
    preference: NodeSelectorTerm = NodeSelectorTerm()


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Wire, frozen=True):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodes, ...] = field(default=(), name=_PREFERRED)


class PodAffinityTerm(Wire, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPods(Wire, frozen=True):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Wire, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[PreferredPods, ...] = field(default=(), name=_PREFERRED)


class Affinity(Wire, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Wire, frozen=True):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Taint(Wire, frozen=True):
    key: str
    effect: str
    value: str = ""


class Toleration(Wire, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        match self.operator:
            case "" | "Equal":
                return self.value == taint.value
            case "Gt" | "Lt" if _is_int64(taint.value) and _is_int64(self.value):
                gap = int(taint.value) - int(self.value)
                return gap > 0 if self.operator == "Gt" else gap < 0
        return self.operator == "Exists"


def _is_int64(text: str) -> bool:
    return bool(_PLAIN_INTEGER.fullmatch(text)) and -(2**63) <= int(text) < 2**63


class Port(Wire, frozen=True):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Resources(Wire, frozen=True, omit_defaults=True):
    requests: Quantities = {}
    limits: Quantities = {}


class RestartRule(Wire, frozen=True):
    action: str = ""


class VolumeMount(Wire, frozen=True):
    bind_mount_options: tuple[str, ...] = ()


class Container(Wire, frozen=True, omit_defaults=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for init containers alone."""
        return self.restart_policy == "Always"


class ClaimSource(Wire, frozen=True):
    claim_name: str = ""


class Present(Wire, frozen=True):
    """A field whose presence is all that matters."""


class ImageSource(Wire, frozen=True):
    reference: str = ""


class InlineCSISource(Wire, frozen=True):
    driver: str = ""


class Volume(Wire, frozen=True, omit_defaults=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    gce_persistent_disk: dict[str, Any] | None = None
    aws_elastic_block_store: dict[str, Any] | None = None
    azure_disk: dict[str, Any] | None = None
    cinder: dict[str, Any] | None = None
    vsphere_volume: dict[str, Any] | None = None
    portworx_volume: dict[str, Any] | None = None
    iscsi: dict[str, Any] | None = None
    rbd: dict[str, Any] | None = None
    csi: InlineCSISource | None = None
    image: ImageSource | None = None
    empty_dir: Present | None = None
    host_path: Present | None = None


class Named(Wire, frozen=True):
    name: str = ""


class PodResourceClaim(Wire, frozen=True):
    """An entry of a pod's `spec.resourceClaims`, or of its `status.resourceClaimStatuses`."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class WorkloadReference(Wire, frozen=True):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class SchedulingGroup(Wire, frozen=True):
    pod_group_name: str = ""


class PodSpec(Wire, frozen=True, omit_defaults=True):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    priority: int = 0
    preemption_policy: str = "PreemptLowerPriority"
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities | None = None
    node_selector: Labels | None = None
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    host_network: bool = False
    host_users: bool | None = None
    workload_ref: WorkloadReference | None = None
    scheduling_group: SchedulingGroup | None = None
    unknown_fields: tuple[str, ...] = ()
    """No server sends this. `pod_fields` fills it in, with paths such as `spec.newRule`."""


class Condition(Wire, frozen=True, omit_defaults=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class ContainerStatus(Wire, frozen=True, omit_defaults=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities | None = None


class RequestMapping(Wire, frozen=True):
    """Says which request of a claim serves a container's extended resource."""

    container_name: str = ""
    resource_name: str = ""
    request_name: str = ""


class ExtendedClaimStatus(Wire, frozen=True):
    request_mappings: tuple[RequestMapping, ...] = ()
    resource_claim_name: str = ""


class PodStatus(Wire, frozen=True, omit_defaults=True):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    start_time: str | None = None
    resize: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    extended_resource_claim_status: ExtendedClaimStatus | None = None

    def condition(self, kind: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == kind:
                return condition
        return None


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in FINISHED_PHASES


class NodeSpec(Wire, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Wire, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class Address(Wire, frozen=True):
    address: str = ""


class NodeStatus(Wire, frozen=True):
    allocatable: Quantities = {}
    images: tuple[Image, ...] = ()
    addresses: tuple[Address, ...] = ()
    declared_features: tuple[str, ...] = ()


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()
