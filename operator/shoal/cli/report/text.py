"""For a terminal or a pipe: a line for each pod, then why pods wait, then the use."""

import textwrap
from collections.abc import Iterator

from shoal.api.prose import counted
from shoal.cli.output import table
from shoal.cli.report.summary import Cause, causes, totals, use_tables
from shoal.offline.simulation import Outcome
from shoal.offline.usage import GroupUse, Usage


def text(outcome: Outcome, usage: Usage, *, width: int, each_pod: bool) -> str:
    found = causes(outcome)
    parts = [_pods(outcome, found)] if each_pod and any(outcome) else []
    parts += [_cause(number, cause, width) for number, cause in enumerate(found, 1)]
    for by, groups in use_tables(usage).items():
        parts += _use(by, groups, usage.resources, width)
    return "\n\n".join([*parts, totals(outcome)])


def _pods(outcome: Outcome, found: list[Cause]) -> str:
    rows = [
        *((pod.namespace, pod.name, "Placed", pod.node) for pod in outcome.placed),
        *((pod.namespace, pod.name, "Evicted", f"by {pod.by}") for pod in outcome.evicted),
        *(
            (pod.namespace, pod.name, pod.reason, f"see [{number}]")
            for number, cause in enumerate(found, 1)
            for pod in cause.pods
        ),
    ]
    return table(("NAMESPACE", "NAME", "RESULT", "DETAIL"), rows)


def _cause(number: int, cause: Cause, width: int) -> str:
    lines = textwrap.wrap(cause.message, width - 4, break_long_words=False, break_on_hyphens=False)
    return "\n    ".join([f"[{number}] {cause.reason}: {counted(len(cause.pods), 'pod')}", *lines])


def _use(by: str, groups: list[GroupUse], resources: list[str], width: int) -> Iterator[str]:
    """Resources that do not fit the width go on in another table."""

    def table_of(shown: list[str]) -> str:
        rows = [(group.name, str(group.nodes), *map(group.describe, shown)) for group in groups]
        return table([name.upper() for name in (by, "nodes", *shown)], rows)

    shown = resources[:1]
    for resource in resources[1:]:
        if max(map(len, table_of([*shown, resource]).splitlines())) > width:
            yield table_of(shown)
            shown = []
        shown.append(resource)
    yield table_of(shown)
