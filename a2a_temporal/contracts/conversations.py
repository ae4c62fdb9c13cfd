"""Arguments and results of the activities that look at a caller's earlier tasks, and of the proxy that uses them."""

from ..journal.callers import Caller
from ..journal.model import JsonModel, Moment
from ..protocol.parts import Json


class EarlierTasksInput(JsonModel):
    agent: str
    caller: Caller
    context_id: str
    before: Moment
    limit: int


class ProxyInput(JsonModel):
    """The workflow's argument. The message is not repeated here: it is in the journal."""

    in_conversation: bool = False
    """The caller named a context, which earlier tasks may share."""
    detached: Json | None = None
    """The delegation that the previous run left."""


class RemoteIdsInput(JsonModel):
    earlier: EarlierTasksInput
    in_conversation: bool
    references: list[str]


class RemoteIds(JsonModel):
    """The remote's own ids for what the caller knows by ours."""

    context_id: str | None = None
    references: list[str]
