"""The same agent on the stock SDK, written with care: it retries, checks digests and passes cancels on."""

import asyncio
import contextlib
import hashlib
import os
import uuid

import httpx
from a2a.client import A2AClientError, Client, ClientConfig, create_client
from a2a.helpers import get_data_parts, new_data_part, new_text_part
from a2a.server.agent_execution import RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import CancelTaskRequest, GetTaskRequest, Message, Role, SendMessageRequest, TaskState

from ..stock import Executor
from .jobs import CHUNK_PAUSE, CHUNKS, Job

_ATTEMPTS = 8


class Drill(Executor):
    def __init__(self) -> None:
        self._world = os.environ["DRILL_WORLD"]
        self._http = httpx.AsyncClient(timeout=60)
        self._client: Client | None = None
        self._children: dict[str, str] = {}

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        earlier = context.current_task
        updater = await self.begin(context, event_queue)
        job = Job.model_validate(get_data_parts((earlier.history[0] if earlier else context.message).parts)[0])
        if earlier and earlier.status.state != TaskState.TASK_STATE_INPUT_REQUIRED:
            return None
        await updater.start_work()
        if earlier:
            payment = {"job": job.name, "approval": context.get_user_input(), "key": updater.task_id}
            while (await self._http.post(f"{self._world}/bank", json=payment)).is_error:
                await asyncio.sleep(1)
            return await self._finish(updater, f"paid on {payment['approval']}")
        for n in range(CHUNKS):
            await updater.add_artifact([new_text_part(f"{n},")], artifact_id="count", append=n > 0)
            if n % 4 == 3:
                await asyncio.sleep(4 * CHUNK_PAUSE)
        if job.kind == "stream":
            return await self._finish(updater, "counted")
        verdict = await self._delegate(updater.task_id, job)
        if job.kind == "delegate":
            return await self._finish(updater, verdict)
        await updater.requires_input(updater.new_agent_message([new_text_part("Pay?")]))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        if child := self._children.get(context.task_id or ""):
            with contextlib.suppress(Exception):
                await (await self._remote()).cancel_task(CancelTaskRequest(id=child))
        await super().cancel(context, event_queue)

    async def _finish(self, updater: TaskUpdater, result: str) -> None:
        await updater.add_artifact([new_text_part(result)], artifact_id="result")
        await updater.complete()

    async def _remote(self) -> Client:
        token = (await self._http.post(f"{self._world}/token")).json()["access_token"]
        self._http.headers["Authorization"] = f"Bearer {token}"
        config = ClientConfig(httpx_client=self._http, streaming=False, polling=True)
        self._client = self._client or await create_client(os.environ["DRILL_REMOTE"], config)
        return self._client

    async def _delegate(self, task_id: str, job: Job) -> str:
        message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=[new_data_part(job.model_dump())])
        failures = 0
        while True:
            try:
                remote = await self._remote()
                if task_id not in self._children:
                    async for reply in remote.send_message(SendMessageRequest(message=message)):
                        self._children[task_id] = reply.task.id
                child = await remote.get_task(GetTaskRequest(id=self._children[task_id]))
                if child.status.state == TaskState.TASK_STATE_COMPLETED:
                    artifact = child.artifacts[0]
                    if hashlib.sha256(artifact.parts[0].text.encode()).hexdigest() != artifact.metadata["sha256"]:
                        raise ValueError("The result does not match its digest.")
                    return artifact.parts[0].text
                failures = 0
            except (A2AClientError, httpx.HTTPError):
                if (failures := failures + 1) == _ATTEMPTS:
                    raise
            await asyncio.sleep(min(0.5 * 2**failures, 30))
