"""A task as its search attributes show it. They are never encoded, so they can be read when its history cannot."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from temporalio.client import WorkflowExecution, WorkflowExecutionStatus

from ..contracts.conversations import Context
from ..contracts.search_attributes import KEYWORDS, STATE, UPDATED
from ..journal.callers import OPERATORS, Caller
from ..journal.model import to_millisecond
from ..journal.search import Facet, keyword
from ..protocol.states import ENDINGS, WAITING, State

_CLOSED_AS = {WorkflowExecutionStatus.COMPLETED: State.COMPLETED, WorkflowExecutionStatus.CANCELED: State.CANCELED}


@dataclass(frozen=True)
class IndexedTask:
    """A task's state and its keywords. The methods are the rules of `journal.access`, applied to digests."""

    id: str
    state: State
    updated: datetime
    keywords: frozenset[str]

    @classmethod
    def of(cls, execution: WorkflowExecution) -> "IndexedTask":
        attributes = execution.typed_search_attributes
        # A newer version may have a state that this one does not know.
        state = next((state for state in State if state == attributes.get(STATE)), State.WORKING)
        updated = attributes.get(UPDATED) or execution.start_time
        if execution.status and execution.status != WorkflowExecutionStatus.RUNNING and state not in ENDINGS:
            # A run that was closed from outside could not update its attributes.
            state = _CLOSED_AS.get(execution.status, State.FAILED)
            updated = execution.close_time or updated
        return cls(execution.id, state, to_millisecond(updated), frozenset(attributes.get(KEYWORDS) or ()))

    @property
    def ended(self) -> bool:
        return self.state in ENDINGS

    def has(self, facet: Facet, *values: str) -> bool:
        return any(keyword(facet, value) in self.keywords for value in values)

    def agent_among(self, agents: Iterable[str]) -> str | None:
        """A run with no keywords could be any agent's. Only a trusted caller may read it."""
        return next((agent for agent in agents if self.has("agent", agent) or not self.keywords), None)

    def owned_by(self, caller: Caller) -> bool:
        return self._same_tenant(caller) and self.has("owner", caller.name)

    def is_in(self, context: Context) -> bool:
        owned = self.has("tenant", context.caller.tenant) and self.has("owner", context.caller.name)
        return owned and self.has("agent", context.agent) and self.has("context", context.context_id)

    def operated_by(self, caller: Caller) -> bool:
        return self._same_tenant(caller) and caller.holds(OPERATORS)

    def readable_by(self, caller: Caller) -> bool:
        answered = self._same_tenant(caller) and self.has("reader", caller.name)
        return self.owned_by(caller) or self.operated_by(caller) or self.waits_for(caller) or answered

    def waits_for(self, caller: Caller) -> bool:
        if self.state not in WAITING or not self._same_tenant(caller):
            return False
        assigned = self.has("asks-role", *caller.roles) and not self.owned_by(caller)
        return caller.trusted or self.has("asks-caller", caller.name) or assigned

    def _same_tenant(self, caller: Caller) -> bool:
        return caller.trusted or self.has("tenant", caller.tenant)
