"""`current_task()`: what an agent's code sees of its task."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload
from uuid import UUID

from a2a import types as sdk
from google.protobuf import json_format
from temporalio import workflow

from ...contracts import names
from ...contracts.conversations import EarlierTasksInput
from ...contracts.publishing import progress_entry
from ...exceptions import Misuse, TaskFailure
from ...journal import entries as e
from ...journal.states import FailureKind
from ...protocol.answers import schema_of
from ...protocol.digests import digest
from ...protocol.parts import Message, is_draft
from ...protocol.values import from_message, own_id, to_artifact, to_parts, to_sdk
from ..runtime.questions import Answer, Person, QuestionOptions, Schedule
from ..runtime.run import WorkflowRun, current_run, side_queue
from ..runtime.task_runtime import TaskRuntime
from . import approvals, labels, locks
from .approvals import Approval, Assignees
from .memory import Memory, remembering

T = TypeVar("T")


MAX_EARLIER = 100


@dataclass(frozen=True)
class Decision:
    """How a person answered a request for a decision. A decision to fail is raised instead.

    Attributes:
        action: What to do next.
        by: The name of the caller who decided.
        at: When they decided.
        remote: With `reassign`: who takes over.
        result: With `result`: the value to go on with.
    """

    action: Literal["retry", "reassign", "result"]
    by: str
    at: datetime
    remote: str | None = None
    result: Any = None


class _AskArguments(TypedDict, total=False):
    """The options that both overloads of `AgentTask.ask` take."""

    assignee: str | Person | None
    escalate_after: timedelta | None
    escalate_to: Assignees
    remind_every: timedelta | None
    timeout: timedelta | None


class AgentTask:
    """The A2A task that this workflow is. Get it from `current_task()`."""

    def __init__(self, run: WorkflowRun) -> None:
        self._run = run

    @property
    def _runtime(self) -> TaskRuntime:
        return self._run.require_task()

    @property
    def id(self) -> str:
        """The task id, which is the workflow id."""
        return workflow.info().workflow_id

    @property
    def context_id(self) -> str:
        """The id of the conversation that the task belongs to."""
        return self._runtime.origin.context_id

    @property
    def caller(self) -> str:
        """The authenticated name of the task's owner: `anonymous` on an open bridge, `temporal` with no bridge."""
        return self._runtime.origin.caller.name

    @property
    def tenant(self) -> str:
        """The owner's tenant; empty if callers have none."""
        return self._runtime.origin.caller.tenant

    @property
    def message(self) -> sdk.Message:
        """The message that started the task. It has no parts in a run that no bridge started."""
        return copy.deepcopy(self._runtime.first_message)

    def idempotency_key(self, step: str) -> str:
        """A key for one side effect, the same over retries, replays and continue-as-new. The receipt lists the step.

        Args:
            step: Names the side effect. Each name gives another key.

        Returns:
            32 hexadecimal digits, to pass to the system that has the effect.
        """
        if not workflow.unsafe.is_read_only():
            self._begin_effect(step)
        return digest("idempotency", workflow.info().first_execution_run_id, step)[:32]

    def label(self, /, **pairs: str | int | UUID) -> None:
        """Adds business keys to find the task by, such as `po="4711"`. A name that the task has gets the new value.

        Args:
            **pairs: Each value is kept as text, and is found only by exactly that text.

        Raises:
            TypeError: A value is not a string, an integer or a UUID.
            ApplicationError: The task would have more than 16 labels, a name of more than 64 characters, or a value
                of more than 256. Uncaught, it fails the task with the kind `limit`.
        """
        labels.add(self._runtime, pairs)

    def progress(
        self, text: str, *, step: str | None = None, percent: float | None = None, remaining: timedelta | None = None
    ) -> None:
        """Sets the task's status message.

        Args:
            text: The message.
            step: The name of the step that the work is at.
            percent: How much is done, from 0 to 100.
            remaining: How much longer the work is expected to take.

        Raises:
            ValueError: `percent` is out of range.
            ApplicationError: The message is too large, the history is full, or too much was published with no `await`
                between. Uncaught, it fails the task with the kind `limit`.
        """
        self._runtime.journal.publish(progress_entry(text, step, percent, remaining))

    def add_artifact(
        self,
        value: Any,
        *,
        artifact_id: str | None = None,
        name: str | None = None,
        media_type: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        append: bool = False,
        last_chunk: bool = False,
    ) -> str:
        """Adds an artifact to the task, or a chunk to one of its artifacts.

        Args:
            value: Text, bytes, data, A2A parts or an A2A artifact.
            artifact_id: Default: an A2A artifact's own id; else with `append` the latest artifact's; else a new one.
            name: The artifact's name.
            media_type: The media type of its parts.
            metadata: The artifact's metadata.
            append: Adds the parts to the artifact with this id, instead of replacing it.
            last_chunk: Tells readers that the artifact is complete.

        Returns:
            The artifact's id.

        Raises:
            ValueError: The value cannot be written as JSON.
            ApplicationError: The value is too large, the history is full, or too much was published with no `await`
                between. Uncaught, it fails the task with the kind `limit`.
        """
        task = self._runtime.task
        newest_first = (key for key, each in reversed(task.artifacts.items()) if not is_draft(each))
        previous_id = next(newest_first, None) if append else None
        artifact_id = artifact_id or own_id(value) or previous_id or f"artifact-{task.sequence + 1}"
        artifact = to_artifact(value, artifact_id, name, media_type, metadata)
        self._runtime.journal.publish(e.Chunk(artifact=artifact, append=append, last_chunk=last_chunk))
        return artifact_id

    def attest(
        self,
        *,
        summary: str | None = None,
        checks_made: Sequence[str] | None = None,
        checks_not_made: Sequence[str] | None = None,
        verification: Literal["passed", "partial", "not-run"] | None = None,
        next_action: str | None = None,
    ) -> None:
        """Adds the agent's own account to the receipt. A later call replaces the fields that it gives.

        Args:
            summary: What was done.
            checks_made: What the agent checked.
            checks_not_made: What it left unchecked.
            verification: How far the result was verified.
            next_action: What should happen next.

        Raises:
            ValueError: An argument is not of its type, or `verification` is none of the three words.
            ApplicationError: The account is too large for a history, and there is no blob store.
        """
        attestation = e.Attestation(
            summary=summary,
            checks_made=None if checks_made is None else list(checks_made),
            checks_not_made=None if checks_not_made is None else list(checks_not_made),
            verification=verification,
            next_action=next_action,
        )
        self._runtime.record(e.Attested(attestation=attestation))

    @overload
    async def ask(self, prompt: str, **options: Unpack[_AskArguments]) -> Answer[str]: ...
    @overload
    async def ask(self, prompt: str, *, returns: type[T], **options: Unpack[_AskArguments]) -> Answer[T]: ...

    async def ask(
        self,
        prompt: str,
        *,
        returns: Any = str,
        assignee: str | Person | None = None,
        escalate_after: timedelta | None = None,
        escalate_to: Assignees | None = (),
        remind_every: timedelta | None = None,
        timeout: timedelta | None = None,
    ) -> Answer[Any]:
        """Waits in INPUT_REQUIRED for one valid answer. Concurrent questions take turns.

        Args:
            prompt: The question.
            returns: The type of the answer. One that does not fit is refused, and the question stays open.
            assignee: The role or the `Person` that answers. Default: the task's owner.
            escalate_after: How long each role has before the question moves to the next.
            escalate_to: The role or `Person`, or the chain of them, that it moves to.
            remind_every: How often a reminder is recorded and sent.
            timeout: How long the question stays open.

        Returns:
            The answer, with who gave it and when.

        Raises:
            TimeoutError: Nobody answered within `timeout`.
            ValueError: `escalate_after` was given without `escalate_to`.
        """
        options = QuestionOptions(
            parts=to_parts(prompt),
            read=lambda message, _: from_message(message, returns, "answer"),
            schema=schema_of(returns),
            assignee=assignee,
            escalate_after=escalate_after,
            escalate_to=approvals.listed(escalate_to),
            remind_every=remind_every,
            timeout=timeout,
        )
        return await self._runtime.questions.ask(options)

    async def request_approval(
        self,
        prompt: str,
        *,
        subject: T = None,  # type: ignore[assignment]
        editable: Sequence[str] = (),
        approvers: Assignees = (),
        required: int = 1,
        exclude: Assignees = (),
        hand_over: bool = True,
        escalate_after: timedelta | None = None,
        escalate_to: Assignees | None = (),
        remind_every: timedelta | None = None,
        timeout: timedelta | None = None,
    ) -> Approval[T]:
        """Waits in INPUT_REQUIRED until enough people approve, or one rejects. Several approvals can be open at once.

        Cancelling the coroutine withdraws the approval.

        Args:
            prompt: The question.
            subject: The model, dataclass or dict that approvers are shown.
            editable: The fields of it that an approver may change. An edit voids the votes before it.
            approvers: Roles, and `Person`s. The task's owner is never one of them. With none, the owner confirms.
            required: How many different people must approve.
            exclude: The names of people who may not vote, such as those who voted at an earlier stage.
            hand_over: Whether an approver may give their vote to someone else.
            escalate_after: How long the approvers have before the approval moves up. Its votes stay.
            escalate_to: The role or `Person`, or the chain of them, that it moves to.
            remind_every: How often a reminder is recorded and sent.
            timeout: How long the approval stays open.

        Returns:
            The outcome, with the subject as it was voted on. A rejection is returned, not raised.

        Raises:
            TimeoutError: It was not decided within `timeout`.
            TypeError: `subject` is not a model, a dataclass or a dict.
            ValueError: `editable` names no field of the subject, `required` can never be reached, or `escalate_after`
                was given without `escalate_to`.
            ApplicationError: The task would wait for more than 32 roles and people at once.
        """
        chain = approvals.listed(escalate_to)
        return await approvals.request(
            self._runtime.questions,
            prompt,
            Schedule(escalate_after=escalate_after, escalate_to=chain, remind_every=remind_every, timeout=timeout),
            subject=subject,
            editable=editable,
            approvers=approvers,
            required=required,
            exclude=exclude,
            hand_over=hand_over,
        )

    async def require_auth(self, prompt: str, *, timeout: timedelta | None = None) -> Answer[None]:
        """Waits in AUTH_REQUIRED until the owner says, with any message, that they have authorized.

        The credential goes out of band, to where the agent's activities can read it. What the message holds is
        dropped before it reaches Temporal, and proves nothing: check in an activity, and ask again if need be.

        Args:
            prompt: Tells the owner how to authorize.
            timeout: How long to wait.

        Returns:
            Who replied, and when. Its value is None.

        Raises:
            TimeoutError: Nobody replied within `timeout`.
        """
        options = QuestionOptions(parts=to_parts(prompt), read=lambda *_: None, purpose="auth", timeout=timeout)
        return await self._runtime.questions.ask(options)

    async def escalate(
        self,
        decision_id: str,
        *,
        attempts: int = 0,
        cap: int = 0,
        last_error: str = "",
        suggested_handoff: str | None = None,
        returns: Any = Any,
        undelivered: bool = False,
    ) -> Decision:
        """Requests a decision, and waits in INPUT_REQUIRED for it: retry, reassign, a result, or fail.

        Args:
            decision_id: Names the step that needs the decision. `report` groups by it.
            attempts: How often the step was tried.
            cap: How often it may be.
            last_error: Shown to operators only.
            suggested_handoff: Who could take over.
            returns: The type that a supplied result must have.
            undelivered: The step had no effect, so the task's owner may retry it too.

        Returns:
            The decision, which the workflow then carries out.

        Raises:
            ApplicationError: The decision was to fail.
        """
        escalation = e.Escalation(
            decision_id=decision_id,
            attempts=attempts,
            cap=cap,
            last_error=last_error,
            suggested_handoff=suggested_handoff,
            undelivered=undelivered,
        )
        answer = await self._runtime.questions.decide(escalation, returns)
        choice = answer.value
        if choice.action == "fail":
            public = f"Step '{decision_id}' was given up by {answer.by}."
            raise TaskFailure(f"{public} {choice.reason or last_error}", FailureKind.EXECUTION, public=public)
        return Decision(choice.action, answer.by, answer.at, choice.remote, choice.result)

    async def receive(self) -> sdk.Message:
        """Waits for the owner's next message. One that arrives while nothing waits for it is refused.

        Returns:
            The message.
        """
        checked: list[tuple[Message, sdk.Message]] = []

        def check(sent: Message) -> None:
            checked[:] = [(sent, from_message(sent, sdk.Message, "message"))]

        message = await self._runtime.dispatcher.receive(check)
        # The check has usually converted this very message, which is slow for a large one.
        return checked[0][1] if checked and checked[0][0] is message else to_sdk(message)

    async def earlier_tasks(self, *, limit: int = 20) -> list[sdk.Task]:
        """Reads the tasks that this caller started with this agent, in this context, before this one.

        Args:
            limit: How many of the latest to read, from 1 to 100.

        Returns:
            The tasks, oldest first. There are none in a run that no bridge started.

        Raises:
            ValueError: `limit` is out of range.
            temporalio.exceptions.ActivityError: The tasks are too large for a history, and there is no blob store.
        """
        runtime = self._runtime
        if not 1 <= limit <= MAX_EARLIER:
            raise ValueError(f"limit must be from 1 to {MAX_EARLIER}, not {limit}.")
        if not runtime.memo:  # No bridge started this run, so it is alone in its context.
            return []
        views = await workflow.execute_activity(
            names.EARLIER_TASKS_ACTIVITY,
            EarlierTasksInput.preceding(runtime.task, limit).to_dict(),
            task_queue=side_queue(),
            start_to_close_timeout=timedelta(seconds=30),
        )
        return [json_format.ParseDict(view, sdk.Task(), ignore_unknown_fields=True) for view in views]

    @overload
    def memory(self, kind: type[T], /, *, default: T) -> AbstractAsyncContextManager[Memory[T]]: ...
    @overload
    def memory(self, kind: Any, /, *, default: Any = None) -> AbstractAsyncContextManager[Memory[Any]]: ...

    def memory(self, kind: Any, /, *, default: Any = None) -> AbstractAsyncContextManager[Memory[Any]]:
        """A value that passes from task to task of this agent, caller and context. No caller can read it.

        It is taken when the block ends without an error, and saved only if the task completes. Of two tasks at once,
        the one that completes last wins.

        Args:
            kind: The value's type: anything that pydantic can write as JSON and read back.
            default: The value if no completed task has left one. It is copied.

        Returns:
            A context manager for `async with`, which gives a `Memory`.

        Raises:
            ApplicationError: On entering, if the saved value is not a `kind`. On leaving, if the value is too large.
            temporalio.exceptions.ActivityError: On entering, if the task that saved it cannot be read.
        """
        return remembering(self._run, kind, default)

    def lock(self, resource: str) -> AbstractAsyncContextManager[None]:
        """Of all the namespace's tasks, one at a time holds a resource, in the order that they asked.

        Args:
            resource: Any name for what is shared, such as `"account:42"`.

        Returns:
            A context manager for `async with`, which waits for the lock and holds it until the block ends.

        Raises:
            ValueError: `resource` is empty or not a string.
            ApplicationError: On entering, if the wait was terminated in Temporal.
        """
        return locks.hold(self._run, resource)

    @contextmanager
    def uncancelable(self, step: str = "uncancelable") -> Iterator[None]:
        """Inside the block a cancel is refused, and a native cancel or a deadline waits. The receipt lists the step.

        Args:
            step: Names what the block does.

        Returns:
            A context manager for `with`.

        Raises:
            asyncio.CancelledError: On entering, if a cancel was already accepted.
        """
        with self._runtime.cancellation.uncancelable():
            self._begin_effect(step)
            yield

    def _begin_effect(self, step: str) -> None:
        if step not in self._runtime.task.effects:
            self._runtime.record(e.EffectBegun(step=step))


def current_task() -> AgentTask:
    """The task of the running workflow. A run that no bridge started becomes a task with this call.

    Returns:
        The task.

    Raises:
        RuntimeError: It was called outside workflow code.
    """
    if not workflow.in_workflow():
        raise Misuse("current_task() is for workflow code. In an activity, use task_publisher().")
    run = current_run()
    info = workflow.info()
    if names.TASK_MEMO not in info.raw_memo and names.CONTINUED_HEADER not in info.headers:
        run.require_task()
    return AgentTask(run)
