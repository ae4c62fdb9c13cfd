"""An agent card of any version, as servers really write it, read into A2A 1.0."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import httpx

from ...protocol.dialects.fields import Fields, present
from ...protocol.errors import Refusal
from ...protocol.parts import Json
from .addresses import at_path, moved_home, prefix_of

Binding = Literal["JSONRPC", "HTTP+JSON"]
Version = Literal["1.0", "0.3"]

_BINDINGS: dict[str, Binding] = {"JSONRPC": "JSONRPC", "HTTPJSON": "HTTP+JSON", "REST": "HTTP+JSON"}


@dataclass(frozen=True)
class Endpoint:
    url: str
    binding: Binding
    version: Version
    """0.3 stands for 0.2 as well."""
    tenant: str = ""


def looks_like_card(value: Any) -> bool:
    """Tells a card from the JSON that a server gives for any path."""
    return bool({"supportedInterfaces", "skills", "capabilities"} & _object(value).keys()) or (
        {"name", "url"} <= _object(value).keys()
    )


def read_card(value: Json) -> Json:
    """Every field that A2A requires is there, with the right type. What cannot be read counts as not declared."""
    card = _object(value)
    capabilities = _object(card.get("capabilities"))
    provider = _object(card.get("provider"))
    extensions = [
        {"uri": each["uri"], "required": _flag(each.get("required")), "params": _mapping(each.get("params"))}
        for each in _objects(capabilities.get("extensions"))
        if _text(each.get("uri"))
    ]
    return {
        "name": _text(card.get("name")),
        "description": _text(card.get("description")),
        "version": _text(card.get("version")),
        "supportedInterfaces": _interfaces(card),
        "capabilities": {
            "streaming": _flag(capabilities.get("streaming")),
            "pushNotifications": _flag(capabilities.get("pushNotifications")),
            "extensions": extensions,
        },
        "defaultInputModes": _texts(card.get("defaultInputModes")),
        "defaultOutputModes": _texts(card.get("defaultOutputModes")),
        "skills": [skill for each in _objects(card.get("skills")) if (skill := _skill(each))["id"]],
    } | present(
        provider=present(organization=_text(provider.get("organization")), url=_text(provider.get("url"))),
        documentationUrl=_text(card.get("documentationUrl")),
        iconUrl=_text(card.get("iconUrl")),
    )


def endpoints_of(card: Json, configured: httpx.URL) -> list[Endpoint]:
    """The interfaces that we can call, on the configured origin: 1.0 before 0.3, and otherwise in the card's order."""
    found = []
    for interface in card["supportedInterfaces"]:
        binding = _BINDINGS.get(re.sub(r"[^A-Z]", "", interface["protocolBinding"].upper()))
        major = interface["protocolVersion"].lower().lstrip("v").partition(".")[0]
        if binding and major in ("0", "1"):
            url = moved_home(advertised_url(interface["url"], configured), configured)
            found.append(Endpoint(str(url), binding, "1.0" if major == "1" else "0.3", interface.get("tenant", "")))
    # The REST binding of 0.3 has paths and field names of its own, so it is the last resort.
    return sorted(dict.fromkeys(found), key=lambda each: each.version == "0.3" and 1 + (each.binding != "JSONRPC"))


def advertised_url(text: str, configured: httpx.URL) -> httpx.URL:
    """An address on a card, which may be relative, lack its scheme or be missing."""
    home = at_path(configured, prefix_of(configured)).copy_with(query=None)
    if "://" not in text and re.match(r"[^/.][^/]*[.:][^/]|localhost", text):
        text = f"{configured.scheme}://{text}"
    try:
        url = at_path(home, f"{prefix_of(configured)}/").join(text)
        return url if text and url.host else home
    except (httpx.InvalidURL, ValueError):
        return home


def _interfaces(card: Json) -> list[Json]:
    listed = _objects(card.get("supportedInterfaces"))
    stated = _text(card.get("protocolVersion")) or ("1.0" if listed else "0.3")
    if not listed:
        main = {"url": card.get("url"), "transport": card.get("preferredTransport")}
        listed = [main, *_objects(card.get("additionalInterfaces"))]
    return [
        {
            "url": _text(each.get("url")),
            "protocolBinding": _text(each.get("protocolBinding") or each.get("transport")) or "JSONRPC",
            "protocolVersion": _text(each.get("protocolVersion")) or stated,
        }
        | present(tenant=_text(each.get("tenant")))
        for each in listed
    ]


def _skill(skill: Json) -> Json:
    skill_id, name = _text(skill.get("id")), _text(skill.get("name"))
    return {
        "id": skill_id or name,
        "name": name or skill_id,
        "description": _text(skill.get("description")),
        "tags": _texts(skill.get("tags")),
    } | present(**{key: _texts(skill.get(key)) for key in ("examples", "inputModes", "outputModes")})


def _object(value: Any) -> Json:
    try:
        return Fields(value).values
    except Refusal:
        return {key: item for key, item in _mapping(value).items() if item is not None}


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[Json]:
    return [_object(each) for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _text(value: Any) -> str:
    return str(value).strip() if type(value) in (str, int, float) else ""


def _texts(value: Any) -> list[str]:
    return [text for each in (value if isinstance(value, list) else [value]) if (text := _text(each))]


def _flag(value: Any) -> bool:
    return str(value).lower() == "true"
