import time

import jwt
from a2a import types as sdk
from cryptography.hazmat.primitives.asymmetric import rsa
from google.protobuf import json_format

from a2a_temporal import Settings
from a2a_temporal.bridge import Caller, create_app
from a2a_temporal.bridge.listening import listening
from a2a_temporal.settings.loading import load_settings
from tests.support.agents.people import Bank, Payments, StaffOnly, WhoAmI
from tests.support.paths import ROOT
from tests.support.rpc import EXTENSION, data, eventually, refusal, state, text
from tests.support.staff import key_of, staffed

from .issuer import new_key

KEYS = {"shop": {"api_key": "shop-key"}}


async def card_at(client):
    response = await client.http.get(f"{client.url}/.well-known/agent-card.json", headers={"A2A-Version": "1.0"})
    json_format.ParseDict(response.raise_for_status().json(), sdk.AgentCard())
    return response.json()


async def accepted(client):
    response = await client.http.post(client.url, json={"jsonrpc": "2.0", "id": 1, "method": "ListTasks"})
    return response.status_code == 200


async def test_a_key_works_in_either_header(serve, rpc):
    served = await serve(WhoAmI, settings=Settings(callers={"shop": {"api_key": "shop-key\n", "tenant": "acme"}}))
    for headers in (
        {"Authorization": "Bearer shop-key"},
        {"Authorization": "bearer  shop-key"},
        {"X-API-Key": "shop-key"},
        {"X-API-Key": "shop-key", "Authorization": "Bearer a-gateway's-own"},
    ):
        assert data(await rpc(served.url, headers=headers).send("hi")) == {"name": "shop", "tenant": "acme"}


async def test_every_binding_challenges_a_request_with_no_valid_key(serve, rpc):
    served = await serve(WhoAmI, settings=Settings(callers=KEYS), start_worker=False)
    wrong = [{}, {"X-API-Key": ""}, {"X-API-Key": "shop-ke"}, {"X-API-Key": "SHOP-KEY"}, {"X-API-Key": b"cl\xe9"}]
    wrong += [{"Authorization": value} for value in ("Bearer", "Basic shop-key", "Bearer a.b.c")]
    http = rpc(served.url).http
    for headers in wrong:
        replies = [await http.get(f"{served.url}/{path}", headers=headers) for path in ("tasks", "extendedAgentCard")]
        for method in ("SendMessage", "SubscribeToTask", "GetExtendedAgentCard", "message/send", "tasks/send"):
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {}}
            replies.append(await http.post(served.url, json=body, headers=headers))
        for reply in replies:
            assert reply.status_code == 401
            assert reply.headers["www-authenticate"].startswith("Bearer")


async def test_the_card_is_public_and_declares_the_schemes(serve, rpc, issuer):
    served = await serve(WhoAmI, settings=Settings(callers=KEYS, oidc=issuer.settings()), start_worker=False)
    card = await card_at(rpc(served.url))
    assert [list(each["schemes"]) for each in card["securityRequirements"]] == [["bearer"], ["apiKey"], ["oidc"]]
    discovery = card["securitySchemes"]["oidc"]["openIdConnectSecurityScheme"]["openIdConnectUrl"]
    assert discovery == f"{issuer.url}/.well-known/openid-configuration"
    assert (await rpc(served.url, "shop-key").call("GetExtendedAgentCard"))["name"] == "whoami"


async def test_identity_never_comes_from_the_request(serve, rpc):
    served = await serve(WhoAmI, settings=Settings(callers=KEYS))
    boss = {"name": "boss", "tenant": "acme", "roles": ["operators"], "trusted": True}
    claimed = {"by": boss, "caller": boss, EXTENSION: {"by": boss, "caller": boss}}
    message = {"messageId": str(time.time()), "role": "ROLE_USER", "parts": [{"text": "hi"}], "metadata": claimed}
    reply = await rpc(served.url, "shop-key").call(
        "SendMessage", message=message | claimed, metadata=claimed, tenant="acme", by=boss
    )
    assert data(reply["task"]) == {"name": "shop", "tenant": ""}


async def test_an_agent_may_require_a_role(serve, rpc):
    callers = KEYS | {"ada": {"api_key": "ada-key", "roles": ["staff"]}}
    served = await serve(StaffOnly, settings=Settings(callers=callers))
    error = await refusal(rpc(served.url, "shop-key").send("hi"))
    assert (error.status, "'staff'" in error.message) == (403, True)
    assert text(await rpc(served.url, "ada-key").send("hi")) == "hi"


async def test_a_token_gives_its_name_tenant_and_roles(serve, rpc, issuer):
    issuer.keys["rsa"] = rsa.generate_private_key(65537, 2048)
    oidc = issuer.settings(roles_claim="realm_access.roles", tenant_claim="https://acme.example/org")
    served = await serve(WhoAmI, StaffOnly, settings=Settings(oidc=oidc))
    org = {"https://acme.example/org": "acme"}
    for kid in issuer.keys:
        token = issuer.token(kid=kid, aud=["other", "a2a"], realm_access={"roles": ["staff"]}, **org)
        assert data(await rpc(served.url_of("whoami"), token).send("hi")) == {"name": "ada", "tenant": "acme"}
        assert state(await rpc(served.url_of("staff-only"), token).send("hi")) == "completed"
    for roles in (None, {"roles": "former staff"}, {"roles": [["staff"]]}):
        token = issuer.token(realm_access=roles, roles=["staff"], **org)
        assert (await refusal(rpc(served.url_of("staff-only"), token).send("hi"))).status == 403
    assert (await refusal(rpc(served.url_of("whoami"), issuer.token()).send("no tenant"))).status == 401
    assert issuer.fetches == 1


async def test_the_same_name_in_another_tenant_is_another_caller(serve, rpc, issuer):
    served = await serve(WhoAmI, settings=Settings(oidc=issuer.settings(tenant_claim="org")))
    here, there = (rpc(served.url, issuer.token(org=org)) for org in ("here", "there"))
    assert (await refusal(there.get(await here.send("hi")))).code == -32001


async def test_bad_tokens_are_refused_with_the_reason(serve, rpc, issuer):
    served = await serve(WhoAmI, settings=Settings(callers=KEYS, oidc=issuer.settings()), start_worker=False)
    head, _, signature = issuer.token().split(".")
    bad = [
        ("expired", issuer.token(exp=int(time.time()) - 60)),
        ("not valid yet", issuer.token(nbf=int(time.time()) + 3600)),
        ("another audience", issuer.token(aud="billing")),
        ("another issuer", issuer.token(iss=f"{issuer.url}/other")),
        ("no 'aud'", issuer.token(aud=None)),
        ("no 'exp'", issuer.token(exp=None)),
        ("no 'sub'", issuer.token(sub=None)),
        ("must be signed with", jwt.encode(issuer.claims(), None, "none", headers={"kid": "first"})),
        ("must be signed with", jwt.encode(issuer.claims(), "k" * 32, "HS256", headers={"kid": "first"})),
        ("none of the issuer's keys", issuer.token(key=new_key())),
        ("none of the issuer's keys", f"{head}.{issuer.token(sub='boss').split('.')[1]}.{signature}"),
        ("none of the issuer's keys", issuer.token().rpartition(".")[0] + "."),
        ("not a JWT", "a.b.c"),
        ("name is taken", issuer.token(sub="shop")),
        ("name is taken", issuer.token(sub="temporal")),
    ]
    for reason, token in bad:
        error = await refusal(rpc(served.url, token).send("hi"))
        assert (error.status, reason in error.message) == (401, True), (reason, error)
    assert await accepted(rpc(served.url, issuer.token()))


async def test_a_new_key_works_at_once_and_unknown_ones_do_not_flood_the_issuer(serve, rpc, issuer):
    served = await serve(WhoAmI, settings=Settings(oidc=issuer.settings()), start_worker=False)
    old = rpc(served.url, issuer.token())
    assert await accepted(old)
    issuer.keys = {"second": new_key()}
    assert await accepted(rpc(served.url, issuer.token(kid="second")))
    began = time.monotonic()
    for _ in range(20):
        assert not await accepted(old)
    assert issuer.fetches <= 3 + (time.monotonic() - began) // 5


async def test_a_withdrawn_key_stops_working_but_an_outage_locks_nobody_out(serve, rpc, issuer):
    served = await serve(WhoAmI, settings=Settings(oidc=issuer.settings(jwks_max_age=0.05)), start_worker=False)
    issuer.keys["second"] = new_key()
    first, second = (rpc(served.url, issuer.token(kid=kid)) for kid in issuer.keys)
    assert await accepted(first)
    del issuer.keys["first"]

    async def first_is_refused():
        return not await accepted(first)

    await eventually(first_is_refused)
    issuer.down, before = True, issuer.fetches

    async def served_through_a_failed_fetch():
        assert await accepted(second)
        return issuer.fetches > before

    await eventually(served_through_a_failed_fetch)
    assert (await refusal(first.send("hi"))).status == 503


async def test_the_host_app_can_say_who_is_calling(serve, rpc, stack):
    async def authenticate(headers):
        return Caller(name="ada", tenant="acme", roles=["staff"]) if headers.get("x-session") == "s1" else None

    scheme = {"apiKeySecurityScheme": {"location": "header", "name": "X-Session"}}
    served = await serve(WhoAmI)
    app = create_app(
        served.client,
        agents=[WhoAmI],
        task_queue=served.task_queue,
        settings=Settings(access={"schemes": {"session": scheme}}),
        authenticate=authenticate,
    )
    url = await stack.enter_async_context(listening(app))
    assert data(await rpc(url, headers={"X-Session": "s1"}).send("hi")) == {"name": "ada", "tenant": "acme"}
    assert (await refusal(rpc(url, headers={"X-Session": "s2"}).send("hi"))).status == 401
    assert (await card_at(rpc(url)))["securitySchemes"] == {"session": scheme}


async def test_the_host_app_cannot_make_a_caller_who_is_above_the_rules_or_is_another(serve, rpc, stack):
    async def authenticate(headers):
        return Caller(name=headers.get("x-user", ""), tenant=headers.get("x-org", ""), trusted=True)

    served = await serve(WhoAmI, settings=Settings(callers=KEYS))
    options = {"task_queue": served.task_queue, "settings": Settings(callers=KEYS), "authenticate": authenticate}
    url = await stack.enter_async_context(listening(create_app(served.client, agents=[WhoAmI], **options)))
    task = await rpc(url, "shop-key").send("hi")
    assert (await refusal(rpc(url, headers={"X-User": "ada", "X-Org": "other"}).get(task))).code == -32001
    for name in ("shop", "temporal", ""):
        assert (await refusal(rpc(url, headers={"X-User": name}).get(task))).status == 401, name


async def test_an_open_bridge_refuses_foreign_hosts_and_origins(serve, rpc):
    settings = Settings(public_url="https://agents.example/a2a", access={"allow_hosts": ["Dev.Example"]})
    served = await serve(WhoAmI, settings=settings, start_worker=False)
    for host in (
        "localhost:1",
        "LOCALHOST.",
        "app.localhost",
        "127.0.0.2:80",
        "[::1]:8",
        "agents.example",
        "dev.example",
    ):
        assert await accepted(rpc(served.url, headers={"Host": host, "Origin": f"http://{host}"})), host
    foreign = ("other.example", "localhost.other.example", "127.0.0.1.other.example", "a@localhost", "[", "192.0.2.1")
    for headers in (
        *({"Host": host} for host in foreign),
        *({"Origin": f"https://{host}"} for host in foreign),
        {"Origin": "null"},
    ):
        client = rpc(served.url, headers=headers)
        error = await refusal(client.send("hi"))
        assert (error.status, "access.allow_hosts" in error.message) == (403, True), headers
        assert (await client.http.get(f"{served.url}/tasks")).status_code == 403
    await card_at(rpc(served.url, headers={"Origin": "https://other.example"}))


async def test_a_bridge_with_callers_takes_any_host(serve, rpc):
    served = await serve(WhoAmI, settings=staffed(), start_worker=False)
    assert await accepted(rpc(served.url, key_of("owner"), headers={"Host": "agents.example"}))


async def test_the_contract_settings_file_works_unchanged(serve, rpc):
    served = await serve(
        Payments, activities=[Bank().pay], settings=load_settings(Settings, ROOT / "tests/contract/a2a-temporal.toml")
    )
    shop, approver, ops = (rpc(served.url, f"{name}-key") for name in ("shop", "approver", "ops"))
    task = await shop.send({"assignee": "managers"})
    assert state(await ops.get(task)) == "input-required"
    assert data(await approver.answer(task, "yes"))["by"] == "approver"
