"""Blob stores: our folder driver, and the SDK's S3 and GCS drivers by setting."""

import asyncio
import contextlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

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
from tests.support.environments import python_environment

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


@pytest.mark.parametrize(
    ("key", "package", "extra"), [("s3_bucket", "aioboto3", "s3"), ("gcs_bucket", "gcloud", "gcs")]
)
def test_a_missing_extra_is_named(monkeypatch, key, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"a2a-temporal\[{extra}\]"):
        with_blob_store(DataConverter.default, BlobStore(**{key: "bucket"}))


@contextlib.contextmanager
def object_store():
    """The three calls that each driver makes, in the forms of S3 and of GCS."""
    objects = {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            objects[self.name()] = self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(200, b"{}" if self.command == "POST" else b"")

        def do_GET(self):
            self.reply(200 if self.name() in objects else 404, objects.get(self.name(), b""))

        do_POST, do_HEAD = do_PUT, do_GET

        def name(self):
            url = urlsplit(self.path)
            bucket, is_gcs, rest = url.path.partition("/storage/v1/b/")[2].partition("/o")
            return f"{bucket}/{parse_qs(url.query).get('name', [unquote(rest[1:])])[0]}" if is_gcs else url.path[1:]

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", objects
        server.shutdown()


def test_s3_and_gcs_buckets_carry_a_large_payload_by_setting(tmp_path):
    python = python_environment("aioboto3==15.5.0", "types-aioboto3[s3]==15.5.0", "gcloud-aio-storage==9.6.5")
    with object_store() as (url, objects):
        # Nothing is inherited, and with these neither library looks for credentials anywhere.
        env = {
            "HOME": str(tmp_path),
            "STORAGE_EMULATOR_HOST": url,
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
        }
        here = Path(__file__).parent
        command = [python, "-I", here / "bucket_round_trip.py", here.parents[1], *sys.path]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    s3, gcs = map(json.loads, done.stdout.splitlines())
    assert s3["same"]
    assert gcs["same"]
    assert "aws.s3driver" in s3["reference"]
    assert "gcp.gcsdriver" in gcs["reference"]
    assert [(name.split("/")[0], len(data) > 3_000_000) for name, data in objects.items()] == [
        ("amazon-bucket", True),
        ("google-bucket", True),
    ]
