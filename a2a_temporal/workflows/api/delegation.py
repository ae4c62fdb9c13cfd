"""`Delegation`: a call in progress, as a workflow holds it."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar, cast

from temporalio import workflow

from ...contracts.limits import check_inline, stored_size
from ...contracts.remote_results import InvalidResult, read_result
from ...exceptions import RemoteTaskFailed
from ...journal import entries as e
from ...journal.states import FailureKind
from ...protocol.errors import Refusal
from ...protocol.parts import Json
from ...protocol.states import State
from ...protocol.values import to_artifact
from ..delegation import steps
from ..delegation.controller import Course
from ..delegation.messages import RemoteQuestion, content_of
from ..runtime.run import current_run
from ..runtime.waiting import until

T = TypeVar("T")
R = TypeVar("R")

Accept = Callable[[Any], bool | Awaitable[bool]]


class Delegation(Generic[T]):
    """Get it from `RemoteAgent.start`. If the workflow ends while the remote still works, the remote is cancelled.

    Cancelling a wait on one of these methods ends only that wait.
    """

    def __init__(self, course: Course, returns: Any, accept: Accept | None) -> None:
        self._course = course
        self._returns = returns
        self._accept = accept
        self._run = current_run()
        self._steps: list[asyncio.Task[Any]] = []
        self._following = asyncio.Lock()
        self._sending = asyncio.Lock()
        self._closed: BaseException | None = None
        self._result: tuple[T] | None = None
        self._key = f"the call to '{self.remote}' ({course.placement.call.id})"
        if not course.over:
            self._run.unfinished[self._key] = self._wind_up

    @property
    def remote(self) -> str:
        """The name of the remote that has the work now, and so of the one that a result comes from."""
        return self._course.placement.call.remote

    @property
    def task_id(self) -> str | None:
        """None if the remote answered with a message and made no task."""
        return self._course.placement.call.task_id

    @property
    def context_id(self) -> str:
        """Pass it to a later call to go on with the same conversation."""
        return self._course.placement.placed.target.context_id

    @property
    def state(self) -> State | None:
        """The remote task's state as last seen. It compares equal to strings such as `"input-required"`."""
        return self._course.placement.call.state

    @property
    def task(self) -> Json | None:
        """The remote task as last seen, in A2A 1.0 JSON. It has all its artifacts once it asks or has completed."""
        return self._course.placement.placed.task

    @property
    def message(self) -> Json | None:
        """The remote's reply in A2A 1.0 JSON, if that was a bare message."""
        return self._course.placement.placed.message

    async def wait(self) -> RemoteQuestion | None:
        """Waits until the remote asks something, which `send` answers, or until it has ended, which gives None."""
        return await self._step(self._wait)

    async def send(self, input: Any) -> None:
        """Sends an answer or another message to the remote task.

        Raises:
            RemoteTaskFailed: The remote refused the message. Its task goes on.
        """
        content = content_of(input)
        self._check_size(content)
        if refusal := await self._step(lambda: self._send(content)):
            raise refusal

    async def finish(self, *, unless: Callable[[], bool] | None = None) -> bool:
        """Waits until the remote has completed, with its questions answered as in `call`.

        Returns False instead if `unless` holds after some news and no question is open: a moment to `detach`.
        """
        return await self._step(lambda: self._finish(unless))

    async def result(self) -> T:
        """Waits as `finish` does, and returns the result once it has passed its checks."""
        if not self._result:
            await self.finish()
            self._result = (await self._step(self._accepted),)
        return self._result[0]

    async def cancel(self) -> bool:
        """Asks the remote to stop, and gives up its result. True if the remote task is now canceled."""
        if not self._course.over:
            await self._close(self._course.failure(FailureKind.EXECUTION, "The workflow canceled the call."))
        return self.state is State.CANCELED

    def detach(self) -> Json:
        """Lets go of the remote task without cancelling it. `RemoteAgent.attach` takes the JSON, in a later run too."""
        course = self._course
        if self._steps or self._closed or course.supplied:
            raise RuntimeError("Only an open delegation that nothing waits on can be detached.")
        self._closed = RuntimeError("This delegation was detached. Use the one that RemoteAgent.attach returns.")
        self._run.unfinished.pop(self._key, None)
        return {"brief": course.brief.plain(), "placed": course.placement.placed.plain()}

    async def _begin(self, *, to_the_end: bool) -> None:
        """Whoever stops waiting for this holds no delegation to cancel, so it is cancelled here."""
        try:
            await self._step(self._offer)
            if to_the_end:
                await self.result()
        except asyncio.CancelledError as error:
            await until(lambda: True)  # An eviction looks like a cancel. Temporal refuses to wait during one.
            await self._close(error)
            raise

    async def _offer(self) -> None:
        brief = self._course.brief
        if brief.expires and brief.expires <= workflow.now():
            raise self._course.failure(FailureKind.TIMEOUT, "The call's timeout passed before anything was sent.")
        self._check_size(brief.content)
        await self._course.begin()

    async def _wait(self) -> RemoteQuestion | None:
        course = self._course
        async with self._following:
            while not (course.over or course.question):
                await course.advance()
        return course.question

    async def _send(self, content: Json) -> RemoteTaskFailed | None:
        course = self._course
        async with self._sending:
            if course.over:
                return course.failure(FailureKind.REJECTED, "The remote task has ended and takes no more messages.")
            refusal = await course.deliver(content)
        return course.failure(refusal.kind, refusal.text) if refusal else None

    async def _finish(self, unless: Callable[[], bool] | None) -> bool:
        course = self._course
        async with self._following:
            while not course.over:
                if question := course.question:
                    await course.answer(question)
                else:
                    await course.advance()
                if unless and not (course.over or course.question) and unless():
                    return False
        course.check_ending()
        return True

    async def _accepted(self) -> T:
        course, live = self._course, self._run.task
        if course.supplied:
            if live and course.brief.relay and self._returns is None:  # Relayed artifacts are all the result there is.
                live.publish(e.Chunk(artifact=to_artifact(course.supplied[0], "result"), last_chunk=True))
            return cast(T, None if self._returns is None else course.supplied[0])
        reply = self.message or self.task
        assert reply
        try:
            if flaw := course.placement.placed.flaw:
                raise InvalidResult(flaw)
            value = read_result(reply, self._returns)
            verdict = self._accept(value) if self._accept else True
            if not (await verdict if inspect.isawaitable(verdict) else verdict):
                raise InvalidResult("The result did not pass the workflow's check.")
        except InvalidResult as invalid:
            raise course.failure(FailureKind.INVALID_RESULT, str(invalid)) from None
        course.placement.note(used=True)
        return cast(T, value)

    async def _step(self, work: Callable[[], Coroutine[Any, Any, R]]) -> R:
        """Runs the work where the call's timeout and a cancel can stop it. A failure calls the remote off."""
        course = self._course
        if self._closed:
            raise self._closed
        expires = None if course.over else course.brief.expires
        step = steps.spawn(work())
        self._steps.append(step)
        try:
            await until(step.done, max((expires - workflow.now()).total_seconds(), 0.001) if expires else None)
            timed_out = not step.done()
        finally:
            self._steps.remove(step)
            step.cancel()
        if timed_out:
            await self._close(course.failure(FailureKind.TIMEOUT, "It did not finish within the call's timeout."))
        elif step.cancelled():
            await self._close(asyncio.CancelledError("The call was stopped."))
        elif (error := step.exception()) and workflow.is_failure_exception(error):
            await self._close(error)
        else:
            if course.over:
                self._run.unfinished.pop(self._key, None)
            return step.result()
        assert self._closed
        raise self._closed

    async def _wind_up(self) -> None:
        await self._close(asyncio.CancelledError("The workflow is ending."))

    async def _close(self, why: BaseException) -> None:
        placement = self._course.placement
        if not self._closed:
            self._closed = why
            if isinstance(why, RemoteTaskFailed):
                placement.note(failure=why.kind)
        for step in self._steps:
            step.cancel()
        await placement.call_off()
        self._run.unfinished.pop(self._key, None)
        if isinstance(self._closed, RemoteTaskFailed):
            self._closed.state, self._closed.task_id = self.state, self.task_id

    def _check_size(self, content: Json) -> None:
        """Temporal would fail the workflow task over and over, and the task would stall."""
        live = self._run.task
        if live and live.mark and live.mark.offload_above is None:
            try:
                check_inline("The message", stored_size(content))
            except Refusal as refusal:
                raise self._course.failure(FailureKind.LIMIT, refusal.message, shown=True) from None
