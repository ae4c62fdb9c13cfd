"""Agents that give back a large input."""

from typing import Any

from a2a.types import Message
from temporalio import workflow

from a2a_temporal import agent, current_task

from .echo import Echo

__all__ = ["AnyValue", "Echo", "WholeMessage"]


@agent(name="any")
@workflow.defn
class AnyValue:
    @workflow.run
    async def run(self, value: Any) -> Any:
        return value


@agent(name="message")
@workflow.defn
class WholeMessage:
    @workflow.run
    async def run(self, message: Message) -> None:
        current_task().add_artifact(list(message.parts))
