"""The task in front of an existing workflow, which runs as its child and knows nothing of A2A."""

import asyncio
import contextlib
import json
from collections import deque
from datetime import timedelta
from typing import Any, NoReturn

from temporalio import exceptions, workflow
from temporalio.common import RawValue, RetryPolicy

from ...contracts import names
from ...contracts.adopted import AdoptedChild, ChildCondition
from ...contracts.publishing import progress_entry
from ...exceptions import Rejected, TaskFailure
from ...journal import entries as e
from ...journal.callers import TEMPORAL
from ...journal.states import FailureKind
from ...protocol.parts import Message, text_of
from ..runtime.run import current_run
from ..runtime.waiting import until

_WATCH_AFTER = 2  # Seconds. A workflow that finishes sooner costs no activity.


@workflow.defn(name=names.ADOPTING_WORKFLOW, sandboxed=False)
class AdoptingWorkflow:
    """Starts the adopted workflow, forwards messages and cancels to it, and ends the task as it ends."""

    @workflow.run
    async def run(self, plain: Any, arguments: Any) -> Any:
        self._runtime = current_run().require_task()
        self._child = child = AdoptedChild.model_validate(plain)
        self._id = f"{child.type}-{self._runtime.task.id}"
        self._follow_ups: deque[Message] = deque()
        if child.signal:
            self._listener = asyncio.create_task(self._listen())
        self._runtime.record(e.EffectBegun(step=f"workflow:{child.type}"))
        handle = await workflow.start_child_workflow(
            child.type, args=arguments, id=self._id, task_queue=child.task_queue, result_type=RawValue
        )
        watcher = asyncio.create_task(self._watch())
        if child.signal:
            self._forwarder = asyncio.create_task(self._forward(handle, child.signal))
        while not (handle.done() or watcher.done()):
            try:
                await until(lambda: handle.done() or watcher.done())
            except asyncio.CancelledError:
                if not self._runtime.cancellation.cause:
                    raise
                handle.cancel()  # The task ends as the child does, which may be to finish its work all the same.
        if not handle.done():
            # Closing this run terminates the child, which never began.
            reason = f"The worker on task queue '{child.task_queue}' does not know the workflow type '{child.type}'."
            raise TaskFailure(reason, FailureKind.DISCOVERY, public=reason)
        try:
            return _result(await handle)
        except exceptions.ChildWorkflowError as error:
            self._end_like(error)

    async def _listen(self) -> None:
        # Apart from `_forward`, because a message that arrives while nothing waits for it is refused.
        while True:
            self._follow_ups.append(await self._runtime.dispatcher.receive())

    async def _forward(self, handle: workflow.ChildWorkflowHandle[Any, Any], signal: str) -> None:
        with contextlib.suppress(exceptions.ApplicationError):  # The child has closed, and the task is about to.
            while True:
                await until(lambda: self._follow_ups)
                await handle.signal(signal, _value(self._follow_ups.popleft()))

    async def _watch(self) -> None:
        """Says so while the child makes no progress. Returns only if it never can."""
        child = self._child
        notes = {
            "no-worker": f"Waiting for a worker on task queue '{child.task_queue}'.",
            "stalled": f"Workflow '{child.type}' is failing its workflow task, and waits for a fixed deploy.",
        }
        await until(lambda: False, _WATCH_AFTER)
        condition: ChildCondition = "running"
        while not self._runtime.journal.full():
            # It fails until the condition changes: retries add nothing to the history, however long the child runs.
            condition = await workflow.execute_activity(
                names.WATCH_CHILD_ACTIVITY,
                args=[self._id, condition],
                start_to_close_timeout=timedelta(seconds=30),
                retry_policy=RetryPolicy(backoff_coefficient=1.5, maximum_interval=timedelta(minutes=1)),
            )
            if condition == "unknown-type":
                return
            if not self._runtime.journal.full():
                note = notes.get(condition)
                self._runtime.journal.publish(progress_entry(note, condition, None, None) if note else e.Working())
        await until(lambda: False)

    def _end_like(self, error: exceptions.ChildWorkflowError) -> NoReturn:
        cause = error.cause
        if isinstance(cause, exceptions.CancelledError) and not self._runtime.cancellation.cause:
            self._runtime.cancellation.release()
            self._runtime.cancellation.stop(e.CancelRequested(reason="The workflow was canceled.", by=TEMPORAL.name))
        elif isinstance(cause, exceptions.TerminatedError):
            reason = "The workflow was terminated."
            raise TaskFailure(reason, FailureKind.TERMINATED, public=reason) from error
        elif isinstance(cause, exceptions.ApplicationError) and cause.type == Rejected.__name__:
            raise Rejected(cause.message) from error
        elif isinstance(cause, exceptions.ApplicationError) and not cause.cause:
            # One with a cause may quote it, as Go's wrapped errors do, and so describe the systems behind it.
            detail = f"Workflow '{self._child.type}' failed"
            raise TaskFailure(detail, FailureKind.EXECUTION, public=cause.message) from cause
        raise error


def _value(message: Message) -> Any:
    parts = message["parts"]
    data = [part["data"] for part in parts if "data" in part]
    if len(data) == 1:
        return data[0]
    return text_of(parts) if all("text" in part for part in parts) else parts


def _result(raw: RawValue | None) -> Any:
    """Another language's result may be of a type, or in an encoding, that this process has never heard of."""
    if raw is None:
        return None
    try:
        if raw.payload.metadata.get("encoding") == b"json/protobuf":
            return json.loads(raw.payload.data)
        return workflow.payload_converter().from_payload(raw.payload)
    except (KeyError, RuntimeError, ValueError):
        return raw.payload.data
