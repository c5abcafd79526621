"""`shoal plan`."""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shoal.api.home import DEFAULT_HOME
from shoal.cli import options, sources
from shoal.cli.output import FOUND, Format, dump, progress, show, tell

if TYPE_CHECKING:
    from shoal.kube.login import Session
    from shoal.offline.planning import Forecast

_FINDINGS = ("evictions", "waiting", "gangs", "reclaimable", "namespaces", "scaling")


class PlanFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    MARKDOWN = "markdown"


def plan(
    files: sources.Files = None,
    more_files: sources.MoreFiles = None,
    *,
    drain: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE,...", help="Cordon these nodes and evict their pods."),
    ] = None,
    delete: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND/NAME,...", help="Delete these objects and what they own."),
    ] = None,
    snapshot: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Plan against this dump, not the live cluster."),
    ] = None,
    save_snapshot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the live cluster for --snapshot. Needs no -f."),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FINDING,...",
            help=f"Exit with 1 if the change causes these: {', '.join(_FINDINGS)}.",
        ),
    ] = None,
    prune_quotas: Annotated[
        bool,
        typer.Option("--prune-quotas", help="Take the quotas that -f leaves out to be deleted."),
    ] = False,
    output: Annotated[
        PlanFormat, typer.Option("--output", "-o", help="How to print the result.")
    ] = PlanFormat.TABLE,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="For the objects that name none."),
    ] = None,
    kubeconfig: sources.Kubeconfig = None,
    context: sources.ContextOption = None,
    shoal_namespace: sources.ShoalNamespace = DEFAULT_HOME,
) -> None:
    """Show which pods a change would start, leave waiting or evict, and what it does to quotas.

    It also names the gangs that would break. The exit code is 1 if it makes a quota invalid.
    """
    paths, findings = (
        sources.paths_given(files, more_files),
        options.chosen(fail_on or [], _FINDINGS, "--fail-on"),
    )
    drain, delete = options.names(drain or [], "--drain"), options.names(delete or [], "--delete")
    changes_something = paths or drain or delete
    if not paths and prune_quotas:
        raise typer.BadParameter("--prune-quotas needs the quotas to keep: give the change with -f")
    if not changes_something and (findings or not save_snapshot):
        raise typer.BadParameter("give the change with -f, --drain or --delete")
    if snapshot and save_snapshot:
        raise typer.BadParameter("give --snapshot or --save-snapshot, not both")
    if "-" in paths and "-" in (snapshot or ()):
        raise typer.BadParameter("only one of -f and --snapshot can read standard input")

    sources.collect_rarely()
    from shoal.cli.plan_report import as_data, as_markdown, as_text
    from shoal.offline.manifests import read_manifests
    from shoal.offline.planning import forecast

    left_out: list[str] = []

    def warn(line: str) -> None:
        sources.warn(line)
        left_out.append(line)

    changes = read_manifests(paths, warn, required=True) if paths else []
    if save_snapshot:
        _save(save_snapshot, kubeconfig, context, shoal_namespace)
        if not changes_something:
            return
    if snapshot:
        namespace = namespace or "default"
        cluster = sources.read_files(snapshot, namespace)
    else:
        namespace = namespace or sources.context_namespace(kubeconfig, context)
        cluster = sources.read_live(kubeconfig, context, workloads=True, home=shoal_namespace)
    with progress("Planning"), redirect_stdout(sys.stderr):  # An extension may print.
        result = forecast(
            cluster,
            changes,
            namespace=namespace,
            home=shoal_namespace,
            warn=warn,
            prune=prune_quotas,
            drain=[name.removeprefix("node/") for name in drain],
            delete=delete,
        )
    result = result._replace(notes=left_out + result.notes)  # A pull request shows only the result.
    if output is PlanFormat.TABLE:
        show(as_text, result)
    elif output is PlanFormat.MARKDOWN:
        show(as_markdown, result)
    else:
        dump(Format(output), as_data(result))
    if found := _failures(result, findings):
        tell(f"failed on {' and '.join(found)}")
        raise typer.Exit(FOUND)


def _failures(result: "Forecast", findings: list[str]) -> list[str]:
    """Those of the findings that the change causes. An invalid quota always counts."""
    from shoal.api.prose import listed
    from shoal.offline.gang_forecast import GangFate
    from shoal.offline.quota_changes import NamespaceFate

    caused = {"evictions": bool(result.evicted), "waiting": bool(result.waiting)}
    caused["gangs"] = any(gang.fate is not GangFate.RECOVERS for gang in result.gangs or ())
    invalid = []
    if quotas := result.quotas:
        caused |= {
            "reclaimable": bool(quotas.reclaimable),
            "namespaces": any(n.reason != NamespaceFate.CHANGES_QUOTA for n in quotas.namespaces),
            "scaling": any(change.is_scaled_down for change in quotas.changed),
        }
        if keys := quotas.invalid_keys:
            invalid = [f"invalid quotas ({listed(keys)})"]
    return invalid + [name for name in findings if caused.get(name)]


def _save(file: Path, kubeconfig: Path | None, context: str | None, home: str) -> None:
    from shoal.offline.saving import dump_cluster, save

    async def save_from(session: "Session") -> int:
        with progress("Saving the cluster"):
            objects = await dump_cluster(session, home, sources.warn)
            save(objects, file)
        return len(objects)

    count = sources.with_session(kubeconfig, context, save_from)
    tell(f"saved {count:,} objects in {file}")
