"""A remote agent that keeps the headers of each request."""

from a2a_temporal.bridge import create_app
from a2a_temporal.bridge.listening import listening
from tests.contract.agents import Echo


async def remote(serve, stack):
    """An echo agent, and the headers of the calls that it has had."""
    served, calls = await serve(Echo), []
    app = create_app(served.client, agents=[Echo], task_queue=served.task_queue)

    async def noting(scope, receive, send):
        if scope["method"] == "POST":
            calls.append({name.decode(): value.decode() for name, value in scope["headers"]})
        await app(scope, receive, send)

    return await stack.enter_async_context(listening(noting)), calls
