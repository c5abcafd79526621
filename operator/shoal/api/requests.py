"""What a pod asks of its node: the one arithmetic for fit, scores and quotas."""

from collections.abc import Callable

from shoal.api import hami
from shoal.api.core import Container, Pod, PodSpec, Quantities
from shoal.api.quantity import Amounts, amounts

# A container that asks for nothing still weighs this much in scores.
_SCORING_DEFAULTS = {"cpu": 100, "memory": 200 * 2**20}

_Sizing = Callable[[Container], Amounts]
"""Gives a new dict each time."""


def requests(pod: Pod) -> Amounts:
    """Every resource that the pod holds, its place in the node's pod count included."""
    total = _held(pod, {})
    if not hami.RESOURCES.isdisjoint(total):
        total |= _total(pod.spec, hami.on_all_cards)
        total.pop(hami.PRIORITY, None)  # It is a setting, and no node offers it.
    if total and min(total.values()) <= 0:
        total = {resource: value for resource, value in total.items() if value > 0}
    total.setdefault("pods", 1)
    return total


def scored_requests(pod: Pod, held: Amounts) -> Amounts:
    """Like `requests`, whose result is `held`, with a default for each request left out."""
    for container in pod.spec.containers + pod.spec.init_containers:
        asked = container.resources.requests
        if "cpu" not in asked or "memory" not in asked:
            return _held(pod, _SCORING_DEFAULTS)
    return held


def limits(pod: Pod) -> Amounts:
    spec = pod.spec
    total = _total(spec, lambda container: amounts(container.resources.limits))
    if spec.resources:
        total |= _pod_level(spec.resources.limits)
    add(total, amounts(spec.overhead or {}))
    return total


def sized_by(pod: Pod) -> tuple[object, ...]:
    """All that the functions here read of a pod. Replicas have the same."""
    spec, status = pod.spec, pod.status
    seen = status.container_statuses + status.init_container_statuses
    reported = status.resources, status.allocated_resources, seen
    return (
        spec.containers,
        spec.init_containers,
        spec.resources,
        spec.overhead,
        reported,
        reported != (None, None, ()) and _resize_is_infeasible(pod),
    )


def add(total: Amounts, more: Amounts, times: int = 1) -> None:
    for resource, value in more.items():
        total[resource] = total.get(resource, 0) + times * value


def _raise_to(total: Amounts, least: Amounts) -> None:
    for resource, value in least.items():
        total[resource] = max(total.get(resource, 0), value)


def _held(pod: Pod, defaults: Amounts) -> Amounts:
    spec, status = pod.spec, pod.status
    if status.container_statuses or status.init_container_statuses:
        total = _while_resizing(pod, defaults)
    elif defaults:
        total = _total(spec, lambda container: defaults | _as_specified(container))
    else:
        total = _total(spec, _as_specified)
    if spec.resources:
        total |= _pod_level_requests(pod, _pod_level(spec.resources.requests))
    if spec.overhead:
        add(total, amounts(spec.overhead))
    return total


def _total(spec: PodSpec, of: _Sizing) -> Amounts:
    """The most that the containers need at any one time."""
    total = of(spec.containers[0]) if spec.containers else {}
    for container in spec.containers[1:]:
        add(total, of(container))
    if spec.init_containers:
        sidecars: Amounts = {}
        peak: Amounts = {}
        for container in spec.init_containers:
            during = of(container)
            if container.is_sidecar:
                add(sidecars, during)
            else:
                add(during, sidecars)
                _raise_to(peak, during)
        add(total, sidecars)
        _raise_to(total, peak)
    return total


def _as_specified(container: Container) -> Amounts:
    return amounts(container.resources.requests)


def _while_resizing(pod: Pod, defaults: Amounts) -> Amounts:
    """The containers are summed as specified, as allocated and as running. The largest counts."""
    spec, status = pod.spec, pod.status
    specified = {c.name: c.resources.requests for c in spec.containers + spec.init_containers}
    allocated, running = specified.copy(), specified.copy()
    for seen in status.container_statuses + status.init_container_statuses:
        if seen.allocated_resources:
            allocated[seen.name] = running[seen.name] = seen.allocated_resources
        if seen.resources and seen.resources.requests:
            running[seen.name] = seen.resources.requests
            allocated[seen.name] = seen.allocated_resources or seen.resources.requests

    def summed(sizes: dict[str, Quantities]) -> Amounts:
        return _total(spec, lambda container: defaults | amounts(sizes[container.name]))

    total = summed(running)
    if allocated != running:
        _raise_to(total, summed(allocated))
    if specified != running and not _resize_is_infeasible(pod):
        _raise_to(total, summed(specified))
    return total


def _pod_level(quantities: Quantities) -> Amounts:
    return {
        resource: value
        for resource, value in amounts(quantities).items()
        if resource in ("cpu", "memory") or resource.startswith("hugepages-")
    }


def _pod_level_requests(pod: Pod, specified: Amounts) -> Amounts:
    """During a resize of the whole pod, each request is the largest of its old and new sizes."""
    status = pod.status
    if status.resources is None and status.allocated_resources is None:
        return specified
    reported = _pod_level(status.allocated_resources or {})
    if status.resources:
        _raise_to(reported, _pod_level(status.resources.requests))
    overhead, infeasible = amounts(pod.spec.overhead or {}), _resize_is_infeasible(pod)
    held = dict(specified)
    for resource in reported.keys() & specified.keys():
        size = reported[resource] - overhead.get(resource, 0)  # The status includes overhead.
        held[resource] = size if infeasible else max(size, specified[resource])
    return held


def _resize_is_infeasible(pod: Pod) -> bool:
    pending = pod.status.condition("PodResizePending")
    return "Infeasible" in (pod.status.resize, pending and pending.reason)
