"""Asks the server whether the user may install each object of Shoal's manifests."""

import asyncio
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from shoal.api.core import JsonObject
from shoal.api.home import DEFAULT_HOME
from shoal.api.kinds import Kind
from shoal.api.prose import counted, listed
from shoal.controllers.access import Permission, missing_permissions
from shoal.kube.errors import ApiError, explain
from shoal.kube.login import Session
from shoal.offline.yaml_stream import parse_yaml
from shoal.preflight.finding import PreflightFinding, Severity
from shoal.sandbox import shipped

CHECK = "rights"

_EVERYTHING = Permission("*", Kind("*/*", "*", "*"))
_MOST_NAMED = 8
_AS_INSTALLER = (
    "Install as a cluster admin. If someone else or a GitOps tool installs Shoal, run this check "
    "with that identity's --context."
)

_Kinds = dict[tuple[str, str], Kind]
"""By the apiVersion and the kind's name."""


async def check_rights(session: Session, home: str) -> list[PreflightFinding]:
    folder = shipped.manifests()
    objects = [*_objects_in(folder / "setup", home), *_objects_in(folder, home)]
    kinds: _Kinds = {}
    versions = {obj["apiVersion"] for obj in objects}
    for served in await asyncio.gather(*(_served(session, each) for each in versions)):
        kinds |= served
    findings = []
    if absent := sorted({_type(obj) for obj in objects} - kinds.keys()):
        names = listed([f"{kind} in {version}" for version, kind in absent], _MOST_NAMED)
        message = f"The server does not serve {names}, which Shoal installs."
        remedy = "Upgrade the cluster, or turn the API on with kube-apiserver's --runtime-config."
        findings.append(PreflightFinding(CHECK, Severity.BLOCKER, message, remedy))
    if await missing_permissions(session, [_EVERYTHING]):
        objects = [obj for obj in objects if _type(obj) in kinds]
        findings += await _lacking(session, objects, kinds)
    return findings


async def _lacking(
    session: Session, objects: list[JsonObject], kinds: _Kinds
) -> list[PreflightFinding]:
    to_apply = (each for obj in objects for each in _to_apply(obj, kinds[_type(obj)]))
    if missing := await missing_permissions(session, dict.fromkeys(to_apply)):
        missing.sort(key=lambda each: each.verb != "create")
        message = f"You lack {counted(len(missing), 'right')} to install Shoal: {_named(missing)}."
        return [PreflightFinding(CHECK, Severity.BLOCKER, message, _AS_INSTALLER)]
    # RBAC lets a user grant only what they hold, unless they may `escalate` and `bind`.
    bound = {(o["roleRef"]["kind"], o["roleRef"]["name"]) for o in objects if "roleRef" in o}
    granted: dict[Permission, None] = {}
    for role in (obj for obj in objects if obj["kind"] in ("Role", "ClusterRole")):
        kind, name = kinds[_type(role)], role["metadata"]["name"]
        namespace = role["metadata"].get("namespace", "")
        waivers = [Permission("escalate", kind, namespace=namespace)]
        if (kind.kind, name) in bound:
            waivers.append(Permission("bind", kind, namespace=namespace, name=name))
        if await missing_permissions(session, waivers):
            granted |= dict.fromkeys(_granted_by(role))
    if missing := await missing_permissions(session, granted):
        message = (
            f"Shoal's roles grant {counted(len(missing), 'right')} that you do not hold, and you "
            f"may not escalate and bind roles: {_named(missing)}."
        )
        return [PreflightFinding(CHECK, Severity.BLOCKER, message, _AS_INSTALLER)]
    return []


def _objects_in(path: Path, home: str) -> Iterator[JsonObject]:
    """The objects of a YAML file, or of a folder's kustomization."""
    if path.is_dir():
        index = next(each for each in path.iterdir() if each.stem.lower() == "kustomization")
        for name in next(parse_yaml(index.read_text())).value["resources"]:
            yield from _objects_in(path / name, home)
        return
    for obj in filter(None, (each.value for each in parse_yaml(path.read_text()))):
        ours = {field: home for field, value in obj["metadata"].items() if value == DEFAULT_HOME}
        yield obj | {"metadata": obj["metadata"] | ours}


async def _served(session: Session, api_version: str) -> _Kinds:
    root = Kind(api_version, "", "").root
    try:
        resources = (await session.call("GET", root))["resources"]
    except ApiError as error:
        if error.status == 404:
            return {}
        raise explain(error, "get", root) from None
    return {
        (api_version, each["kind"]): Kind(api_version, each["kind"], each["name"])
        for each in resources
        if "/" not in each["name"]
    }


def _to_apply(obj: JsonObject, kind: Kind) -> Iterator[Permission]:
    name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace", "")
    yield Permission("create", kind, namespace=namespace)
    for verb in ("get", "patch"):
        yield Permission(verb, kind, namespace=namespace, name=name)


def _granted_by(role: JsonObject) -> Iterator[Permission]:
    namespace = role["metadata"].get("namespace", "")
    for rule in role.get("rules", ()):
        targets = rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
        for verb, group, resource, name in product(rule["verbs"], *targets):
            plural, _, subresource = resource.partition("/")
            yield Permission(verb, Kind(f"{group}/*", "", plural), subresource, namespace, name)


def _type(obj: JsonObject) -> tuple[str, str]:
    return obj["apiVersion"], obj["kind"]


def _named(permissions: list[Permission]) -> str:
    return listed(list(map(str, permissions)), _MOST_NAMED)
