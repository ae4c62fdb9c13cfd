"""A task of the scripted remote, as its script and a test see it."""

import asyncio
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from ..protocol.parts import Json, text_of
from ..protocol.states import ENDINGS, State
from ..protocol.values import to_parts


class ScriptedTask:
    """Messages and artifacts are A2A 1.0 JSON, whichever version the remote speaks."""

    def __init__(self, message: Json, metadata: Json) -> None:
        self.id = str(uuid.uuid4())
        self.context_id: str = message.get("contextId") or str(uuid.uuid4())
        self.message = message
        """The first."""
        self.metadata = metadata
        """Of the first request."""
        self.state = State.SUBMITTED
        self.history = [message]
        self._status: Json = {"state": self.state.wire}
        self._artifacts: dict[str, Json] = {}
        self._reply: Json | None = None
        self._inbox: asyncio.Queue[Json] = asyncio.Queue()
        self._listeners: list[asyncio.Queue[Json]] = []

    @property
    def text(self) -> str:
        """Of the first message."""
        return text_of(self.message["parts"])

    def status(self, state: str, message: Any = None) -> None:
        """Moves to a state such as "working" or "failed". An ending is final."""
        if self.state in ENDINGS:
            return
        self.state = State(state)
        self._status = {"state": self.state.wire, "timestamp": datetime.now(UTC).isoformat().replace("+00:00", "Z")}
        if message is not None:
            self._status["message"] = self._say(message) | {"taskId": self.id}
        self._emit("statusUpdate", {"status": self._status})

    def add_artifact(
        self,
        value: Any,
        *,
        artifact_id: str = "result",
        metadata: Mapping[str, Any] | None = None,
        append: bool = False,
        last_chunk: bool = False,
    ) -> None:
        artifact: Json = {"artifactId": artifact_id, "parts": to_parts(value)}
        artifact |= {"metadata": dict(metadata)} if metadata else {}
        old = self._artifacts.get(artifact_id, {}) if append else {}
        self._artifacts[artifact_id] = old | artifact | {"parts": [*old.get("parts", ()), *artifact["parts"]]}
        self._emit("artifactUpdate", {"artifact": artifact, "append": append, "lastChunk": last_chunk})

    def reply(self, value: Any) -> None:
        """Answers with a bare message and no task. Call it before the script first waits."""
        self._reply = self._say(value)

    async def ask(self, prompt: Any, *, state: str = "input-required") -> Json:
        """Asks, and returns the message that answers."""
        self.status(state, prompt)
        answer = await self.receive()
        self.status("working")
        return answer

    async def receive(self) -> Json:
        """The next message after the first."""
        return await self._inbox.get()

    def _say(self, value: Any) -> Json:
        ids = {"messageId": str(uuid.uuid4()), "contextId": self.context_id}
        return ids | {"role": "ROLE_AGENT", "parts": to_parts(value)}

    def _view(self) -> Json:
        view = {"id": self.id, "contextId": self.context_id, "status": self._status, "history": list(self.history)}
        return view | ({"artifacts": list(self._artifacts.values())} if self._artifacts else {})

    def _emit(self, kind: str, body: Json) -> None:
        for listener in self._listeners:
            listener.put_nowait({kind: {"taskId": self.id, "contextId": self.context_id} | body})
