"""The gRPC binding, in A2A 1.0 and 0.3. It is imported only for a remote that is called on it.

Every call is opened as a stream in both directions, which to the server is the same as one message each way. So the
call is connected and has its stream before the lease is checked, and the message is written straight after. A failure
up to that point proves that nothing was sent.

Credentials are HTTP headers, so they come from the same `httpx.Auth` as on HTTP, which is shown a request that stands
for the call. An error is read as the HTTP+JSON error that gRPC's own mapping makes of it, so that one set of rules says
what may be sent again.
"""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

import grpc
import httpx
from a2a.types import a2a_pb2
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

from ....contracts.limits import MAX_VALUES
from ....contracts.remote import CallFault
from ....internals.a2a import v03_schema
from ....journal.states import FailureKind
from ....protocol import protobufs
from ....protocol.dialects import v03_proto
from ....protocol.dialects.fields import present
from ....protocol.errors import Refusal
from ....protocol.parts import Json
from ....settings.remotes import Remote, is_loopback
from ....telemetry.tracing import trace_headers
from ....threads import off_loop
from ...heartbeats import check_lease
from .. import replies
from ..addresses import at_path, same_origin
from ..cards import Endpoint
from ..credentials import Credentials, NoCredentials, tls_context
from ..replies import CallError
from .requests import CONNECT_SECONDS, NAMES, Request

_Code = grpc.StatusCode
_HTTP_STATUSES = {
    _Code.INVALID_ARGUMENT: 400,
    _Code.FAILED_PRECONDITION: 400,
    _Code.OUT_OF_RANGE: 400,
    _Code.UNAUTHENTICATED: 401,
    _Code.PERMISSION_DENIED: 403,
    _Code.NOT_FOUND: 404,
    _Code.RESOURCE_EXHAUSTED: 429,
    _Code.UNIMPLEMENTED: 501,
    _Code.UNAVAILABLE: 503,
}
"""Any other code counts as 500, which leaves a send in doubt."""
_HTTP_ONLY = {"host", "content-length", "content-type", "connection", "transfer-encoding", "te"}
_OPTIONS = {
    "grpc.enable_retries": 0,  # Or a service config in DNS could have a message sent twice.
    "grpc.use_local_subchannel_pool": 1,
    # While it waits to reconnect, gRPC fails every call, and by default it waits up to two minutes.
    "grpc.initial_reconnect_backoff_ms": 200,
    "grpc.max_reconnect_backoff_ms": 1_000,
    "grpc.client_idle_timeout_ms": 60_000,
    # All calls share one connection, so a dead one must be noticed. By default, servers allow a ping in five minutes.
    "grpc.keepalive_time_ms": 330_000,
}


class GrpcTransport:
    """Makes one remote's gRPC calls. Making it reads files, so it is made off the event loop."""

    def __init__(self, settings: Remote, credentials: Credentials, http: httpx.AsyncClient) -> None:
        self._settings = settings
        self._credentials = credentials
        self._http = http
        self._tls = _tls(settings)
        self._channels: dict[str, grpc.aio.Channel] = {}

    async def call(self, request: Request) -> Any:
        async with contextlib.aclosing(self.stream(request)) as results:
            result = await anext(results, None)
            if result is None:
                raise replies.garbled("The remote ended the gRPC call with no reply.")
            with contextlib.suppress(CallError):
                await anext(results, None)  # Reads its end, or the server would see the call canceled.
        return result

    async def stream(self, request: Request) -> AsyncGenerator[Any]:
        endpoint = request.endpoint
        method = _service(endpoint).methods_by_name[NAMES[request.operation].method]
        data = await off_loop(request.params, partial(_serialize, request, GetMessageClass(method.input_type)))
        with contextlib.ExitStack() as calls:
            try:
                path = f"/{method.containing_service.full_name}/{method.name}"
                call, reply = await self._sign_in_and_begin(request, path, data, calls)
                while isinstance(reply, bytes):
                    yield await off_loop(reply, partial(_parse, endpoint, reply, GetMessageClass(method.output_type)))
                    reply = await call.read()
            except grpc.aio.AioRpcError as error:
                raise self._call_error(error) from None

    async def aclose(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    async def _sign_in_and_begin(
        self, request: Request, path: str, data: bytes, calls: contextlib.ExitStack
    ) -> tuple[Any, Any]:
        """The call and its first reply. It is made again if the auth asks for that, as after a token was refused."""
        url = at_path(httpx.URL(self._settings.url), path)
        stand_in = httpx.Request("POST", url, headers=request.headers | trace_headers(), content=data)
        outcome: tuple[Any, Any] | grpc.aio.AioRpcError | None = None
        async with contextlib.aclosing(self._credentials.async_auth_flow(stand_in)) as flow:
            outgoing = await anext(flow)
            while True:
                if same_origin(outgoing.url, url) and outgoing.url.path == path:
                    try:
                        outcome = await self._begin(request, path, outgoing.headers, data, calls)
                        response = httpx.Response(200, request=outgoing)
                    except grpc.aio.AioRpcError as error:
                        outcome = error
                        response = httpx.Response(_HTTP_STATUSES.get(error.code(), 500), request=outgoing)
                else:
                    response = await self._send_for_auth(outgoing)
                try:
                    outgoing = await flow.asend(response)
                except StopAsyncIteration:
                    break
        if not isinstance(outcome, tuple):
            raise outcome or NoCredentials("its auth did not let the request through")
        return outcome

    async def _send_for_auth(self, outgoing: httpx.Request) -> httpx.Response:
        """A request of the auth's own, as for a token."""
        try:
            return await self._http.send(outgoing, auth=None)
        except httpx.HTTPError as error:
            raise NoCredentials(f"a request of its auth raised {type(error).__name__}", retryable=True) from None

    async def _begin(
        self, request: Request, path: str, headers: httpx.Headers, data: bytes, calls: contextlib.ExitStack
    ) -> tuple[Any, Any]:
        url = httpx.URL(request.endpoint.url)
        channel = self._channel(url)
        metadata = tuple((name, value) for name, value in headers.multi_items() if name not in _HTTP_ONLY)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if not await _connects(channel):
                    raise _unreachable(url, FailureKind.EXECUTION)
                call: Any = channel.stream_stream(path)(metadata=metadata)
                calls.callback(call.cancel)
                await call.wait_for_connection()
        except TimeoutError:
            raise _unreachable(url, FailureKind.TIMEOUT) from None
        if request.is_fenced:
            await check_lease()
        if call.done() and await call.code() is _Code.UNAVAILABLE:
            raise _unreachable(url, FailureKind.EXECUTION)
        # A server may end the call before it has read the message. The read then raises its status.
        with contextlib.suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
            await call.write(data)
            await call.done_writing()
        return call, await call.read()

    def _channel(self, url: httpx.URL) -> grpc.aio.Channel:
        if str(url) not in self._channels:
            host = url.raw_host.decode()
            port = url.port or (443 if url.scheme == "https" else 80)
            target = f"dns:///[{host}]:{port}" if ":" in host else f"dns:///{host}:{port}"
            options = _OPTIONS | {
                "grpc.max_receive_message_length": min(self._settings.max_response_bytes, 2**31 - 1),
                "grpc.enable_http_proxy": int(not is_loopback(url.host)),
            }
            if url.scheme == "https":
                channel = grpc.aio.secure_channel(target, self._tls, list(options.items()))
            else:
                channel = grpc.aio.insecure_channel(target, list(options.items()))
            self._channels[str(url)] = channel
        return self._channels[str(url)]

    def _call_error(self, error: grpc.aio.AioRpcError) -> CallError:
        said = error.details() or ""
        status = _HTTP_STATUSES.get(error.code(), 500)
        reasons, headers = _details(error)
        if error.code() is _Code.RESOURCE_EXHAUSTED and "larger than max" in said:
            if "CLIENT:" in said or ("SERVER:" not in said and f"vs. {self._settings.max_response_bytes})" in said):
                return replies.too_large(self._settings.max_response_bytes)
            status = 413
        if error.code() is _Code.NOT_FOUND and not reasons:  # Unlike a 404, it is never about a path.
            reasons = ["TASK_NOT_FOUND"]
        if error.code() is _Code.UNAVAILABLE and not (reasons or headers):
            # gRPC says the same of a connection that broke, and its text names addresses.
            text = "No whole reply came: the connection failed, or the remote is unavailable (gRPC UNAVAILABLE)."
            fault = CallFault(kind=FailureKind.EXECUTION, text=text, retryable=True, in_doubt=True)
            return CallError(fault, answered=False)
        body = {"error": {"message": said, "details": [{"reason": reason} for reason in reasons]}}
        response = httpx.Response(status, headers=headers)
        return replies.error_of(response, body, self._credentials.secrets.scrub, label=f"gRPC {error.code().name}")


def _tls(settings: Remote) -> grpc.ChannelCredentials:
    """The same authorities as on HTTP, where gRPC would use a list of its own."""
    authorities = settings.ca_cert.read_bytes() if settings.ca_cert else _public_authorities(settings)
    if not settings.client_cert:
        return grpc.ssl_channel_credentials(authorities)
    key = settings.client_key or settings.client_cert
    return grpc.ssl_channel_credentials(authorities, key.read_bytes(), settings.client_cert.read_bytes())


def _public_authorities(settings: Remote) -> bytes | None:
    listed = tls_context(settings).get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, listed)).encode() or None


async def _connects(channel: grpc.aio.Channel) -> bool:
    while True:
        state = channel.get_state(try_to_connect=True)
        if state not in (grpc.ChannelConnectivity.IDLE, grpc.ChannelConnectivity.CONNECTING):
            return state is grpc.ChannelConnectivity.READY
        await channel.wait_for_state_change(state)


def _unreachable(url: httpx.URL, kind: FailureKind) -> CallError:
    secure = url.scheme == "https"
    how = "with TLS and a certificate that is trusted (ca_cert names a private authority)" if secure else "without TLS"
    text = f"It could not be reached: nothing accepts gRPC connections there {how}. grpc_url names another address."
    return CallError(CallFault(kind=kind, text=text, retryable=True), answered=False)


def _service(endpoint: Endpoint) -> Any:
    schema = v03_schema() if endpoint.speaks_old_schema else a2a_pb2.DESCRIPTOR
    return schema.services_by_name["A2AService"]


def _serialize(request: Request, kind: type[Message]) -> bytes:
    endpoint = request.endpoint
    if endpoint.speaks_old_schema:
        params = v03_proto.write_params(request.params)
    else:
        params = request.params | present(tenant=endpoint.tenant)
    try:
        return protobufs.serialize(params, kind)
    except Refusal:
        text = "The message holds data that is nested deeper than protobuf allows."
        raise replies.unusable(text, FailureKind.LIMIT) from None


def _parse(endpoint: Endpoint, data: bytes, kind: type[Message]) -> Json:
    try:
        if protobufs.exceeds(data, kind, MAX_VALUES):
            raise replies.too_many_values()
        value = protobufs.to_json(data, kind, exact=False)
    except Refusal:
        raise replies.garbled("The remote's reply on gRPC is not an A2A response.") from None
    replies.check_storable(value)
    return v03_proto.read_result(value) if endpoint.speaks_old_schema else value


def _details(error: grpc.aio.AioRpcError) -> tuple[list[str], dict[str, str]]:
    """The reasons in a rich status, and its advice on a retry as HTTP would give it."""
    reasons: list[str] = []
    headers: dict[str, str] = {}
    packed = (error.trailing_metadata() or grpc.aio.Metadata()).get("grpc-status-details-bin", b"")
    with contextlib.suppress(DecodeError):
        for detail in status_pb2.Status.FromString(packed).details:
            info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
            if detail.Unpack(info):
                reasons.append(info.reason)
            elif detail.Unpack(retry):
                headers["Retry-After"] = f"{retry.retry_delay.seconds + retry.retry_delay.nanos / 1e9:.3f}"
    return reasons, headers
