"""The HTTP+JSON binding of A2A 1.0."""

from functools import partial

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...protocol.dialects.fields import Fields
from ...protocol.parts import Json
from ..bridge import Bridge
from . import negotiation, refusals, sse
from .operations import STREAMS, OperationCall

_MEDIA_TYPE = "application/a2a+json"
_CONFIGS = "/tasks/{taskId}/pushNotificationConfigs"
_ROUTES = (
    ("POST", "/message:send", "SendMessage"),
    ("POST", "/message:stream", "SendStreamingMessage"),
    ("POST", "/tasks/{id}:cancel", "CancelTask"),
    ("POST", "/tasks/{id}:escalate", "EscalateTask"),
    ("POST", "/tasks/{id}:subscribe", "SubscribeToTask"),
    ("GET", "/tasks/{id}:subscribe", "SubscribeToTask"),
    ("GET", "/tasks/{id}", "GetTask"),
    ("GET", "/tasks", "ListTasks"),
    ("POST", _CONFIGS, "CreateTaskPushNotificationConfig"),
    ("GET", _CONFIGS, "ListTaskPushNotificationConfigs"),
    ("GET", _CONFIGS + "/{id}", "GetTaskPushNotificationConfig"),
    ("DELETE", _CONFIGS + "/{id}", "DeleteTaskPushNotificationConfig"),
    ("GET", "/extendedAgentCard", "GetExtendedAgentCard"),
)


class RestTransport:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    def routes(self) -> list[Route]:
        return [
            Route(prefix + path, partial(self._serve, operation), methods=[method], name=operation)
            for prefix in ("/agents/{agent}", "")
            for method, path, operation in _ROUTES
        ]

    async def _serve(self, operation: str, request: Request) -> Response:
        bridge = self._bridge
        # 1.0.1 named a media type of its own. A client of 1.0.0 does not know it.
        knows = _MEDIA_TYPE in request.headers.get("accept", "") + request.headers.get("content-type", "")
        media_type = _MEDIA_TYPE if knows else "application/json"
        try:
            caller = await bridge.identify(request)
            handler = bridge.handler(request.path_params.get("agent"))
            negotiation.stated_version(request.headers, request.query_params)
            call = OperationCall(
                bridge=bridge,
                handler=handler,
                caller=caller,
                operation=operation,
                params=Fields(await self._params(request)),
                base_url=bridge.card_url(request),
                last_event_id=negotiation.last_event_id(request.headers) if operation in STREAMS else None,
            )
            headers = negotiation.echoed_extensions(request.headers)
            if operation not in STREAMS:
                return Response(to_json(await call.result()), headers=headers, media_type=media_type)
            return await sse.respond(
                call.updates(),
                lambda update: [sse.shared(update, "1.0", lambda: update.event)],
                refusals.rest_error,
                bridge.settings.limits,
                headers,
            )
        except Exception as error:
            return refusals.rest_response(refusals.as_refusal(error), bridge.authenticator.challenge, media_type)

    async def _params(self, request: Request) -> Json:
        given: Json = dict(request.query_params)
        body = await self._bridge.limiter.body(request)
        # A web page can post an empty form, with its parameters in the query and its visitor's cookies.
        if body or (request.method == "POST" and "origin" in request.headers):
            negotiation.check_json(request.headers)
        if body:
            given = Fields(self._bridge.limiter.parse(body), "body").values
        return given | request.path_params
