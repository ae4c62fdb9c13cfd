"""`RemoteAgent`: another A2A agent, as workflow code sees it."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict, TypeVar, Unpack, overload

from temporalio import workflow

from ...contracts import names
from ...contracts.remote import ChooseInput, backoff
from ...exceptions import Misuse, RemoteTaskFailed
from ...journal.states import FailureKind
from ...protocol.parts import Json
from ..delegation import steps
from ..delegation.controller import DelegationController, OnQuestion
from ..delegation.messages import RawMessage, content_of, unreserved
from ..delegation.options import CallOptions
from ..delegation.remote_task import RemoteTask, RemoteTaskState
from ..runtime.waiting import until
from .delegation import Accept, Delegation

T = TypeVar("T")


class CallArguments(TypedDict, total=False):
    """The options of `RemoteAgent.call` and `RemoteAgent.start`."""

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

    Raises:
        ValueError: None of the three was given, or both `name` and `tag` were.
    """

    def __init__(self, name: str | None = None, *, skill: str | None = None, tag: str | None = None) -> None:
        if name is None and not (skill or tag):
            raise ValueError("RemoteAgent needs a name, a skill or a tag.")
        if name is not None and tag:
            raise ValueError("A tag chooses among remotes. Give either a name or a tag.")
        self._name = name
        self._wanted = ChooseInput(skill=skill, tag=tag)

    @staticmethod
    async def cards(*, skill: str | None = None, tag: str | None = None) -> dict[str, Json]:
        """Reads the cards of the remotes that can be reached.

        Args:
            skill: Only remotes with a skill of this id.
            tag: Only remotes with a skill that has this tag.

        Returns:
            Each card in A2A 1.0 JSON, by the remote's name, in the order of the settings.

        Raises:
            RuntimeError: It was called outside workflow code.
        """
        _require_workflow()
        return dict(await steps.start(names.CARDS_ACTIVITY, ChooseInput(skill=skill, tag=tag), "cards"))

    @overload
    async def call(self, input: Any, **options: Unpack[CallArguments]) -> str: ...
    @overload
    async def call(self, input: Any, *, returns: type[T], **options: Unpack[CallArguments]) -> T: ...
    @overload
    async def call(self, input: Any, *, returns: Any, **options: Unpack[CallArguments]) -> Any: ...

    async def call(self, input: Any, *, returns: Any = str, **options: Unpack[CallArguments]) -> Any:
        """Hands over the input and returns the result. Cancelling the call cancels the remote task.

        Args:
            input: Text, bytes, a model or other data, A2A parts or an A2A message. Nothing else is sent.
            returns: The type of the result; None if it is not wanted.

        Keyword Args:
            max_attempts (int): Failures in a row before the call requests a decision, or outside an A2A task raises.
                Default: 8.
            timeout (timedelta): For the whole call, waits for people included. The remote is told it as its deadline.
            idempotent (bool): Doing the work twice is harmless, so a message that may have arrived is sent again.
            assignee (str): The role that answers the remote's questions. Default: the task's owner.
            on_question (Callable): An async function that answers them instead.
            accept (Callable): A function, async or not, that is given the result and returns whether it will do.
            relay (bool): Shows the remote's status messages and artifacts on this workflow's own task.
            stale_after (timedelta): The silence after which the delegation is shown as stale. Default: five minutes.
            lease (timedelta): The silence after which the call goes to `fallback`, or else requests a decision.
            fallback (str | Sequence[str]): The remotes that get the work, in turn, when a lease runs out.
            context_id (str): The remote's context to go on in.
            reference_task_ids (Sequence[str]): The remote's earlier tasks that this one builds on.

        Returns:
            The remote's result, as a `returns`.

        Raises:
            RemoteTaskFailed: The call gave no result, or `max_attempts`, `stale_after` or `lease` is not above zero.
            ValueError: `fallback` was given without `lease`.
            RuntimeError: It was called outside workflow code.
        """
        delegation = await self._prepare(input, returns, **options)
        await delegation._begin(to_the_end=True)
        return await delegation.result()

    @overload
    async def start(self, input: Any, **options: Unpack[CallArguments]) -> Delegation[str]: ...
    @overload
    async def start(self, input: Any, *, returns: type[T], **options: Unpack[CallArguments]) -> Delegation[T]: ...
    @overload
    async def start(self, input: Any, *, returns: Any, **options: Unpack[CallArguments]) -> Delegation[Any]: ...

    async def start(self, input: Any, *, returns: Any = str, **options: Unpack[CallArguments]) -> Delegation[Any]:
        """Like `call`, but returns as soon as the remote has taken the work.

        Args:
            input: As in `call`.
            returns: The type that `Delegation.result` gives.
            **options: Those of `call`.

        Returns:
            The call in progress.

        Raises:
            RemoteTaskFailed: The remote did not take the work.
            ValueError: `fallback` was given without `lease`.
            RuntimeError: It was called outside workflow code.
        """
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
        """Resumes a detached delegation, and sends nothing. Options other than these are kept from the first call.

        Args:
            detached: What `Delegation.detach` returned, in this run or an earlier one.
            returns: As in `call`.
            accept: As in `call`.
            on_question: As in `call`.

        Returns:
            The call in progress.

        Raises:
            RuntimeError: It was called outside workflow code.
        """
        _require_workflow()
        options = CallOptions.model_validate(detached["brief"])
        remote_task = RemoteTask(options, RemoteTaskState.model_validate(detached["placed"]))
        return Delegation(DelegationController(options, remote_task, returns, on_question), returns, accept)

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
        _require_workflow()
        self._check_amounts(max_attempts=max_attempts, stale_after=_seconds(stale_after), lease=_seconds(lease))
        if fallback and not lease:
            raise ValueError("fallback needs lease: the silence after which the work moves.")
        verbatim = input if isinstance(input, RawMessage) else RawMessage({})
        options = CallOptions(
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
            options.candidates = await self._candidates(options)
        remote_task = RemoteTask.new(options, options.candidates[0] if self._name is None else self._name)
        return Delegation(DelegationController(options, remote_task, returns, on_question), returns, accept)

    @property
    def _label(self) -> str:
        return self._name or " and ".join(f"{key} {value}" for key, value in self._wanted.to_dict().items())

    def _check_amounts(self, **amounts: float | None) -> None:
        """These often come from a task's input. A ValueError would stall the task, and no deploy would mend it."""
        for name, amount in amounts.items():
            if amount is not None and amount <= 0:
                raise RemoteTaskFailed(self._label, FailureKind.REJECTED, f"{name} must be above zero.", shown=True)

    async def _candidates(self, options: CallOptions) -> list[str]:
        wanted = self._label
        for attempt in range(options.max_attempts):
            if attempt:  # The card of the one that has it may be down.
                await until(lambda: False, backoff(attempt, None, workflow.random().random()))
            choice = await steps.choose(self._wanted, f"find {wanted}")
            if choice.names:
                return choice.names
            if not choice.fault or (options.expires and options.expires <= workflow.now()):
                break
        reason = choice.fault.text if choice.fault else "No configured remote offers it."
        raise RemoteTaskFailed(wanted, FailureKind.DISCOVERY, reason)


def _require_workflow() -> None:
    if not workflow.in_workflow():
        raise Misuse(
            "RemoteAgent is for workflow code, and cannot be used in an activity. Call it from the workflow. "
            "In an agent framework, use a tool that runs in the workflow, such as a2a_temporal.contrib's remote_tool()."
        )


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _seconds(duration: timedelta | None) -> float | None:
    return None if duration is None else duration.total_seconds()
