"""Arguments and results of the activities that look at a caller's earlier tasks, and of the proxy that uses them."""

from ..journal.callers import Caller
from ..journal.fold import Task
from ..journal.model import JsonModel, Moment
from ..protocol.parts import Json


class EarlierTasksInput(JsonModel):
    """Selects the latest tasks that one caller started with one agent in one context."""

    agent: str
    caller: Caller
    context_id: str
    before: Moment
    limit: int

    @classmethod
    def preceding(cls, task: Task, limit: int) -> "EarlierTasksInput":
        origin = task.origin
        return cls(
            agent=origin.agent, caller=origin.caller, context_id=origin.context_id, before=task.created, limit=limit
        )


class ProxyInput(JsonModel):
    """The workflow's argument. The message is not repeated here: it is in the journal."""

    in_conversation: bool = False
    """The caller named a context, which earlier tasks may share."""
    detached: Json | None = None
    """The delegation that the previous run left."""


class RemoteIdsInput(JsonModel):
    """Asks for the remote's ids of the context, and of the tasks that a message refers to."""

    earlier: EarlierTasksInput
    in_conversation: bool
    references: list[str]


class RemoteIds(JsonModel):
    """The remote's own ids for what the caller knows by ours."""

    context_id: str | None = None
    references: list[str]
