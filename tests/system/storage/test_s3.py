"""The blob store, the archive and their commands on a real S3 server: SeaweedFS."""

import asyncio
import contextlib
import json
import subprocess
import uuid

import boto3
import pytest
from botocore.exceptions import BotoCoreError, ClientError

from a2a_temporal import Settings
from a2a_temporal.devserver.server import free_port
from a2a_temporal.storage import s3
from tests.support.agents.records import Clerk
from tests.support.environments import conda_environment
from tests.support.fixtures.records import plan
from tests.support.retention import archive_and_forget, forget, run_ids
from tests.support.rpc import eventually, refusal, state, text

LARGE = "The order, in full. " * 200
WRITE = ["write", LARGE, {}]
STORE = {"s3_bucket": "records", "threshold": 3000}
USERS = {"admin": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}


@pytest.fixture
async def server(tmp_path, monkeypatch):
    """Its process. The environment names it and nothing else, so that no credentials are looked for anywhere."""
    program = await asyncio.to_thread(conda_environment, "seaweedfs==4.18") / "bin" / "weed"
    keys = {name: [{"accessKey": name, "secretKey": f"{name}-secret"}] for name in USERS}
    identities = [{"name": name, "credentials": keys[name], "actions": USERS[name]} for name in USERS]
    (tmp_path / "users.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = {name: free_port() for name in names}
    options = [f"-{name}={port}" for name, port in ports.items()]
    options += ["-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    options += ["-dir=.", "-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-master.peers=none"]
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}", "DEFAULT_REGION": "us-east-1"}
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    sign_in(monkeypatch, "admin")

    def create_bucket():
        with contextlib.suppress(BotoCoreError, ClientError):
            return boto3.client("s3").create_bucket(Bucket="records")

    log = (tmp_path / "weed.log").open("wb")
    with log, subprocess.Popen([program, "server", *options], cwd=tmp_path, stdout=log, stderr=log) as process:
        try:
            await eventually(lambda: asyncio.to_thread(create_bucket))
            yield process
        finally:
            process.kill()
            s3._client.cache_clear()


def sign_in(monkeypatch, user):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", user)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{user}-secret")
    s3._client.cache_clear()


async def holds(task, prefix):
    return any([task["id"] in stored.key async for stored in s3.S3Store("records").list(prefix)])


async def test_s3_keeps_what_is_needed_and_its_faults_are_named(server, serve, rpc, processes, tmp_path, monkeypatch):
    await blobs_and_records_stay_until_nothing_needs_them(serve, rpc, processes, tmp_path)
    await a_store_that_refuses_or_is_down_is_a_503_with_the_cause(server, serve, rpc, monkeypatch)


async def blobs_and_records_stay_until_nothing_needs_them(serve, rpc, processes, tmp_path):
    async def command(*arguments, archive=""):
        config = tmp_path / f"{uuid.uuid4()}.toml"
        former = f"former_task_queues = ['{processes.task_queue}']"
        config.write_text(f"{former}\n[blob_store]\ns3_bucket = 'records'\n[archive]\n{archive}")
        process = await processes.start(*arguments, "--config", config)
        return await process.wait(), process.output

    plain = await serve(Clerk, settings=Settings(blob_store=STORE), task_queue=processes.task_queue, start_worker=False)
    served = await serve(Clerk, settings=Settings(blob_store=STORE, archive={}), task_queue=processes.task_queue)
    client = rpc(served.url)
    from_before = await rpc(plain.url).send(plan(WRITE))
    ended = await client.send(plan(WRITE))
    live = await client.send(plan(WRITE, ["continue"], ["ask", {}]))
    assert s3._client.cache_info().misses == 1

    async def listed_as_closed():
        query = f"WorkflowId = '{from_before['id']}' AND ExecutionStatus = 'Completed'"
        return (await served.client.count_workflows(query)).count

    await eventually(listed_as_closed)
    await archive_and_forget(served.client, ended)
    status, said = await command("archive", "--task-queue", "successor")
    assert (status, "Tasks archived: " in said) == (0, True), said
    await forget(served.client, from_before, *await run_ids(served.client, from_before))

    at_once = ("prune", "--older-than", "0")
    expiring = "keep_days = 0.0000001"
    young, dry = await asyncio.gather(command("prune"), command(*at_once, "--dry-run", archive=expiring))
    assert "Deleted: blobs 0 (0 bytes), records 0" in young[1]
    assert [f"{kind}{ended['id']}" in dry[1] for kind in ("blobs   ", "record  ")] == [True, True]
    assert live["id"] not in dry[1]
    assert await holds(ended, "v0/")

    assert (await command(*at_once))[0] == 0
    assert [await holds(task, "v0/") for task in (from_before, ended, live)] == [False, False, True]
    assert [text(await client.get(task)) for task in (from_before, ended)] == [LARGE, LARGE]

    assert (await command(*at_once, archive=expiring))[0] == 0
    assert [await holds(task, "a2a-archive/") for task in (from_before, ended, live)] == [False, False, True]
    assert (await refusal(client.get(ended))).code == -32001
    done = await client.answer(live, "yes")
    assert (state(done), text(done)) == ("completed", LARGE)

    await archive_and_forget(served.client, live)
    status, said = await command(*at_once)
    assert (status, "may be another cluster" in said, await holds(live, "v0/")) == (1, True, True)


async def a_store_that_refuses_or_is_down_is_a_503_with_the_cause(server, serve, rpc, monkeypatch):
    served = await serve(Clerk, settings=Settings(blob_store=STORE))
    task = await rpc(served.url).send(plan(WRITE))
    sign_in(monkeypatch, "reader")
    other = await serve(Clerk, settings=Settings(blob_store=STORE), task_queue=served.task_queue, start_worker=False)
    refused = await refusal(rpc(other.url).send(plan(WRITE)))
    assert (refused.status, "the permission s3:PutObject is missing" in refused.message) == (503, True)
    server.kill()
    server.wait()
    for call in (rpc(other.url).get(task), rpc(other.url).send(plan(WRITE))):
        down = await refusal(call)
        assert (down.status, "S3 cannot be reached" in down.message) == (503, True)
