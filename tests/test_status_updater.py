import asyncio
import json
from types import SimpleNamespace

import msgspec
import pytest

from shoal.api.core import Pod
from shoal.kube.clock import micro_timestamp
from shoal.kube.writer import Priority
from shoal.scheduler.events import MAX_WAITING_SCHEDULED
from shoal.scheduler.status_updater import StatusUpdater
from tests.objects import pod


class Recorder:
    """Stands where the writer does, and keeps what it is given."""

    def __init__(self):
        self.patches, self.events = [], []

    def submit(self, priority, method, path, body, done, content_type=""):
        request = SimpleNamespace(method=method, body=json.loads(body or "{}"), done=done)
        (self.events if priority is Priority.EVENT else self.patches).append(request)

    def accept(self, index, name="web"):
        request = self.patches[index]
        version = str(int(request.body["metadata"]["resourceVersion"]) + 1)
        request.done(200, msgspec.json.encode(waiting(name, version, request.body["status"])))

    def messages(self):
        return [each.body["status"]["conditions"][0]["message"] for each in self.patches]


def waiting(name="web", version="9", status=None):
    made = pod(name) | {"status": status or {}}
    made["metadata"] |= {"uid": f"uid-{name}", "resourceVersion": version}
    return msgspec.convert(made, Pod)


@pytest.fixture
def writer():
    return Recorder()


@pytest.fixture
def updater(writer):
    return StatusUpdater(writer, "test")


def test_an_unchanged_condition_is_not_written_even_if_the_watch_lags(writer, updater):
    updater.waiting(waiting(), "Unschedulable", "full")
    writer.accept(0)
    updater.waiting(waiting(), "Unschedulable", "full")
    shown = waiting("other", status=writer.patches[0].body["status"])
    updater.waiting(shown, "Unschedulable", "full")
    assert writer.messages() == ["full"]
    assert [event.body["reason"] for event in writer.events] == ["FailedScheduling"]


def test_only_the_latest_message_follows_and_it_keeps_the_transition_time(writer, updater):
    for message in ("first", "second", "third"):
        updater.waiting(waiting(), "Unschedulable", message)
    writer.accept(0)
    assert writer.messages() == ["first", "third"]
    first, last = (each.body for each in writer.patches)
    assert last["metadata"] == {"uid": "uid-web", "resourceVersion": "10"}
    assert "lastTransitionTime" in first["status"]["conditions"][0]
    assert "lastTransitionTime" not in last["status"]["conditions"][0]


def test_a_pod_that_is_forgotten_before_its_turn_is_not_written(writer, updater):
    for index in range(10):
        updater.waiting(waiting(f"p{index}"), "Unschedulable", str(index))
    updater.forget("default/p8")
    writer.accept(0, "p0")
    assert "".join(writer.messages()) == "012345679"


async def test_a_failed_patch_is_tried_again_on_a_fresh_read(writer, updater):
    updater.waiting(waiting(), "Unschedulable", "full")
    writer.patches[0].done(500, b"")
    while len(writer.patches) < 2:
        await asyncio.sleep(0.01)
    writer.patches[1].done(200, msgspec.json.encode({"items": [waiting(version="20")]}))
    assert [each.method for each in writer.patches] == ["PATCH", "GET", "PATCH"]
    assert writer.patches[2].body["metadata"]["resourceVersion"] == "20"


async def test_repeats_become_one_series_and_long_notes_are_cut(writer, updater):
    for _ in range(5):
        updater.event(waiting(), "Warning", "FailedScheduling", "Scheduling", "é" * 2000)
    while len(writer.events) < 2:
        await asyncio.sleep(0)
    created, updated = writer.events
    assert 1020 <= len(created.body["note"].encode()) <= 1024
    assert updated.body["series"]["count"] == 5


def test_a_flood_of_scheduled_events_is_cut_short_and_lets_a_warning_pass(writer, updater):
    for index in range(2 * MAX_WAITING_SCHEDULED):
        updater.scheduled(waiting(f"p{index}"), "n1")
    bound_by = micro_timestamp()
    updater.event(waiting(), "Warning", "FailedScheduling", "Scheduling", "full")
    for event in writer.events:  # Each answer appends the next.
        event.done(201, b"")
    assert writer.events.pop(8).body["note"] == "full"
    assert [event.body["note"] for event in writer.events] == [
        f"Successfully assigned default/p{index} to n1" for index in range(MAX_WAITING_SCHEDULED)
    ]
    assert writer.events[-1].body["eventTime"] <= bound_by

    updater.scheduled(waiting("later"), "n1")
    assert writer.events[-1].body["regarding"]["name"] == "later"


def test_nothing_is_remembered_of_a_scheduled_pod(writer, updater):
    updater.scheduled(waiting(), "n1")
    assert len(writer.events) == 1
    assert not updater._events._series
