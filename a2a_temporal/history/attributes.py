"""Registers a task's search attributes in the namespace."""

import re
import uuid
from datetime import timedelta

from temporalio.api.common.v1 import Payload, SearchAttributes, WorkflowType
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from ..contracts.search_attributes import KEYWORDS, STATE, UPDATED
from .visibility.calls import VisibilityCalls

_TYPES = {STATE.name: "Keyword", UPDATED.name: "Datetime", KEYWORDS.name: "KeywordList"}
_SAMPLES = {STATE.name: b'"check"', UPDATED.name: b'"2000-01-01T00:00:00Z"', KEYWORDS.name: b'["a","b"]'}
_CHECK = "a2a.setup-check"
_MISFIT = re.compile(r"search attribute (\w+) of type (\w+)")
_TIMEOUT = timedelta(seconds=20)
_TEMPORARY = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)


class NotRegistered(Exception):
    """The search attributes are missing and cannot be added from here. The message says what to run."""


async def register(client: Client, *, try_a_start: bool = False, calls: VisibilityCalls | None = None) -> None:
    """Adds whichever of them the namespace lacks. Raises `RPCError` if Temporal cannot be reached.

    Where the operator service is refused, only `try_a_start` checks their types, at the price of one workflow.
    """
    namespace, operator = client.namespace, client.operator_service
    wanted = {key.name: IndexedValueType.ValueType(key.indexed_value_type) for key in (STATE, UPDATED, KEYWORDS)}
    try:
        listing = ListSearchAttributesRequest(namespace=namespace)
        present = (await operator.list_search_attributes(listing, timeout=_TIMEOUT)).custom_attributes
        # Adding a name again with another type raises nothing, and every start would then fail.
        for name in _TYPES:
            if name in present and present[name] != wanted[name]:
                found = IndexedValueType.Name(present[name]).removeprefix("INDEXED_VALUE_TYPE_")
                raise _wrong_type(namespace, name, found.title().replace("_", ""))
        missing = {name: kind for name, kind in wanted.items() if name not in present}
        if missing:
            request = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
            await operator.add_search_attributes(request, timeout=_TIMEOUT)
    except RPCError as error:
        if error.status in _TEMPORARY:
            raise
        # Temporal Cloud has no operator service, and another bridge may just have added them.
        if not await _usable(calls or VisibilityCalls(client, 1)):
            options = " ".join(f"--name {name} --type {kind}" for name, kind in _TYPES.items())
            raise NotRegistered(
                f"The search attributes could not be registered ({error.message}). Ask an administrator to run: "
                f"temporal operator search-attribute create --namespace {namespace} {options}"
            ) from error
        if try_a_start:
            await _check_types(client)


def misfit(error: RPCError, namespace: str) -> NotRegistered | None:
    """What to tell an administrator, if Temporal refused a start for the type of one of our attributes."""
    named = _MISFIT.search(error.message)
    if not named or _TYPES.get(named[1], named[2]) == named[2]:
        return None
    return _wrong_type(namespace, named[1], named[2])


def _wrong_type(namespace: str, name: str, found: str) -> NotRegistered:
    return NotRegistered(
        f"Search attribute {name} exists in namespace {namespace} as {found}, but not as {_TYPES[name]}. "
        "Ask an administrator to remove or rename it, and to create it again with that type."
    )


async def _check_types(client: Client) -> None:
    """Queries cannot tell every type from the others. A workflow can: Temporal refuses a value, or adds its type."""
    values = {name: Payload(metadata={"encoding": b"json/plain"}, data=data) for name, data in _SAMPLES.items()}
    request = StartWorkflowExecutionRequest(
        namespace=client.namespace,
        workflow_id=f"{_CHECK}/{uuid.uuid4()}",
        workflow_type=WorkflowType(name=_CHECK),
        task_queue=TaskQueue(name=_CHECK),
        request_id=str(uuid.uuid4()),
        search_attributes=SearchAttributes(indexed_fields=values),
    )
    request.workflow_execution_timeout.FromSeconds(60)
    try:
        await client.workflow_service.start_workflow_execution(request, timeout=_TIMEOUT)
    except RPCError as error:
        if error.status in _TEMPORARY:
            raise
        unchecked = NotRegistered(f"The search attributes exist, but a workflow with them was refused: {error.message}")
        raise misfit(error, client.namespace) or unchecked from error
    handle = client.get_workflow_handle(request.workflow_id)
    stored = (await handle.describe(rpc_timeout=_TIMEOUT)).raw_info.search_attributes.indexed_fields
    await handle.terminate(reason="It only checked the types of the search attributes.", rpc_timeout=_TIMEOUT)
    for name, kind in _TYPES.items():
        found = stored[name].metadata.get("type", b"").decode()
        if found and found != kind:
            raise _wrong_type(client.namespace, name, found)


async def _usable(calls: VisibilityCalls) -> bool:
    try:
        await calls.count_for_many(" AND ".join(f"{name} IS NOT NULL" for name in _TYPES))
    except RPCError as error:
        if error.status in _TEMPORARY:
            raise
        return False
    return True
