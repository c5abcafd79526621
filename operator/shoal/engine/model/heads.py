"""A gang's heads: the members that its minimum must include."""

from shoal.engine.model.gang import Gang
from shoal.engine.model.pod import PodState


def heads_of(gang: Gang) -> set[PodState]:
    """The members with a head's role, and those whose priority is above the rest's.

    If the minimum cannot hold both kinds, the role decides. The heads may still outnumber the
    minimum, and then any of them will do.
    """
    members = [pod for pod in gang.members if not pod.terminating]
    by_role = set(filter(gang.is_head, members))
    highest = max((pod.priority for pod in members), default=0)
    by_priority = {pod for pod in members if pod.priority == highest}
    if len(by_priority) == len(members):
        return by_role
    both = by_role | by_priority
    return both if len(both) <= gang.minimum else by_role or by_priority


def needed_heads(gang: Gang, heads: set[PodState] | None = None) -> set[PodState]:
    """The heads that the gang can neither start nor go on without. `heads` is from `heads_of`."""
    heads = heads_of(gang) if heads is None else heads
    return heads if len(heads) <= gang.minimum else set()
