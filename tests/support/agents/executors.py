"""Plain a2a-sdk executors. Each does what its first word says."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

from a2a.helpers import get_message_text, new_data_part, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.tasks import TaskUpdater
from a2a.types import Message, Role, TaskState
from google.protobuf.json_format import MessageToDict

NOT_AN_EXECUTOR = 42


class Scripted(AgentExecutor):
    """Its first message is "WORD FOLDER". It logs its calls to FOLDER/calls, and waits for FOLDER/go."""

    async def execute(self, context, event_queue):
        task = context.current_task or new_task_from_user_message(context.message)
        word, folder = _script(task)
        _log(folder, f"execute {context.call_context.state.get('idempotency_key')}")
        if word == "reply":
            return await event_queue.enqueue_event(new_text_message("Hello."))
        if word == "mute":
            return await event_queue.enqueue_event(Message(role=Role.ROLE_AGENT))
        if word == "nothing":
            return None
        # Some executors publish their task on every turn, and some never do.
        if word == "linger" or not (context.current_task or word == "finish"):
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        try:
            return await getattr(self, word)(context, updater, folder)
        except asyncio.CancelledError:
            _log(folder, "stopped")
            raise

    async def cancel(self, context, event_queue):
        word, folder = _script(context.current_task)
        _log(folder, f"cancel {TaskState.Name(context.current_task.status.state)}")
        if word == "stubborn":
            raise NotImplementedError("cancel not supported")
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.cancel(_say(updater, "Dropped."))

    async def slow(self, context, updater, folder):
        await updater.add_artifact([new_text_part(f"[{os.getpid()}]")])
        await _wait(folder)
        await updater.complete()

    stubborn = slow

    async def tidy(self, context, updater, folder):
        """Takes any interruption for a cancel of its task."""
        try:
            await self.slow(context, updater, folder)
        except asyncio.CancelledError:
            await updater.cancel()
            raise

    async def detach(self, context, updater, folder):
        """Returns, and leaves the work to a task of its own."""
        self.detached = asyncio.create_task(self.slow(context, updater, folder))

    async def block(self, context, updater, folder):
        _log(folder, "blocking")
        while not (folder / "go").exists():
            time.sleep(0.02)
        await updater.complete()

    async def tokens(self, context, updater, folder):
        await _wait(folder)
        for n in range(200):
            await updater.start_work(_say(updater, f"{n},"))
        await updater.add_artifact([new_text_part("all")], artifact_id="a")
        await updater.add_artifact([], artifact_id="a", append=True, last_chunk=True)
        await updater.complete()

    async def crash(self, context, updater, folder):
        await updater.add_artifact([new_text_part("partial")])
        raise RuntimeError("database at 10.0.0.7 is down")

    async def exit(self, context, updater, folder):
        async def leave():
            sys.exit(1)

        await asyncio.create_task(leave())

    async def fail(self, context, updater, folder):
        await updater.failed(updater.new_agent_message([new_text_part("No."), new_data_part({"code": 7})]))

    async def reject(self, context, updater, folder):
        await updater.reject(_say(updater, "No."))

    async def quit(self, context, updater, folder):
        await updater.cancel(_say(updater, "No."))

    async def finish(self, context, updater, folder):
        await updater.complete(_say(updater, "No."))

    async def authorize(self, context, updater, folder):
        await updater.requires_auth(_say(updater, "Sign in."))
        await _wait(folder)
        await updater.start_work(_say(updater, "Checking."))
        await updater.start_work(_say(updater, "Signed in."))
        await _wait(folder, "go-on")
        await updater.complete()

    async def change(self, context, updater, folder):
        """Asks without returning, and then asks something else."""
        if task := context.current_task:
            heard = [get_message_text(each) for each in (*task.history[1:], context.message)]
            return await updater.complete(_say(updater, " ".join(heard)))
        await updater.requires_input(_say(updater, "Tea?"))
        await _wait(folder)
        await updater.requires_input(_say(updater, "Pay?"))
        return await _wait(folder, "go-on")

    async def linger(self, context, updater, folder):
        if context.current_task:
            await updater.complete(_say(updater, context.get_user_input()))
        else:
            await updater.start_work(_say(updater, "Send more."))

    async def recall(self, context, updater, folder):
        """Asks twice, and then tells what it was given."""
        task = context.current_task
        asked = int(task.metadata["asked"]) if task else 0
        if asked < 2:
            await updater.add_artifact([new_text_part(f"note {asked}")], artifact_id=f"note-{asked}")
            question = _say(updater, f"Question {asked}?")
            await updater.update_status(TaskState.TASK_STATE_INPUT_REQUIRED, question, metadata={"asked": asked + 1})
            return
        given = {
            "state": TaskState.Name(task.status.state),
            "status": get_message_text(task.status.message),
            "history": [get_message_text(each) for each in task.history[1:]],
            "artifacts": [each.artifact_id for each in task.artifacts],
            "metadata": MessageToDict(task.metadata),
            "message": context.get_user_input(),
            "ids": [context.task_id == task.id, context.message.context_id == task.context_id],
        }
        await updater.complete(_say(updater, json.dumps(given)))

    async def chat(self, context, updater, folder):
        """Asks with all that it was given, until it hears "bye". It spoils its own copy of the task."""
        task = context.current_task
        given = [get_message_text(each)[:9] for each in (*task.history[1:], context.message)] if task else []
        heard = [each for each in given if not each.startswith("Heard")]
        notes = sum(len(each.parts) for each in task.artifacts) if task else 0
        if task:
            task.history[-1].parts[0].text = "spoiled"
            del task.artifacts[0].parts[:]
        if heard[-1:] == ["stall"] and not (folder / "go").exists():
            await asyncio.Event().wait()
        await updater.add_artifact([new_text_part(f"{notes},")], artifact_id="notes", append=bool(task))
        say = updater.complete if heard[-1:] == ["bye"] else updater.requires_input
        await say(_say(updater, " ".join(["Heard", *heard])))

    async def whoami(self, context, updater, folder):
        await updater.complete(_say(updater, f"{context.call_context.user.user_name} {context.metadata}"))


class NeedsArguments(Scripted):
    def __init__(self, model):
        self.model = model


async def make():
    return Scripted()


def lacks_a_key():
    raise KeyError("MODEL_API_KEY")


def exits():
    sys.exit("Set MODEL_API_KEY.")


INSTANCE = Scripted()


def _script(task):
    word, folder = get_message_text(task.history[0]).split(" ", 1)
    return word, Path(folder)


def _say(updater, text):
    return updater.new_agent_message([new_text_part(text)])


def _log(folder, line):
    with open(folder / "calls", "a") as calls:
        print(line, file=calls)


async def _wait(folder, name="go"):
    while not (folder / name).exists():
        await asyncio.sleep(0.02)
