"""Existing workflows and executors that are served as agents."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, PositiveInt, StringConstraints, field_validator

from .section import Name, Section

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Seconds = Annotated[float, Field(ge=1, le=365 * 86_400)]


class _Adopted(Section):
    """The keys that adopted workflows and executors share."""

    description: str | None = None
    """For the agent's card."""
    role: Name | None = None
    """Only callers with this role may start a task."""


class AdoptedWorkflow(_Adopted):
    """`[workflows.NAME]`: an existing workflow that is served as an agent."""

    type: _Name
    """The workflow type."""
    task_queue: _Name
    """The queue that its worker polls."""
    input_schema: dict[str, Any] | None = None
    """A JSON Schema, as a table or as JSON text."""
    arguments: list[_Name] | None = None
    """Fields of the input to pass as separate arguments, in order. Absent: the whole input is the one argument."""
    signal: _Name | None = None
    """The signal that receives the caller's follow-up messages. Without it, they are refused."""
    version: str = "1.0.0"
    """For the agent's card."""

    @field_validator("input_schema", mode="before")
    @classmethod
    def _read_json(cls, schema: Any) -> Any:
        try:
            return json.loads(schema) if isinstance(schema, str) else schema
        except ValueError as error:
            raise ValueError(f"give the schema itself, as a table or as JSON text ({error})") from None

    @field_validator("input_schema")
    @classmethod
    def _check_schema(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        if schema is None:
            return None
        # Slow to import, and most processes have no schema to check.
        from jsonschema import SchemaError
        from jsonschema.validators import validator_for
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        try:
            validator_for(schema).check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"not a JSON Schema at {error.json_path}: {error.message}") from None
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
        for reference in _references(schema):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                raise ValueError(f"$ref '{reference}' names nothing in this schema, and no other is fetched") from None
        return schema


class AdoptedExecutor(_Adopted):
    """`[executors.NAME]`: an existing A2A executor that is served as an agent."""

    executor: _Name
    """`module:name` of an `AgentExecutor`, of its class, or of a function that makes one."""
    card: _Name | None = None
    """`module:name` of its `AgentCard`, or of a function that makes one."""
    idempotent: bool = False
    """A turn that a crash cut short is safe to run again."""
    max_attempts: PositiveInt = 3
    """Tries of an idempotent turn before an operator is asked to decide."""
    turn_timeout: _Seconds = 3_600
    """Seconds that a turn may take."""
    heartbeat_timeout: _Seconds = 15
    """Seconds of silence after which the worker counts as lost."""
    resume_by_context: bool = False
    """Whether a message with a context id and no task id answers the caller's one waiting task there."""


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get("$ref"), str):
        yield schema["$ref"]
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from _references(child)
