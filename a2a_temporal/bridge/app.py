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

    The app also serves the agents' cards, the console at `/console`, `/records`, `/metrics`, `/healthz` and `/readyz`.
    Making it does not call Temporal.

    Args:
        client: A Temporal client that was connected with `A2APlugin`, and has the same data converter as the workers.
        agents: Workflow classes marked with `@agent`. The proxies, workflows and executors that the settings describe
            are served too.
        task_queue: The task queue that the agents' workers poll. Default: the settings' `task_queue`.
        settings: Everything that a settings file can say. Default: `Settings()`.
        authenticate: The host app's own way to identify callers: an async function that takes a request's headers,
            and returns a `Caller`, or None to refuse the request. The settings' API keys and tokens are tried first.
            With none of the three, every request is anonymous.

    Returns:
        A FastAPI app, to give to an ASGI server or to mount in another app.

    Raises:
        TypeError: A class in `agents` is not marked with `@agent`.
        ValueError: There is no agent, two agents have the same name, or a setting such as `public_url`,
            `default_agent`, `grpc.port` or `cards.signing_key` cannot be used. The message names the setting.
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
