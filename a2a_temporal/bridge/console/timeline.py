"""A journal's entries in a person's words."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ...journal import entries as e
from ...journal.entries import DelegationRecord
from ...journal.records.disclosure import WITHHELD
from ...protocol.parts import Message
from ...protocol.states import State


@dataclass
class Happening:
    at: datetime
    title: str
    tone: str = ""
    note: str | None = None
    message: Message | None = None
    series: object = None
    """Neighbours of one series are shown as the last of them, with a count."""
    count: int = 1


def timeline(entries: Sequence[e.Entry]) -> list[Happening]:
    shown: list[Happening] = []
    for entry in entries:
        if not (happening := _happening(entry)):
            continue
        if shown and happening.series and happening.series == shown[-1].series:
            happening.count += shown.pop().count
        shown.append(happening)
    return shown


def _happening(entry: e.Entry) -> Happening | None:
    at, by = entry.at, entry.by
    match entry:
        case e.Opened():
            return Happening(at, f"{by} sent the request")
        case e.Working(message=message, progress=progress) if message:
            step = progress.step if progress else None
            return Happening(at, step or "Progress", message=message, series=("step", step) if step else None)
        case e.Chunk(artifact=artifact):
            key = artifact["artifactId"]
            return Happening(at, f"{entry.producer or 'The agent'} wrote artifact {key}", series=("artifact", key))
        case e.Retracted():
            return Happening(at, f"Artifact {entry.artifact_id} was dropped with the attempt that wrote it")
        case e.Asked(question=question):
            whom = {"auth": "the owner to authorize", "decision": "for a decision", "input": "the owner"}
            title = f"Asked {question.assignee or whom[question.purpose]}"
            note = question.escalation.last_error if question.escalation else None
            return Happening(at, title, "waiting", note, question.prompt)
        case e.Accepted():
            verb = f"decided: {entry.action}" if entry.action else "answered" if entry.question_id else "wrote"
            return Happening(at, f"{by} {verb}", "good", message=entry.message)
        case e.Refused():
            return Happening(at, f"A request by {by} was refused", note=entry.reason.removeprefix(WITHHELD))
        case e.Reminded():
            return Happening(at, "Reminder", series="reminder")
        case e.Reassigned():
            why = "No answer came in time." if by == e.AGENT else None
            return Happening(at, f"The question moved to {entry.assignee}", "waiting", why)
        case e.Withdrawn():
            return Happening(at, "The question closed with no answer")
        case e.CancelRequested():
            return Happening(at, f"{by} asked to cancel", "bad", entry.reason)
        case e.Flagged():
            return Happening(at, f"{by} escalated", "waiting", entry.reason)
        case e.EffectBegun():
            return Happening(at, f"Side effect begun: {entry.step}")
        case e.DelegationStep(delegation=call):
            title = f"Delegation to {call.remote}: {standing(call)}"
            return Happening(at, title, "bad" if call.failure else "", series=(call.id, title))
        case e.WebhookSet(webhook=webhook):
            return Happening(at, f"{webhook.owner} set a webhook")
        case e.WebhookDeleted():
            return Happening(at, f"{by} deleted a webhook")
        case e.Ended(state=state):
            title = state.value.capitalize() + (f" ({entry.failure})" if entry.failure else "")
            return Happening(at, title, "good" if state is State.COMPLETED else "bad", entry.detail, entry.message)
    return None


def standing(call: DelegationRecord) -> str:
    words = [call.state.value.replace("-", " ") if call.state else "no reply" if call.failure else "sending"]
    words += [f"{call.failure} failure"] if call.failure else []
    words += ["no recent news"] if call.stale else []
    words += [f"cancel {call.cancel}"] if call.cancel else []
    words += ["result used"] if call.used else []
    return ", ".join(words)
