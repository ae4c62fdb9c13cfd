"""One bridge: its agents, and what every request passes on its way to one of them."""

import ipaddress
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from temporalio.client import Client

from ..journal.callers import Caller
from ..journal.errors import Cause, Refusal
from ..settings import Settings
from ..workflows.declaration import Declaration
from .auth import Authenticate, Authenticator
from .engine import Engine
from .handler import Handler
from .limits import Limiter
from .origins import check_origin


class Bridge:
    def __init__(
        self,
        client: Client,
        task_queue: str,
        settings: Settings,
        declarations: Sequence[Declaration],
        authenticate: Authenticate | None,
    ) -> None:
        self.settings = settings
        self.engine = Engine(client, task_queue, settings)
        self.authenticator = Authenticator(settings, authenticate)
        self.limiter = Limiter(settings.limits)
        self.handlers: dict[str, Handler] = {}
        for declaration in declarations:
            if declaration.name in self.handlers:
                raise ValueError(f"Two agents are named '{declaration.name}'.")
            self.handlers[declaration.name] = Handler(self.engine, declaration)
        if not self.handlers:
            raise ValueError("There is no agent to serve. Mark a workflow with @agent(name=...).")
        if settings.default_agent and settings.default_agent not in self.handlers:
            raise ValueError(f"default_agent: '{settings.default_agent}' is not one of {', '.join(self.handlers)}.")
        self._default = settings.default_agent or (next(iter(self.handlers)) if len(self.handlers) == 1 else None)

    def handler(self, name: str | None) -> Handler:
        """With no name, the lone or default agent."""
        if handler := self.handlers.get(name or self._default or ""):
            return handler
        said = f"There is no agent '{name[:100]}'." if name else "This bridge has several agents and no default_agent."
        raise Refusal(Cause.AGENT_NOT_FOUND, f"{said} Each is at /agents/NAME, and /agents lists them.")

    async def identify(self, request: HTTPConnection) -> Caller:
        if self.authenticator.open and _arrived_on_loopback(request):
            check_origin(request.headers, self.settings)
        caller = await self.authenticator.identify(request.headers)
        self.limiter.admit(caller)
        return caller

    def base_url(self, request: HTTPConnection) -> str:
        """The bridge's address as its callers know it, with no slash at the end."""
        mounted_at: str = request.scope.get("root_path", "").rstrip("/")
        if public := (self.settings.public_url or "").rstrip("/"):
            return public if urlsplit(public).path else public + mounted_at

        def forwarded(name: str) -> str:
            return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()

        scheme = forwarded("proto") if forwarded("proto") in ("http", "https") else request.scope["scheme"]
        host = forwarded("host") or request.url.netloc
        host = host.replace("0.0.0.0", "127.0.0.1", 1) if host.startswith("0.0.0.0") else host.replace("[::]", "[::1]")
        port = forwarded("port")
        if port.isdigit() and ":" not in host.rpartition("]")[2] and (scheme, port) not in _USUAL_PORTS:
            host += f":{port}"
        return f"{scheme}://{host}{forwarded('prefix').rstrip('/')}{mounted_at}"


_USUAL_PORTS = {("http", "80"), ("https", "443")}


def _arrived_on_loopback(request: HTTPConnection) -> bool:
    try:
        return ipaddress.ip_address((request.scope.get("server") or ("",))[0]).is_loopback
    except ValueError:  # A Unix socket, which no web page can reach.
        return False
