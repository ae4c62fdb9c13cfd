"""What a workflow asked for in one call. It is plain data, so that a delegation can cross continue-as-new."""

from pydantic import Field

from ...journal.entries import TaskOrigin
from ...journal.model import JsonModel, Moment, timestamp
from ...protocol.dialects.fields import present
from ...protocol.parts import EXTENSION, Json


class CallOptions(JsonModel):
    """The first message and the options of one call, as `RemoteAgent.call` documents them. Durations are in seconds."""

    content: Json
    metadata: Json = Field(default_factory=dict)
    accepted_output_modes: list[str] = Field(default_factory=list)
    skill: str | None = None
    context_id: str | None = None
    proposed_context_id: str | None = None
    reference_task_ids: list[str] = Field(default_factory=list)
    max_attempts: int
    expires: Moment | None = None
    idempotent: bool = False
    assignee: str | None = None
    relay: bool = False
    stale_after: float | None = None
    lease: float | None = None
    fallback: list[str] = Field(default_factory=list)
    """Those that have not had the work yet."""
    candidates: list[str] = Field(default_factory=list)
    """Remotes with the skill or tag that was asked for."""

    def request_metadata(self, origin: TaskOrigin | None) -> Json:
        """Of the workflow's own task, only the deadline, the priority and the hop count go along."""
        hops = origin.hops if origin else 0
        metadata = self.metadata | {EXTENSION: {"hops": hops + 1} | present(skill=self.skill)}
        deadline = min(filter(None, (self.expires, origin.deadline if origin else None)), default=None)
        if deadline:
            metadata["deadline"] = timestamp(deadline)
        if origin and origin.priority:
            metadata["priority"] = origin.priority
        return metadata
