"""The demo: sends one claim, kills the worker and the bridge halfway, and checks the outcome with the SDK's client."""

import asyncio
import contextlib
import json
import os
import secrets
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
from a2a import types as sdk
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import get_data_parts, get_message_text, new_data_message, new_text_message
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict

from ...devserver.server import TemporalServer, free_port
from ...protocol.parts import EXTENSION
from ...settings.loading import PREFIX
from ..output import say
from ..runtime.example import TARGET, fraud_agent
from ..runtime.running import CommandError
from .children import Child

_CLAIM = {"employee": "Sam", "purpose": "a train to Lyon", "amount": "120.50"}
_GIVE_UP_SECONDS = 150


async def demonstrate() -> None:
    variable = os.environ.get(f"{PREFIX}TEMPORAL_EXECUTABLE")
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="a2a-temporal-demo-")))
        server = await stack.enter_async_context(TemporalServer(executable=Path(variable) if variable else None))
        demo = _Demo(stack, folder, server.address)
        try:
            async with asyncio.timeout(_GIVE_UP_SECONDS):
                checks = await demo.run()
        except (TimeoutError, A2AError) as error:
            output = f"{demo.worker.output()}{demo.bridge.output()}"
            raise CommandError(f"The demo stopped short: {str(error) or 'a step never finished'}.\n{output}") from None
    say("")
    for claim, held in checks.items():
        say(f"  {'ok    ' if held else 'FAILED'}  {claim}")
    if not all(checks.values()):
        raise CommandError("A check failed.")


class _Demo:
    """The demo's processes, files and steps. All that it starts is closed by `stack`."""

    def __init__(self, stack: contextlib.AsyncExitStack, folder: Path, temporal: str) -> None:
        self._stack = stack
        self._began = time.monotonic()
        self._folder = folder
        self._ledger = folder / "ledger.jsonl"
        self._keys = {"sam": secrets.token_hex(), "maria": secrets.token_hex()}
        port = free_port()
        self._url = f"http://127.0.0.1:{port}/agents/expenses"

        # None of the user's own configuration applies: it could point at a real namespace.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", PREFIX))}
        (folder / "temporal.toml").write_text("[profile.default]\n")
        env |= {"TEMPORAL_ADDRESS": temporal, "TEMPORAL_CONFIG_FILE": str(folder / "temporal.toml")}
        env |= {"EXPENSES_LEDGER": str(self._ledger), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        shared = [TARGET, "--config", "settings.toml"]
        self.worker = Child(["worker", *shared], ready="Polling", folder=folder, env=env)
        self.bridge = Child(["bridge", *shared, "--port", str(port)], ready="Listening", folder=folder, env=env)
        self._note("temporal", f"is running on {temporal}")

    async def run(self) -> dict[str, bool]:
        """Gives each check, and whether it held."""
        # The fraud agent does not finish until `release` is set, so that the crash always falls inside the call.
        release = asyncio.Event()
        fraud_url = await self._stack.enter_async_context(fraud_agent(release.wait))
        self._stack.callback(release.set)
        self._stack.push_async_callback(self._kill)
        self._note("fraud", f"a stock A2A SDK agent, is listening on {fraud_url}")
        (self._folder / "settings.toml").write_text(
            f'remotes.fraud.url = "{fraud_url}"\n'
            f'callers.sam.api_key = "{self._keys["sam"]}"\n'
            f'callers.maria = {{ api_key = "{self._keys["maria"]}", roles = ["managers"] }}\n'
        )
        await self._start("started")
        sam, maria = [await self._client(self._url, key) for key in self._keys.values()]
        fraud = await self._client(fraud_url)

        claim = new_data_message(_CLAIM, role=sdk.Role.ROLE_USER)
        task = await _send(sam, claim, wait=False)
        self._note("sam", f"claims {_CLAIM['amount']} for {_CLAIM['purpose']}: task {task.id}")
        remote_id = _remote_task_id(await _until(sam, task.id, _remote_task_id))
        self._note("workflow", f"has handed the fraud check over: remote task {remote_id}")

        pids = f"worker (pid {self.worker.pid}) and bridge (pid {self.bridge.pid})"
        await self._kill()
        self._note("kill -9", f"{pids} are dead, in the middle of that call")
        await self._start("restarted")
        retried = await _send(sam, claim, wait=False)
        self._note("sam", f"is unsure and sends the claim again: task {retried.id}")
        release.set()
        resumes = "the new worker picks the call up once the dead one's heartbeat is missed"
        self._note("fraud", f"finishes its check; {resumes}")

        task = await _until(sam, task.id, lambda task: _state(task) == "input_required")
        self._note("workflow", f"has the result, and asks the managers: {get_message_text(task.status.message)}")
        self._note("maria", "answers: yes")
        answer = new_text_message("yes", task_id=task.id, context_id=task.context_id, role=sdk.Role.ROLE_USER)
        task = await _send(maria, answer, wait=True)
        receipts = [data for artifact in task.artifacts for data in get_data_parts(artifact.parts)]
        printed = " ".join(json.dumps(receipt, sort_keys=True) for receipt in receipts)
        self._note("workflow", f"ends as {_state(task)}: {printed}")

        remote_tasks = [listed.id for listed in (await fraud.list_tasks(sdk.ListTasksRequest())).tasks]
        payments = self._ledger.read_text(encoding="utf-8").splitlines() if self._ledger.exists() else []
        completed = _state(task) == "completed"
        approvers = [receipt.get("approved_by") for receipt in receipts]
        return {
            "the task completed with a receipt that names maria": completed and approvers == ["maria"],
            "the repeated claim found the same task": retried.id == task.id,
            f"one remote task (the fraud agent lists {len(remote_tasks)})": remote_tasks == [remote_id],
            f"one payment (the ledger has {len(payments)})": len(payments) == 1,
        }

    async def _start(self, word: str) -> None:
        for outcome in await asyncio.gather(self.worker.start(), self.bridge.start(), return_exceptions=True):
            if outcome:
                raise outcome
        self._note("worker", f"{word} (pid {self.worker.pid})")
        self._note("bridge", f"{word} (pid {self.bridge.pid}) at {self._url}")

    async def _kill(self) -> None:
        await asyncio.gather(self.worker.kill(), self.bridge.kill())

    async def _client(self, url: str, key: str | None = None) -> Client:
        http = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_GIVE_UP_SECONDS,
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),  # One kept from before the crash would be dead.
        )
        await self._stack.enter_async_context(http)
        return await create_client(url, ClientConfig(streaming=False, httpx_client=http))

    def _note(self, who: str, what: str) -> None:
        say(f"{time.monotonic() - self._began:5.1f}s  {who:<9} {what}")


async def _send(client: Client, message: sdk.Message, *, wait: bool) -> sdk.Task:
    configuration = sdk.SendMessageConfiguration(return_immediately=not wait)
    request = sdk.SendMessageRequest(message=message, configuration=configuration)
    [reply] = [event async for event in client.send_message(request)]
    return reply.task


async def _until(client: Client, task_id: str, reached: Callable[[sdk.Task], object]) -> sdk.Task:
    while True:
        task = await client.get_task(sdk.GetTaskRequest(id=task_id))
        if reached(task):
            return task
        if _state(task) not in ("submitted", "working"):
            raise CommandError(f"The task is {_state(task)} too early: {get_message_text(task.status.message)}")
        await asyncio.sleep(0.1)


def _state(task: sdk.Task) -> str:
    return sdk.TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def _remote_task_id(task: sdk.Task) -> Any:
    delegations = MessageToDict(task.metadata).get(EXTENSION, {}).get("delegations", ())
    return next((call.get("taskId") for call in delegations), None)
