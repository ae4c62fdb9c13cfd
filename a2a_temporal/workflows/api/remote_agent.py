"""`RemoteAgent`: another A2A agent, as workflow code sees it."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict, TypeVar, Unpack, overload

from temporalio import workflow

from ...contracts import names
from ...contracts import remote as orders
from ...exceptions import RemoteTaskFailed
from ...journal.states import FailureKind
from ...protocol.parts import Json
from ..delegation import steps
from ..delegation.controller import Course, OnQuestion
from ..delegation.messages import Verbatim, content_of, unreserved
from ..delegation.options import Brief
from ..delegation.remote_task import Placed, Placement
from ..runtime.waiting import until
from .delegation import Accept, Delegation

T = TypeVar("T")


class Options(TypedDict, total=False):
    max_attempts: int
    timeout: timedelta | None
    idempotent: bool
    assignee: str | None
    on_question: OnQuestion | None
    accept: Accept | None
    relay: bool
    stale_after: timedelta | None
    lease: timedelta | None
    fallback: str | Sequence[str] | None
    context_id: str | None
    reference_task_ids: Sequence[str]


class RemoteAgent:
    """A remote that the worker's settings name. Its address and credentials never reach the workflow.

    Args:
        name: Its name in the settings. Without one, the first remote whose card has `skill` or `tag` is called.
        skill: A skill id. The call fails unless the remote's card and settings both allow it.
        tag: A tag of one of its skills.
    """

    def __init__(self, name: str | None = None, *, skill: str | None = None, tag: str | None = None) -> None:
        if name is None and not (skill or tag):
            raise ValueError("RemoteAgent needs a name, a skill or a tag.")
        if name is not None and tag:
            raise ValueError("A tag chooses among remotes. Give either a name or a tag.")
        self._name, self._wanted = name, orders.Choose(skill=skill, tag=tag)

    @staticmethod
    async def cards(*, skill: str | None = None, tag: str | None = None) -> dict[str, Json]:
        """The cards of the remotes that can be reached, by name, in A2A 1.0 JSON: all, or those with a skill or tag."""
        listed: list[tuple[str, Json]] = await steps.start(
            names.CARDS_ACTIVITY, orders.Choose(skill=skill, tag=tag), "cards"
        )
        return dict(listed)

    @overload
    async def call(self, input: Any, **options: Unpack[Options]) -> str: ...
    @overload
    async def call(self, input: Any, *, returns: type[T], **options: Unpack[Options]) -> T: ...
    @overload
    async def call(self, input: Any, *, returns: Any, **options: Unpack[Options]) -> Any: ...

    async def call(self, input: Any, *, returns: Any = str, **options: Unpack[Options]) -> Any:
        """Hands over the input and returns the result. Cancelling the call cancels the remote task.

        Args:
            input: Text, bytes, a model or other data, A2A parts or an A2A message. Nothing else is sent.
            returns: The type of the result; None if it is not wanted.
            max_attempts: Failures in a row before the call escalates, or outside an A2A task raises. Default: 8.
            timeout: For the whole call, waits for people included. The remote is told it as its deadline.
            idempotent: Doing the work twice is harmless, so a message that may have arrived is sent again.
            assignee: The role that answers the remote's questions. Default: the task's owner.
            on_question: An async function that answers them instead.
            accept: A function, async or not, that is given the result and returns whether it will do.
            relay: Shows the remote's status messages and artifacts on this workflow's own task.
            stale_after: The silence after which the delegation is shown as stale. Default: five minutes.
            lease: The silence after which the call goes to `fallback`, or else escalates.
            fallback: The remotes that get the work, in turn, when a lease runs out.
            context_id: The remote's context to go on in.
            reference_task_ids: The remote's earlier tasks that this one builds on.

        Raises:
            RemoteTaskFailed: The call gave no result.
        """
        delegation = await self._prepare(input, returns, **options)
        await delegation._begin(to_the_end=True)
        return await delegation.result()

    @overload
    async def start(self, input: Any, **options: Unpack[Options]) -> Delegation[str]: ...
    @overload
    async def start(self, input: Any, *, returns: type[T], **options: Unpack[Options]) -> Delegation[T]: ...
    @overload
    async def start(self, input: Any, *, returns: Any, **options: Unpack[Options]) -> Delegation[Any]: ...

    async def start(self, input: Any, *, returns: Any = str, **options: Unpack[Options]) -> Delegation[Any]:
        """Like `call`, but returns as soon as the remote has taken the work."""
        delegation = await self._prepare(input, returns, **options)
        await delegation._begin(to_the_end=False)
        return delegation

    @staticmethod
    def attach(
        detached: Mapping[str, Any],
        *,
        returns: Any = str,
        accept: Accept | None = None,
        on_question: OnQuestion | None = None,
    ) -> Delegation[Any]:
        """Takes up what `Delegation.detach` returned, and sends nothing. The call's other options come with it."""
        brief = Brief.model_validate(detached["brief"])
        placement = Placement(brief, Placed.model_validate(detached["placed"]))
        return Delegation(Course(brief, placement, returns, on_question), returns, accept)

    async def _prepare(
        self,
        input: Any,
        returns: Any,
        *,
        max_attempts: int = 8,
        timeout: timedelta | None = None,
        idempotent: bool = False,
        assignee: str | None = None,
        on_question: OnQuestion | None = None,
        accept: Accept | None = None,
        relay: bool = False,
        stale_after: timedelta | None = timedelta(minutes=5),
        lease: timedelta | None = None,
        fallback: str | Sequence[str] | None = None,
        context_id: str | None = None,
        reference_task_ids: Sequence[str] = (),
    ) -> Delegation[Any]:
        if not workflow.in_workflow():
            raise RuntimeError("RemoteAgent is for workflow code.")
        self._check_amounts(max_attempts=max_attempts, stale_after=_seconds(stale_after), lease=_seconds(lease))
        if fallback and not lease:
            raise ValueError("fallback needs lease: the silence after which the work moves.")
        verbatim = input if isinstance(input, Verbatim) else Verbatim({})
        brief = Brief(
            content=content_of(input),
            metadata=unreserved(verbatim.metadata),
            accepted_output_modes=list(verbatim.accepted_output_modes),
            skill=self._wanted.skill,
            context_id=context_id,
            proposed_context_id=verbatim.proposed_context_id,
            reference_task_ids=_names(reference_task_ids),
            max_attempts=max_attempts,
            expires=None if timeout is None else workflow.now() + timeout,
            idempotent=idempotent,
            assignee=assignee,
            relay=relay,
            stale_after=_seconds(stale_after),
            lease=_seconds(lease),
            fallback=_names(fallback),
        )
        if self._name is None:
            brief.candidates = await self._candidates(brief)
        placement = Placement.new(brief, brief.candidates[0] if self._name is None else self._name)
        return Delegation(Course(brief, placement, returns, on_question), returns, accept)

    @property
    def _label(self) -> str:
        return self._name or " and ".join(f"{key} {value}" for key, value in self._wanted.plain().items())

    def _check_amounts(self, **amounts: float | None) -> None:
        """These often come from a task's input. A ValueError would stall the task, and no deploy would mend it."""
        for name, amount in amounts.items():
            if amount is not None and amount <= 0:
                raise RemoteTaskFailed(self._label, FailureKind.REJECTED, f"{name} must be above zero.", shown=True)

    async def _candidates(self, brief: Brief) -> list[str]:
        wanted = self._label
        for attempt in range(brief.max_attempts):
            if attempt:  # The card of the one that has it may be down.
                await until(lambda: False, orders.backoff(attempt, None, workflow.random().random()))
            choice = orders.Chosen.model_validate(
                await steps.start(names.CHOOSE_ACTIVITY, self._wanted, f"find {wanted}")
            )
            if choice.names:
                return choice.names
            if not choice.fault or (brief.expires and brief.expires <= workflow.now()):
                break
        reason = choice.fault.text if choice.fault else "No configured remote offers it."
        raise RemoteTaskFailed(wanted, FailureKind.DISCOVERY, reason)


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _seconds(duration: timedelta | None) -> float | None:
    return None if duration is None else duration.total_seconds()
