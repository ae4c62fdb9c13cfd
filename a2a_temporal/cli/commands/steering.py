"""`cancel` and `escalate`."""

from typing import Annotated

import typer

from ...protocol.states import State
from ..client.connection import BridgeError, connect
from ..client.options import DEFAULT_URL, Agent, AsJson, Key, Reason, TaskId, Url
from ..client.output import print_json, say
from ..client.wording import extension, standing, state_of


def cancel(
    task_id: TaskId,
    reason: Reason = "",
    force: Annotated[
        bool, typer.Option("--force", help="Operators only: terminate it. No clean-up runs, and no remote is told.")
    ] = False,
    agent: Agent = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Cancel a task."""
    with connect(url, key, agent, as_json=as_json) as bridge:
        agent, task = bridge.find(task_id)
        task = bridge.call(agent, "CancelTask", {"id": task["id"], "reason": reason, "force": force})
        if force and state_of(task) is State.COMPLETED:
            raise BridgeError("The task completed before it could be terminated.")
        if as_json:
            print_json(task)
        elif state_of(task) is State.CANCELED:
            say("Canceled.")
        elif force:
            say(f"Terminated. The task is {state_of(task)}.")
        else:
            say(f"The task is {standing(task)}. It ends once a worker has unwound it.")


def escalate(
    task_id: TaskId,
    reason: Reason = "",
    agent: Agent = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Flag a task. From an assignee or an operator, this also moves its question to the next role."""
    with connect(url, key, agent, as_json=as_json) as bridge:
        agent, before = bridge.find(task_id)
        task = bridge.call(agent, "EscalateTask", {"id": before["id"], "reason": reason})
        was, now = (extension(each).get("question", {}).get("assignee") for each in (before, task))
        if as_json:
            print_json(task)
        elif extension(task).get("queued"):
            say("No worker has taken the escalation yet. It is kept.")
        else:
            say(f"Flagged. The question moved to {now}." if now and now != was else "Flagged.")
