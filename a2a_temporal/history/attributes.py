"""Registers a task's search attributes in the namespace."""

from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from ..contracts.search_attributes import KEYWORDS, STATE, UPDATED

_TYPES = {STATE.name: "Keyword", UPDATED.name: "Datetime", KEYWORDS.name: "KeywordList"}
_TIMEOUT = timedelta(seconds=20)
_TEMPORARY = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)


class NotRegistered(Exception):
    """The search attributes are missing and cannot be added from here. The message says what to run."""


async def register(client: Client) -> None:
    """Adds whichever of them the namespace lacks. Raises `RPCError` if Temporal cannot be reached."""
    namespace, operator = client.namespace, client.operator_service
    wanted = {key.name: IndexedValueType.ValueType(key.indexed_value_type) for key in (STATE, UPDATED, KEYWORDS)}
    try:
        listing = ListSearchAttributesRequest(namespace=namespace)
        present = (await operator.list_search_attributes(listing, timeout=_TIMEOUT)).custom_attributes
        # Adding a name again with another type raises nothing, and every start would then fail.
        for name, kind in _TYPES.items():
            if name in present and present[name] != wanted[name]:
                raise NotRegistered(f"Search attribute {name} exists in namespace {namespace}, but not as {kind}.")
        missing = {name: kind for name, kind in wanted.items() if name not in present}
        if missing:
            request = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
            await operator.add_search_attributes(request, timeout=_TIMEOUT)
    except RPCError as error:
        if error.status in _TEMPORARY:
            raise
        # Temporal Cloud has no operator service, and another bridge may just have added them.
        if not await _usable(client):
            options = " ".join(f"--name {name} --type {kind}" for name, kind in _TYPES.items())
            raise NotRegistered(
                f"The search attributes could not be registered ({error.message}). Ask an administrator to run: "
                f"temporal operator search-attribute create --namespace {namespace} {options}"
            ) from error


async def _usable(client: Client) -> bool:
    try:
        await client.count_workflows(" AND ".join(f"{name} IS NOT NULL" for name in _TYPES), rpc_timeout=_TIMEOUT)
    except RPCError as error:
        if error.status in _TEMPORARY:
            raise
        return False
    return True
