"""Why a remote could not be used, in words that are safe to keep in a history."""

import socket
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from ...journal.states import FailureKind


class RemoteFault(Exception):
    """`text` holds no credential and no query string. `retry_after` is in seconds."""

    def __init__(
        self, kind: FailureKind, text: str, *, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(text)
        self.kind = kind
        self.text = text
        self.retryable = retryable
        self.retry_after = retry_after


def is_transient(response: httpx.Response) -> bool:
    """The same request may well succeed later."""
    return response.status_code in (408, 429) or response.is_server_error


def retry_after(response: httpx.Response) -> float | None:
    """The seconds that `Retry-After` asks for, given as a number or as a date."""
    value = response.headers.get("retry-after", "").strip()
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return min(float(value), 1e9)
    try:
        when = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    return max((when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def network_cause(error: BaseException) -> str:
    """Names what went wrong without quoting the exception, whose text can repeat what was sent."""
    if isinstance(error, httpx.TimeoutException | TimeoutError):
        return "it did not answer in time"
    if isinstance(error, httpx.DecodingError):
        return "its Content-Encoding is not a single, intact gzip"
    for cause in causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message}); ca_cert names a private authority"
        if isinstance(cause, ssl.SSLError) and cause.reason:
            return f"TLS failed ({cause.reason})"
        if isinstance(cause, socket.gaierror):
            return "its host name does not resolve"
    if isinstance(error, httpx.ConnectError):
        return "nothing accepts connections there"
    return f"the connection failed ({type(error).__name__})"
