"""The operations under their names in A2A 1.0, for every binding: parameters in, A2A 1.0 out."""

from dataclasses import dataclass
from typing import Any

from ...history.stream import EventBatches
from ...journal.callers import Caller
from ...protocol.cards import for_every_version
from ...protocol.dialects.fields import Fields
from ...protocol.errors import Cause, Refusal
from ...protocol.parts import Json
from ..bridge import Bridge
from ..cards.building import card_of, signed
from ..requests import SendMessage, SubscribeToTask
from ..tasks.handler import AgentHandler
from . import params as read

STREAMS = frozenset({"SendStreamingMessage", "SubscribeToTask"})


@dataclass(frozen=True, kw_only=True)
class OperationCall:
    bridge: Bridge
    handler: AgentHandler
    caller: Caller
    operation: str
    params: Fields
    base_url: str
    dialect: read.Dialect = "1.0"
    request_id: Any = None
    last_event_id: int | None = None

    async def result(self) -> Json:
        handler, caller, params = self.handler, self.caller, self.params
        match self.operation:
            case "SendMessage":
                return await handler.send(caller, self._message())
            case "GetTask":
                return await handler.get(caller, read.get_task(params))
            case "ListTasks":
                return await handler.list(caller, read.list_tasks(params))
            case "CancelTask":
                return await handler.cancel(caller, read.cancel_task(params))
            case "EscalateTask":
                return await handler.escalate(caller, read.escalate_task(params))
            case "CreateTaskPushNotificationConfig":
                return await handler.webhooks.create(caller, read.create_push_config(params, self.dialect))
            case "GetTaskPushNotificationConfig":
                return await handler.webhooks.get(caller, read.push_config_id(params))
            case "ListTaskPushNotificationConfigs":
                return await handler.webhooks.list(caller, read.push_config_id(params))
            case "DeleteTaskPushNotificationConfig":
                return await handler.webhooks.delete(caller, read.push_config_id(params))
            case "GetAgentCard":
                return await self._card(None)
            case "GetExtendedAgentCard":
                if self.bridge.authenticator.open:
                    raise Refusal(Cause.UNSUPPORTED_OPERATION, "This bridge has no callers, and so no extended card.")
                return await self._card(caller)
        raise Refusal(Cause.METHOD_NOT_FOUND, f"method: there is no {self.operation}.")

    async def updates(self) -> EventBatches:
        """Any refusal comes before the first update, so a binding that waits for that can send a plain error."""
        with self.bridge.limiter.stream(self.caller):
            if self.operation == "SendStreamingMessage":
                updates = await self.handler.stream(self.caller, self._message())
            else:
                request = SubscribeToTask(id=read.task_id(self.params), last_event_id=self.last_event_id)
                updates = await self.handler.subscribe(self.caller, request)
            try:
                async for ready in updates:
                    yield ready
            finally:
                await updates.aclose()

    async def _card(self, caller: Caller | None) -> Json:
        """Already in the caller's dialect, since a signature covers that."""
        card = await card_of(self.bridge, self.handler, self.base_url, caller)
        return signed(self.bridge, card if self.dialect == "1.0" else for_every_version(card))

    def _message(self) -> SendMessage:
        max_parts = self.bridge.settings.limits.parts
        return read.send_message(self.params, self.dialect, max_parts=max_parts, request_id=self.request_id)
