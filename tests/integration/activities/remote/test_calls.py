"""Cards, credentials and origins as a calling workflow meets them."""

import json
import logging

import pytest
from starlette.responses import JSONResponse, Response

from a2a_temporal.settings.remotes import Remote
from a2a_temporal.testing.remote import ScriptedRemote
from tests.support.agents.remotes import Caller, Chooser, Pair
from tests.support.oauth import SECRET, Issuer
from tests.support.rpc import extension, state, text
from tests.support.sites import CARD, OLD_CARD, card, skill


@pytest.fixture
def calling(serve, rpc):
    async def start(url, agent=Caller, **settings):
        served = await serve(agent, remotes={"oracle": Remote(url=url, **settings)})
        return rpc(served.url), served

    return start


async def whole_history(served, task):
    history = await served.client.get_workflow_handle(task["id"]).fetch_history()
    return b"".join(event.SerializeToString() for event in history.events).decode(errors="replace")


async def test_an_odd_card_works_and_no_secret_leaves_the_configured_origin(site, other_site, calling, caplog):
    caplog.set_level(logging.WARNING, "uvicorn.access")
    caplog.set_level(logging.DEBUG)
    site.pages, site.endpoint = {OLD_CARD: card(f"{other_site.url}/rpc", skills=None, vendor={"a": 1})}, "/rpc"
    site.guard = lambda seen: None if seen.query == f"code={SECRET}-query" else Response(status_code=403)
    client, served = await calling(f"{site.url}?code={SECRET}-query", bearer_token=SECRET)
    task = await client.send("Well?")
    assert (text(task), site.sends[0].headers["authorization"], other_site.seen) == ("42", f"Bearer {SECRET}", [])
    history = await whole_history(served, task)
    assert "Well?" in history
    assert SECRET not in history + caplog.text
    assert site.url not in history


@pytest.mark.parametrize("status", [200, 400, 401])
async def test_an_error_that_repeats_the_credentials_is_kept_without_them(site, calling, caplog, status):
    def complain(seen):
        error = {"code": -32602, "message": f"Bad request {seen.query} from {seen.headers['authorization']}"}
        return JSONResponse({"jsonrpc": "2.0", "id": 1, "error": error}, status) if seen.body else None

    site.guard = complain
    client, served = await calling(f"{site.url}?code=query-{SECRET}", bearer_token=SECRET)
    task = await client.send("Well?")
    assert state(task) == "failed"
    assert SECRET not in await whole_history(served, task) + json.dumps(task) + caplog.text


async def test_a_call_outlives_its_token_and_its_card(site, other_site, calling):
    issuer = Issuer(other_site, site)
    site.pages[CARD] = JSONResponse(card(site.url), headers={"Cache-Control": "no-cache"})
    client, _ = await calling(site.url, oauth2=issuer.settings)
    assert text(await client.send("Well?")) == "42"
    issuer.valid.clear()
    site.pages[CARD] = Response(status_code=503)
    assert (text(await client.send("And now?")), issuer.issued, len(site.sends)) == ("42", 2, 2)


async def test_a_session_header_is_the_same_through_a_delegation_and_differs_between_two(calling, stack):
    async def script(task):
        return await task.ask("Sure?") and "done"

    remote = await stack.enter_async_context(ScriptedRemote(script))
    client, _ = await calling(remote.url, Pair, session_header="X-Session-Id")
    task = await client.send("go")
    while state(task) != "completed":
        task = await client.answer(task, "yes")
    calls = [each for each in remote.ledger if each.operation != "card"]
    first = {each.params["message"]["contextId"]: each.headers["x-session-id"] for each in remote.received("send")}
    sessions = {each.id: first[each.context_id] for each in remote.tasks}
    assert len(set(sessions.values())) == 2
    for call in calls:
        task_id = call.params.get("id") or call.params["message"].get("taskId")
        assert call.headers["x-session-id"] == (sessions.get(task_id) or first[call.params["message"]["contextId"]])


async def test_a_message_cannot_reach_a_skill_that_the_settings_leave_out(site, calling):
    site.pages[CARD] = card(site.url, skills=[skill("score"), skill("refund")])
    client, _ = await calling(site.url, Chooser, skills=["score"])
    refused = await client.send("refund")
    assert (state(refused), extension(refused)["failure"]["kind"], site.sends) == ("failed", "discovery", [])
    assert text(await client.send("score")) == "42"
