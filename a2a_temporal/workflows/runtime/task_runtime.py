"""The task of a running workflow: its journal and everything that writes to it."""

import asyncio
import re
from collections.abc import Iterable
from typing import Any

from temporalio import workflow

from ...contracts.memo import TaskMemo
from ...exceptions import limit_reached
from ...journal import entries as e
from ...journal.callers import Caller
from ...journal.decisions import DecisionAnswer, decision_schema, read_decision
from ...journal.fold import Task
from ...journal.views import agent_message
from ...protocol.answers import read
from ...protocol.modes import as_accepted
from ...protocol.parts import Message, text_of
from ...protocol.states import State
from ...protocol.values import to_parts
from ...telemetry.tasks import TransitionReporter
from .cancellation import Cancellation
from .journal_writer import JournalWriter
from .outbox_notifier import OutboxNotifier
from .questions import Answer, QuestionOptions, QuestionQueue
from .signal_dispatcher import SignalDispatcher

MAX_BURST = 20_000


_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


class TaskRuntime:
    def __init__(self, start: e.Opened | Task, memo: TaskMemo | None, unread: Iterable[Message] = ()) -> None:
        self.journal = JournalWriter(start, memo)
        self.task = self.journal.task
        self.origin = self.task.origin
        self.memo = memo
        self.running = False
        """The agent's code has started and not yet finished."""
        self._burst = 0
        self.questions = QuestionQueue(self.journal)
        self.outbox = OutboxNotifier(self.journal, memo)
        self.cancellation = Cancellation(self.journal)
        self.dispatcher = SignalDispatcher(self, unread)
        # If the journal cannot be written, the run must fail its workflow task instead of going on unseen.
        self.journal.writer.add_done_callback(lambda _: self.cancellation.interrupt())
        transitions = TransitionReporter(self.task)
        self.journal.on_entry.append(transitions.note)
        self.journal.on_flush += [CurrentDetails(self.task).show, transitions.report]
        # If a signal handler continued as new, the code that had these open was left behind.
        if self.task.question:
            self.record(e.Withdrawn(question_id=self.task.question.id))
        if self.task.uncancelable:
            self.record(e.Guarded(uncancelable=False))

    def start(self) -> None:
        self.running = self.journal.writing = True
        if self.task.state is State.SUBMITTED:
            self.record(e.Working())

    def record(self, entry: e.Entry) -> None:
        self.journal.record(entry)

    def publish(self, entry: e.Working | e.Chunk, *, urgent: bool = False) -> None:
        """Records progress or a chunk, unless the history is too full for it."""
        if reason := self.journal.full() or (not urgent and self._too_long_a_burst()):
            if isinstance(entry, e.Working) and self.task.uncancelable:
                return  # A progress report is not worth breaking off a payment for.
            raise limit_reached(reason)
        if isinstance(entry, e.Chunk):
            entry.artifact["parts"] = as_accepted(entry.artifact["parts"], self.origin.accepted_output_modes)
        elif entry.message:
            entry.message = agent_message(self.task, entry.message["parts"])
        self.journal.record(entry, urgent=urgent)

    def _too_long_a_burst(self) -> str | None:
        """Temporal takes two seconds with no wait for a deadlock, and would retry the same loop for ever."""
        if not self._burst:
            asyncio.get_running_loop().call_soon(setattr, self, "_burst", 0)
        self._burst += 1
        if self.memo and self._burst > MAX_BURST:
            return f"The agent reached the limit of {MAX_BURST:,} chunks and progress reports with no await between."
        return None


async def decide(runtime: TaskRuntime, escalation: e.Escalation, returns: Any = Any) -> Answer[DecisionAnswer]:
    """Asks for the decision on an escalation. A supplied result comes back as a `returns`."""

    def read_answer(message: Message, by: Caller) -> DecisionAnswer:
        choice = read_decision(runtime.task, escalation, message["parts"], by)
        if choice.action == "result" and returns is not Any:
            choice.result = read(to_parts(choice.result), returns, "result")
        return choice

    escalation.last_error = escalation.last_error[:2_000]
    tried = f" after {escalation.attempts} of {escalation.cap} attempts" if escalation.cap else ""
    prompt = f"Step '{escalation.decision_id}' needs a decision{tried}: retry, fail, reassign or result."
    return await runtime.questions.ask(
        QuestionOptions(
            parts=[{"text": prompt}],
            read=read_answer,
            purpose="decision",
            schema=decision_schema(escalation),
            escalation=escalation,
        )
    )


class CurrentDetails:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._shown = ""

    def show(self) -> None:
        if workflow.get_current_details() != self._shown:
            return  # The agent writes its own.
        task = self._task
        lines = [f"**A2A task:** {task.state}"]
        if task.status_message:
            label = f"Question {task.question.id}" if task.question else "Status"
            lines.append(f"**{label}:** {_as_text(text_of(task.status_message['parts']))}")
        if task.question and task.question.assignee:
            lines.append(f"**Assignee:** {_as_text(task.question.assignee)}")
        if task.flagged:
            lines.append(f"**Flagged:** {_as_text(task.flagged.reason)}")
        self._shown = "\n\n".join(lines)
        workflow.set_current_details(self._shown)


def _as_text(text: str) -> str:
    """The UI renders Markdown, in which a caller's text could be a link or an image."""
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(text[:1000].split()))
