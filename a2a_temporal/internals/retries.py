"""Repeats a call whose connection broke. `temporalio` has no public hook that sees every call and its request."""

import asyncio
from collections.abc import Mapping
from typing import Any

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode, ServiceClient

_PAUSES = (0, 0.1, 0.4)


def retrying(client: Client) -> Client:
    """A client on the same connection, which repeats a call that was broken off, as when Temporal recycles it.

    The very same request is sent again. So one that had arrived is known by its request id, and takes effect once.
    """
    config = client.config(active_config=True)
    config["service_client"] = _RetryingService(client.service_client)
    config["plugins"] = []  # They have configured it already.
    return Client(**config)


def _broke_off(error: RPCError, *, retried: bool) -> bool:
    """`retried` says that the SDK has repeated the call itself, which it does for any such status but CANCELLED."""
    if error.status == RPCStatusCode.CANCELLED:
        return error.message != "Timeout expired"  # That is the call's own deadline.
    return not retried and error.status in (RPCStatusCode.UNAVAILABLE, RPCStatusCode.UNKNOWN)


class _RetryingService(ServiceClient):
    """Passes everything to the client's own service."""

    def __init__(self, service: ServiceClient) -> None:
        super().__init__(service.config)
        self._service = service

    @property
    def worker_service_client(self) -> Any:
        return self._service.worker_service_client

    def update_rpc_metadata(self, metadata: Mapping[str, str | bytes]) -> None:
        self._service.update_rpc_metadata(metadata)

    def update_api_key(self, api_key: str | None) -> None:
        self._service.update_api_key(api_key)

    async def _rpc_call(self, *args: Any, **options: Any) -> Any:
        for pause in _PAUSES:
            try:
                return await self._service._rpc_call(*args, **options)
            except RPCError as error:
                if not _broke_off(error, retried=options["retry"]):
                    raise
            await asyncio.sleep(pause)
        return await self._service._rpc_call(*args, **options)
