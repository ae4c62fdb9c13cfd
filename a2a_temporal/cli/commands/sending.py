"""`send`, `answer`, `cancel` and `escalate`: the commands that act on a task."""

import sys
from typing import Annotated

import typer

from ...protocol.parts import Json
from ...protocol.states import State
from ..client.connection import UNSUPPORTED_OPERATION, BridgeError, connect
from ..client.following import Follower
from ..client.messages import ask_terminal, deliver, parts_of, reply
from ..client.wording import content, extension, standing, state_of, status_line
from ..output import note, print_json, say
from .options import DEFAULT_URL, Agent, AsJson, Data, Files, Key, Reason, TaskId, Url


def send(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[AGENT] [TEXT]", help="The agent, if there are several, and the text (- to pipe it)."),
    ] = None,
    data: Data = None,
    files: Files = None,
    wait: Annotated[
        bool | None,
        typer.Option(
            "--wait/--no-wait",
            show_default=False,
            help="Stay until the task ends, or only print its id. Default: stay until it ends or waits for someone.",
        ),
    ] = None,
    ask: Annotated[
        bool | None,
        typer.Option(
            "--ask/--no-ask", show_default=False, help="Read answers from standard input. Default: at a terminal."
        ),
    ] = None,
    context: Annotated[str | None, typer.Option(metavar="ID", help="The context that the task belongs to.")] = None,
    parents: Annotated[
        list[str] | None, typer.Option("--depends-on", metavar="TASK", help="A task that this one builds on.")
    ] = None,
    task_id: Annotated[
        str | None, typer.Option("--task", metavar="TASK", help="Send to a running task that waits for a message.")
    ] = None,
    message_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The same id and content again find the same task.")
    ] = None,
    agent: Agent = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Start a task, show its progress, and print its result."""
    words = list(words or ())
    with connect(url, key, agent, as_json=as_json) as bridge:
        if words and not bridge.agent and words[0] in bridge.served() and (words[1:] or data is not None or files):
            bridge.agent = words.pop(0)
        if len(words) > 1:
            raise typer.BadParameter(f"put the text in quotes, after one of the agents: {', '.join(bridge.served())}.")
        if not (parts := parts_of(words[0] if words else None, data, files)):
            raise typer.BadParameter("give TEXT, --data or --file.")
        after = 1
        if task_id:
            agent, before = bridge.find(task_id)
            task_id, after = before["id"], extension(before)["sequence"]
            if "question" in extension(before):
                raise BridgeError(f"The task has a question open. Use: a2a-temporal answer {task_id}")
        else:
            agent = bridge.recipient()
        result = deliver(bridge, agent, parts, message_id, taskId=task_id, contextId=context, referenceTaskIds=parents)
        if wait is False or "message" in result:
            _print_at_once(result, as_json)
            return
        note(f"Task {result['task']['id']}")
        if not bridge.served()[agent] and state_of(result["task"]) is State.SUBMITTED:
            note("The agent seems to have no worker. The task is kept, and starts when one runs.")
        # Piped input is taken for answers only on request: in a shell loop it would approve things by accident.
        asks = sys.stdin.isatty() and not as_json if ask is None else ask
        raise Follower(bridge, agent, result["task"]["id"], as_json=as_json, asks=asks, to_end=bool(wait)).run(after)


def answer(
    task_id: TaskId,
    text: Annotated[str | None, typer.Argument(help="The answer. With none, you are asked at the terminal.")] = None,
    data: Data = None,
    files: Files = None,
    question: Annotated[
        str | None, typer.Option(metavar="ID", help="Answer only this question. Default: the one that is open.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Then follow the task until it ends or asks again, and exit by its outcome.")
    ] = False,
    agent: Agent = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Answer a task's question, or decide its escalation."""
    parts = parts_of(text, data, files)
    if not parts and not sys.stdin.isatty():
        raise typer.BadParameter("give the answer as TEXT, --data or --file.")
    with connect(url, key, agent, as_json=as_json) as bridge:
        agent, before = bridge.find(task_id)
        open_id = extension(before).get("question", {}).get("id")
        if not open_id or question not in (None, open_id):
            lack = f"Question {question} is not open" if question else "The task has no open question"
            raise BridgeError(f"{lack}. It is {status_line(before)}", UNSUPPORTED_OPERATION)
        note(status_line(before))
        task = reply(bridge, agent, before["id"], open_id, parts) if parts else ask_terminal(bridge, agent, before)
        if not task:
            raise BridgeError("No answer was given.")
        if wait:
            follower = Follower(bridge, agent, task["id"], as_json=as_json, asks=False, to_end=False)
            raise follower.run(extension(before)["sequence"], answered=open_id)
        if as_json:
            print_json(task)
        elif not extension(task).get("queued"):
            now = status_line(task) if "question" in extension(task) else state_of(task)
            say(f"Answered. The task is {now}")


def _print_at_once(result: Json, as_json: bool) -> None:
    if as_json:
        print_json(result.get("task") or result["message"])
    else:
        say(result["task"]["id"] if "task" in result else content(result["message"]["parts"], "\n"))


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
