"""A2A requests to one remote, in whichever dialect it turns out to speak. In and out is A2A 1.0 JSON."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import replace
from typing import Any, Literal
from urllib.parse import quote

import httpx

from ...contracts.remote import CallFault
from ...contracts.remote_cursor import last_said, state_of
from ...journal.states import FailureKind
from ...protocol.dialects import v03
from ...protocol.dialects.fields import present
from ...protocol.dialects.reading import read_event
from ...protocol.errors import Refusal
from ...protocol.parts import EXTENSION, Json
from ...protocol.states import State
from ..heartbeats import check_lease, check_lease_before_writing
from . import replies
from .cards import Endpoint
from .connections import Connection
from .faults import RemoteFault
from .replies import CallError

Operation = Literal["send", "get", "list", "cancel", "subscribe", "push"]

# The 1.0 method, the 0.3 method, and the HTTP+JSON verb and path.
_OPERATIONS: dict[Operation, tuple[str, str, str, str]] = {
    "send": ("SendMessage", "message/send", "POST", "/message:send"),
    "get": ("GetTask", "tasks/get", "GET", "/tasks/{id}"),
    "list": ("ListTasks", "tasks/list", "GET", "/tasks"),
    "cancel": ("CancelTask", "tasks/cancel", "POST", "/tasks/{id}:cancel"),
    "subscribe": ("SubscribeToTask", "tasks/resubscribe", "POST", "/tasks/{id}:subscribe"),
    "push": (
        "CreateTaskPushNotificationConfig",
        "tasks/pushNotificationConfig/set",
        "POST",
        "/tasks/{id}/pushNotificationConfigs",
    ),
}
_CONNECT_SECONDS = 10
_READ_SECONDS = 30
_MAX_PAGES = 5
_LONGEST_ID = 2_000


class RemoteClient:
    """The A2A operations on one remote. Each raises `CallError` if it fails."""

    def __init__(self, connection: Connection, session: str, proven: dict[str, Endpoint]) -> None:
        """`proven` is the worker's note of the endpoint that last worked for each remote."""
        self.connection = connection
        self._session = session
        self._proven = proven
        self._limit = connection.settings.max_response_bytes

    @property
    def streams(self) -> bool:
        """Never in 0.3: while anyone subscribes, that version's Python SDK stores each appended chunk twice."""
        return self.connection.streams and self._endpoints()[0].version == "1.0"

    async def send(self, message: Json, metadata: Json, accepted_output_modes: list[str], patience: float) -> Json:
        """`{"task": ...}` or `{"message": ...}`. Raises `LeaseLost`, without sending, if the attempt is over."""
        await check_lease()  # Here too, since a connection that broke while it waited for Temporal would be in doubt.
        configuration = {"returnImmediately": True} | present(acceptedOutputModes=accepted_output_modes)
        params = {"message": message, "configuration": configuration, "metadata": metadata}
        event = self._event(await self._request("send", params, patience))
        return event if "message" in event else {"task": _task(event)}

    async def get(self, task_id: str, history_length: int | None = 10) -> Json:
        return _task(self._event(await self._request("get", {"id": task_id} | present(historyLength=history_length))))

    async def cancel(self, task_id: str) -> None:
        await self._request("cancel", {"id": task_id})

    async def ask_for_pushes(self, task_id: str, config_id: str, url: str, token: str) -> None:
        """The token is given twice, because servers differ in which of the two they send."""
        authentication = {"scheme": "Bearer", "credentials": token}
        config = {"taskId": task_id, "id": config_id, "url": url, "token": token, "authentication": authentication}
        await self._exchange(self._endpoints()[0], "push", config, _READ_SECONDS)

    async def tasks_in(self, context_id: str) -> list[Json]:
        tasks: list[Json] = []
        token = None
        for _ in range(_MAX_PAGES):
            page = await self._request("list", {"contextId": context_id} | present(pageToken=token))
            page = page if isinstance(page, dict) else {"tasks": page}
            listed = page.get("tasks")
            tasks += [_task(self._event(each)) for each in listed] if isinstance(listed, list) else []
            token = page.get("nextPageToken")
            if not token:
                break
        # A remote may ignore the filter.
        return [task for task in tasks if task["contextId"] == context_id]

    async def subscribe(self, task_id: str) -> AsyncGenerator[Json]:
        """Call `get` first, which settles the dialect."""
        endpoint = self._endpoints()[0]
        with _as_call_errors():
            async with self._open(endpoint, "subscribe", {"id": task_id}, None) as response:
                media_type = response.headers.get("content-type", "").lower()
                if not (response.is_success and media_type.startswith("text/event-stream")):
                    body = await replies.read_json(response, self._limit)
                    yield self._event(self._result(endpoint, response, body, "subscribe"))
                    return
                async for body in replies.read_events(response, self._limit):
                    yield self._event(self._result(endpoint, response, body, "subscribe"))

    async def _request(self, operation: Operation, params: Json, patience: float = _READ_SECONDS) -> Any:
        refusals: list[CallError] = []
        for endpoint in self._endpoints():
            try:
                result = await self._exchange(endpoint, operation, params, patience)
            except CallError as error:
                if not error.misdirected:
                    raise
                if operation == "send" and await self._speaks(endpoint):
                    raise CallError(error.fault.model_copy(update={"kind": FailureKind.REJECTED})) from None
                refusals.append(error)
            else:
                if operation != "list":
                    self._proven[self.connection.name] = endpoint
                return result
        raise refusals[0]

    async def _speaks(self, endpoint: Endpoint) -> bool:
        """An agent that has begun the work can raise the errors of a wrong dialect too. A read tells them apart."""
        if endpoint.binding != "JSONRPC":
            return False
        try:
            await self._exchange(endpoint, "get", {"id": str(uuid.uuid4())}, _READ_SECONDS)
        except CallError as error:
            if error.fault.retryable and not error.fault.in_doubt:
                raise
            return not error.misdirected
        return True

    async def _exchange(self, endpoint: Endpoint, operation: Operation, params: Json, patience: float) -> Any:
        with _as_call_errors():
            # httpx times each read, so a reply that trickles would never end.
            async with (
                asyncio.timeout(patience + _CONNECT_SECONDS),
                self._open(endpoint, operation, params, patience) as response,
            ):
                body = await replies.read_json(response, self._limit)
        return self._result(endpoint, response, body, operation)

    def _result(self, endpoint: Endpoint, response: httpx.Response, body: Any, operation: Operation) -> Any:
        rpc = endpoint.binding == "JSONRPC"
        replies.check(response, body, self.connection.scrub, names_task=not rpc and operation not in ("send", "list"))
        if not isinstance(body, dict) or (rpc and "result" not in body):
            raise replies.garbled(f"The remote's reply (HTTP {response.status_code}) is not an A2A response.")
        return body["result"] if rpc else body

    def _event(self, result: Any) -> Json:
        try:
            event = read_event(result)
        except Refusal as refusal:
            raise replies.garbled(f"The remote's reply cannot be read. {refusal.message}") from None
        [body] = event.values()
        if max(len(body.get(key, "")) for key in ("id", "taskId", "contextId")) > _LONGEST_ID:
            raise replies.unusable(f"The remote's task or context id is longer than {_LONGEST_ID:,} characters.")
        if "status" in body:
            # A remote may quote the credential that it was given. Only its result has to stay as it came.
            spoken = body["status"].get("message") or "artifacts" not in body
            result = last_said(body) if spoken and state_of(body) is State.COMPLETED else None
            for message in filter(None, (body["status"].get("message"), *body.get("history", ()))):
                if message["parts"] is not result:
                    message["parts"] = [self._scrubbed_part(part) for part in message["parts"]]
        return event

    def _scrubbed_part(self, part: Json) -> Json:
        return {key: each if key == "raw" else self._scrubbed(each) for key, each in part.items()}

    def _scrubbed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._scrubbed(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._scrubbed(each) for each in value]
        return self.connection.scrub(value) if isinstance(value, str) else value

    def _endpoints(self) -> list[Endpoint]:
        """Those on the card, then its JSON-RPC addresses in the other version, since cards are often wrong on that."""
        named = self.connection.endpoints
        doubtful = [each for each in named if each.binding == "JSONRPC" or each.version == "0.3"]
        others = [replace(each, version="0.3" if each.version == "1.0" else "1.0") for each in doubtful]
        spoken = [each for each in named if each.binding == "JSONRPC" or each.version == "1.0"]
        spoken += [each for each in others if each not in spoken]
        return sorted(spoken, key=lambda each: each != self._proven.get(self.connection.name))

    @contextlib.asynccontextmanager
    async def _open(
        self, endpoint: Endpoint, operation: Operation, params: Json, patience: float | None
    ) -> AsyncIterator[httpx.Response]:
        method, old_method, verb, path = _OPERATIONS[operation]
        headers = {"Accept": "text/event-stream" if operation == "subscribe" else "application/json"}
        if endpoint.version == "1.0":
            headers |= {"A2A-Version": "1.0", "A2A-Extensions": EXTENSION}
        if self.connection.settings.session_header:
            headers[self.connection.settings.session_header] = self._session
        url = httpx.URL(endpoint.url)
        body: Json | None
        if endpoint.binding == "JSONRPC":
            if endpoint.version == "1.0":
                params = params | present(tenant=endpoint.tenant)
            else:
                method, params = old_method, _as_v03(params)
            verb, body = "POST", {"jsonrpc": "2.0", "id": str(uuid.uuid4()), "method": method, "params": params}
        else:
            tenant = f"/{_segment(endpoint.tenant)}" if endpoint.tenant else ""
            path = tenant + path.format(id=_segment(params.get("taskId") or params.get("id", "")))
            url, body = httpx.URL(endpoint.url.rstrip("/") + path), params
            if verb == "GET":
                url, body = url.copy_merge_params({key: each for key, each in params.items() if key != "id"}), None
        timeout = httpx.Timeout(patience, connect=_CONNECT_SECONDS, pool=_CONNECT_SECONDS)
        # Reads have no effect, and a call that is being canceled stays so.
        fence = {"trace": check_lease_before_writing} if operation == "send" else None
        async with self.connection.http.stream(
            verb, url, json=body, headers=headers, timeout=timeout, extensions=fence
        ) as response:
            yield response


def fault_of(error: RemoteFault) -> CallFault:
    text = f"{error.text[:1].upper()}{error.text[1:]}."
    return CallFault(kind=error.kind, text=text, retryable=error.retryable, retry_after=error.retry_after)


@contextlib.contextmanager
def _as_call_errors() -> Iterator[None]:
    try:
        yield
    except RemoteFault as error:  # No credential could be had, so the request was not made, or was refused.
        raise CallError(fault_of(error)) from None
    except (httpx.HTTPError, TimeoutError) as error:
        raise replies.network_error(error) from None


def _as_v03(params: Json) -> Json:
    if "url" in params:
        config = {key: params[key] for key in ("id", "url", "token")}
        config["authentication"] = {"schemes": ["Bearer"], "credentials": params["token"]}
        return {"taskId": params["taskId"], "pushNotificationConfig": config}
    if "message" not in params:
        return params
    # Before 0.2.5, acceptedOutputModes was required.
    configuration = {"blocking": False, "acceptedOutputModes": params["configuration"].get("acceptedOutputModes", [])}
    return params | {"message": v03.write_message(params["message"]), "configuration": configuration}


def _segment(value: str) -> str:
    """The remote chose the id, and must not be able to steer a request to another path with it."""
    return quote(value, safe="") if value.strip(".") else "%2E" * len(value)


def _task(event: Json) -> Json:
    if "task" in event:
        return dict(event["task"])
    # Some remotes answer a send with the task's first event.
    update = event.get("statusUpdate")
    if update and update["taskId"]:
        return {"id": update["taskId"]} | {key: value for key, value in update.items() if key != "taskId"}
    raise replies.garbled("The remote's reply is not a task.")
