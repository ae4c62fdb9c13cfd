"""A gRPC relay in front of the real Temporal server, which refuses, delays and drops calls as a cloud's proxy does."""

import asyncio
import contextlib
from collections import Counter

import grpc

_UNLIMITED = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]


class Frontend(grpc.GenericRpcHandler):
    """Passes every call on. Methods go by their short names, such as `DescribeNamespace`."""

    def __init__(self, channel):
        self.address = ""
        self.calls = Counter()
        self.refused = ()
        """Parts of full method names, such as `OperatorService`, that get PERMISSION_DENIED."""
        self.held = {}
        """A method's calls wait for its event."""
        self.fault = None
        """Takes a method and its request's bytes, and gives the status to answer with, or None."""
        self.loses_replies = False
        """A call that gets a fault still reaches Temporal."""
        self._channel = channel

    def service(self, details):
        async def relay(request, context):
            return await self._relay(details.method, request, context)

        return grpc.unary_unary_rpc_method_handler(relay)

    async def _relay(self, path, request, context):
        method = path.rpartition("/")[2]
        self.calls[method] += 1
        if any(part in path for part in self.refused):
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "Request unauthorized.")
        if method in self.held:
            await self.held[method].wait()
        status = self.fault(method, request) if self.fault else None
        if status and not self.loses_replies:
            await context.abort(status, "operation was canceled")
        metadata = [(key, value) for key, value in context.invocation_metadata() if key != "user-agent"]
        try:
            reply = await self._channel.unary_unary(path)(request, metadata=metadata, timeout=context.time_remaining())
        except grpc.aio.AioRpcError as error:
            if not status:
                await context.abort(error.code(), error.details(), tuple(error.trailing_metadata() or ()))
        if status:
            await context.abort(status, "operation was canceled")
        return reply


@contextlib.asynccontextmanager
async def frontend_of(address):
    async with grpc.aio.insecure_channel(address, options=[*_UNLIMITED, ("grpc.enable_http_proxy", 0)]) as channel:
        frontend = Frontend(channel)
        server = grpc.aio.server(handlers=[frontend], options=_UNLIMITED)
        frontend.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        await server.start()
        try:
            yield frontend
        finally:
            await asyncio.shield(server.stop(None))
