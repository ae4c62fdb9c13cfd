import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from a2a_temporal.bridge.listening import listening

from .issuer import Issuer


@pytest.fixture
async def issuer(stack):
    made = Issuer()
    made.url = await stack.enter_async_context(listening(made.app))
    return made


@pytest.fixture
async def receiver(stack):
    """A webhook's address, and the headers of each post to it."""
    posts = []

    async def take(request):
        posts.append(request.headers)
        return Response()

    app = Starlette(routes=[Route("/{path:path}", take, methods=["POST"])])
    return await stack.enter_async_context(listening(app)), posts
