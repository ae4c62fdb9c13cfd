"""Which errors of a store or a codec spoil one task, and which are an outage."""

import httpx
import pytest
from temporalio.converter import DataConverter

from a2a_temporal.history.unreadable import StoreUnavailable, UnreadableTask, decoding
from a2a_temporal.settings.storage import BlobStore
from a2a_temporal.storage import with_blob_store


def from_s3(status):
    """In the shape that botocore gives, wrapped as the SDK's driver does."""
    error = RuntimeError("S3StorageDriver retrieve failed [bucket=b, key=k]")
    error.__cause__ = Exception("An error occurred")
    error.__cause__.response = {"ResponseMetadata": {"HTTPStatusCode": status}}
    return error


def from_key_service(status):
    return httpx.HTTPStatusError("", request=None, response=httpx.Response(status))


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (from_s3(404), "missing-blob"),
        (from_s3(403), "outage"),
        (from_s3(503), "outage"),
        (from_key_service(400), "undecodable"),
        (from_key_service(429), "outage"),
        (from_key_service(502), "outage"),
        (TimeoutError(), "outage"),
        (PermissionError(), "outage"),
        (KeyError("key-7"), "undecodable"),
    ],
)
def test_only_a_lasting_fault_makes_a_task_unreadable(error, kind, tmp_path):
    converter = with_blob_store(DataConverter.default, BlobStore(folder=tmp_path))
    with pytest.raises((UnreadableTask, StoreUnavailable)) as raised, decoding(converter):
        raise error
    assert getattr(raised.value, "fault", "outage") == kind
    assert type(error).__name__ in raised.value.detail
    assert type(error).__name__ not in raised.value.message
