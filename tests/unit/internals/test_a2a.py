"""Each test fails if an undocumented part of `a2a-sdk` that we use has changed."""

from a2a_temporal.internals.a2a import card_as_parsed, card_as_parsed_by_v03

CARD = {
    "name": "clerk",
    "description": "Files things.",
    "version": "1",
    "url": "http://127.0.0.1:1/a2a",
    "capabilities": {"streaming": True},
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "skills": [],
    "protocolVersion": "0.3.0",
    "invented": 1,
}


def test_the_client_of_1_0_turns_an_older_address_into_an_interface_and_drops_what_it_does_not_know():
    given = dict(CARD)
    parsed = card_as_parsed(given)
    assert [interface["url"] for interface in parsed["supportedInterfaces"]] == [CARD["url"]]
    assert not parsed.keys() & {"url", "invented", "skills"}
    assert given == CARD


def test_the_client_of_0_3_drops_its_defaults_and_what_it_does_not_know():
    kept = {key: value for key, value in CARD.items() if key not in ("protocolVersion", "invented")}
    assert card_as_parsed_by_v03(CARD) == kept
