"""The settings of the plugins that read real load."""

from enum import StrEnum
from typing import Annotated, ClassVar, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BeforeValidator, Field, GetPydanticSchema, field_validator, model_validator

from shoal.api.model import CelRule, Model
from shoal.api.prometheus import CREDENTIALS, SECRET, without_credentials
from shoal.api.readings import (
    DAY,
    FIVE_MINUTES,
    HOUR,
    RESOURCES,
    Measure,
    Resource,
    Source,
    SourceKind,
)
from shoal.api.weights import Mode, ResourceWeight, Switch

_UNITS = {"s": 1, "m": 60, "h": HOUR}

_URL_GOES_WITH_PROMETHEUS = CelRule(
    "(has(self.url) && self.url != '') == (has(self.source) && self.source == 'Prometheus')",
    "url is required with source Prometheus, and allowed with no other",
)
# A stored URL passes, or its profile could take neither an edit nor a status.
_NO_NEW_CREDENTIALS = CelRule(
    f"!has(self.url) || !self.url.matches(r'{CREDENTIALS}') || "
    "(oldSelf.hasValue() && has(oldSelf.value().url) && oldSelf.value().url == self.url)",
    f"url must carry no credentials, since others can read it: put them in the Secret {SECRET}",
    sees_old=True,
)
_ANNOTATIONS_ARE_AVERAGES = CelRule(
    "!has(self.source) || self.source != 'NodeAnnotations' || ((!has(self.aggregation) || "
    "self.aggregation == 'avg') && (!has(self.window) || duration(self.window) == duration('5m')))",
    "source NodeAnnotations has only the aggregation avg and the window 5m",
)
_WINDOW_IN_RANGE = CelRule(
    "!has(self.window) || duration(self.window) <= duration('24h')", "window must be at most 24h"
)

Threshold = Annotated[int, Field(ge=0, le=100)]


class Thresholds(Model):
    """A node whose load would pass one of these takes no pod, except a DaemonSet's."""

    cpu: Threshold = 0
    """Percent of allocatable, from 1 to 100. 0, the default, is none."""
    memory: Threshold = 0
    """Percent of allocatable, from 1 to 100. 0, the default, is none."""


class LoadWeights(Model):
    """How much each resource counts in the score."""

    cpu: ResourceWeight = 1
    """From 1 to 100. Default: 1."""
    memory: ResourceWeight = 1
    """From 1 to 100. Default: 1."""


def _for_each_resource(level: object) -> object:
    if isinstance(level, dict | Thresholds):
        return level
    if type(level) is not int or not 1 <= level <= 100:
        raise ValueError("must be a percent from 1 to 100, or one each, as in {cpu: 80}")
    return dict.fromkeys(RESOURCES, level)


def _number_or_object(_core_schema: object, _handler: object) -> dict[str, object]:
    """A CRD has no unions. A field with no type takes a number or an object, and checks each."""
    return {
        "x-kubernetes-preserve-unknown-fields": True,
        "minimum": 1,
        "maximum": 100,
        "properties": Thresholds.model_json_schema()["properties"],
    }


LoadLevel = Annotated[
    Thresholds,
    BeforeValidator(_for_each_resource),
    GetPydanticSchema(get_pydantic_json_schema=_number_or_object),
]


class Rebalance(Model):
    """Moves pods off nodes that stay hot. It needs a weight above 0."""

    mode: Mode = Mode.DISABLED
    """Disabled (the default), Report (Events only) or Enforce (evictions)."""
    high: LoadLevel = Thresholds(cpu=80, memory=80)
    """A node above this is hot: one percent, or one each for cpu and memory. Default: 80."""
    low: LoadLevel = Thresholds()
    """A pod moves only to a node at or under this. Default: three quarters of high."""
    after_seconds: int = Field(default=60, ge=0, le=DAY)
    """For how long a node's readings must have been above high. Default: 60."""

    def band(self, resource: Resource) -> tuple[float, int]:
        """Low and high, in percent. 0 is none."""
        high: int = getattr(self.high, resource)
        return getattr(self.low, resource) or high * 0.75, high

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if self.high == Thresholds():
            raise ValueError("high must give a percent for cpu or memory")
        for resource in RESOURCES:
            low, high = self.band(resource)
            if high and low >= high:
                raise ValueError(f"low must be under high, but {resource} has {low} and {high}")
        return self


class Aggregation(StrEnum):
    AVERAGE = "avg"
    P50 = "p50"
    P90 = "p90"
    P95 = "p95"
    P99 = "p99"


class ReadsLoad(Model):
    rules: ClassVar[tuple[CelRule, ...]] = (_URL_GOES_WITH_PROMETHEUS, _NO_NEW_CREDENTIALS)

    weight: Switch = 0
    source: SourceKind = SourceKind.METRICS_API
    """Where readings come from: MetricsAPI (the default), Prometheus or NodeAnnotations."""
    url: str = Field(default="", pattern=r"^(https?://[^\s]+)?$", max_length=2048)
    """The address of Prometheus, such as http://prometheus.monitoring:9090. Credentials go in
    the Secret shoal-prometheus."""
    time_zone: str = Field(default="UTC", min_length=1, max_length=64)
    """The zone that NodeAnnotations' times are in, such as Asia/Shanghai. Default: UTC."""
    thresholds: Thresholds = Thresholds()

    @property
    def origin(self) -> Source:
        annotated = self.source is SourceKind.NODE_ANNOTATIONS
        return Source(self.source, self.time_zone if annotated else self.url)

    @field_validator("url")
    @classmethod
    def _drop_credentials(cls, url: str) -> str:
        return without_credentials(url)

    @field_validator("time_zone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is no time zone; name one like Asia/Shanghai") from None
        return name

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if bool(self.url) != (self.source is SourceKind.PROMETHEUS):
            raise ValueError(_URL_GOES_WITH_PROMETHEUS.message)
        return self


class LoadAwareArgs(ReadsLoad):
    """Prefers nodes that are really idle, and bars those that are hot. Default weight: 0."""

    rules = (*ReadsLoad.rules, _ANNOTATIONS_ARE_AVERAGES, _WINDOW_IN_RANGE)

    resource_weights: LoadWeights = LoadWeights()
    aggregation: Aggregation = Aggregation.AVERAGE
    """How the readings in the window become one: avg (the default), p50, p90, p95 or p99."""
    window: str = Field(default="5m", pattern=r"^[1-9][0-9]{0,4}[smh]$", max_length=6)
    """How far back readings count, such as 30s, 5m or 1h, up to 24h. Default: 5m."""
    rebalance: Rebalance = Rebalance()

    @property
    def rebalances(self) -> bool:
        return bool(self.weight) and self.rebalance.mode is not Mode.DISABLED

    def measure(self, resource: Resource) -> Measure:
        return Measure(resource, self.aggregation, int(self.window[:-1]) * _UNITS[self.window[-1]])

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        measure = self.measure("cpu")
        if measure.window > DAY:
            raise ValueError(_WINDOW_IN_RANGE.message)
        if self.source is SourceKind.NODE_ANNOTATIONS and measure[1:] != ("avg", FIVE_MINUTES):
            raise ValueError(_ANNOTATIONS_ARE_AVERAGES.message)
        return self


class SafeBalanceArgs(ReadsLoad):
    """Prefers nodes that have been idle for long: by their 5-minute average, and their 1-hour and
    1-day peaks. Thresholds apply to the first two. Default weight: 0; 20 is usual."""
