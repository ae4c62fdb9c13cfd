"""Tells a task that cannot be read from a blob store or a key service that is only down.

The first spoils one task, and every list goes on without its content. The second is an outage, and the request is
refused as one. Neither is remembered, so a task reads again as soon as its blob or its key is back.
"""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus
from typing import Literal

from pydantic import ValidationError
from temporalio.converter import DataConverter

from ..journal.fold import BrokenJournal
from ..protocol.errors import Cause, Refusal, invalid
from ..storage.objects import StoreUnavailable as StoreUnavailable

Fault = Literal["format", "missing-blob", "undecodable"]

_UPGRADE = "If a newer version of a2a-temporal wrote it, upgrade this one."
_MISSING = "Part of it is missing from the blob store."
_UNDECODABLE = "Its data cannot be decoded: a codec's key or the blob store is not set up for it, or it is damaged."
_OUTAGE = "The blob store or the codec's key service is unavailable."
_MAX_DETAIL = 600
_TRY_AGAIN = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class UnreadableTask(Refusal):
    """The task exists, and reading it again gives the same until someone mends the cause.

    `reason` is for anyone who may see the task. `detail` is for operators: it may name a file, a bucket or a key's id.
    """

    def __init__(self, fault: Fault, reason: str, detail: str = "") -> None:
        super().__init__(Cause.UNSUPPORTED_OPERATION, f"The task cannot be read. {reason}")
        self.fault = fault
        self.reason = reason
        self.detail = detail


def from_newer_version(error: ValidationError | BrokenJournal) -> UnreadableTask:
    """For data that decodes, and does not fit this version's models or its fold."""
    what = invalid(error, "record").message if isinstance(error, ValidationError) else str(error)
    return UnreadableTask("format", f"{what}. {_UPGRADE}")


@contextlib.contextmanager
def decoding(converter: DataConverter, *passed_on: type[Exception]) -> Iterator[None]:
    """Turns whatever a codec or a storage driver raises into `UnreadableTask` or `StoreUnavailable`."""
    try:
        yield
    except passed_on:
        raise
    except ValidationError as error:
        raise from_newer_version(error) from None
    except Exception as error:
        outage = store_outage_in(error)
        if outage:
            raise outage from None
        chain = _chain(error)
        detail = ": ".join(f"{type(link).__name__}({link})" for link in chain)[:_MAX_DETAIL]
        if any(map(_is_missing, chain)) and converter.external_storage:
            raise UnreadableTask("missing-blob", _MISSING, detail) from None
        if any(map(_is_outage, chain)):
            raise StoreUnavailable(_OUTAGE, detail) from None
        raise UnreadableTask("undecodable", _UNDECODABLE, detail) from None


def store_outage_in(error: BaseException) -> StoreUnavailable | None:
    """What one of our own stores raised, however the SDK has wrapped it."""
    return next((link for link in _chain(error) if isinstance(link, StoreUnavailable)), None)


def _chain(error: BaseException) -> list[BaseException]:
    """The error and what led to it: drivers and HTTP clients wrap the error that tells what happened."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    return chain


def _is_missing(error: BaseException) -> bool:
    return isinstance(error, FileNotFoundError) or _http_status(error) == HTTPStatus.NOT_FOUND


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, OSError):  # Timeouts and failed connections are among these.
        return not isinstance(error, FileNotFoundError)
    # The SDK's bucket drivers wrap each failed download in these words, whether it is refused or has no credentials.
    failed_download = isinstance(error, RuntimeError) and "StorageDriver retrieve failed" in str(error)
    status = _http_status(error) or 0
    return failed_download or status in _TRY_AGAIN or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _http_status(error: BaseException) -> int | None:
    """As botocore, httpx and aiohttp each give it. None of the three is imported for this."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        status = getattr(response, "status_code", None) or getattr(error, "status", None)
    return status if isinstance(status, int) else None
