"""Finds fair share's usage history, in a cluster or among manifests."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from shoal.api.errors import ShoalError
from shoal.api.fair_share import ShareSettings
from shoal.api.kinds import CONFIG_MAPS
from shoal.api.usage_history import HISTORY_CONFIG_MAP, HISTORY_KEY, history_in
from shoal.kube.errors import ApiError
from shoal.offline.manifests import Manifest
from shoal.offline.snapshot import Snapshot

if TYPE_CHECKING:  # Reading files needs no HTTP client, which is slow to import.
    from shoal.kube.login import Session

_LEFT_OUT = "past usage is left out of fair shares"


async def add_live_history(session: "Session", home: str, snapshot: Snapshot) -> None:
    """It is read only if a profile uses it, so that no other cluster's users need the right."""
    rules = (spec.plugins.capacity_scheduling for spec in snapshot.profiles.values())
    if ShareSettings.of(rules).half_life:
        for config_map in await fetch_history(session, home, snapshot.warnings.append):
            _add(config_map, home, snapshot)


def add_given_history(manifests: Iterable[Manifest], namespace: str, snapshot: Snapshot) -> None:
    for manifest in manifests:
        if not manifest.decoded and manifest.group_kind == CONFIG_MAPS.group_kind:
            meta = manifest.body.get("metadata")
            if isinstance(meta, dict) and meta.get("name") == HISTORY_CONFIG_MAP:
                _add(manifest.body, str(meta.get("namespace", namespace)), snapshot)


async def fetch_history(
    session: "Session", home: str, warn: Callable[[str], None]
) -> list[dict[str, Any]]:
    """The ConfigMap, if there is one, with only what is read of it."""
    try:
        stored = await session.call("GET", CONFIG_MAPS.path_of(HISTORY_CONFIG_MAP, home))
    except ApiError as error:
        if error.status != 404:
            warn(f"{_LEFT_OUT}: {error.message}")
        return []
    kind = {"apiVersion": CONFIG_MAPS.api_version, "kind": CONFIG_MAPS.kind}
    data = {HISTORY_KEY: stored.get("data", {}).get(HISTORY_KEY, "")}
    return [kind | {"metadata": {"name": HISTORY_CONFIG_MAP, "namespace": home}, "data": data}]


def _add(config_map: dict[str, Any], namespace: str, snapshot: Snapshot) -> None:
    try:
        snapshot.histories[namespace] = history_in(config_map)
    except ShoalError as error:
        snapshot.warnings.append(f"{_LEFT_OUT}: {error}")
