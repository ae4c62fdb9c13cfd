"""The recipe of "Worker Versioning" in docs/operating.md, command by command."""

import asyncio
import os
import re
import shlex
import shutil

from temporalio.api.enums.v1 import VersioningBehavior

from a2a_temporal import Settings
from a2a_temporal.contracts import names
from a2a_temporal.devserver.executable import temporal_executable
from a2a_temporal.history import pollers
from a2a_temporal.testing.remote import ScriptedRemote
from tests.support.agents import releases
from tests.support.paths import ROOT
from tests.support.receivers import Receiver
from tests.support.rpc import eventually, extension, state, text

SETTINGS = 'secret_key = "a-key-for-tests-0123456789-0123456789"\n[push]\nallow_hosts = ["127.0.0.1"]\n'


def recipe(deployment):
    section = (ROOT / "docs/operating.md").read_text().partition("### Worker Versioning")[2].partition("\n## ")[0]
    lines = "".join(re.findall(r"```sh\n(.*?)```", section, re.S)).replace("expenses", deployment).splitlines()
    return [shlex.split(line, comments=True) for line in lines]


async def test_a_parked_task_finishes_on_its_version_while_new_tasks_go_to_the_next(
    processes, serve, rpc, stack, tmp_path, caplog, monkeypatch
):
    name = processes.task_queue
    start_old, choose_old, start_new, choose_new, describe_old = recipe(name)
    (tmp_path / "a2a-temporal.toml").write_text(SETTINGS)
    processes.env["A2A_TEMPORAL_CONFIG"] = "a2a-temporal.toml"

    async def release(command, number):
        """The releases differ in their code, which the old tasks could not replay, and in their remote."""
        source = (ROOT / "tests/support/agents/releases.py").read_text()
        (tmp_path / "agents.py").write_text(source.replace("RELEASE = 1", f"RELEASE = {number}"))
        shutil.rmtree(tmp_path / "__pycache__", ignore_errors=True)
        assert command[:2] == ["a2a-temporal", "worker"]
        return await processes.worker(*command[2:], f"--remote=checker={remotes[number].url}")

    async def temporal(command):
        """Its output, if it succeeds. It fails until the server has seen the version's first poll."""
        assert command[0] == "temporal"
        program = shutil.which("temporal") or await temporal_executable()
        process = await asyncio.create_subprocess_exec(
            program, *command[1:], env=os.environ | processes.env, stdout=asyncio.subprocess.PIPE
        )
        output, _ = await process.communicate()
        return process.returncode == 0 and output.decode()

    async def version_of(workflow_id):
        info = (await served.client.get_workflow_handle(workflow_id).describe()).raw_info.versioning_info
        return info.deployment_version.build_id, info.behavior

    remotes = {number: await stack.enter_async_context(ScriptedRemote(f"remote {number}")) for number in (1, 2)}
    hook = await Receiver().start(stack)
    settings = Settings.load(tmp_path / "a2a-temporal.toml").model_copy(update={"max_queued_wait": 1})
    served = await serve(releases.Released, settings=settings, task_queue=name, start_worker=False)
    client = rpc(served.url)

    async def ready():
        return (await client.http.get(f"{served.url}/readyz")).json()

    old_worker = await release(start_old, 1)
    parked = await client.send(name, wait=False, configuration=hook.on_send())
    await eventually(lambda: ready_logs(ready, caplog, "None of them is of the current version"))
    await eventually(lambda: temporal(choose_old))
    await client.until(parked, "input-required")
    await hook.hears("input-required")

    await release(start_new, 2)
    await eventually(lambda: temporal(choose_new))

    async def starts_on_the_new_version():
        """Temporal takes a moment to tell every queue."""
        return text(await client.until(await client.send("quick", wait=False), "completed")) == "code 2, remote 2"

    await eventually(starts_on_the_new_version)
    waiting = await client.send(name, wait=False)
    assert "draining" in (await temporal(describe_old)).lower()

    # The old version's workers are gone too early. Its task waits, and the bridge says for what.
    await old_worker.stop()
    with monkeypatch.context() as patch:
        patch.setattr(pollers, "_POLLER_SECONDS", 0)
        queued = await client.answer(parked, "yes", wait=False)
    assert extension(queued)["queued"] and state(queued) == "input-required"
    assert f"Task {parked['id']} is pinned to version {name}.1" in caplog.text

    await release(start_old, 1)
    assert text(await client.until(parked, "completed")) == "code 1, remote 1"
    await hook.hears("completed")
    await client.answer(await client.until(waiting, "input-required"), "yes", wait=False)
    assert text(await client.until(waiting, "completed")) == "code 2, remote 2"

    history = await served.client.get_workflow_handle(parked["id"]).fetch_history()
    started = [event.child_workflow_execution_started_event_attributes for event in history.events]
    children = {each.workflow_type.name: each.workflow_execution.workflow_id for each in started if each.ByteSize()}
    for child in (names.OUTBOX_WORKFLOW, names.CLAIM_WORKFLOW):
        assert await version_of(children[child]) == ("1", VersioningBehavior.VERSIONING_BEHAVIOR_PINNED)
    # The lock began on the old version, and serves both. Pinned, it would keep that version from ever draining.
    claim = await served.client.get_workflow_handle(children[names.CLAIM_WORKFLOW]).fetch_history()
    [lock_id] = await served.client.data_converter.decode(
        claim.events[0].workflow_execution_started_event_attributes.input.payloads
    )
    assert await version_of(lock_id) == ("2", VersioningBehavior.VERSIONING_BEHAVIOR_AUTO_UPGRADE)


async def ready_logs(ready, caplog, line):
    await ready()
    return line in caplog.text
