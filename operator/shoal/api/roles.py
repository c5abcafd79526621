"""A pod's role in its workload, and whether the other pods can work without it."""

import re
from collections.abc import Mapping
from functools import lru_cache

from shoal.api.core import Labels
from shoal.api.errors import ShoalError
from shoal.api.limits import GANG_ROLES

ROLE_LABEL = "shoal.dev/role"
MIN_ROLES = "shoal.dev/min-roles"
REPLICA_TYPE = "training.kubeflow.org/replica-type"
JOB_ROLE = "training.kubeflow.org/job-role"
REPLICATED_JOB = "jobset.sigs.k8s.io/replicatedjob-name"
RAY_NODE_TYPE = "ray.io/node-type"
VOLCANO_TASK = "volcano.sh/task-spec"

HEAD_ROLES = frozenset({"head", "master", "chief", "leader", "driver", "launcher"})
_WORKLOADS_ROLE_LABELS = (
    REPLICA_TYPE,
    JOB_ROLE,
    REPLICATED_JOB,
    RAY_NODE_TYPE,
    "spark-role",
    VOLCANO_TASK,
    "disaggregatedset.x-k8s.io/role",
    "rbg.workloads.x-k8s.io/role-name",
)
WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
_ROLE_MINIMUM = re.compile(r"\s*([\w.-]{1,63})\s*=\s*([0-9]{1,9})\s*", re.ASCII)


def role_of(labels: Labels, annotations: Labels) -> str:
    """In lower case, or "" if the pod has none. Shoal's own label overrules the others."""
    for key in (ROLE_LABEL, *_WORKLOADS_ROLE_LABELS):
        if key in labels:
            return labels[key].lower()
    if WORKER_INDEX in labels:
        return "leader" if labels[WORKER_INDEX] == "0" else "worker"
    return annotations.get(VOLCANO_TASK, "").lower()


def has_head_role(labels: Labels) -> bool:
    """Whether a pod is a master, driver or the like. Shoal's own label overrules the others."""
    if ROLE_LABEL in labels:
        return labels[ROLE_LABEL].lower() in HEAD_ROLES
    for key in _WORKLOADS_ROLE_LABELS:
        if key in labels and labels[key].lower() in HEAD_ROLES:
            return True
    return labels.get(WORKER_INDEX) == "0"


@lru_cache(maxsize=64)
def parse_min_roles(text: str) -> Mapping[str, int]:
    """Reads "prefill=1,decode=2". Raises ShoalError, which names the annotation."""
    subject = f"the annotation {MIN_ROLES}"
    if refusal := GANG_ROLES.refusal(subject, text.count("=")):
        raise ShoalError(refusal)
    minimums: dict[str, int] = {}
    for entry in filter(str.strip, text.split(",")):
        if not (found := _ROLE_MINIMUM.fullmatch(entry)):
            raise ShoalError(f"{subject} must be like 'prefill=1,decode=2', not {entry[:80]!r}")
        if (role := found[1].lower()) in minimums:
            raise ShoalError(f"{subject} names the role {role} twice")
        minimums[role] = int(found[2])
    return {role: count for role, count in minimums.items() if count}
