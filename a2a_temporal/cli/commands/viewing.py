"""`tasks` and `show`."""

import shutil
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import typer

from ...protocol.parts import Json
from ...protocol.states import State
from ..client.connection import connect
from ..client.following import Follower
from ..client.records import lineage_of, record_rows
from ..client.wording import content, delegation, expected, extension, local_time, standing, status_text
from ..output import note, one_line, print_json, print_table
from .options import DEFAULT_URL, Agent, AsJson, Key, TaskId, Url

_MESSAGE_WIDTH = 24


def _state(typed: str) -> State:
    name = typed.strip().lower().removeprefix("task_state_").replace("_", "-").replace("cancelled", "canceled")
    try:
        return State(name)
    except ValueError:
        raise typer.BadParameter(f"choose one of {', '.join(State)}.") from None


def tasks(
    waiting: Annotated[
        bool, typer.Option("--waiting", "--inbox", help="Only tasks with a question for you to answer.")
    ] = False,
    state: Annotated[
        State | None,
        typer.Option("--state", "--status", parser=_state, metavar="STATE", help=f"One of {', '.join(State)}."),
    ] = None,
    context: Annotated[str, typer.Option(metavar="ID", help="Only tasks of this context.")] = "",
    depends_on: Annotated[str, typer.Option(metavar="TASK", help="Only tasks that build on this one.")] = "",
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="The most tasks to list.")] = 50,
    agent: Agent = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """List the tasks that you may see, the latest change first."""
    filters = {"waitingForMe": waiting, "status": state and state.wire, "contextId": context, "dependsOn": depends_on}
    params: Json = {name: value for name, value in filters.items() if value}
    params |= {"pageSize": min(limit + 1, 100), "historyLength": 0}
    with connect(url, key, agent, as_json=as_json) as bridge:
        found = [
            {"agent": name, **task}
            for name in bridge.agents()
            for task in islice(bridge.tasks(name, params), limit + 1)
        ]
    found.sort(key=lambda task: task["status"]["timestamp"], reverse=True)
    if as_json:
        print_json(found[:limit])
    elif found:
        _print_rows([_row(task) for task in found[:limit]])
    else:
        note("Nothing waits for you." if waiting else "No tasks.")
    if len(found) > limit:
        note(f"There are more than {limit}. Raise --limit to see them.")


def show(
    task_id: TaskId,
    follow: Annotated[
        bool, typer.Option("--follow", "--wait", "-f", help="Show its progress until it ends, and exit by its outcome.")
    ] = False,
    agent: Agent = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Show a task: its state, question, messages, results and related tasks."""
    with connect(url, key, agent, as_json=as_json) as bridge:
        agent, task = bridge.find(task_id)
        if follow:
            follower = Follower(bridge, agent, task["id"], as_json=as_json, asks=False, to_end=True)
            raise follower.run(extension(task)["sequence"])
        tree = lineage_of(bridge, task["id"])
        if as_json:
            print_json(task | ({"lineage": tree.to_dict()} if tree.links else {}))
        else:
            print_table(None, [*_facts(agent, task), *record_rows(extension(task).get("receipt"), tree)])


def _row(task: Json) -> tuple[str, ...]:
    updated = local_time(task["status"]["timestamp"])
    return task["id"], task["agent"], standing(task), updated, one_line(status_text(task), 80)


def _print_rows(rows: list[tuple[str, ...]]) -> None:
    needed = sum(max(map(len, column)) + 2 for column in list(zip(*rows, strict=True))[:-1]) + _MESSAGE_WIDTH
    if not sys.stdout.isatty() or needed <= shutil.get_terminal_size().columns:
        print_table(("TASK", "AGENT", "STATE", "UPDATED", "MESSAGE"), rows)
        return
    # An id takes nearly half of a narrow terminal, so there the other columns go beside it one under another.
    print_table(
        None,
        (
            (f"{task_id}\n  {agent}, {updated}", f"{state}\n{message}".strip())
            for task_id, agent, state, updated, message in rows
        ),
    )


def _facts(agent: str, task: Json) -> Iterator[tuple[str, str]]:
    ours = extension(task)
    yield "Task", task["id"]
    yield "Agent", agent
    yield "Context", task["contextId"]
    yield "State", standing(task)
    yield "Updated", local_time(task["status"]["timestamp"])
    if question := ours.get("question"):
        hint = expected(question.get("schema"))
        yield f"Question {question['id']}", f"{status_text(task)} ({hint})" if hint else status_text(task)
    elif text := status_text(task):
        yield "Status", text
    if escalation := ours.get("escalation"):
        yield "Last error", escalation["lastError"]
        if handoff := escalation.get("suggestedHandoff"):
            yield "Could take over", handoff
    if flagged := ours.get("flagged"):
        yield "Flagged", ": ".join(filter(None, [f"by {flagged['by']}", flagged["reason"]]))
    if failure := ours.get("failure"):
        yield "Failure", ": ".join(filter(None, [failure["kind"], failure.get("text")]))
    for call in ours.get("delegations", ()):
        if call.get("stale"):  # The lineage lists the others.
            yield "Delegation", delegation(call)
    for message in task.get("history", ()):
        if message != task["status"].get("message"):
            yield "Agent said" if message["role"] == "ROLE_AGENT" else "Received", content(message["parts"], "\n")
    for artifact in task.get("artifacts", ()):
        yield f"Artifact {one_line(artifact.get('name') or artifact['artifactId'], 24)}", content(artifact["parts"])
