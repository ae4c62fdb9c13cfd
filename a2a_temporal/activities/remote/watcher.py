"""Keeps an up-to-date snapshot of a remote task: from its stream where that works, and otherwise by polling."""

import asyncio
import contextlib
import time
import uuid

from ...contracts.limits import stored_size
from ...contracts.remote_cursor import extension_of, state_of
from ...protocol.parts import Json
from ...protocol.states import ENDINGS, WAITING
from .client import RemoteClient
from .replies import CallError, too_large

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_TICK = 0.25
_DISTRUST_SECONDS = 5
"""A stream can stay open and silent after its task has ended, so a silent one is checked this often."""
_LINGER_SECONDS = 10


class RemoteTaskWatcher:
    def __init__(self, wire: RemoteClient, task: Json) -> None:
        self.task = task
        self.version = 0
        self.closed: set[str] = set()
        """Artifacts whose last chunk has come."""
        self.halted = asyncio.Event()
        """Set when the task ends or asks, or the watch fails. Nothing else is worth waking for at once."""
        self._wire = wire
        self._streams = wire.streams
        self._folding = False
        self._nudged = False
        self._heard = time.monotonic()
        self._runner = asyncio.create_task(self._run())
        self._runner.add_done_callback(self._stopped)

    def check(self) -> None:
        """Raises the error that ended the watch, if one did."""
        if self._runner.done():
            self._runner.result()

    def close(self) -> None:
        self._runner.cancel()

    def _stopped(self, runner: asyncio.Task[None]) -> None:
        if not runner.cancelled():
            runner.exception()  # Nobody may come to read it.
        self.halted.set()

    def _show(self, task: Json) -> None:
        self.task = task
        self.version += 1
        if _halts(task):
            self.halted.set()

    async def _run(self) -> None:
        pause = _FIRST_PAUSE
        while state_of(self.task) not in ENDINGS:
            streamed = await self._listen() if self._streams else None
            if not streamed or state_of(streamed) is state_of(self.task):
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE)
            # The stored task has the last word, unless it lags behind the stream or is already gone.
            try:
                stored = await self._wire.get(self.task["id"])
            except CallError as error:
                if not (streamed and error.fault.lost):
                    raise
                stored = streamed
            self._show(streamed if streamed and not _halts(stored) and state_of(streamed) in ENDINGS else stored)

    async def _listen(self) -> Json | None:
        """Follows one stream. Returns the task if the stream itself took it to an ending or a question."""
        self._folding, self._heard = False, time.monotonic()
        reader = asyncio.create_task(self._read())
        try:
            while not (await asyncio.wait([reader], timeout=_TICK))[0]:
                if self._nudged or time.monotonic() - self._heard > _DISTRUST_SECONDS:
                    self._nudged, self._heard = False, time.monotonic()
                    stored = await self._wire.get(self.task["id"])
                    if _halts(stored):
                        return stored
                    if not self._folding:
                        self._show(stored)
            return reader.result()
        finally:
            reader.cancel()

    async def _read(self) -> Json | None:
        limit, size = self._wire.connection.settings.max_response_bytes, 0
        heard = False
        try:
            async with contextlib.aclosing(self._wire.subscribe(self.task["id"])) as events:
                async for event in events:
                    heard, self._heard = True, time.monotonic()
                    if "task" in event:
                        self._folding, task = True, event["task"]
                    elif self._folding and "message" not in event:
                        task = self._fold(event)
                    else:
                        # A stream that opens with no snapshot may have missed chunks. It only says when to look.
                        self._nudged = True
                        if "statusUpdate" in event and _halts(event["statusUpdate"]):
                            break
                        continue
                    size += stored_size(event.get("artifactUpdate", {}))
                    if size > limit and (size := stored_size(task)) > limit:  # A chunk may have replaced others.
                        raise too_large(limit)
                    if state_of(task) in ENDINGS or ("task" not in event and _halts(task)):
                        return dict(task)
                    self._show(task)
        except CallError as error:
            # Whatever is wrong, reading the task will tell. A stream that is refused outright is not tried again.
            self._streams = heard or error.fault.retryable
            if error.fault.retry_after:
                raise
        return None

    def _fold(self, event: Json) -> Json:
        task = self.task
        if update := event.get("statusUpdate"):
            return task | {
                "status": update["status"],
                "metadata": task.get("metadata", {}) | update.get("metadata", {}),
            }
        update = event["artifactUpdate"]
        new = update["artifact"]
        key = new["artifactId"]
        artifacts = {each["artifactId"]: each for each in task.get("artifacts", ())}
        if extension_of(update).get("retracted"):
            artifacts.pop(key, None)
        elif update["append"] and key in artifacts:
            old = artifacts[key]
            metadata = old.get("metadata", {}) | new.get("metadata", {})
            artifacts[key] = old | new | {"parts": old["parts"] + new["parts"]}
            artifacts[key] |= {"metadata": metadata} if metadata else {}
        elif new["parts"]:
            artifacts[key] = new
        if update["lastChunk"]:
            self.closed.add(key)
        return task | {"artifacts": list(artifacts.values())}


class IdleWatchers:
    """Watches between two activities. A workflow that relays chunks comes back for the next batch at once."""

    def __init__(self) -> None:
        self._watches: dict[str, RemoteTaskWatcher] = {}

    def keep(self, watch: RemoteTaskWatcher) -> str:
        key = uuid.uuid4().hex
        self._watches[key] = watch
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._drop, key)
        return key

    def take(self, key: str | None) -> RemoteTaskWatcher | None:
        return self._watches.pop(key, None) if key else None

    def close(self) -> None:
        for key in list(self._watches):
            self._drop(key)

    def _drop(self, key: str) -> None:
        if watch := self.take(key):
            watch.close()


def _halts(task: Json) -> bool:
    return state_of(task) in ENDINGS | WAITING
