"""What a pod asks of its node: the one arithmetic for fit, scores and quotas."""

from collections.abc import Callable

from shoal.api.core import Container, Pod, Resources
from shoal.api.quantity import Amounts, amounts

# A container that asks for nothing still weighs this much in scores.
_SCORING_DEFAULTS = {"cpu": 100, "memory": 200 * 2**20}


def requests(pod: Pod) -> Amounts:
    """Every resource that the pod holds, its place in the node's pod count included."""
    total = _total(pod, _requests_of(pod), lambda level: level.requests)
    if total and min(total.values()) <= 0:
        total = {resource: value for resource, value in total.items() if value > 0}
    total.setdefault("pods", 1)
    return total


def scored_requests(pod: Pod, held: Amounts) -> Amounts:
    """Like `requests`, whose result is `held`, with a default for each request left out."""
    for container in pod.spec.containers + pod.spec.init_containers:
        asked = container.resources.requests
        if "cpu" not in asked or "memory" not in asked:
            break
    else:
        return held
    of = _requests_of(pod)
    return _total(pod, lambda c: _SCORING_DEFAULTS | of(c), lambda level: level.requests)


def limits(pod: Pod) -> Amounts:
    return _total(pod, lambda c: amounts(c.resources.limits), lambda level: level.limits)


def add(total: Amounts, more: Amounts, times: int = 1) -> None:
    for resource, value in more.items():
        total[resource] = total.get(resource, 0) + times * value


def _raise_to(total: Amounts, least: Amounts) -> None:
    for resource, value in least.items():
        total[resource] = max(total.get(resource, 0), value)


def _total(
    pod: Pod,
    of: Callable[[Container], Amounts],
    pod_level: Callable[[Resources], dict[str, str | int | float]],
) -> Amounts:
    """`of` must give a new dict each time."""
    spec = pod.spec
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
    if spec.resources:
        for resource, value in amounts(pod_level(spec.resources)).items():
            if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
                total[resource] = value
    if spec.overhead:
        add(total, amounts(spec.overhead))
    return total


def _as_specified(container: Container) -> Amounts:
    return amounts(container.resources.requests)


def _requests_of(pod: Pod) -> Callable[[Container], Amounts]:
    """During an in-place resize a container holds the larger of its old and new sizes."""
    status = pod.status
    if not status.container_statuses and not status.init_container_statuses:
        return _as_specified
    statuses = {s.name: s for s in status.container_statuses + status.init_container_statuses}
    pending = status.condition("PodResizePending")
    infeasible = "Infeasible" in (status.resize, pending and pending.reason)

    def of(container: Container) -> Amounts:
        seen = statuses.get(container.name)
        if seen is None or seen.resources is None:
            return _as_specified(container)
        held = {} if infeasible else _as_specified(container)
        _raise_to(held, amounts(seen.resources.requests))
        _raise_to(held, amounts(seen.allocated_resources or {}))
        return held

    return of
