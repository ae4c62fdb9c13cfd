"""A webhook receiver on loopback, and settings that may reach it."""

import asyncio
import json
import time
from dataclasses import dataclass, field

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from a2a_temporal.bridge.listening import listening
from a2a_temporal.settings import Settings
from tests.support.rpc import EXTENSION, eventually, state

CALLERS = {
    "shop": {"api_key": "shop-key"},
    "rival": {"api_key": "rival-key"},
    "approver": {"api_key": "approver-key", "roles": ["managers"]},
    "cfo": {"api_key": "cfo-key", "roles": ["finance"]},
    "ops": {"api_key": "ops-key", "roles": ["operators"]},
}


def settings(push=None, **values):
    push = {"allow_hosts": ["127.0.0.1"]} | (push or {})
    return Settings.model_validate({"secret_key": "a-key-for-tests-0123456789-0123456789", "push": push} | values)


@dataclass
class Post:
    target: str
    headers: dict
    body: dict
    at: float = field(default_factory=time.monotonic, compare=False)

    @property
    def event(self):
        """Without the wrapper that A2A 1.0 gives it."""
        return self.body.get("statusUpdate") or self.body.get("artifactUpdate") or self.body

    @property
    def sequence(self):
        return self.event["metadata"][EXTENSION]["sequence"]

    @property
    def gist(self):
        return state(self.event) if "status" in self.event else self.event["artifact"]["parts"][0]["text"]


class Receiver:
    def __init__(self, status=200):
        self.url = None
        self.status = status
        self.reply_headers = {}
        self.answering = asyncio.Event()
        self.answering.set()
        self.tried = []
        self.taken = []

    async def start(self, stack):
        app = Starlette(routes=[Route("/{path:path}", self._take, methods=["POST", "GET"])])
        self.url = await stack.enter_async_context(listening(app)) + "/hook"
        stack.callback(self.answering.set)
        return self

    @property
    def gists(self):
        return [post.gist for post in self.taken]

    async def hears(self, gist):
        """The gists of everything that it has taken, once this one is among them."""
        await eventually(lambda: gist in self.gists)
        return self.gists

    def on_send(self, **fields):
        return {"taskPushNotificationConfig": {"url": self.url} | fields}

    async def _take(self, request):
        target = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        post, status = Post(target, dict(request.headers), json.loads(await request.body() or "{}")), self.status
        self.tried.append(post)
        await self.answering.wait()
        if 200 <= status < 300:
            self.taken.append(post)
        return Response(status_code=status, headers=self.reply_headers)


async def create(client, task, url, **fields):
    return await client.call("CreateTaskPushNotificationConfig", taskId=task["id"], url=url, **fields)


async def listed(client, task):
    return (await client.call("ListTaskPushNotificationConfigs", taskId=task["id"])).get("configs", [])


async def delete(client, task, config_id):
    return await client.call("DeleteTaskPushNotificationConfig", taskId=task["id"], id=config_id)


def outbox(served, task):
    return served.client.get_workflow_handle(f"{task['id']}.outbox")


async def outbox_started(served, task):
    async def started():
        return (await served.client.count_workflows(f"WorkflowId = '{task['id']}.outbox'")).count

    await eventually(started)


async def all_sent(served, task):
    """Returns once the task's outbox has finished, so that nothing more can arrive."""
    await outbox_started(served, task)
    await outbox(served, task).result()


async def idle(served, task):
    described = (await outbox(served, task).describe()).raw_description
    return not (described.pending_activities or described.HasField("pending_workflow_task"))


CREDENTIALS = {"token": "t-1", "authentication": {"scheme": "Bearer", "credentials": "c-1"}}


SPELLED = ["working", "working", "a", "b", "c", "completed"]
