import pytest
from a2a.client.card_resolver import parse_agent_card
from a2a.compat.v0_3 import types as v03
from a2a.types import AgentCard
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from google.protobuf.json_format import ParseDict

from a2a_temporal.activities.remote.signatures import signed_part
from tests.contract.agents import Echo, Mirror
from tests.support.agents.transports import Scanner
from tests.support.key_files import key_files
from tests.support.rpc import EXTENSION, eventually

CARD = "/.well-known/agent-card.json"
CALLERS = {"shop": {"api_key": "shop-key"}}
V1 = {"A2A-Version": "1.0"}


async def test_a_card_comes_from_the_workflows_types_and_docstring_and_what_it_declares(bridge, http):
    served = await bridge(Mirror, Scanner, start_worker=False)
    mirror, scanner = [(await http.get(served.url_of(name) + CARD)).json() for name in ("mirror", "scanner")]
    assert (mirror["name"], mirror["description"]) == ("mirror", "Returns the data it was given.")
    assert (mirror["defaultInputModes"][0], mirror["defaultOutputModes"]) == ("application/json", ["application/json"])
    [ours] = mirror["capabilities"]["extensions"]
    assert (ours["uri"], ours.get("required"), ours["params"]["dedupe"]) == (EXTENSION, None, True)
    assert ours["params"]["inputSchema"]["required"] == ours["params"]["outputSchema"]["required"] == ["value"]
    assert (scanner["version"], scanner["provider"]["organization"]) == ("2.1.0", "Example")
    assert scanner["skills"][0].keys() == {"id", "name", "description", "tags", "examples"}
    assert scanner["capabilities"]["extensions"][0]["params"] == {
        "dedupe": True,
        "schemaVersion": "3",
        "serviceLevels": {"answerWithinSeconds": 30},
        "maxPayload": 2_000,
    }


@pytest.mark.parametrize("older_keys", [True, False])
async def test_strict_clients_of_each_version_can_read_the_card(bridge, http, older_keys):
    served = await bridge(Scanner, start_worker=False, callers=CALLERS, cards={"older_keys": older_keys})
    url = served.url_of("scanner")
    pure = (await http.get(url + CARD, headers=V1)).json()
    assert ParseDict(pure, AgentCard()).supported_interfaces[0].url == url  # It refuses unknown keys.
    mixed = (await http.get(f"{url}/.well-known/agent.json")).json()
    older = v03.AgentCard.model_validate(mixed)
    assert (older.url, older.security) == (url, [{"bearer": []}, {"apiKey": []}])
    assert older.security_schemes["apiKey"].root.name == "X-API-Key"
    assert mixed["authentication"] == {"schemes": ["bearer", "apiKey"]}
    assert (await http.get(url + CARD, headers={"A2A-Version": "0.3"})).json() == mixed
    assert (await http.get(served.url + CARD)).json() == (mixed if older_keys else pure)
    assert parse_agent_card(mixed) == ParseDict(pure, AgentCard())


async def test_a_card_is_cached_and_a_browser_may_fetch_it(bridge, http):
    url = (await bridge(Echo, start_worker=False, callers=CALLERS, cards={"max_age": 60})).url + CARD
    first = await http.get(url, headers={"Origin": "https://page.example"})
    assert (first.headers["cache-control"], first.headers["access-control-allow-origin"]) == ("max-age=60", "*")
    assert "A2A-Version" in first.headers["vary"]
    known = {"If-None-Match": f'"other", W/{first.headers["etag"]}'}
    assert (await http.get(url, headers=known)).status_code == 304
    assert (await http.get(url, headers=known | V1)).status_code == 200
    preflight = await http.options(url, headers={"Access-Control-Request-Headers": "a2a-version"})
    assert (preflight.status_code, preflight.headers["access-control-allow-headers"]) == (204, "*")


async def test_every_address_in_a_card_is_the_public_one(bridge, http):
    plain = (await bridge(Echo, start_worker=False, public_url="http://0.0.0.0:8000")).url
    told = {"public_url": "https://edge.example:8443/a2a/", "grpc": {"port": 0, "public_address": "rpc.example:443"}}
    configured = (await bridge(Echo, start_worker=False, **told)).url
    proxied = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "edge.example, inner", "X-Forwarded-Prefix": "/a2a/"}
    for url, headers, public, grpc in (
        (configured, {"X-Forwarded-Host": "other.example"}, "https://edge.example:8443/a2a", "rpc.example:443"),
        (plain, proxied | {"X-Forwarded-Port": "8443"}, "https://edge.example:8443/a2a", "edge.example:"),
        (plain, proxied | {"X-Forwarded-Port": "443"}, "https://edge.example/a2a", "edge.example:"),
        (plain, {"Forwarded": 'for=a;Host="edge.example:81";proto=https'}, "https://edge.example:81", "edge.example:"),
        (plain, {"Host": "0.0.0.0:8000"}, "http://127.0.0.1:8000", "127.0.0.1:"),
        (plain, {"Host": "[::]:8000"}, "http://[::1]:8000", "[::1]:"),
        (plain, {"X-Forwarded-Host": "a@b/<c>", "X-Forwarded-Proto": "file"}, plain, "127.0.0.1:"),
        (plain, {"X-Forwarded-Host": "[::::]"}, plain, "127.0.0.1:"),
        (plain, {"X-Forwarded-Prefix": "<" * 1_000}, plain, "127.0.0.1:"),
    ):
        card = (await http.get(url + CARD, headers=headers)).json()
        addresses = {each["protocolBinding"]: each["url"] for each in card["supportedInterfaces"]}
        assert addresses.pop("GRPC").startswith(grpc)
        [listed] = (await http.get(f"{url}/agents", headers=headers)).json()["agents"]
        assert {*addresses.values(), card["url"], listed["url"]} == {f"{public}/agents/echo"}


async def test_the_directory_marks_an_agent_with_no_worker(bridge, http):
    served = await bridge(Echo, start_worker=False)

    async def available():
        [listed] = (await http.get(f"{served.url}/agents")).json()["agents"]
        assert (await http.get(listed["card"])).json()["description"] == listed["description"]
        return listed["available"]

    assert not await available()
    assert (await http.get(f"{served.url}/readyz")).json()["taskQueuesWithoutWorker"] == [served.task_queue]
    async with served.worker():
        await eventually(available)


@pytest.mark.parametrize(
    ("algorithm", "generate"),
    [
        ("ES256", lambda: ec.generate_private_key(ec.SECP256R1())),
        ("EdDSA", ed25519.Ed25519PrivateKey.generate),
        ("RS256", lambda: rsa.generate_private_key(65_537, 2048)),
    ],
)
async def test_every_form_of_a_signed_card_verifies(bridge, http, rpc, tmp_path, algorithm, generate):
    private, public = key_files(tmp_path, generate())
    settings = {"callers": CALLERS, "cards": {"signing_key": private, "key_id": "2031"}, "grpc": {}}
    settings |= {"start_worker": False, "public_url": "https://edge.example"}
    one, other = [(await bridge(Scanner, Mirror, **settings)).url_of("mirror") for _ in range(2)]
    verify = create_signature_verifier(lambda kid, _: {"2031": public.read_bytes()}[kid], [algorithm])
    cards = [(await http.get(one + CARD, headers=headers)).json() for headers in (V1, {})]
    for method in ("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"):
        cards.append(await rpc(one, "shop-key").call(method))
    for card in cards:
        assert signed_part(card, public) | {"signatures": card["signatures"]} == card
        parsed = parse_agent_card(card)
        verify(parsed)
        parsed.supported_interfaces[0].url = "https://elsewhere.example"
        with pytest.raises(InvalidSignaturesError):
            verify(parsed)
    known = {"If-None-Match": (await http.get(one + CARD)).headers["etag"]}
    assert (await http.get(other + CARD, headers=known)).status_code == 304


async def test_no_address_that_a_request_names_is_signed(bridge, http, rpc, tmp_path):
    url = (await bridge(Echo, start_worker=False, callers=CALLERS, cards={"signing_key": key_files(tmp_path)[0]})).url
    named = {"Host": "else.example", "X-Forwarded-Host": "else.example", "X-Forwarded-Prefix": "/else.example"}
    client = rpc(url, "shop-key", headers=named)
    for card in (
        (await http.get(url + CARD, headers=named)).json(),
        (await client.http.get(f"{url}/extendedAgentCard")).json(),
        await client.call("agent/getCard"),
    ):
        assert card["signatures"]
        assert card["supportedInterfaces"][0]["url"] == f"{url}/agents/echo"
        assert "else.example" not in str(card)


async def test_a_setting_that_cannot_work_stops_the_bridge_and_is_named(bridge, tmp_path):
    weak, public = key_files(tmp_path, rsa.generate_private_key(65_537, 1024))
    for settings, said in (
        ({"cards": {"signing_key": tmp_path / "missing"}}, "signing_key.*No such file"),
        ({"cards": {"signing_key": public}}, "signing_key.*private key"),
        ({"cards": {"signing_key": weak}}, "signing_key.*2,048"),
        ({"public_url": "edge.example"}, "public_url: give http"),
        ({"public_url": "http://[::::]"}, "public_url: give http"),
        ({"grpc": {"public_address": "https://edge.example"}}, "public_address"),
    ):
        with pytest.raises(ValueError, match=said):
            await bridge(Echo, start_worker=False, **settings)
