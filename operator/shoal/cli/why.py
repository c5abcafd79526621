"""`shoal why`."""

import sys
import time
from contextlib import redirect_stdout
from typing import Annotated

import typer

from shoal.api.home import DEFAULT_HOME
from shoal.cli import sources
from shoal.cli.output import Format, Output, dump, progress, show

# By default the search ends this long after the start: with a suggestion, and with none.
_PROMPT_SECONDS, _ANSWER_SECONDS = 2.5, 7.5
_LEAST_SEARCH_SECONDS = 1.0


def why(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="KIND/NAME",
            show_default=False,
            help="What to ask about, such as job/train. A name alone is a pod's.",
        ),
    ],
    files: sources.Files = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", metavar="NAME", help="Its namespace, if not the context's."
        ),
    ] = None,
    output: Output = Format.TABLE,
    search_seconds: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="N",
            show_default="to answer in 3 s, or 10 s if none is found",
            help="How long to look for changes at most.",
        ),
    ] = None,
    kubeconfig: sources.Kubeconfig = None,
    context: sources.ContextOption = None,
    shoal_namespace: sources.ShoalNamespace = DEFAULT_HOME,
) -> None:
    """Say why a pod, gang or workload waits and what would start it, or how a node scores."""
    started = time.monotonic()
    sources.collect_rarely()
    kind, name, more_files = _subject(words)
    if more_files and not files:
        raise typer.BadParameter(
            f"ask about one pod, podgroup or workload, not also {more_files[0]!r}"
        )
    if paths := sources.paths_given(files, more_files):
        namespace = namespace or "default"
        snapshot = sources.read_files(paths, namespace)
    else:
        namespace = namespace or sources.context_namespace(kubeconfig, context)
        snapshot = sources.read_live(
            kubeconfig, context, home=shoal_namespace, about=(kind, namespace)
        )
        from shoal.cli.readings import add_readings

        add_readings(snapshot, kubeconfig, context)
    with progress("Trying changes"), redirect_stdout(sys.stderr):  # An extension may print.
        from msgspec import to_builtins

        from shoal.offline.why.as_tenant import ask_as_tenant
        from shoal.offline.why.ask import ask
        from shoal.offline.why.search import SearchBudget
        from shoal.offline.why.text import as_text

        key, budget = f"{namespace}/{name}", SearchBudget(search_seconds or 0)
        if search_seconds is None:
            budget = SearchBudget(
                _LEAST_SEARCH_SECONDS, started + _ANSWER_SECONDS, started + _PROMPT_SECONDS
            )
        if snapshot.unseen:
            answer = ask_as_tenant(snapshot, kind, key)
        else:
            answer = ask(snapshot, kind, key, home=shoal_namespace, live=not paths, budget=budget)
    if output is Format.TABLE:
        show(as_text, answer)
    else:
        dump(output, to_builtins(answer))


def _subject(words: list[str]) -> tuple[str, str, list[str]]:
    """As kubectl reads it: KIND/NAME, KIND NAME or a pod's name. The rest are from `-f *.yaml`."""
    from shoal.offline.why.subjects import kind_named

    for index, word in enumerate(words):
        written, slash, name = word.partition("/")
        rest = words[:index] + words[index + 1 :]
        kind = kind_named(written)
        if kind and not slash and rest[index:]:
            name = rest.pop(index)
        if kind and name and not name.endswith((".yaml", ".yml", ".json")):
            return kind, name, rest
    if "/" in words[0] or kind_named(words[0]) in ("Pod", "PodGroup"):
        raise typer.BadParameter(
            f"write pod/NAME, podgroup/NAME or a workload such as raycluster/NAME, not {words[0]!r}"
        )
    return "Pod", words[0], words[1:]
