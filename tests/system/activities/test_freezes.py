"""A worker is stopped with SIGSTOP, another takes over its work, and the first wakes up. The cases share one freeze."""

import asyncio
import json
import os
import signal
import sys

import pytest

from a2a_temporal import Settings
from a2a_temporal.testing.remote import ScriptedRemote
from tests.support.agents.delegation import Caller, Job
from tests.support.fixtures.delegation import Gated, shows
from tests.support.paths import ROOT
from tests.support.processes import Process
from tests.support.receivers import Receiver
from tests.support.rpc import data, eventually, extension


async def asks(task):
    await task.ask("Which card?")
    await asyncio.Event().wait()


class Scene:
    """One task for each remote, and the worker that is frozen while it calls them."""

    def __init__(self, stack):
        self.stack = stack
        self.script = Gated()
        self.held = asyncio.Event()
        self.remotes = {}
        self.tasks = {}

    async def remote(self, name, holds=None, script=None, **options):
        remote = ScriptedRemote(script or self.script, **options)
        self.remotes[name] = await self.stack.enter_async_context(remote)
        if holds:
            remote.fault(holds, hold=self.held)
        return remote

    async def start(self, serve, rpc, processes, log, *options):
        settings = {
            "secret_key": "a-key-for-tests-0123456789-0123456789",
            "push": {"allow_hosts": ["127.0.0.1"]},
            "callers": {"operator": {"api_key": "operator-key", "roles": ["operators"]}},
            "remotes": {name: {"url": each.url} for name, each in self.remotes.items()},
        }
        queue = processes.task_queue
        arguments = (processes.env["TEMPORAL_ADDRESS"], queue, json.dumps(settings), *options)
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-um", "tests.system.activities.frozen_worker", *arguments),
                cwd=ROOT,
                stdout=output,
                stderr=output,
            )
        self.worker = Process(process, log)
        self.stack.callback(lambda: print(self.worker.output[-8000:]))
        self.stack.push_async_callback(self.worker.kill)
        self.served = await serve(Caller, task_queue=queue, settings=Settings(**settings), start_worker=False)
        self.client = rpc(self.served.url, "operator-key")
        for name in self.remotes:
            self.tasks[name] = await self.client.send(Job(remote=name).model_dump(), wait=False)
        await self.client.until(self.tasks["asking"], "input-required")
        await self.client.answer(self.tasks["asking"], "Visa", wait=False)
        await self.worker.says("An answer waits")
        self.hook = await Receiver().start(self.stack)
        await self.client.send(Job(remote="unknown").model_dump(), wait=False, configuration=self.hook.on_send())
        await self.worker.says("A post waits")
        await eventually(lambda: all(each.received("card") for each in self.remotes.values()))

    async def freeze(self):
        os.kill(self.worker.pid, signal.SIGSTOP)
        await self.stack.enter_async_context(self.served.worker())

    def thaw(self):
        self.posts_before_thaw = len(self.hook.tried)
        os.kill(self.worker.pid, signal.SIGCONT)
        self.held.set()

    async def retry_until(self, name, done):
        """More than once if need be: the retry may itself go to a poll of the frozen worker."""

        async def probe():
            task = await self.client.get(self.tasks[name])
            if "escalation" in extension(task):
                await self.client.answer(task, "retry", wait=False)
            return done(task)

        await eventually(probe, 120)

    async def cancel(self, name):
        await self.client.cancel(self.tasks[name])
        await self.client.until(self.tasks[name], "canceled")

    def sends(self, name):
        return len(self.remotes[name].received("send"))


@pytest.fixture
async def scene(stack):
    scene = Scene(stack)
    await scene.remote("asking", script=asks)
    await scene.remote("canceled", "card")
    await scene.remote("retried", "card")
    return scene


async def take_over_the_unsent(scene):
    await asyncio.gather(
        scene.cancel("canceled"),
        scene.retry_until("retried", shows(state="working")),
        scene.retry_until("asking", lambda _: scene.sends("asking") == 2),
        eventually(lambda: any("status" in post.event and post.gist == "completed" for post in scene.hook.taken)),
    )


async def test_a_thawed_worker_sends_nothing_and_cancels_only_the_tasks_that_nobody_adopted(
    scene, serve, rpc, processes, tmp_path
):
    late = {
        "replaced": await scene.remote("replaced", "send", lists=False),
        "undecided": await scene.remote("undecided", "send", lists=False),
        "terminated": await scene.remote("terminated", "send", lists=False),
        "listing": await scene.remote("listing", "send"),
        "listed-later": await scene.remote("listed-later", "send"),
        "deduplicating": await scene.remote("deduplicating", "send", lists=False, dedupes=True),
    }
    late["listed-later"].fault("list", times=None, error=-32601)
    await scene.start(serve, rpc, processes, tmp_path / "worker.log")
    client, tasks, worker = scene.client, scene.tasks, scene.worker
    await eventually(lambda: all(each.tasks for each in late.values()))

    await scene.freeze()
    await scene.served.client.get_workflow_handle(tasks["terminated"]["id"]).terminate()
    await asyncio.gather(
        take_over_the_unsent(scene),
        scene.retry_until("replaced", shows(state="working")),
        *(client.until(tasks[name], shows(state="working")) for name in ("listing", "deduplicating")),
        *(client.until(tasks[name], "input-required") for name in ("undecided", "listed-later")),
    )
    scene.thaw()

    await eventually(lambda: worker.output.count("A post is over") == worker.output.count("A post waits"))
    for name in ("canceled", "retried", "asking"):
        await worker.says(f"This attempt is over.*{tasks[name]['id']}")
    assert [scene.sends(name) for name in ("canceled", "retried", "asking")] == [0, 1, 2]
    assert len(scene.hook.tried) == scene.posts_before_thaw

    for name in ("undecided", "listed-later"):
        await worker.says(f"Remote '{name}' named its task")
        assert late[name].tasks[0].state == "working"
    late["listed-later"].heal()
    await asyncio.gather(scene.cancel("undecided"), scene.retry_until("listed-later", shows(state="working")))
    await eventually(
        lambda: {late[name].tasks[0].state for name in ("replaced", "undecided", "terminated")} == {"canceled"}
    )
    adopted = ("listing", "listed-later", "deduplicating")
    for name in adopted:
        await worker.says(f"remote '{name}' was adopted")
    scene.script.gate.set()
    for name in (*adopted, "replaced", "retried"):
        assert data(await client.until(tasks[name], "completed")) == {"result": "42"}
    assert [(len(late[name].tasks), late[name].received("cancel")) for name in adopted] == [(1, [])] * 3


async def test_without_the_fence_the_same_worker_sends_all_that_it_held(scene, serve, rpc, processes, tmp_path):
    """So the test above can fail, and the drill's `--no-fence` does what it says."""
    await scene.start(serve, rpc, processes, tmp_path / "worker.log", "unfenced")
    await scene.freeze()
    await take_over_the_unsent(scene)
    scene.thaw()
    await eventually(lambda: [scene.sends(name) for name in ("canceled", "retried", "asking")] == [1, 2, 3])
    await eventually(lambda: len(scene.hook.tried) > scene.posts_before_thaw)
