"""What anyone may ask without a key: the cards, the directory, and whether the bridge is ready."""

import asyncio
import hashlib
from email.utils import formatdate
from functools import lru_cache, partial

from pydantic_core import from_json, to_json
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ...protocol.cards import for_every_version, version_text
from ...protocol.errors import Refusal
from ...protocol.parts import Json
from .. import addresses
from ..bridge import Bridge
from ..tasks.handler import AgentHandler
from .building import card_of, url_of

CARD_PATH = "/.well-known/agent-card.json"

_OLDER_PATHS = ("/.well-known/agent.json", "/agent/getCard")
_CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "*",
    "Access-Control-Allow-Methods": "GET",
    "Access-Control-Expose-Headers": "ETag",
}
_VARY = f"A2A-Version, {addresses.VARY}"


class CardRoutes:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._published = lru_cache(256)(self._publish)

    def routes(self) -> list[Route]:
        cards = [
            Route(prefix + path, partial(self._card, path != CARD_PATH), methods=["GET", "OPTIONS"], name="card")
            for prefix in ("/agents/{agent}", "")
            for path in (CARD_PATH, *_OLDER_PATHS)
        ]
        directory = [Route(path, self._directory) for path in ("/agents", "/agents/")]
        return [*cards, *directory, Route("/readyz", self._ready)]

    async def _card(self, older: bool, request: Request) -> Response:
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=_CORS)
        bridge = self._bridge
        card = await card_of(bridge, bridge.handler(request.path_params.get("agent")), bridge.card_url(request))
        # A 0.3 client needs keys that a strict 1.0 client refuses, and no client has to say which it is.
        version = version_text(request.headers, request.query_params).removeprefix("v")
        older = older or (version.startswith("0") if version else bridge.settings.cards.older_keys)
        body, validators = self._published(to_json(for_every_version(card) if older else card))
        headers = _CORS | validators | {"Cache-Control": f"max-age={bridge.settings.cards.max_age}", "Vary": _VARY}
        known = request.headers.get("if-none-match", "")
        if known == "*" or validators["ETag"].removeprefix("W/") in known:
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type="application/json")

    def _publish(self, card: bytes) -> tuple[bytes, dict[str, str]]:
        tag, weak = hashlib.sha256(card), ""
        if signer := self._bridge.signer:
            # Some algorithms sign differently each time, and every bridge must give the same tag.
            tag.update(f"{signer.fingerprint} {signer.key_id}".encode())
            card, weak = to_json(signer.sign(from_json(card))), "W/"
        return card, {"ETag": f'{weak}"{tag.hexdigest()[:32]}"', "Last-Modified": formatdate(usegmt=True)}

    async def _directory(self, request: Request) -> Response:
        base_url = self._bridge.base_url(request)
        try:
            polled = await self._polled()
        except Refusal:
            polled = {}

        async def entry(handler: AgentHandler) -> Json:
            url = url_of(handler, base_url)
            listed = {"name": handler.definition.name, "url": url, "card": url + CARD_PATH}
            try:
                card = await card_of(self._bridge, handler, base_url)
            except Refusal:  # The agent behind a proxy is down, and has never shown its card.
                return listed | {"description": "", "available": False}
            return listed | {"description": card["description"], "available": polled.get(handler.task_queue, False)}

        agents = await asyncio.gather(*map(entry, self._bridge.handlers.values()))
        return JSONResponse({"agents": agents}, headers={"Vary": addresses.VARY})

    async def _ready(self, request: Request) -> Response:
        """A queue with no worker is named, but does not make the bridge unready: it still takes and keeps tasks."""
        gateway = self._bridge.gateway
        if gateway.draining:
            return JSONResponse({"status": "draining"}, 503)
        await gateway.prepare()
        idle = [queue for queue, polled in (await self._polled()).items() if not polled]
        return JSONResponse({"status": "ready", "taskQueuesWithoutWorker": idle})

    async def _polled(self) -> dict[str, bool]:
        queues = sorted({handler.task_queue for handler in self._bridge.handlers.values()})
        return dict(zip(queues, await asyncio.gather(*map(self._bridge.gateway.has_worker, queues)), strict=True))
