"""Plays the API server's part around the pure engine, with the manifests of `tests.objects`.

Time stands still unless it is advanced, so the queue's sweep cannot hide a missing wake-up.
An object is named by its manifest, or as "name", "namespace/name" or either with `kind=`.
"""

import copy
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple

import msgspec

from shoal.api.core import Pod
from shoal.api.kinds import STRUCTS
from shoal.api.owners import GROUP_KINDS
from shoal.api.profile import parse_profile
from shoal.engine.engine import Engine
from shoal.engine.plugins.registry import load_profile
from shoal.offline.api_server import SimulatedApiServer
from tests.objects import profile

_PROFILE = "SchedulerProfile"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_PLANS = 2000
_GROUP_KINDS = {kind.group_kind: kind.struct for kind in GROUP_KINDS}
_STRUCTS = STRUCTS | {struct.__name__: struct for struct in _GROUP_KINDS.values()}


class Waiting(NamedTuple):
    reason: str
    message: str


class World(SimulatedApiServer):
    """Has a profile named `shoal` with the given spec. Nothing is scheduled until `settle`."""

    def __init__(self, *objects, parallelism=1, **profile_spec):
        self.now = 0.0
        self.objects = {kind: {} for kind in (*_STRUCTS, _PROFILE)}
        """The stored manifests, by kind and key."""
        self.plans = []
        self.evicted = []
        """The victims' names, in order."""
        self.refused = set()
        """The names of pods whose binds fail."""
        self.engine = Engine(parallelism)
        self._parallelism = parallelism
        self._serial = count(1)
        self.add(profile(**profile_spec), *objects)

    # What users and controllers do

    def add(self, *objects):
        """Creates objects. Only a profile may be added over one of the same name."""
        for manifest in _flat(objects):
            kind, key = _kind_of(manifest), key_of(manifest)
            assert kind == _PROFILE or key not in self.objects[kind], f"{kind} {key} exists"
            stored, serial = clone(manifest), next(self._serial)
            stored["metadata"].setdefault("uid", f"uid-{serial}")
            stored["metadata"].setdefault("creationTimestamp", self._timestamp(serial))
            if kind == "Pod":
                _merge_label_keys(stored)
            self._store(stored)
        return self

    def update(self, *objects):
        """Replaces objects. Each keeps its UID and age, and a pod its node and status."""
        for manifest in _flat(objects):
            old, new = self.get(manifest), clone(manifest)
            for field in old["metadata"].keys() & {"uid", "creationTimestamp", "deletionTimestamp"}:
                new["metadata"].setdefault(field, old["metadata"][field])
            if new["kind"] == "Pod":
                new.setdefault("status", old.get("status", {}))
                new["spec"].setdefault("nodeName", old["spec"].get("nodeName", ""))
            self._store(new)
        return self

    def patch(self, target, kind=None, **changes):
        """A JSON merge patch, such as `patch("web", status={"phase": "Failed"})`."""
        self._store(_merged(self.get(target, kind), changes))
        return self

    def delete(self, *targets, kind=None):
        for target in _flat(targets):
            stored = self.get(target, kind)
            del self.objects[_kind_of(stored)][key_of(stored)]
            if stored["kind"] == _PROFILE:
                self._load_profiles()
            else:
                self.engine.remove(_STRUCTS[_kind_of(stored)], key_of(stored))
        return self

    def terminate(self, name):
        """Begins a pod's graceful deletion. `delete` ends it."""
        return self.patch(name, "Pod", metadata={"deletionTimestamp": self._timestamp()})

    # What the scheduler does

    def settle(self, *, linger=False):
        """Plans until there is no work. With `linger`, victims stay terminating until deleted."""
        for _ in range(_MOST_PLANS):
            if not self.engine.has_work(self.now):
                return self
            self.carry_out(self.plan(), linger=linger)
        raise AssertionError("the engine never comes to rest")

    def plan(self):
        """One batch, of which the API server hears nothing until `carry_out`."""
        self.plans.append(self.engine.plan(self.now))
        return self.plans[-1]

    def bind(self, placement):
        if placement.pod.metadata.name in self.refused:
            self.engine.forget(placement.pod, self.now)
        else:
            super().bind(placement)

    def evict(self, eviction, *, linger=False):
        if found := super().evict(eviction, linger=linger):
            self.evicted.append(eviction.victim.metadata.name)
        return found

    def advance(self, seconds, *, linger=False):
        """Lets time pass, and settles whenever something falls due."""
        end = self.now + seconds
        for _ in range(_MOST_PLANS):
            self.settle(linger=linger)
            if self.now >= end:
                return self
            self.now = max(self.now, min(self.engine.next_due(), end))
        raise AssertionError("something is for ever due")

    def restart(self):
        """A new engine that knows only the stored objects. It has not planned yet."""
        self.engine = Engine(self._parallelism)
        self._load_profiles()
        for kind, struct in _STRUCTS.items():
            for stored in self.objects[kind].values():
                self.engine.observe(msgspec.convert(stored, struct))
        return self

    # What users see

    def get(self, target, kind=None):
        """The stored manifest. Change it only through `update` or `patch`."""
        if isinstance(target, dict):
            return self.objects[_kind_of(target)][key_of(target)]
        found = [
            self.objects[each][key]
            for each in ([kind] if kind else self.objects)
            for key in (target, f"default/{target}")
            if key in self.objects[each]
        ]
        assert len(found) == 1, f"{len(found)} objects are named {target}"
        return found[0]

    @property
    def pods(self):
        return list(self.objects["Pod"].values())

    def node_of(self, name):
        return self.get(name, "Pod")["spec"].get("nodeName") or None

    def hosts(self, app):
        """The node of each bound pod with this `app` label, sorted."""
        own = [pod for pod in self.pods if pod["metadata"].get("labels", {}).get("app") == app]
        return sorted(filter(None, map(self.node_of, own)))

    def waiting(self, name):
        """The reason and message of PodScheduled=False, or None."""
        for condition in self.get(name, "Pod").get("status", {}).get("conditions", ()):
            if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
                return Waiting(condition["reason"], condition["message"])
        return None

    def nominated(self, name):
        return self.get(name, "Pod").get("status", {}).get("nominatedNodeName") or None

    # How the simulated API server reaches the stored manifests

    def read_pod(self, key):
        stored = self.objects["Pod"].get(key)
        return stored and msgspec.convert(stored, Pod)

    def write_pod(self, pod):
        """Patches only what changed, since a manifest has fields that a `Pod` lacks."""
        old, new = (clone(each) for each in (self.read_pod(pod.key), pod))
        self._store(_merged(self.objects["Pod"][pod.key], _changes(old, new)))

    def delete_pod(self, key):
        self.delete(key, kind="Pod")

    def _store(self, stored):
        kind = _kind_of(stored)
        self.objects[kind][key_of(stored)] = stored
        if kind == _PROFILE:
            self._load_profiles()
        else:
            self.engine.observe(msgspec.convert(stored, _STRUCTS[kind]))

    def _load_profiles(self):
        specs = {name: stored["spec"] for name, stored in self.objects[_PROFILE].items()}
        self.engine.set_profiles(
            {name: load_profile(name, parse_profile(name, spec)) for name, spec in specs.items()}
        )

    def _timestamp(self, serial=0):
        moment = _EPOCH + timedelta(seconds=self.now, microseconds=serial)
        return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def key_of(manifest):
    meta = manifest["metadata"]
    return f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else meta["name"]


def _kind_of(manifest):
    """Other projects have kinds named Job and PodGroup too, which go by their structs' names."""
    group = manifest.get("apiVersion", "").rpartition("/")[0]
    struct = _GROUP_KINDS.get((group, manifest["kind"]))
    return struct.__name__ if struct else manifest["kind"]


def clone(manifest):
    """Unlike `copy.deepcopy`, it leaves no two parts of the manifest shared."""
    return msgspec.json.decode(msgspec.json.encode(manifest))


def _merge_label_keys(pod):
    """As the API server does when it creates a pod."""
    affinity = pod["spec"].get("affinity", {})
    for side in affinity.keys() & {"podAffinity", "podAntiAffinity"}:
        entries = [entry for listed in affinity[side].values() for entry in listed]
        for term in (entry.get("podAffinityTerm", entry) for entry in entries):
            labels = pod["metadata"].get("labels", {})
            added = [
                {"key": key, "operator": operator, "values": [labels[key]]}
                for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
                for key in term.get(field, ())
                if key in labels
            ]
            if added and "labelSelector" in term:
                rules = [*term["labelSelector"].get("matchExpressions", ()), *added]
                term["labelSelector"] = term["labelSelector"] | {"matchExpressions": rules}


def _flat(items):
    for item in items:
        if isinstance(item, dict | str):
            yield item
        else:
            yield from _flat(item)


def _merged(old, changes):
    if not isinstance(changes, dict):
        return copy.deepcopy(changes)
    new = dict(old) if isinstance(old, dict) else {}
    for key, value in changes.items():
        if value is None:
            new.pop(key, None)
        else:
            new[key] = _merged(new.get(key), value)
    return new


def _changes(old, new):
    """The merge patch from one struct's fields to another's. An empty field is an absent one."""
    if isinstance(new, list):
        return [_merged({}, _changes({}, item)) for item in new]
    if not isinstance(new, dict):
        return new or None
    return dict.fromkeys(old.keys() - new.keys()) | {
        key: _changes(old.get(key) or {}, value)
        for key, value in new.items()
        if value != old.get(key)
    }
