"""The kinds that define gangs besides Shoal's own PodGroup, and which gang a pod is in.

Each kind is one file, behind `interface.py`. `sources.py` works out a gang's terms from them.
"""

from shoal.api.core import Pod
from shoal.api.gangs import GANG_ANNOTATION, NAMING_LABELS, POD_NOTES, Membership, membership
from shoal.api.owners import (
    job,
    jobset,
    kubeflow,
    kueue,
    leader_worker_set,
    mpi,
    native,
    ray,
    volcano,
)
from shoal.api.roles import ROLE_LABEL, role_of

_OWNER_KINDS = (
    *leader_worker_set.KINDS,
    *jobset.KINDS,
    *kubeflow.KINDS,
    *mpi.KINDS,
    *ray.KINDS,
    volcano.JOBS,
    *job.KINDS,
)
"""In order: a pod's owner is the first kind whose `join` accepts the pod."""

GROUP_KINDS = (*_OWNER_KINDS, volcano.POD_GROUPS, *native.KINDS)
KIND_OF = {kind.struct: kind for kind in GROUP_KINDS}

ANNOTATIONS = frozenset(
    jobset.ANNOTATIONS + kueue.ANNOTATIONS + leader_worker_set.ANNOTATIONS + volcano.ANNOTATIONS
)
"""Other projects' annotations that are read here, and that a snapshot must therefore keep."""

_OWNER_POD_KEYS = frozenset(key for kind in _OWNER_KINDS for key in kind.pod_keys)
_POD_KEYS = frozenset(
    [*NAMING_LABELS, kueue.GROUP_NAME, *(key for kind in GROUP_KINDS for key in kind.pod_keys)]
)


def membership_of(pod: Pod) -> Membership | None:
    """The pod's gang, if any. An `automatic` membership holds only under `autoGroup`."""
    labels, notes = pod.metadata.labels, pod.metadata.annotations
    native_group = pod.spec.scheduling_group or pod.spec.workload_ref
    if not native_group and _POD_KEYS.isdisjoint(labels) and _POD_KEYS.isdisjoint(notes):
        return None
    owned = _owned(pod)
    if joined := _explicit(pod):
        if owned:
            joined = joined._replace(owner=owned.owner, pod_set=owned.pod_set)
    elif owned and notes.get(GANG_ANNOTATION, "").lower() != "false":
        joined = owned
    else:
        return None
    role = role_of(labels, notes)
    if not role and ROLE_LABEL not in labels and notes.keys().isdisjoint(POD_NOTES):
        return joined
    return joined._replace(
        role=role,
        relabelled=ROLE_LABEL in labels,
        notes=tuple((key, notes[key]) for key in POD_NOTES if key in notes),
    )


def _explicit(pod: Pod) -> Membership | None:
    if joined := native.join(pod):
        return joined
    named, of_volcano = membership(pod.metadata), volcano.POD_GROUPS.join(pod)
    if named and of_volcano and named.group == of_volcano.group:
        return named._replace(foreign=of_volcano.foreign)
    return named or kueue.join(pod)


def _owned(pod: Pod) -> Membership | None:
    labels, notes = pod.metadata.labels, pod.metadata.annotations
    if _OWNER_POD_KEYS.isdisjoint(labels) and _OWNER_POD_KEYS.isdisjoint(notes):
        return None
    for kind in _OWNER_KINDS:
        for key in kind.pod_keys:
            if (key in labels or key in notes) and (joined := kind.join(pod)):
                return joined
    return None
