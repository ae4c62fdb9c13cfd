"""Turns a `Refusal` into the error of each binding."""

import math
from typing import Any, NamedTuple

from starlette.responses import JSONResponse, Response

from ...protocol.errors import Cause, Refusal
from ...protocol.parts import Json
from ..gateway import logger


class Codes(NamedTuple):
    """The error code of one cause in each binding."""

    jsonrpc: int
    http: int
    grpc: str


DOMAIN = "a2a-protocol.org"

_OTHER = -32000  # A2A leaves these to HTTP, so they keep their status on JSON-RPC too.

CODES = {
    Cause.PARSE_ERROR: Codes(-32700, 400, "INVALID_ARGUMENT"),
    Cause.INVALID_REQUEST: Codes(-32600, 400, "INVALID_ARGUMENT"),
    Cause.METHOD_NOT_FOUND: Codes(-32601, 404, "UNIMPLEMENTED"),
    Cause.INVALID_PARAMS: Codes(-32602, 400, "INVALID_ARGUMENT"),
    Cause.TOO_LARGE: Codes(-32602, 413, "INVALID_ARGUMENT"),
    Cause.INTERNAL_ERROR: Codes(-32603, 500, "INTERNAL"),
    Cause.TASK_NOT_FOUND: Codes(-32001, 404, "NOT_FOUND"),
    Cause.TASK_NOT_CANCELABLE: Codes(-32002, 400, "FAILED_PRECONDITION"),
    Cause.PUSH_NOTIFICATION_NOT_SUPPORTED: Codes(-32003, 400, "FAILED_PRECONDITION"),
    Cause.UNSUPPORTED_OPERATION: Codes(-32004, 400, "FAILED_PRECONDITION"),
    Cause.CONTENT_TYPE_NOT_SUPPORTED: Codes(-32005, 400, "INVALID_ARGUMENT"),
    Cause.EXTENDED_AGENT_CARD_NOT_CONFIGURED: Codes(-32007, 400, "FAILED_PRECONDITION"),
    Cause.VERSION_NOT_SUPPORTED: Codes(-32009, 400, "FAILED_PRECONDITION"),
    Cause.AGENT_NOT_FOUND: Codes(_OTHER, 404, "NOT_FOUND"),
    Cause.UNAUTHENTICATED: Codes(_OTHER, 401, "UNAUTHENTICATED"),
    Cause.FORBIDDEN: Codes(_OTHER, 403, "PERMISSION_DENIED"),
    Cause.BODY_TOO_LARGE: Codes(_OTHER, 413, "RESOURCE_EXHAUSTED"),
    Cause.TOO_MANY_REQUESTS: Codes(_OTHER, 429, "RESOURCE_EXHAUSTED"),
    Cause.UNAVAILABLE: Codes(_OTHER, 503, "UNAVAILABLE"),
}


class UnreadableBody(Refusal):
    """The request's own media type is wrong. That is HTTP's 415, where A2A gives 400 for the media type of a part."""

    def __init__(self, message: str) -> None:
        super().__init__(Cause.CONTENT_TYPE_NOT_SUPPORTED, message)


def as_refusal(error: Exception) -> Refusal:
    """Anything unforeseen is logged, and its text is not sent to the caller."""
    if isinstance(error, Refusal):
        return error
    logger.error("A request failed", exc_info=error)
    return Refusal(Cause.INTERNAL_ERROR, "The bridge could not serve the request. See its log.")


def too_slow(seconds: float) -> Refusal:
    message = f"A subscriber read nothing for {seconds:g} s (limits.slow_subscriber_seconds), and must subscribe again."
    return Refusal(Cause.TOO_MANY_REQUESTS, message)


def retry_seconds(wait: float) -> int:
    return max(math.ceil(wait), 1)


def jsonrpc_error(refusal: Refusal, request_id: Any) -> Json:
    error = {"code": CODES[refusal.cause].jsonrpc, "message": refusal.message, "data": _details(refusal)}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def rest_error(refusal: Refusal) -> Json:
    codes = {"code": _http_status(refusal), "status": CODES[refusal.cause].grpc}
    return {"error": codes | {"message": refusal.message, "details": _details(refusal)}}


def jsonrpc_response(refusal: Refusal, request_id: Any, challenge: str) -> Response:
    codes = CODES[refusal.cause]
    status = codes.http if codes.jsonrpc == _OTHER else 200
    return JSONResponse(jsonrpc_error(refusal, request_id), status, headers(refusal, challenge))


def rest_response(refusal: Refusal, challenge: str, media_type: str = "application/json") -> Response:
    return JSONResponse(rest_error(refusal), _http_status(refusal), headers(refusal, challenge), media_type)


def _http_status(refusal: Refusal) -> int:
    return 415 if isinstance(refusal, UnreadableBody) else CODES[refusal.cause].http


def _details(refusal: Refusal) -> list[Json]:
    kind = "type.googleapis.com/google.rpc.ErrorInfo"
    return [{"@type": kind, "reason": refusal.cause.value, "domain": DOMAIN}]


def headers(refusal: Refusal, challenge: str) -> dict[str, str]:
    if refusal.cause is Cause.UNAUTHENTICATED:
        return {"WWW-Authenticate": challenge}
    return {} if refusal.retry_after is None else {"Retry-After": str(retry_seconds(refusal.retry_after))}
