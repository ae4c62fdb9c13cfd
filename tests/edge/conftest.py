import contextlib
import logging

import httpx
import pytest

from a2a_temporal.settings import Settings

from ..support.rpc import PATIENCE
from .bindings import BINDINGS, Grpc, JsonRpc, Rest


@pytest.fixture(autouse=True)
def no_internal_errors(caplog):
    yield
    failures = [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
    assert [each.getMessage() for each in failures] == []


@pytest.fixture
def bridge(serve):
    """`await bridge(*agents, **settings)` serves all three bindings."""

    def start(*agents, start_worker=True, **settings):
        settings = Settings.model_validate({"grpc": {"port": 0}} | settings)
        return serve(*agents, settings=settings, start_worker=start_worker)

    return start


@pytest.fixture
async def http():
    async with httpx.AsyncClient(timeout=PATIENCE, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture(params=BINDINGS)
def binding(request):
    return request.param


@pytest.fixture
def connect(http, stack):
    """`await connect(url, binding)` gives a client for what the agent's card lists."""

    async def by_card(url, binding="JSONRPC", key=None, headers=None):
        card = (await http.get(f"{url}/.well-known/agent-card.json")).json()
        found = next(each for each in card["supportedInterfaces"] if each["protocolBinding"] == binding)
        if binding == "GRPC":
            client = Grpc(found["url"], found["tenant"], key, headers)
        else:
            client = (Rest if binding == "HTTP+JSON" else JsonRpc)(found["url"], key, headers)
        return await stack.enter_async_context(contextlib.aclosing(client))

    return by_card
