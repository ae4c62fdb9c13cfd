"""A remote agent that follows a script, fails on demand, and records the requests that it receives."""

import asyncio
import contextlib
import re
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self, get_args

from ..protocol.dialects import v03
from ..protocol.dialects.reading import read_message
from ..protocol.parts import EXTENSION, Json, text_of
from ..protocol.states import ENDINGS, WAITING, State
from ..protocol.values import to_parts
from .remote_http import Exchange

Operation = Literal["card", "send", "get", "list", "cancel", "subscribe", "push"]

_METHODS: dict[str, dict[str, Operation]] = {
    "1.0": {
        "SendMessage": "send",
        "GetTask": "get",
        "ListTasks": "list",
        "CancelTask": "cancel",
        "SubscribeToTask": "subscribe",
        "CreateTaskPushNotificationConfig": "push",
    },
    "0.3": {
        "message/send": "send",
        "tasks/get": "get",
        "tasks/cancel": "cancel",
        "tasks/resubscribe": "subscribe",
        "tasks/pushNotificationConfig/set": "push",
    },
}
_PATHS: dict[Operation, str] = {
    "send": "/message:send",
    "list": "/tasks",
    "cancel": "/tasks/(?P<id>.+):cancel",
    "subscribe": "/tasks/(?P<id>.+):subscribe",
    "push": "/tasks/(?P<taskId>.+)/pushNotificationConfigs",
    "get": "/tasks/(?P<id>.+)",
}
_HTTP_STATUS = {-32001: 404, -32601: 404, -32603: 500}


@dataclass(frozen=True)
class Received:
    """One request that a `ScriptedRemote` received."""

    operation: Operation | None
    """`card`, `send`, `get`, `list`, `cancel`, `subscribe` or `push`. None for a method that this remote lacks."""
    params: Json
    """The request's parameters."""
    headers: dict[str, str]
    """The HTTP headers, with names in lower case."""
    query: dict[str, str]
    """The parameters in the address."""
    at: float
    """When it arrived, by `time.monotonic()`."""


@dataclass
class _Fault:
    """The arguments of one call of `ScriptedRemote.fault`. `times` counts down."""

    operation: Operation
    times: int | None = None
    status: int | None = None
    error: int | None = None
    body: bytes | None = None
    retry_after: float | str | None = None
    drop: bool = False
    hold: float | asyncio.Event = 0
    cut: int | None = None
    handled: bool = False


class _Refused(Exception):
    """A request that is answered with a JSON-RPC error code."""

    def __init__(self, code: int, message: str) -> None:
        self.code = code
        self.message = message


class ScriptedTask:
    """A task of a `ScriptedRemote`. Its script drives it, and a test finds it in `ScriptedRemote.tasks`.

    Messages and artifacts are A2A 1.0 JSON, whichever version the remote speaks.

    Args:
        message: The message that starts the task.
        metadata: The metadata of the request that carried it.
    """

    def __init__(self, message: Json, metadata: Json) -> None:
        self.id = str(uuid.uuid4())
        """The task's id."""
        self.context_id: str = message.get("contextId") or str(uuid.uuid4())
        """The first message's context id, or else a new one."""
        self.message = message
        """The first message."""
        self.metadata = metadata
        """The metadata of the first request."""
        self.state = State.SUBMITTED
        """The current state. It equals a string such as `working`."""
        self.history = [message]
        """The messages that the task has received, oldest first."""
        self._status: Json = {"state": self.state.wire}
        self._artifacts: dict[str, Json] = {}
        self._reply: Json | None = None
        self._follow_ups: asyncio.Queue[Json] = asyncio.Queue()
        self._subscribers: list[asyncio.Queue[Json]] = []

    @property
    def text(self) -> str:
        """The text of the first message."""
        return text_of(self.message["parts"])

    def status(self, state: str, message: Any = None) -> None:
        """Changes the task's state. A task that has ended stays as it is.

        Args:
            state: A state such as `working`, `input-required` or `failed`.
            message: The status message: text, bytes, or a value for a data part.

        Raises:
            ValueError: A2A has no such state.
        """
        if self.state in ENDINGS:
            return
        self.state = State(state)
        self._status = {"state": self.state.wire, "timestamp": datetime.now(UTC).isoformat().replace("+00:00", "Z")}
        if message is not None:
            self._status["message"] = self._agent_message(message) | {"taskId": self.id}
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
        """Adds, replaces or extends an artifact, and tells the task's subscribers.

        Args:
            value: Text, bytes, or a value for a data part.
            artifact_id: Which artifact.
            metadata: The artifact's metadata.
            append: Whether to add to the artifact's parts instead of replacing them.
            last_chunk: Whether to tell subscribers that the artifact is complete.
        """
        artifact: Json = {"artifactId": artifact_id, "parts": to_parts(value)}
        artifact |= {"metadata": dict(metadata)} if metadata else {}
        old = self._artifacts.get(artifact_id, {}) if append else {}
        self._artifacts[artifact_id] = old | artifact | {"parts": [*old.get("parts", ()), *artifact["parts"]]}
        self._emit("artifactUpdate", {"artifact": artifact, "append": append, "lastChunk": last_chunk})

    def reply(self, value: Any) -> None:
        """Answers with a bare message and no task. Call it before the script first waits.

        Args:
            value: Text, bytes, or a value for a data part.
        """
        self._reply = self._agent_message(value)

    async def ask(self, prompt: Any, *, state: str = "input-required") -> Json:
        """Asks the caller a question, waits for the answer, and goes back to `working`.

        Args:
            prompt: The question: text, bytes, or a value for a data part.
            state: The state to wait in: `input-required` or `auth-required`.

        Returns:
            The message that answers.
        """
        self.status(state, prompt)
        answer = await self.receive()
        self.status("working")
        return answer

    async def receive(self) -> Json:
        """Waits for a follow-up message, without changing the state.

        Returns:
            The oldest message after the first that the script has not yet taken.
        """
        return await self._follow_ups.get()

    def _agent_message(self, value: Any) -> Json:
        ids = {"messageId": str(uuid.uuid4()), "contextId": self.context_id}
        return ids | {"role": "ROLE_AGENT", "parts": to_parts(value)}

    def _view(self) -> Json:
        view = {"id": self.id, "contextId": self.context_id, "status": self._status, "history": list(self.history)}
        return view | ({"artifacts": list(self._artifacts.values())} if self._artifacts else {})

    def _emit(self, kind: str, body: Json) -> None:
        for subscriber in self._subscribers:
            subscriber.put_nowait({kind: {"taskId": self.id, "contextId": self.context_id} | body})


class ScriptedRemote:
    """An A2A agent on a loopback port, for the length of an `async with` block.

    Args:
        script: An async function that is run with each new `ScriptedTask`. What it returns becomes the artifact
            `result`, and the task completes. If it raises, the task fails and leaving the block raises too. Any other
            value is the result of every task. Default: the task's text.
        version: The A2A version that it speaks.
        binding: The transport that it serves. HTTP+JSON is only for version 1.0.
        streams: Whether it offers subscriptions.
        lists: Whether it answers ListTasks, which only version 1.0 has.
        dedupes: Whether it takes a repeated messageId once, and its card says so.
        blocks: Whether it ignores a request not to block.
        card: Fields that replace those of its card. They can be changed later, in `card`.
        port: Where it listens. Default: a free port.

    Raises:
        ValueError: It cannot speak that version over that binding.
    """

    def __init__(
        self,
        script: Callable[[ScriptedTask], Awaitable[Any]] | Any = None,
        *,
        version: Literal["1.0", "0.3"] = "1.0",
        binding: Literal["JSONRPC", "HTTP+JSON"] = "JSONRPC",
        streams: bool = True,
        lists: bool = True,
        dedupes: bool = False,
        blocks: bool = False,
        card: Mapping[str, Any] | None = None,
        port: int = 0,
    ) -> None:
        if version not in _METHODS or (version, binding) == ("0.3", "HTTP+JSON"):
            raise ValueError("The scripted remote speaks 1.0 over JSONRPC or HTTP+JSON, and 0.3 over JSONRPC.")
        self.url = ""
        """Its address, once the block is entered."""
        self.card: Json = dict(card or {})
        """The card that it serves. A test may change it."""
        self.tasks: list[ScriptedTask] = []
        """Its tasks, oldest first."""
        self.ledger: list[Received] = []
        """Every request that it has received, oldest first."""
        self._script = script
        self._version = version
        self._binding = binding
        self._port = port
        self._streams = streams
        self._lists = lists
        self._dedupes = dedupes
        self._blocks = blocks
        self._faults: list[_Fault] = []
        self._scripts: dict[str, asyncio.Task[None]] = {}
        self._connections: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", self._port)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.card = self._own_card() | self.card
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        running = [*self._scripts.values(), *self._connections]
        for coroutine in running:
            coroutine.cancel()
        for outcome in await asyncio.gather(*running, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    def received(self, operation: Operation) -> list[Received]:
        """The requests of one kind.

        Args:
            operation: card, send, get, list, cancel, subscribe or push.

        Returns:
            Those requests, oldest first.
        """
        return [request for request in self.ledger if request.operation == operation]

    def fault(
        self,
        operation: Operation,
        *,
        times: int | None = 1,
        status: int | None = None,
        error: int | None = None,
        body: bytes | None = None,
        retry_after: float | str | None = None,
        drop: bool = False,
        hold: float | asyncio.Event = 0,
        cut: int | None = None,
        handled: bool = False,
    ) -> None:
        """Makes the next requests of one kind fail or wait. Faults take effect in the order in which they were added.

        Args:
            operation: card, send, get, list, cancel, subscribe or push.
            times: How many requests; None for all, until `heal`.
            status: Answers with this HTTP status.
            error: Answers with this JSON-RPC error code.
            body: Answers with these bytes.
            retry_after: The Retry-After header to go with `status`.
            drop: Hangs up with no answer.
            hold: Holds the answer back for these seconds, or until this event is set.
            cut: Breaks off a subscription after this many events.
            handled: Does what was asked before it fails, so that a send makes its task.

        Raises:
            ValueError: `operation` is none of those.
        """
        if operation not in get_args(Operation):
            raise ValueError(f"operation must be one of {', '.join(get_args(Operation))}, not {operation!r}.")
        self._faults.append(_Fault(operation, times, status, error, body, retry_after, drop, hold, cut, handled))

    def heal(self) -> None:
        """Removes all faults."""
        self._faults.clear()

    def _own_card(self) -> Json:
        extensions = [{"uri": EXTENSION, "params": {"dedupe": True}}] if self._dedupes else []
        interface = {"url": self.url, "protocolBinding": self._binding, "protocolVersion": "1.0"}
        old_interface = {"url": self.url, "preferredTransport": "JSONRPC", "protocolVersion": "0.3.0"}
        return {
            "name": "scripted",
            "description": "Follows a script.",
            "version": "1",
            "capabilities": {"streaming": self._streams, "extensions": extensions},
            "defaultInputModes": ["text/plain", "application/json"],
            "defaultOutputModes": ["text/plain", "application/json"],
            "skills": [{"id": "script", "name": "Script", "description": "Follows a script.", "tags": ["test"]}],
        } | ({"supportedInterfaces": [interface]} if self._version == "1.0" else old_interface)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def serve_connection() -> None:
            with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
                while True:
                    await self._handle(await Exchange.read(reader, writer))

        self._connections.append(asyncio.create_task(serve_connection()))

    async def _handle(self, exchange: Exchange) -> None:
        operation, params = self._route(exchange)
        self.ledger.append(Received(operation, params, exchange.headers, exchange.query, time.monotonic()))
        fault = next((each for each in self._faults if each.operation == operation and each.times != 0), _Fault("get"))
        if fault.times:
            fault.times -= 1
        replaced = any([fault.drop, fault.status, fault.error, fault.body is not None])
        result: Any = None
        try:
            if fault.handled or not replaced:
                result = await self._perform(operation, params)
        except _Refused as refused:
            result = refused
        await (fault.hold.wait() if isinstance(fault.hold, asyncio.Event) else asyncio.sleep(fault.hold))
        if fault.drop:
            raise ConnectionAbortedError
        if fault.error:
            await self._refuse(exchange, _Refused(fault.error, "A scripted fault."))
        elif replaced:
            headers = {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}
            await exchange.respond(fault.status or 200, fault.body or b"", headers)
        elif isinstance(result, _Refused):
            await self._refuse(exchange, result)
        elif isinstance(result, ScriptedTask):
            await self._stream(exchange, result, fault.cut)
        else:
            await exchange.respond(200, result if operation == "card" else self._in_envelope(exchange, result))

    def _route(self, exchange: Exchange) -> tuple[Operation | None, Json]:
        if exchange.path == "/.well-known/agent-card.json":
            return "card", {}
        if self._binding == "JSONRPC":
            return _METHODS[self._version].get(exchange.body.get("method")), exchange.body.get("params", {})
        for operation, pattern in _PATHS.items():
            found = re.fullmatch(pattern, exchange.path)
            if found:
                return operation, exchange.query | exchange.body | found.groupdict()
        return None, {}

    async def _perform(self, operation: Operation | None, params: Json) -> Any:
        if operation is None or (operation == "list" and not self._lists):
            raise _Refused(-32601, "Method not found.")
        if operation == "card":
            return self.card
        if operation == "push":  # It is only noted, so that a test decides which pushes are sent.
            return params
        if operation == "send":
            return self._in_own_version(await self._send(params))
        if operation == "list":
            tasks = [task._view() for task in self.tasks if params.get("contextId") in (None, task.context_id)]
            return {"tasks": tasks, "nextPageToken": "", "pageSize": len(tasks), "totalSize": len(tasks)}
        task = self._task(params["id"])
        if operation == "subscribe":
            if task.state in ENDINGS or not self._streams:
                raise _Refused(-32004, "The task cannot be subscribed to.")
            return task
        if operation == "cancel":
            if task.state in ENDINGS:
                raise _Refused(-32002, "The task has ended.")
            task.status("canceled")
            self._scripts[task.id].cancel()
        return task._view() if self._version == "1.0" else v03.write_task(task._view())

    async def _send(self, params: Json) -> Json:
        message = dict(read_message(params["message"]))
        seen = [task for task in self.tasks for sent in task.history if sent["messageId"] == message["messageId"]]
        if seen and self._dedupes:
            task = seen[0]
        elif "taskId" in message:
            task = self._task(str(message["taskId"]))
            if task.state in ENDINGS:
                raise _Refused(-32004, "The task has ended.")
            task.history.append(message)
            task._follow_ups.put_nowait(message)
        else:
            task = ScriptedTask(message, params.get("metadata", {}))
            self.tasks.append(task)
            self._scripts[task.id] = asyncio.create_task(self._run_script(task))
        await asyncio.sleep(0)  # The script runs until it first waits.
        configuration = params.get("configuration", {})
        blocks = self._blocks or not (configuration.get("returnImmediately") or configuration.get("blocking") is False)
        while blocks and task.state not in ENDINGS | WAITING:
            await asyncio.sleep(0.02)
        return {"message": task._reply} if task._reply else {"task": task._view()}

    async def _run_script(self, task: ScriptedTask) -> None:
        script = task.text if self._script is None else self._script
        try:
            result = await script(task) if callable(script) else script
        except Exception as error:
            task.status("failed", str(error))
            raise
        if result is not None and task.state not in ENDINGS:
            task.add_artifact(result, last_chunk=True)
        task.status("completed")

    async def _stream(self, exchange: Exchange, task: ScriptedTask, cut: int | None) -> None:
        events: asyncio.Queue[Json] = asyncio.Queue()
        events.put_nowait({"task": task._view()})
        task._subscribers.append(events)
        try:
            exchange.begin_stream()
            sent = 0
            while sent != cut:
                event = await events.get()
                await exchange.event(self._in_envelope(exchange, self._in_own_version(event)))
                sent += 1
                [body] = event.values()
                if "status" in body and State.from_wire(body["status"]["state"]) in ENDINGS:
                    await exchange.end_stream()
                    return
            raise ConnectionAbortedError
        finally:
            task._subscribers.remove(events)

    async def _refuse(self, exchange: Exchange, refused: _Refused) -> None:
        error = {"code": refused.code, "message": refused.message}
        if self._binding == "JSONRPC":
            await exchange.respond(200, {"jsonrpc": "2.0", "id": exchange.body.get("id"), "error": error})
        else:
            status = _HTTP_STATUS.get(refused.code, 400)
            details = [{"reason": "TASK_NOT_FOUND"}] if refused.code == -32001 else []
            await exchange.respond(status, {"error": error | {"code": status, "details": details}})

    def _task(self, task_id: str) -> ScriptedTask:
        for task in self.tasks:
            if task.id == task_id:
                return task
        raise _Refused(-32001, "Task not found.")

    def _in_own_version(self, event: Json) -> Json:
        return event if self._version == "1.0" else v03.write_event(event)

    def _in_envelope(self, exchange: Exchange, result: Json) -> Json:
        rpc = self._binding == "JSONRPC"
        return {"jsonrpc": "2.0", "id": exchange.body.get("id"), "result": result} if rpc else result
