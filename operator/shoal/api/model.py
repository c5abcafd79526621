"""What the models of all custom resources share. Their docstrings become `kubectl explain` text."""

import ast
import inspect
import sys
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DOMAIN = rf"{LABEL}(\.{LABEL})*"
QUALIFIED_NAME = rf"^({DOMAIN}/)?{NAME}$"

QualifiedName = Annotated[str, Field(pattern=QUALIFIED_NAME, max_length=317)]
"""The form of a label key, and of a resource's name."""


@dataclass(frozen=True)
class CelRule:
    """A CEL rule, which the API server checks when the object is applied."""

    expression: str
    message: str
    sees_old: bool = False
    """The expression may read `oldSelf`, which has no value when the object is new."""


class Model(BaseModel):
    """Immutable, snake_case in Python and camelCase in YAML."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,  # A process validates few of the models, and each build delays its start.
    )

    rules: ClassVar[tuple[CelRule, ...]] = ()

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> dict[str, Any]:
        schema: dict[str, Any] = handler(core_schema)
        own = handler.resolve_ref_schema(schema)
        described = _field_docstrings(cls)
        for name, field in cls.model_fields.items():
            if name in described and field.alias in own["properties"]:
                own["properties"][field.alias].setdefault("description", described[name])
        if cls.rules:
            own["x-kubernetes-validations"] = [
                {"rule": rule.expression, "message": rule.message}
                | ({"optionalOldSelf": True} if rule.sees_old else {})
                for rule in cls.rules
            ]
        return schema


def _field_docstrings(model: type[Model]) -> dict[str, str]:
    """Pydantic's `use_attribute_docstrings` would parse the source at every start."""
    found = {}
    for base in reversed(model.__mro__[: model.__mro__.index(Model)]):
        for statements in pairwise(_class_bodies(base.__module__).get(base.__name__, ())):
            match statements:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = text
    return found


@cache
def _class_bodies(module: str) -> dict[str, list[ast.stmt]]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node.body for node in tree.body if isinstance(node, ast.ClassDef)}


class StatusCondition(Model):
    """One aspect of the object's state."""

    type: str
    """The aspect, such as Ready."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause, as one word for programs."""
    message: str = ""
    """The cause, for people."""
    observed_generation: int | None = None
    """The generation of the object that this condition describes."""
    last_transition_time: str | None = Field(
        default=None, json_schema_extra={"format": "date-time"}
    )
    """When the status last changed."""


class Status(Model):
    """What Shoal has observed."""

    observed_generation: int | None = None
    """The generation of the object that this status describes."""
    conditions: tuple[StatusCondition, ...] = Field(
        default=(),
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """The object's state, one aspect in each."""


def describe(error: ValidationError, *, root: str) -> str:
    """One line that names each wrong field under `root`, and what is wrong with it."""
    problems = error.errors()
    # A list whose only item is wrong is also reported as too short.
    parents = {problem["loc"][:end] for problem in problems for end in range(len(problem["loc"]))}
    return "; ".join(
        f"{'.'.join([root, *map(str, problem['loc'])])}: "
        + (
            "unknown field"
            if problem["type"] == "extra_forbidden"
            else problem["msg"].removeprefix("Value error, ")
        )
        for problem in problems
        if problem["type"] != "too_short" or problem["loc"] not in parents
    )
