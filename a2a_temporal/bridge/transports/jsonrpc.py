"""The JSON-RPC binding. The method's name tells the dialect."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from ...history.stream import StreamEvent
from ...protocol.dialects.fields import Fields
from ...protocol.errors import Cause, Refusal
from ..bridge import Bridge
from . import negotiation, refusals, sse
from .operations import STREAMS, OperationCall
from .params import Dialect
from .replies import DialectWriter

_NAMES: dict[str, tuple[str | None, str | None]] = {  # In 1.0: in 0.3, and in the first draft.
    "SendMessage": ("message/send", "tasks/send"),
    "SendStreamingMessage": ("message/stream", "tasks/sendSubscribe"),
    "GetTask": ("tasks/get", "tasks/get"),
    "ListTasks": ("tasks/list", None),
    "CancelTask": ("tasks/cancel", "tasks/cancel"),
    "EscalateTask": ("tasks/escalate", "tasks/escalate"),
    "SubscribeToTask": ("tasks/resubscribe", "tasks/resubscribe"),
    "CreateTaskPushNotificationConfig": ("tasks/pushNotificationConfig/set", "tasks/pushNotification/set"),
    "GetTaskPushNotificationConfig": ("tasks/pushNotificationConfig/get", "tasks/pushNotification/get"),
    "ListTaskPushNotificationConfigs": ("tasks/pushNotificationConfig/list", None),
    "DeleteTaskPushNotificationConfig": ("tasks/pushNotificationConfig/delete", None),
    "GetExtendedAgentCard": ("agent/getAuthenticatedExtendedCard", None),
}
METHODS: dict[str, tuple[str, Dialect]] = {
    "agent/getCard": ("GetAgentCard", "0.1"),
    "tasks/pushNotification": ("CreateTaskPushNotificationConfig", "0.1"),
    **{draft: (operation, "0.1") for operation, (_, draft) in _NAMES.items() if draft},
    **{later: (operation, "0.3") for operation, (later, _) in _NAMES.items() if later},
    **{operation: (operation, "1.0") for operation in _NAMES},
}
_SHARED = {later for later, draft in _NAMES.values() if later == draft}


class JsonRpcTransport:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    async def serve(self, request: Request) -> Response:
        bridge, request_id = self._bridge, None
        try:
            caller = await bridge.identify(request)
            handler = bridge.handler(request.path_params.get("agent"))
            negotiation.check_json(request.headers)
            envelope = bridge.limiter.parse(await bridge.limiter.body(request), envelope=1)
            request_id = _id_of(envelope)
            method = _method_of(envelope)
            version = negotiation.stated_version(request.headers, request.query_params)
            operation, dialect = METHODS[method]
            params = Fields({} if envelope.get("params") is None else envelope["params"])
            if method == "tasks/pushNotification" and params.values.keys() <= {"id", "taskId", "metadata"}:
                operation = "GetTaskPushNotificationConfig"  # The one method both set and got.
            call = OperationCall(
                bridge=bridge,
                handler=handler,
                caller=caller,
                operation=operation,
                params=params,
                base_url=bridge.card_url(request),
                dialect="0.1" if method in _SHARED and version == "0.1" else dialect,
                request_id=request_id,
                last_event_id=negotiation.last_event_id(request.headers) if operation in STREAMS else None,
            )
            replies = DialectWriter(call, shared=method in _SHARED and not version)
            return await self._answer(call, replies, negotiation.echoed_extensions(request.headers))
        except Exception as error:
            return refusals.jsonrpc_response(refusals.as_refusal(error), request_id, bridge.authenticator.challenge)

    async def _answer(self, call: OperationCall, replies: DialectWriter, headers: dict[str, str]) -> Response:
        opening = b'{"jsonrpc":"2.0","id":%b,"result":' % sse.encode(call.request_id)
        if call.operation not in STREAMS:
            body = b"%b%b}" % (opening, to_json(replies.result(await call.result())))
            return Response(body, headers=headers, media_type="application/json")

        def write(update: StreamEvent) -> Iterator[bytes]:
            return (b"%b%b}" % (opening, event) for event in replies.events(update))

        return await sse.respond(
            call.updates(),
            write,
            lambda refusal: refusals.jsonrpc_error(refusal, call.request_id),
            self._bridge.settings.limits,
            headers,
        )


def _id_of(envelope: Any) -> Any:
    if not isinstance(envelope, dict):
        said = "Batches are not supported: send" if isinstance(envelope, list) else "Send"
        raise Refusal(Cause.INVALID_REQUEST, f"{said} one JSON-RPC request, as an object.")
    if isinstance(envelope.get("id"), bool | dict | list):
        raise Refusal(Cause.INVALID_REQUEST, "id: must be a string or a number.")
    return envelope.get("id")


def _method_of(envelope: dict[str, Any]) -> str:
    if envelope.get("jsonrpc") not in ("2.0", 2):
        raise Refusal(Cause.INVALID_REQUEST, 'jsonrpc: must be "2.0".')
    method = envelope.get("method")
    if not isinstance(method, str) or not method:
        raise Refusal(Cause.INVALID_REQUEST, "method: must be the name of a method, such as SendMessage.")
    if method not in METHODS:
        raise Refusal(Cause.METHOD_NOT_FOUND, f"method: there is no '{method[:100]}'. There are {', '.join(_NAMES)}.")
    return method
