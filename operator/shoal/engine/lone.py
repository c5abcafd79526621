"""Plans pods that each stand or fall on their own."""

from itertools import takewhile

from shoal.engine.arrays import Bools
from shoal.engine.decider import Decider, Held
from shoal.engine.party import Party
from shoal.engine.pods import PodState, Stage
from shoal.engine.verdict import explain, over_quota


def plan_lone(
    pods: list[PodState], decider: Decider, *, pooled: bool = False, within: Bools | None = None
) -> int:
    """Plans some from the front, and says how many. It stops once room is reserved for one."""
    if pods[0].holding:
        _plan_holder(Party(pods[:1], within=within), decider)
        return 1
    done = 0
    while left := pods[done:]:
        placed = decider.placer.fill(
            left, decider.profile, within=within, pooled=pooled, doubtful=done > 0
        )
        decider.commit(left[:placed])
        done += placed
        if placed < len(left):
            first = left[placed]
            done += _turn_away(
                Party([first], within=within), Held({}, {}), left[placed + 1 :], decider
            )
            if first.stage is Stage.RESERVED or decider.spent:
                break
    return done


def _plan_holder(party: Party, decider: Decider) -> None:
    with decider.reconsidering(party.members) as held:
        if decider.take_held_seats(party, held) or decider.placer.fill(
            party.members, decider.profile, within=party.within
        ):
            decider.commit(party.members)
        else:
            _turn_away(party, held, [], decider)


def _turn_away(party: Party, held: Held, behind: list[PodState], decider: Decider) -> int:
    """Parks the pod, and those behind it that would fare the same, and says how many that is."""
    pod, ledger, profile = party.members[0], decider.ledger, decider.profile
    program = profile.compile(pod.cls, ledger)
    verdict = None if program.refusal else over_quota(party.namespace, pod.demand, profile, ledger)
    verdict = decider.make_room(party, verdict or explain(program, pod, party.within), held)
    alike = [] if pod.holding or pod.reservation else list(takewhile(pod.is_like, behind))
    decider.park([pod, *alike], verdict)
    return 1 + len(alike)
