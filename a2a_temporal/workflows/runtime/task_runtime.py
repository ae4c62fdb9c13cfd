"""The task of a running workflow: its journal and everything that writes to it."""

import asyncio
from collections.abc import Iterable

from ...contracts.limits import Mark
from ...exceptions import limit_reached
from ...journal import entries as e
from ...journal.fold import Task
from ...journal.views import agent_message
from ...protocol.modes import as_accepted
from ...protocol.parts import Message
from ...protocol.states import State
from ...telemetry.tasks import Transitions
from .cancellation import Stopper
from .details import Details
from .journal_writer import Recorder
from .outbox_notifier import Nudges
from .questions import Questions
from .signal_dispatcher import Inbox

MAX_BURST = 20_000


class LiveTask:
    def __init__(self, start: e.Opened | Task, mark: Mark | None, unread: Iterable[Message] = ()) -> None:
        self.recorder = Recorder(start, mark)
        self.task = self.recorder.task
        self.terms = self.task.terms
        self.mark = mark
        self.running = False
        """The agent's code has started and not yet finished."""
        self._burst = 0
        self.questions = Questions(self.recorder)
        self.nudges = Nudges(self.recorder, mark)
        self.stopper = Stopper(self.recorder)
        self.inbox = Inbox(self, unread)
        # If the journal cannot be written, the run must fail its workflow task instead of going on unseen.
        self.recorder.writer.add_done_callback(lambda _: self.stopper.interrupt())
        transitions = Transitions(self.task)
        self.recorder.on_entry.append(transitions.note)
        self.recorder.on_flush += [Details(self.task).show, transitions.report]
        # If a signal handler continued as new, the code that had these open was left behind.
        if self.task.question:
            self.record(e.Withdrawn(question_id=self.task.question.id))
        if self.task.uncancelable:
            self.record(e.Guarded(uncancelable=False))

    def start(self) -> None:
        self.running = self.recorder.writing = True
        if self.task.state is State.SUBMITTED:
            self.record(e.Working())

    def record(self, entry: e.Entry) -> None:
        self.recorder.record(entry)

    def publish(self, entry: e.Working | e.Chunk, *, urgent: bool = False) -> None:
        """Records progress or a chunk, unless the history is too full for it."""
        if reason := self.recorder.full() or (not urgent and self._too_long_a_burst()):
            if isinstance(entry, e.Working) and self.task.uncancelable:
                return  # A progress report is not worth breaking off a payment for.
            raise limit_reached(reason)
        if isinstance(entry, e.Chunk):
            entry.artifact["parts"] = as_accepted(entry.artifact["parts"], self.terms.accepted_output_modes)
        elif entry.message:
            entry.message = agent_message(self.task, entry.message["parts"])
        self.recorder.record(entry, urgent=urgent)

    def _too_long_a_burst(self) -> str | None:
        """Temporal takes two seconds with no wait for a deadlock, and would retry the same loop for ever."""
        if not self._burst:
            asyncio.get_running_loop().call_soon(setattr, self, "_burst", 0)
        self._burst += 1
        if self.mark and self._burst > MAX_BURST:
            return f"The agent reached the limit of {MAX_BURST:,} chunks and progress reports with no await between."
        return None
