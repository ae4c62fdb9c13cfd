"""Clients that retry, and note down everything that they are told."""

import asyncio
import contextlib
import json
import random
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx

from .jobs import AMOUNT, EDITED_AMOUNT, VOTERS, Job
from .nexus import NexusCallers

Json = dict[str, Any]

EXTENSION = "urn:a2a-temporal:durable-task:v1"
ENDINGS = {f"TASK_STATE_{name}" for name in ("COMPLETED", "FAILED", "CANCELED", "REJECTED")}
API_KEY = "only-for-the-drill"

_INTERNAL_ERROR = -32603
_WATCH_SECONDS = 30  # A subscription to a task that waits stays open, so the client leaves it after this long.
_CATCH_UP_SECONDS = 3


def ours(holder: Json) -> Json:
    return dict(holder.get("metadata", {}).get(EXTENSION, {}))


def has_stopped(task: Json) -> bool:
    """It has ended, or shows that it waits for a decision."""
    return task["status"]["state"] in ENDINGS or "escalation" in ours(task)


class Yes(NamedTuple):
    """One message with a vote, and the amount that its sender meant to approve."""

    voter: str
    amount: int
    message_id: str


@dataclass
class JobLog:
    job: Job
    impatient: bool
    """Sends its first message to both bridges at once."""
    streams: bool
    has_webhook: bool
    cancels_after: float | None
    retries: bool = False
    """Decides `retry` when a call needs a decision."""
    edits: bool = False
    """One of its voters raises the amount, while the others approve it as it is."""
    by_nexus: bool = False
    """A workflow starts and cancels it. Its questions are still answered through the bridges."""
    nexus_ending: str | None = None
    """The state that this workflow was told of."""
    voted_on: set[str] = field(default_factory=set)
    """The ids of the questions."""
    task_ids: list[str] = field(default_factory=list)
    states: list[tuple[str, str]] = field(default_factory=list)
    """Each task id and state that any reply showed, in the order that they came."""
    events: list[Json] = field(default_factory=list)
    approvals: set[str] = field(default_factory=set)
    """Those that a reply said were taken."""
    votes_sent: set[Yes] = field(default_factory=set)
    votes_taken: set[Yes] = field(default_factory=set)
    """Those that a reply said were counted."""
    finals: dict[str, Json | None] = field(default_factory=dict)


def _connections() -> httpx.AsyncClient:
    """For one client alone. A pool spends time on all of its connections for every request."""
    headers = {"A2A-Version": "1.0", "Authorization": f"Bearer {API_KEY}"}
    return httpx.AsyncClient(headers=headers, timeout=30, verify=False)


class Client:
    def __init__(self, urls: list[str], log: JobLog, webhook: str, nexus: NexusCallers | None, seed: float) -> None:
        self._urls, self._log, self._webhook = urls, log, webhook
        self._nexus = nexus if log.by_nexus else None
        self._random = random.Random(seed)
        self._resume: dict[str, str] = {}
        self._left_stream = False

    async def run(self) -> None:
        async with _connections() as self._http:
            await self._run()

    async def _run(self) -> None:
        log = self._log
        configuration: Json = {"returnImmediately": True}
        if log.has_webhook:
            configuration["taskPushNotificationConfig"] = {"url": self._webhook}
        message = {"messageId": log.job.name, "role": "ROLE_USER", "parts": [{"data": log.job.model_dump()}]}

        async def send(first_url: str | None) -> None:
            task = await self._call("SendMessage", first_url, message=message, configuration=configuration)
            assert task, "a valid message was refused"
            if task["id"] not in log.task_ids:
                log.task_ids.append(task["id"])

        if self._nexus:
            log.task_ids.append(await self._nexus.start(log.job))
        else:
            await asyncio.gather(*map(send, self._urls if log.impatient else [None]))
        task_id = log.task_ids[0]
        async with asyncio.TaskGroup() as group:
            streaming = group.create_task(self._stream(task_id)) if log.streams else None
            if log.cancels_after is not None:
                group.create_task(self._cancel(log.cancels_after))
            task = await self._follow_to_end(task_id)
            if streaming and task["status"]["state"] not in ENDINGS:
                await asyncio.wait([streaming], timeout=_WATCH_SECONDS)
                self._left_stream = streaming.cancel()
        if self._nexus and (task["status"]["state"] in ENDINGS or log.cancels_after is not None):
            log.nexus_ending = await self._nexus.ending(log.job)

    async def read_finals(self) -> None:
        async with _connections() as self._http:
            # A stream that was left may have been on a frozen bridge, or its task may have gone on since.
            if self._left_stream:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stream(self._log.task_ids[0]), _CATCH_UP_SECONDS)
            for task_id in self._log.task_ids:
                self._log.finals[task_id] = await self._call("GetTask", id=task_id)

    async def _follow_to_end(self, task_id: str) -> Json:
        approved = False
        while True:
            task = await self._call("GetTask", id=task_id)
            if task and self._log.retries and "escalation" in ours(task) and task["status"]["state"] not in ENDINGS:
                await self._retry(task)
            elif task and has_stopped(task):
                return task
            elif task and "votes" in ours(task).get("question", {}):
                await asyncio.gather(*(self._vote(task, voter, url) for voter in VOTERS for url in self._urls))
            elif task and task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED" and not approved:
                await asyncio.sleep(self._random.uniform(0, 3))
                await asyncio.gather(*(self._approve(task_id, url) for url in self._urls))
                approved = True
            await asyncio.sleep(2)

    async def _retry(self, task: Json) -> None:
        """It names the question, so that it cannot be taken for an approval."""
        question = ours(task)["question"]["id"]
        message = {"messageId": f"{task['id']}/{question}", "role": "ROLE_USER", "taskId": task["id"]}
        message |= {"parts": [{"text": "retry"}], "metadata": {EXTENSION: {"questionId": question}}}
        await self._call("SendMessage", message=message, configuration={"returnImmediately": True})

    async def _approve(self, task_id: str, first_url: str) -> None:
        """Two approvers press the button at once, each on their own bridge."""
        approval = f"{self._log.job.name}/{self._urls.index(first_url)}"
        message = {"messageId": approval, "role": "ROLE_USER", "taskId": task_id, "parts": [{"text": approval}]}
        task = await self._call("SendMessage", first_url, message=message, configuration={"returnImmediately": True})
        if task and not ours(task).get("queued"):
            self._log.approvals.add(approval)

    async def _vote(self, task: Json, voter: str, first_url: str) -> None:
        """Everyone votes at once, and twice: with another message on each bridge. A later round repeats those."""
        question = ours(task)["question"]
        amount = question["subject"]["amount"]
        ballot: Json = {"approved": True}
        if self._log.edits and voter == VOTERS[0] and amount == AMOUNT:
            amount = EDITED_AMOUNT
            ballot["subject"] = {"amount": amount}
        vote = Yes(voter, amount, f"{self._log.job.name}/{question['id']}/{voter}/{self._urls.index(first_url)}")
        message = {"messageId": vote.message_id, "role": "ROLE_USER", "taskId": task["id"], "parts": [{"data": ballot}]}
        params = {"message": message, "configuration": {"returnImmediately": True}}
        self._log.votes_sent.add(vote)
        self._log.voted_on.add(question["id"])
        reply = await self._call("SendMessage", first_url, voter, metadata={"questionId": question["id"]}, **params)
        if reply and not ours(reply).get("queued"):
            self._log.votes_taken.add(vote)

    async def _cancel(self, after: float) -> None:
        """Duplicates too: otherwise their remote tasks would count as left running, with parents nobody cancelled."""
        await asyncio.sleep(after)
        if self._nexus:
            await self._nexus.cancel(self._log.job)
        else:
            await asyncio.gather(*(self._call("CancelTask", id=task_id) for task_id in self._log.task_ids))

    async def _call(self, method: str, url: str | None = None, voter: str = "", /, **params: Any) -> Json | None:
        """The task in the reply, or None for a refusal. Tries until it has one or the other."""
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"Authorization": f"Bearer {API_KEY}-{voter}"} if voter else {}
        for attempt in range(1_000_000):
            with contextlib.suppress(httpx.HTTPError):
                response = await self._http.post(url or self._choose(), json=request, headers=headers)
                reply = response.raise_for_status().json()
                if "result" in reply:
                    task: Json = reply["result"].get("task", reply["result"])
                    self._log.states.append((task["id"], task["status"]["state"]))
                    return task
                if reply["error"]["code"] != _INTERNAL_ERROR or attempt > 10:
                    return None
            url = None
            await asyncio.sleep(self._random.uniform(0.2, 1.5))
        return None

    async def _stream(self, task_id: str) -> None:
        events = self._log.events
        request = {"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": task_id}}
        while True:
            with contextlib.suppress(httpx.HTTPError):
                async with self._http.stream("POST", self._choose(), json=request, headers=self._resume) as response:
                    position = dict(self._resume)
                    async for line in response.raise_for_status().aiter_lines():
                        if line.startswith("id:"):
                            position = {"Last-Event-ID": line[3:].strip()}
                        elif line.startswith(("data:", "{")):
                            reply = json.loads(line.removeprefix("data:"))
                            if reply.get("error", {}).get("code") == -32004:
                                # It has ended. With no event ids, reading it is all that a client can do.
                                if not self._resume and (task := await self._call("GetTask", id=task_id)):
                                    events.append({"task": task})
                                return
                            # The events alone must make the task, so a resumed stream's snapshot is left out.
                            if "result" in reply and not (self._resume and "task" in reply["result"]):
                                events.append(reply["result"])
                            self._resume = position
            await asyncio.sleep(self._random.uniform(0.2, 1.5))

    def _choose(self) -> str:
        return self._random.choice(self._urls)
