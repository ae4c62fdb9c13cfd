"""The one fold from entries to a task. The workflow, its queries, the bridge and the export all use it."""

from collections.abc import Iterable
from typing import assert_never

from pydantic import Field

from ..protocol.errors import Cause
from ..protocol.parts import Artifact, Message
from ..protocol.states import ENDINGS, State
from . import entries as e
from .entries import DelegationRecord
from .model import JsonModel, Moment, Ordered
from .states import CHANGES
from .webhooks import Webhook


class BrokenJournal(ValueError):
    """The entries have a gap, or make a change that the state table forbids."""


class Outcome(JsonModel):
    """How a request was settled. With no `cause` it was accepted."""

    sequence: int
    cause: Cause | None = None
    reason: str | None = None


class Task(JsonModel):
    """A task as of one entry of its journal."""

    id: str
    origin: e.TaskOrigin = Field(alias="terms")
    created: Moment
    first_message: Message | None = None
    sequence: int = 1

    state: State = State.SUBMITTED
    updated: Moment
    """The status timestamp: when the state, the status message or the assignee last changed."""
    status_message: Message | None = None
    progress: e.Progress | None = None
    ending: e.Ended | None = None

    history: list[Message] = Field(default_factory=list)
    artifacts: Ordered[Artifact] = Field(default_factory=dict)
    producers: dict[str, str] = Field(default_factory=dict)

    question: e.Question | None = None
    asked_at: Moment | None = None
    questions_asked: int = 0
    answered_by: list[str] = Field(default_factory=list)
    listens: bool = False

    outcomes: dict[str, Outcome] = Field(default_factory=dict)
    cancel_requested: bool = False
    uncancelable: bool = False
    flagged: e.Flagged | None = None
    effects: list[str] = Field(default_factory=list)
    delegations: Ordered[DelegationRecord] = Field(default_factory=dict)
    webhooks: Ordered[Webhook] = Field(default_factory=dict)
    had_webhooks: bool = False
    attestation: e.Attestation | None = None
    left_out: dict[str, int] = Field(default_factory=dict)
    """How much `trimmed` has dropped so far, by the names that readers are shown."""

    # Set by whoever reads the history, from events that the workflow cannot journal.
    stalled: bool = Field(default=False, exclude=True)
    cancel_queued: bool = Field(default=False, exclude=True)

    def fork(self) -> "Task":
        """A copy to fold further. It shares messages and parts, which may be large and which the fold never changes."""
        containers = {name: value.copy() for name, value in self if isinstance(value, dict | list)}
        containers["artifacts"] = {key: copy_of(artifact) for key, artifact in self.artifacts.items()}
        return self.model_copy(update=containers)

    @property
    def ended(self) -> bool:
        return self.state in ENDINGS

    @property
    def untouched(self) -> bool:
        """Nothing has happened that a caller could see, so a message may still stand in for the whole task."""
        seen = (
            self.artifacts,
            self.status_message,
            self.progress,
            self.delegations,
            self.cancel_requested,
            self.flagged,
        )
        return len(self.history) <= 1 and not any(seen)


def begin(opened: e.Opened) -> Task:
    return Task(
        id=opened.task_id,
        origin=opened.origin,
        created=opened.at,
        updated=opened.at,
        first_message=opened.message,
        history=[opened.message] if opened.message else [],
        outcomes={opened.key: Outcome(sequence=1)} if opened.key else {},
    )


def fold(entries: Iterable[e.Entry], snapshot: Task | None = None) -> Task:
    """The task that the entries describe, from the beginning or on top of a snapshot. Neither is changed."""
    remaining = iter(entries)
    if snapshot:
        task = snapshot.fork()
    else:
        first = next(remaining, None)
        if not isinstance(first, e.Opened):
            raise BrokenJournal("The journal does not begin with an 'opened' entry")
        task = begin(first)
    for entry in remaining:
        apply(task, entry)
    return task


def apply(task: Task, entry: e.Entry) -> bool:
    """One step of the fold, in place. False for an entry that was folded before or comes after the ending."""
    if task.ended or entry.sequence <= task.sequence:
        return False
    if entry.sequence != task.sequence + 1:
        raise BrokenJournal(f"Entry {entry.sequence} follows entry {task.sequence}")
    _change(task, entry)
    task.sequence = entry.sequence
    if isinstance(entry, e.Refused) and entry.key:
        task.outcomes[entry.key] = Outcome(sequence=entry.sequence, cause=entry.cause, reason=entry.reason)
    elif isinstance(entry, e.Verdict) and entry.key:
        task.outcomes[entry.key] = Outcome(sequence=entry.sequence)
    return True


def _change(task: Task, entry: e.Entry) -> None:
    match entry:
        case e.Chunk():
            _add_chunk(task, entry)
        case e.Working():
            # Work beside an open question reports its progress, and the question stays the status.
            if not task.question:
                _move(task, entry, State.WORKING, entry.message)
            task.progress = entry.progress
        case e.Ended():
            if entry.state not in ENDINGS:
                raise BrokenJournal(f"Entry {entry.sequence}: {entry.state} is not an ending")
            _move(task, entry, entry.state, entry.message)
            task.ending, task.uncancelable, task.stalled = entry, False, False
            if entry.message:
                task.history.append(entry.message)
        case e.Asked(question=question):
            state = State.AUTH_REQUIRED if question.purpose == "auth" else State.INPUT_REQUIRED
            _move(task, entry, state, question.prompt)
            task.question, task.asked_at = question, entry.at
            task.questions_asked += 1
            task.history.append(question.prompt)
        case e.Accepted():
            if entry.question_id:
                _open_question(task, entry.question_id)
                _move(task, entry, State.WORKING, None)
                if entry.by not in task.answered_by:
                    task.answered_by.append(entry.by)
            task.history.append(entry.message)
        case e.Withdrawn():
            _open_question(task, entry.question_id)
            _move(task, entry, State.WORKING, None)
        case e.Reassigned():
            task.question = _open_question(task, entry.question_id).model_copy(update={"assignee": entry.assignee})
            task.updated = max(task.updated, entry.at)
        case e.Retracted():
            task.artifacts.pop(entry.artifact_id, None)
            task.producers.pop(entry.artifact_id, None)
        case e.Listening():
            task.listens = True
        case e.CancelRequested():
            task.cancel_requested = True
        case e.Flagged():
            task.flagged = entry
        case e.Guarded():
            task.uncancelable = entry.uncancelable
        case e.EffectBegun():
            task.effects.append(entry.step)
        case e.DelegationStep():
            task.delegations[entry.delegation.id] = entry.delegation
        case e.WebhookSet(webhook=webhook):
            task.webhooks[webhook.id] = webhook.replacing(task.webhooks.get(webhook.id), entry.sequence)
            task.had_webhooks = True
        case e.WebhookDeleted():
            task.webhooks.pop(entry.webhook_id, None)
        case e.Attested():
            earlier = task.attestation.to_dict() if task.attestation else {}
            task.attestation = e.Attestation.model_validate(earlier | entry.attestation.to_dict())
        case e.Trimmed():
            _trim(task, entry.keep)
        case e.Refused() | e.Reminded() | e.Unknown():
            pass
        case e.Opened():
            raise BrokenJournal(f"Entry {entry.sequence} opens the task a second time")
        case _:
            assert_never(entry)


def trimmed(task: Task, keep: int) -> Task:
    """The task as a `Trimmed` entry would leave it. It shares its values with `task`, which is not changed."""
    shorter = task.model_copy()
    _trim(shorter, keep)
    return shorter


def _trim(task: Task, keep: int) -> None:
    """The first message and its outcome always stay, and so does a delegation that is still under way."""
    before = _lengths(task)
    # Counted apart, so that a flood of refusals cannot make the task forget what it accepted.
    outcomes = sorted(task.outcomes.items(), key=lambda item: item[1].sequence)  # A converter sorts them by key.
    accepted = [key for key, outcome in outcomes if not outcome.cause and outcome.sequence > 1]
    refused = [key for key, outcome in outcomes if outcome.cause]
    forgotten = {*accepted[:-keep], *refused[:-keep]}
    over = [call.id for call in task.delegations.values() if call.state in ENDINGS or call.failure or call.cancel]
    dropped = set(over[:-keep])
    task.history = task.history[:1] + task.history[1:][-keep:]
    task.outcomes = {key: outcome for key, outcome in task.outcomes.items() if key not in forgotten}
    task.delegations = {key: call for key, call in task.delegations.items() if key not in dropped}
    task.effects = task.effects[-keep:]
    task.answered_by = task.answered_by[-keep:]
    totals = {name: task.left_out.get(name, 0) + before[name] - now for name, now in _lengths(task).items()}
    task.left_out = {name: total for name, total in totals.items() if total}


def _lengths(task: Task) -> dict[str, int]:
    return {
        "messages": len(task.history),
        "requests": len(task.outcomes),
        "delegations": len(task.delegations),
        "sideEffects": len(task.effects),
        "answerers": len(task.answered_by),
    }


def _move(task: Task, entry: e.Entry, state: State, message: Message | None) -> None:
    if state not in CHANGES[task.state]:
        raise BrokenJournal(f"Entry {entry.sequence}: a task cannot go from {task.state} to {state}")
    task.state, task.status_message, task.updated = state, message, max(task.updated, entry.at)
    task.question = task.asked_at = None


def _open_question(task: Task, question_id: str) -> e.Question:
    if not task.question or task.question.id != question_id:
        raise BrokenJournal(f"Question {question_id} is not open")
    return task.question


def _add_chunk(task: Task, chunk: e.Chunk) -> None:
    new = chunk.artifact
    artifact_id = new["artifactId"]
    old = task.artifacts.get(artifact_id) if chunk.append else None
    if old is None:
        task.artifacts[artifact_id] = copy_of(new)
        task.producers[artifact_id] = chunk.producer or task.origin.agent
        return
    old["parts"].extend(new["parts"])
    merged: Artifact = {**old, **new, "parts": old["parts"]}
    if "metadata" in new:
        merged["metadata"] = old.get("metadata", {})
        merged["metadata"].update(new["metadata"])
    task.artifacts[artifact_id] = merged


def copy_of(artifact: Artifact) -> Artifact:
    """The fold adds to an artifact's parts and metadata in place, so that a chunk costs the same however many came."""
    copied: Artifact = {**artifact, "parts": list(artifact["parts"])}
    if "metadata" in artifact:
        copied["metadata"] = dict(artifact["metadata"])
    return copied
