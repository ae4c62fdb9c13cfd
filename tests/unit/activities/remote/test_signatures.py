"""With a key pinned, only what it signed is believed."""

import json

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from starlette.responses import JSONResponse

from a2a_temporal.activities.remote.faults import RemoteFault
from tests.support.sites import CARD, card, interface, old_card, skill

from .keys import new_key, public_file, signed_by_sdk


@pytest.fixture
def key():
    return new_key()


@pytest.fixture
def pinned(key, tmp_path):
    return public_file(key, tmp_path / "oracle.pem")


@pytest.mark.parametrize(
    ("algorithm", "make"),
    [
        ("ES256", new_key),
        ("RS256", lambda: rsa.generate_private_key(65537, 2048)),
        ("EdDSA", ed25519.Ed25519PrivateKey.generate),
    ],
)
async def test_a_card_that_the_official_sdk_signed_is_accepted(site, connect, tmp_path, algorithm, make):
    key = make()
    both = [interface(site.url), interface(site.url, version="0.3")]  # which makes the SDK serve unsigned 0.3 fields
    site.pages[CARD] = signed_by_sdk(card(site.url, name="Café", supportedInterfaces=both), key, algorithm)
    assert (await connect(site.url, card_key=public_file(key, tmp_path / "key.pem"))).card["name"] == "Café"


async def test_an_older_card_signed_as_served_is_accepted_under_any_key_of_a_set(site, connect, key, tmp_path):
    served = old_card(site.url, extra="")
    payload = json.dumps(served, sort_keys=True, separators=(",", ":")).encode()
    protected, _, signature = jwt.PyJWS().encode(payload, key, "ES256").split(".")
    site.pages[CARD] = served | {"signatures": [{"protected": "?"}, {"protected": protected, "signature": signature}]}
    keys = [jwt.algorithms.ECAlgorithm.to_jwk(each.public_key(), as_dict=True) for each in (new_key(), key)]
    (tmp_path / "keys.json").write_text(json.dumps({"keys": keys}), "utf-8-sig")
    assert (await connect(site.url, card_key=tmp_path / "keys.json")).allows("answer")


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda signed: signed | {"skills": [skill("refund")]}, "no signature on its card"),
        (lambda signed: signed | {"signatures": None}, "not signed"),
        (lambda signed: signed_by_sdk(signed | {"signatures": []}, new_key()), "no signature on its card"),
        (lambda signed: signed | {"signatures": [{"protected": "eyJhbGciOiJub25lIn0", "signature": ""}]}, "no signat"),
    ],
    ids=["changed", "unsigned", "another key", "algorithm none"],
)
async def test_a_card_that_the_pinned_key_did_not_sign_is_refused(site, connect, key, pinned, spoil, said):
    site.pages[CARD] = spoil(signed_by_sdk(card(site.url), key))
    with pytest.raises(RemoteFault, match=said) as raised:
        await connect(site.url, card_key=pinned)
    assert (raised.value.kind, raised.value.retryable) == ("discovery", False)


async def test_a_field_beside_the_signed_ones_is_not_believed(site, connect, key, pinned):
    signed = signed_by_sdk(card(site.url, supportedInterfaces=[{"url": site.url, "protocolVersion": "1.0"}]), key)
    signed["supportedInterfaces"][0]["transport"] = "HTTP+JSON"  # unknown to the SDK, so outside its signature
    site.pages[CARD] = signed
    assert (await connect(site.url)).endpoints[0].binding == "HTTP+JSON"
    assert (await connect(site.url, card_key=pinned)).endpoints[0].binding == "JSONRPC"


async def test_a_changed_card_does_not_replace_the_last_signed_one(site, configured, key, pinned):
    remotes, signed = configured(oracle={"url": site.url, "card_key": pinned}), signed_by_sdk(card(site.url), key)
    site.pages[CARD] = JSONResponse(signed, headers={"Cache-Control": "no-cache"})
    await remotes.connect("oracle")
    site.pages[CARD] = signed | {"skills": [skill("refund")]}
    assert not (await remotes.connect("oracle")).allows("refund")
    assert len(site.seen) == 2


@pytest.mark.parametrize(("content", "said"), [(None, "cannot be read"), ("[1]", "must hold a public key")])
async def test_a_bad_key_file_is_named(site, connect, tmp_path, content, said):
    if content:
        (tmp_path / "key").write_text(content)
    with pytest.raises(RemoteFault, match=f"card_key .*key {said}"):
        await connect(site.url, card_key=tmp_path / "key")
