"""The bridge's routes."""

from collections.abc import Sequence

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from temporalio.client import Client

from ..protocol.errors import Cause, Refusal
from ..settings import Settings
from ..workflows.api.agent import AgentDefinition, definition_of
from .agents import adopted, proxies
from .bridge import Bridge
from .cards.routes import CardRoutes
from .console import console
from .metrics import Metrics
from .records.routes import records
from .security.callers import Authenticate
from .transports import refusals
from .transports.jsonrpc import JsonRpcTransport
from .transports.rest import RestTransport


def create_app(
    client: Client,
    *,
    agents: Sequence[type] = (),
    task_queue: str | None = None,
    settings: Settings | None = None,
    authenticate: Authenticate | None = None,
) -> FastAPI:
    """An app that serves each agent at `/agents/NAME`. It needs no lifespan, so it can be mounted in another.

    Args:
        client: Connected with `A2APlugin`, and with the same data converter as the workers.
        agents: Classes marked with `@agent`. Those that the settings describe are served too.
        task_queue: Where their workers poll. Default: the settings'.
        settings: Everything that a settings file can say.
        authenticate: The host app's own way to tell the caller from a request's headers; None refuses it.
    """
    settings = settings or Settings()
    definitions = [_declared(each) for each in agents]
    definitions += adopted.definitions(client, settings) + proxies.definitions(client, settings)
    bridge = Bridge(client, task_queue or settings.task_queue, settings, definitions, authenticate)
    app = FastAPI(title="a2a-temporal", openapi_url=None, redirect_slashes=False)
    app.state.bridge = bridge

    @app.exception_handler(Refusal)
    async def refuse(request: Request, refusal: Refusal) -> Response:
        return refusals.rest_response(refusal, bridge.authenticator.challenge)

    @app.exception_handler(404)
    async def lost(request: Request, error: Exception) -> Response:
        said = "Nothing is at this address. Each agent is at /agents/NAME, and /agents lists them."
        return await refuse(request, Refusal(Cause.METHOD_NOT_FOUND, said))

    async def alive(request: Request) -> Response:
        return JSONResponse({"status": "alive"})

    discovery, jsonrpc = CardRoutes(bridge), JsonRpcTransport(bridge)
    # First, because routes are tried in order and this one takes nearly all requests.
    for path in ("/agents/{agent}", "/agents/{agent}/", "/"):
        app.add_route(path, jsonrpc.serve, methods=["POST"])
    app.add_route("/healthz", alive)
    app.add_route("/metrics", Metrics(bridge.gateway, list(bridge.handlers), lambda: bridge.limiter.open_streams).serve)
    app.router.routes += [*discovery.routes(), *RestTransport(bridge).routes()]
    app.router.routes += records(bridge)
    app.include_router(console(bridge))
    return app


def _declared(cls: type) -> AgentDefinition:
    if not (definition := definition_of(cls)):
        raise TypeError(f"{getattr(cls, '__name__', cls)} is not an agent. Mark it with @agent(name=...).")
    return definition
