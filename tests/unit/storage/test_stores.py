"""Blob stores: our folder driver, and the SDK's S3 and GCS drivers by setting."""

import asyncio
import sys

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    DataConverter,
    StorageDriverClaim,
    StorageDriverRetrieveContext,
    StorageDriverStoreContext,
    StorageDriverWorkflowInfo,
)

from a2a_temporal.settings.storage import BlobStore
from a2a_temporal.storage import FolderDriver, with_blob_store

PAYLOAD = Payload(metadata={"encoding": b"binary/plain"}, data=bytes(range(256)) * 4_000)


async def store(folder, workflow_id="task-1"):
    context = StorageDriverStoreContext(target=StorageDriverWorkflowInfo(namespace="default", id=workflow_id))
    [claim] = await FolderDriver(folder).store(context, [PAYLOAD])
    return claim


async def retrieve(folder, claim):
    [payload] = await FolderDriver(folder).retrieve(StorageDriverRetrieveContext(), [claim])
    return payload


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


async def test_writers_that_race_leave_one_whole_file_under_the_tasks_id(tmp_path):
    async def write_then_read():
        return await retrieve(tmp_path, await store(tmp_path))

    assert await asyncio.gather(*(write_then_read() for _ in range(12))) == [PAYLOAD] * 12
    assert [path.parent for path in files(tmp_path)] == [tmp_path / "default" / "task-1"]


@pytest.mark.parametrize("workflow_id", ["../../escaped", "..", "a/b", "x" * 1000, "naïve: ?*", "a\n", None])
async def test_any_workflow_id_stays_inside_the_folder(tmp_path, workflow_id):
    folder = tmp_path / "one" / "two" / "blobs"
    assert await retrieve(folder, await store(folder, workflow_id)) == PAYLOAD
    assert [path.parents[2] for path in files(tmp_path)] == [folder]


async def test_a_claim_cannot_lead_out_of_the_folder(tmp_path):
    key = (await store(tmp_path / "other")).claim_data["key"]
    (tmp_path / "ours").mkdir()
    for forged in (f"../other/{key}", str(tmp_path / "other" / key)):
        with pytest.raises(ValueError, match="not the key"):
            await retrieve(tmp_path / "ours", StorageDriverClaim({"key": forged}))


async def test_a_damaged_or_missing_file_is_an_error_and_never_a_wrong_value(tmp_path):
    claim = await store(tmp_path)
    [path] = files(tmp_path)
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    with pytest.raises(ValueError, match="damaged"):
        await retrieve(tmp_path, claim)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=r"same blob_store\.folder"):
        await retrieve(tmp_path, claim)


async def test_only_payloads_past_the_threshold_leave_the_history(tmp_path):
    converter = with_blob_store(DataConverter.default, BlobStore(folder=tmp_path, threshold=1000))
    values = ["s" * 500, "l" * 5000]
    small, large = await converter.encode(values)
    assert b"sss" in small.data
    assert b"lll" not in large.data
    assert len(files(tmp_path)) == 1
    assert await converter.decode([small, large]) == values


@pytest.mark.parametrize(("key", "package", "extra"), [("s3_bucket", "boto3", "s3"), ("gcs_bucket", "gcloud", "gcs")])
def test_a_missing_extra_is_named(monkeypatch, key, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"a2a_temporal.storage.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf"a2a-temporal\[{extra}\]"):
        with_blob_store(DataConverter.default, BlobStore(**{key: "bucket"}))
