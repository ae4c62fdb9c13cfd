import asyncio
import uuid

import pytest

from a2a_temporal.settings.remotes import Remote
from a2a_temporal.testing.remote import ScriptedRemote

from ..support.rpc import data, extension, state
from .agents import Caller, Job, Plain

CALLERS = {
    "owner": {"api_key": "owner-key"},
    "manager": {"api_key": "manager-key", "roles": ["managers"]},
    "operator": {"api_key": "operator-key", "roles": ["operators"]},
}


class Gated:
    """A script that works until it is let through."""

    def __init__(self, result="42"):
        self.gate = asyncio.Event()
        self._result = result

    async def __call__(self, task):
        task.status("working")
        await self.gate.wait()
        return self._result


def delegations(task):
    return extension(task).get("delegations", [])


def shows(**fields):
    """For `until`: the task's latest delegation has these fields."""
    return lambda task: delegations(task) and fields.items() <= delegations(task)[-1].items()


class Desk:
    """A served `Caller`, and the ways in which tests use it."""

    def __init__(self, served, rpc):
        self.served, self.rpc = served, rpc

    async def begin(self, remote="remote", *, metadata=None, **fields):
        return await self.rpc.send(_job(remote, fields).model_dump(), wait=False, metadata=metadata)

    async def outcome(self, task):
        return data(await self.rpc.until(task, "completed"))

    async def call(self, remote="remote", **fields):
        task = await self.rpc.send(_job(remote, fields).model_dump())
        assert state(task) == "completed", task
        return data(task)

    async def run(self, workflow, *arguments):
        return await (await self.start(workflow, *arguments)).result()

    async def start(self, workflow, *arguments):
        queue = self.served.task_queue
        return await self.served.client.start_workflow(
            workflow.run, args=arguments, id=str(uuid.uuid4()), task_queue=queue
        )

    async def plain(self, remote="remote", **fields):
        return await self.run(Plain, _job(remote, fields))

    def handle(self, task):
        return self.served.client.get_workflow_handle(task["id"])


def _job(remote, fields):
    own = {key: fields.pop(key) for key in Job.model_fields if key in fields}
    return Job(remote=remote, options=fields, **own)


@pytest.fixture
def scripted(stack):
    return lambda *script, **options: stack.enter_async_context(ScriptedRemote(*script, **options))


@pytest.fixture
def desk(serve, rpc):
    """`await desk(remote, other=remote, ...)`. `configured` are settings for every remote."""

    async def open_desk(remote=None, *, agent=Caller, workflows=(), configured=None, settings=None, key=None, **others):
        named = ({"remote": remote} if remote else {}) | others
        remotes = {name: Remote(url=getattr(each, "url", each), **configured or {}) for name, each in named.items()}
        served = await serve(agent, workflows=[Plain, *workflows], remotes=remotes, settings=settings)
        return Desk(served, rpc(served.url, key))

    return open_desk
