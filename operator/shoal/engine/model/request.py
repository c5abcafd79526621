"""What a pod asks for, in numbers. Pods of one class may differ in this."""

from typing import NamedTuple

from shoal.api import gpu
from shoal.api.core import Pod
from shoal.api.devices.charges import without_devices
from shoal.api.hami import GPU
from shoal.api.quantity import Amounts
from shoal.api.requests import limits, requests, scored_requests, sized_by
from shoal.api.whole_cards import WholeCards, whole_cards
from shoal.engine.model.gpu_request import Share, shares_of
from shoal.engine.model.hami_request import HamiRequest, hami_request

# Requests are cut to this, and nodes to one less, so that thousands of them add up in 64 bits.
TOO_LARGE = 2**50


class Request(NamedTuple):
    demand: Amounts
    """What the pod takes of its node."""
    scored: Amounts
    """What the pod weighs in scores, where a missing request has a default size."""
    limits: tuple[int, int]
    """For cpu and memory."""
    gpu_shares: tuple[Share, ...] = ()
    whole_cards: WholeCards | None = None
    """The GPUs that the pod takes whole, whose memory its quota is charged for."""
    hami: HamiRequest | None = None


def request_of(pod: Pod) -> Request:
    demand = requests(pod)
    scored = scored_requests(pod, demand)
    if max(demand.values()) > TOO_LARGE or (
        scored is not demand and max(scored.values(), default=0) > TOO_LARGE
    ):
        demand, scored = _cut(demand), _cut(scored)
    if not _asks_for_cards(demand):
        return Request(demand, scored, _limits(pod))
    shares = () if gpu.SHARE_RESOURCES.isdisjoint(demand) else shares_of(pod)
    hami = hami_request(pod, demand) if GPU in demand else None
    return Request(demand, scored, _limits(pod), shares, whole_cards(pod, demand), hami)


class ReplicaRequests:
    """Gives `request_of` a pod. Replicas mostly come in a row, and then share one Request."""

    def __init__(self) -> None:
        self._last: tuple[object, Request] | None = None

    def of(self, pod: Pod) -> Request:
        sizes = sized_by(pod)
        if self._last and self._last[0] == sizes:
            return self._last[1]
        request = request_of(pod)
        self._last = None if _asks_for_cards(request.demand) else (sizes, request)
        return request


def with_devices(request: Request, devices: Amounts) -> Request:
    """The request, with these as the devices of the claims that the pod has to itself."""

    def changed(amounts: Amounts) -> Amounts:
        return without_devices(amounts) | _cut(devices)

    return request._replace(demand=changed(request.demand), scored=changed(request.scored))


def _asks_for_cards(demand: Amounts) -> bool:
    """Such a request also depends on the pod's annotations."""
    return GPU in demand or not gpu.SHARE_RESOURCES.isdisjoint(demand)


def _cut(demand: Amounts) -> Amounts:
    return {resource: min(value, TOO_LARGE) for resource, value in demand.items()}


def _limits(pod: Pod) -> tuple[int, int]:
    for container in pod.spec.containers + pod.spec.init_containers:
        if "cpu" in container.resources.limits or "memory" in container.resources.limits:
            break
    else:
        if not pod.spec.resources:
            return 0, 0
    total = limits(pod)
    return min(total.get("cpu", 0), TOO_LARGE), min(total.get("memory", 0), TOO_LARGE)
