"""The push notification configs of an agent's tasks."""

from collections.abc import Awaitable, Callable

from ..history.updates import Feed
from ..journal.callers import Caller
from ..journal.errors import Cause, Refusal
from ..journal.parts import Json
from ..journal.webhooks import Webhook
from .engine import Engine
from .requests import PushConfig, PushConfigId

_OFF = "Push notifications are off."


class Webhooks:
    def __init__(self, engine: Engine, open_task: Callable[[Caller, str], Awaitable[Feed]]) -> None:
        self.enabled = False

    async def prepare(self, caller: Caller, config: PushConfig | None) -> Webhook | None:
        """Checks and seals a config that rides on a send."""
        if config:
            raise Refusal(Cause.PUSH_NOTIFICATION_NOT_SUPPORTED, _OFF)
        return None

    async def create(self, caller: Caller, config: PushConfig) -> Json:
        raise Refusal(Cause.PUSH_NOTIFICATION_NOT_SUPPORTED, _OFF)

    async def get(self, caller: Caller, request: PushConfigId) -> Json:
        raise Refusal(Cause.PUSH_NOTIFICATION_NOT_SUPPORTED, _OFF)

    async def list(self, caller: Caller, request: PushConfigId) -> Json:
        raise Refusal(Cause.PUSH_NOTIFICATION_NOT_SUPPORTED, _OFF)

    async def delete(self, caller: Caller, request: PushConfigId) -> Json:
        raise Refusal(Cause.PUSH_NOTIFICATION_NOT_SUPPORTED, _OFF)
