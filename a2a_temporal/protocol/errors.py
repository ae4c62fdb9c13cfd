"""Why a request is refused. Each binding turns a `Refusal` into its own kind of error."""

from enum import StrEnum

from pydantic import ValidationError


class Cause(StrEnum):
    """Why a request is refused. The values are the `reason` of A2A's ErrorInfo."""

    PARSE_ERROR = "PARSE_ERROR"
    INVALID_REQUEST = "INVALID_REQUEST"
    METHOD_NOT_FOUND = "METHOD_NOT_FOUND"
    INVALID_PARAMS = "INVALID_PARAMS"
    INTERNAL_ERROR = "INTERNAL_ERROR"
    TASK_NOT_FOUND = "TASK_NOT_FOUND"
    TASK_NOT_CANCELABLE = "TASK_NOT_CANCELABLE"
    PUSH_NOTIFICATION_NOT_SUPPORTED = "PUSH_NOTIFICATION_NOT_SUPPORTED"
    UNSUPPORTED_OPERATION = "UNSUPPORTED_OPERATION"
    CONTENT_TYPE_NOT_SUPPORTED = "CONTENT_TYPE_NOT_SUPPORTED"
    EXTENDED_AGENT_CARD_NOT_CONFIGURED = "EXTENDED_AGENT_CARD_NOT_CONFIGURED"
    VERSION_NOT_SUPPORTED = "VERSION_NOT_SUPPORTED"
    AGENT_NOT_FOUND = "AGENT_NOT_FOUND"
    UNAUTHENTICATED = "UNAUTHENTICATED"
    FORBIDDEN = "FORBIDDEN"
    TOO_LARGE = "TOO_LARGE"
    BODY_TOO_LARGE = "BODY_TOO_LARGE"
    TOO_MANY_REQUESTS = "TOO_MANY_REQUESTS"
    UNAVAILABLE = "UNAVAILABLE"


class Refusal(Exception):
    """A request is refused. The message is shown to the caller, so it names the cause and holds nothing secret."""

    def __init__(self, cause: Cause, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.message = message
        self.retry_after = retry_after


def invalid(error: ValidationError, what: str) -> Refusal:
    """Names the fields at fault, and leaves out their values."""
    faults = [
        (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, "))
        for fault in error.errors(include_url=False, include_input=False)[:5]
    ]
    listed = "; ".join(f"{field[:200]}: {reason}" if field else reason for field, reason in faults)
    return Refusal(Cause.INVALID_PARAMS, f"Invalid {what}: {listed}")
