"""The page of one task, and its downloads."""

import uuid
from collections.abc import Sequence
from typing import TypeVar, get_args
from urllib.parse import quote

from fastapi import Response

from ...journal import access
from ...journal.entries import Action
from ...journal.fold import Task
from ...journal.receipts import receipt
from ...protocol.digests import content
from ...protocol.errors import Cause, Refusal
from ...protocol.filenames import file_name
from ...protocol.parts import OPAQUE, Part
from ..records.lineage import lineage
from ..records.lookup import journal_of, open_task
from . import pages
from .contents import pieces
from .forms import form_for
from .timeline import timeline
from .visits import Visit
from .webhooks import visible_webhooks

T = TypeVar("T")

_LATEST = 100
_WAIT_SECONDS = 20  # Under the idle limit of common proxies.


async def page(visit: Visit) -> Response:
    """With `after`, it first waits for the task to differ from that version, which is how a page stays live."""
    if seen := visit.query("after"):
        gateway = visit.bridge.gateway
        stream = await open_task(visit.bridge, visit.caller, visit.task_id)
        with gateway.tasks.hold(visit.task_id, stream):
            await gateway.follow(stream, lambda task: _version(task) != seen, _WAIT_SECONDS)
    return await show(visit)


async def show(visit: Visit, status: int = 200, refusal: Refusal | None = None) -> Response:
    """`refusal` is what became of the form that the visit sent."""
    bridge, caller, whole = visit.bridge, visit.caller, bool(visit.query("all"))
    stream = await open_task(bridge, caller, visit.task_id)
    tree = await lineage(bridge, caller, stream.task)
    webhooks = await visible_webhooks(visit, stream.task)
    journal = await journal_of(bridge, caller, stream, whole=whole)
    # The page is made from the disclosed journal alone, so that no template can show more than the caller may see.
    task, now = journal.folded(), stream.task
    task.stalled, task.cancel_queued = now.stalled, now.cancel_queued
    happenings = timeline(journal.entries)
    question = task.question
    escalation = question.escalation if question else None
    ui = bridge.settings.temporal_ui_url
    namespace = quote(bridge.gateway.client.namespace, safe="")
    # What was typed for one question is never offered as the answer to the next.
    same_question = visit.filled.get("question", [None]) == [question.id if question else None]
    return visit.render(
        "task.html",
        status,
        section="tasks",
        task=task,
        version=_version(task),
        whole=whole,
        happenings=happenings if whole else happenings[-_LATEST:],
        earlier=bool(journal.snapshot) or (not whole and len(happenings) > _LATEST),
        receipt=receipt(task) if task.ended else None,
        tree=tree,
        webhooks=webhooks,
        dead={task.id for webhook in webhooks if webhook.gave_up},
        temporal_url=ui and f"{ui.rstrip('/')}/namespaces/{namespace}/workflows/{task.id}",
        form=form_for(question.answer_schema) if question else None,
        nonce=uuid.uuid4().hex,
        refusal=refusal,
        filled=visit.filled if refusal and same_question else None,
        actions=[each for each in get_args(Action) if escalation and access.may_decide(caller, now, escalation, each)],
        may={
            "answer": bool(question and access.may_answer(caller, now, question)),
            "message": task.listens and not (task.ended or question) and access.may_message(caller, now),
            "cancel": not task.ended and access.may_cancel(caller, now),
            "force": access.operates(caller, now),
            "escalate": not task.ended and access.may_flag(caller, now),
            "move_up": bool(question) and access.may_move_up(caller, now),
        },
    )


async def download(visit: Visit) -> Response:
    """An artifact, or one piece of an artifact or a message. It is never served as a type that a browser would run."""
    task = (await open_task(visit.bridge, visit.caller, visit.task_id)).task
    wanted = visit.request.query_params
    parts: list[Part] = []
    label = "message"
    if artifact := task.artifacts.get(wanted.get("artifact", "")):
        parts, label = artifact["parts"], artifact.get("name") or artifact["artifactId"]
    elif message := _at(task.history, wanted.get("message", "")):
        parts = message["parts"]
    if "piece" in wanted:
        parts = _at(pieces(parts, streamed=bool(artifact)), wanted["piece"]) or []
    if not parts:
        raise Refusal(Cause.INVALID_PARAMS, "The task has no such file.")
    disposition = {"Content-Disposition": f'attachment; filename="{file_name(parts, label)}"'}
    return Response(content(parts), media_type=OPAQUE, headers=pages.HEADERS | disposition)


def _at(items: Sequence[T], position: str) -> T | None:
    return next((item for number, item in enumerate(items) if str(number) == position), None)


def _version(task: Task) -> str:
    return f"{task.sequence}.{task.stalled:d}.{task.cancel_queued:d}"
