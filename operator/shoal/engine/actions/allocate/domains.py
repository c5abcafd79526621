"""Where a unit could go as a whole: its usable nodes, and the racks or zones worth a try."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from shoal.api.quantity import Amounts
from shoal.api.requests import add
from shoal.engine.cache.cache import Cache
from shoal.engine.cache.nodes import Nodes
from shoal.engine.cache.topology import Topology
from shoal.engine.framework.profile import Profile
from shoal.engine.model.arrays import Bools, Floats, Ints
from shoal.engine.model.pod import Assignments, PodState
from shoal.engine.model.pod_sets import PodSet
from shoal.engine.model.unit import SchedulingUnit

FreeByNode = Callable[[str], Ints | Floats]


def usable_nodes(unit: SchedulingUnit, profile: Profile, cache: Cache) -> Bools:
    """The nodes that some member may use, if room is ignored."""
    usable = cache.nodes.only()
    for cls in unit.classes:
        usable |= profile.compile(cls, cache).allowed
    return usable if unit.within is None else usable & unit.within


def topology_allows(unit: SchedulingUnit, assignments: Assignments, nodes: Nodes) -> bool:
    """Whether the required topologies, the unit's and its pod sets', allow these nodes together."""
    rows = list(assignments.values())
    if unit.within is not None and not unit.within[rows].all():
        return False
    sets: dict[PodSet, list[int]] = {}
    for pod, node in assignments.items():
        for pod_set in pod.cls.pod_sets:
            sets.setdefault(pod_set, []).append(node)
    together = [(each.label, slots) for each, slots in sets.items() if each.required]
    together += [(unit.topology_key, rows)] if unit.topology_key else []
    found = (set(nodes.topology(label).domain[slots].tolist()) for label, slots in together)
    return all(len(domains) == 1 and 0 not in domains for domains in found)


def area_around(
    assignments: Iterable[int], unit: SchedulingUnit, profile: Profile, cache: Cache
) -> Bools:
    """The usable nodes that the unit's required topology allows beside these."""
    usable = usable_nodes(unit, profile, cache)
    if unit.topology_key:
        domain = cache.nodes.topology(unit.topology_key).domain
        usable &= np.isin(domain, domain[list(assignments)])
    return usable


def free_room(nodes: Nodes) -> FreeByNode:
    return lambda resource: np.maximum(nodes.allocatable(resource) - nodes.used(resource), 0)


def lacking(wanted: Amounts, room: FreeByNode, among: Bools) -> dict[str, int]:
    """For each resource that those nodes have too little of in total, how much they do have."""
    totals = {resource: int(room(resource)[among].sum(dtype=object)) for resource in wanted}
    return {resource: total for resource, total in totals.items() if total < wanted[resource]}


def total_node_demand(members: list[PodState]) -> Amounts:
    """What the members need of nodes together."""
    total: Amounts = {}
    for pod in members:
        add(total, pod.node_demand)
    return total


def least_node_demand(members: list[PodState], count: int) -> Amounts:
    """No `count` of the members need less than this together."""
    total = total_node_demand(members)
    if count < len(members):
        demands = [pod.node_demand for pod in members]
        total = {r: sum(sorted(each.get(r, 0) for each in demands)[:count]) for r in total}
    return {resource: amount for resource, amount in total.items() if amount}


def places_for(members: list[PodState], room: FreeByNode) -> Ints:
    """No node takes more of the members than this."""
    demands = [pod.node_demand for pod in members]
    least = {name: min(demand.get(name, 0) for demand in demands) for name in demands[0]}
    places: Ints = np.min([room(name) // size for name, size in least.items() if size], axis=0)
    return places


def tightest_first(
    key: str,
    members: list[PodState],
    usable: Bools,
    room: FreeByNode,
    nodes: Nodes,
    count: int | None = None,
) -> Iterator[Bools]:
    """The label's domains that may have room for the members, by how few more they could take.

    With `count`, room for any that many of them will do.
    """
    topology, count = nodes.topology(key), count or len(members)
    by_domain = partial(_sum_by_domain, topology, usable)
    enough = by_domain(places_for(members, room)) >= count
    left_over = np.zeros(topology.count + 1)
    for resource, total in least_node_demand(members, count).items():
        share = by_domain(room(resource)) / total
        enough &= share >= 1
        left_over += share
    enough[0] = False
    nodes.work.charge(100 + 3 * len(members) + nodes.size / 5)
    if not len(found := np.flatnonzero(enough)):
        return
    order = np.lexsort((left_over[found], by_domain(places_for(members[:1], room))[found]))
    for domain in found[order].tolist():
        yield usable & (topology.domain == domain)


def node_set(nodes: Bools) -> bytes:
    """The nodes as a key, which stays the same when others are added."""
    return nodes.nonzero()[0].tobytes()


def roomiest_domain(unit: SchedulingUnit, usable: Bools, nodes: Nodes) -> tuple[str, Bools]:
    """The domain of its required topology with the most places for it: label=value, and nodes."""
    key = unit.topology_key
    if not (numbers := nodes.domains(key)):
        return "", nodes.only()
    topology = nodes.topology(key)
    places = _sum_by_domain(topology, usable, places_for(unit.smallest, free_room(nodes)))
    hosts = _sum_by_domain(topology, usable, np.ones(len(usable)))
    best = max(sorted(numbers), key=lambda value: (places[numbers[value]], hosts[numbers[value]]))
    return f"{key}={best}", topology.domain == numbers[best]


def _sum_by_domain(topology: Topology, usable: Bools, values: Ints | Floats) -> Floats:
    return np.bincount(topology.domain, values * usable, topology.count + 1).astype(float)
