"""What `check` finds out about a remote. It reads the card and asks for a made-up task, so it starts nothing."""

import asyncio
import json
import re
import uuid
from collections.abc import Iterator
from contextlib import aclosing
from typing import Any, Literal

import httpx
from pydantic import Field

from ...journal.model import JsonModel
from ...journal.states import FailureKind
from ...protocol.dialects.fields import present
from ...protocol.parts import EXTENSION, Json
from ...settings.remotes import Remote
from .addresses import WELL_KNOWN, QuietUrl, path_of, same_origin
from .cards import CARD_BYTES, Endpoint, FetchedCard, Version, advertised_url, fetch_card, read_card
from .connections import FETCH_SECONDS, Connection, RemoteHttp
from .faults import RemoteFault, network_cause
from .replies import read_capped

_PROBE_SECONDS = 10
_MOST_PROBES = 8
_KINDS: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}
_CARD: dict[str, type] = {
    "name": str,
    "description": str,
    "version": str,
    "capabilities": dict,
    "defaultInputModes": list,
    "defaultOutputModes": list,
    "skills": list,
}
_SKILL: dict[str, type] = {"id": str, "name": str, "description": str, "tags": list}
_INTERFACE: dict[str, type] = {"url": str, "protocolBinding": str, "protocolVersion": str}


class Probe(JsonModel):
    """What one endpoint on the card declares, and what it was seen to do."""

    url: str
    binding: str
    declared: Version
    speaks: Version | None = None
    reachable: bool = False


class CheckReport(JsonModel):
    """What `check` prints about a remote."""

    ok: bool = False
    card_url: str | None = None
    name: str | None = None
    dialect: Version | None = None
    """What its best endpoint was seen to speak."""
    signature: Literal["none", "unverified", "verified", "invalid"] | None = None
    streams: bool = False
    dedupes: bool = False
    skills: list[str] = Field(default_factory=list)
    endpoints: list[Probe] = Field(default_factory=list)
    missing: list[str] = Field(default_factory=list)
    errors: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)


async def inspect(settings: Remote) -> CheckReport:
    report = CheckReport()
    try:
        async with aclosing(RemoteHttp("", settings)) as client:
            fetched = await fetch_card(client.http, settings, None, FETCH_SECONDS)
            _judge_card(report, fetched, settings)
            await _judge_connection(report, client.connection(fetched.body))
    except RemoteFault as fault:
        report.errors.append(fault.text)
    report.ok = not report.errors
    return report


def _judge_card(report: CheckReport, fetched: FetchedCard, settings: Remote) -> None:
    served = fetched.body
    card = read_card(served)
    configured = httpx.URL(settings.url)
    report.card_url = str(fetched.url)
    report.name = card["name"]
    report.skills = [each["id"] for each in card["skills"]]
    for path, fault in _field_faults(served):
        report.errors.append(f"{path} {fault}")
        if fault == "is missing":
            report.missing.append(path)
    absent = [skill for skill in settings.skills or () if skill not in report.skills]
    report.errors += [f"the configured skill '{skill}' is not on the card" for skill in absent]
    if len(set(report.skills)) < len(report.skills):
        report.warnings.append("several skills have the same id")
    if path_of(fetched.url).endswith(WELL_KNOWN[1]):
        report.warnings.append(f"the card is at {WELL_KNOWN[1]}; clients since A2A 0.3 look at {WELL_KNOWN[0]}")
    for each in card["capabilities"]["extensions"]:
        if each["required"] and each["uri"] != EXTENSION:
            report.warnings.append(f"it requires the extension {each['uri']}, and may refuse calls without it")
    over_http = [each for each in card["supportedInterfaces"] if each["protocolBinding"].upper() != "GRPC"]
    for url in dict.fromkeys(QuietUrl(advertised_url(each["url"], configured)) for each in over_http):
        if url.host in ("0.0.0.0", "::"):
            report.errors.append(f"the card names the wildcard address {url}, which other clients cannot call")
        elif not same_origin(url, configured):
            report.warnings.append(f"the card names another origin, {url}; calls go to the checked one instead")
    report.signature = "unverified" if served.get("signatures") else "none"
    if settings.card_key and report.signature == "unverified":
        from .signatures import signed_part  # imports the SDK's client and cryptography

        report.signature = "invalid"
        signed_part(served, settings.card_key)
        report.signature = "verified"


def _field_faults(card: Json) -> Iterator[tuple[str, str]]:
    """A2A 1.0 also forbids a required string or list to be empty."""
    modern = "supportedInterfaces" in card or "url" not in card
    address: dict[str, type] = {"supportedInterfaces": list} if modern else {"url": str}
    tables: list[tuple[str, Any, dict[str, type]]] = [("", card, _CARD | address)]
    for name, required in (("supportedInterfaces", _INTERFACE), ("skills", _SKILL)):
        if isinstance(card.get(name), list):
            tables += [(f"{name}.{index}.", item, required) for index, item in enumerate(card[name])]
    for prefix, table, required in tables:
        if not isinstance(table, dict):
            yield prefix.rstrip("."), "must be an object"
            continue
        for name, kind in required.items():
            if table.get(name) is None:
                yield prefix + name, "is missing"
            elif not isinstance(table[name], kind):
                yield prefix + name, f"must be {_KINDS[kind]}"
            elif modern and kind is not dict and not table[name]:
                yield prefix + name, "is empty"


async def _judge_connection(report: CheckReport, connection: Connection) -> None:
    report.streams, report.dedupes = connection.streams, connection.dedupes
    settings = connection.settings
    endpoints = connection.endpoints[:_MOST_PROBES]
    signed_in = any((settings.bearer_token, settings.api_key, settings.oauth2, settings.auth, settings.client_cert))
    report.endpoints = [Probe(url=each.url, binding=each.binding, declared=each.version) for each in endpoints]
    probes = [_probe(connection.http, *pair) for pair in zip(endpoints, report.endpoints, strict=True)]
    for probe, fault in zip(report.endpoints, await asyncio.gather(*probes), strict=True):
        where = f"{probe.binding} {probe.declared} at {probe.url}"
        if fault and fault.kind is FailureKind.AUTHENTICATION and not signed_in:
            report.warnings.append(f"{where} needs credentials, so its dialect was not checked")
        elif fault:
            report.errors.append(f"{where}: {fault.text}")
        elif probe.speaks != probe.declared:
            report.errors.append(f"{where} speaks {probe.speaks}")
    report.dialect = next((each.speaks for each in report.endpoints if each.speaks), None)


async def _probe(http: httpx.AsyncClient, endpoint: Endpoint, probe: Probe) -> RemoteFault | None:
    versions: tuple[Version, Version] = (endpoint.version, "0.3" if endpoint.version == "1.0" else "1.0")
    statuses = []
    for version in versions:
        try:
            request = _get_task(http, endpoint, version)
            async with asyncio.timeout(_PROBE_SECONDS), aclosing(await http.send(request, stream=True)) as response:
                body = await read_capped(response, CARD_BYTES) or b""
        except (httpx.HTTPError, OSError) as error:
            return RemoteFault(FailureKind.DISCOVERY, network_cause(error))
        except RemoteFault as fault:
            return fault
        probe.reachable = True
        if response.status_code in (401, 403):
            return RemoteFault(FailureKind.AUTHENTICATION, f"the credentials are refused (HTTP {response.status_code})")
        if _knows_the_method(endpoint, body):
            probe.speaks = version
            return None
        statuses.append(response.status_code)
    return RemoteFault(FailureKind.DISCOVERY, f"GetTask got no A2A reply (HTTP {statuses[0]})")


def _get_task(http: httpx.AsyncClient, endpoint: Endpoint, version: Version) -> httpx.Request:
    task_id = str(uuid.uuid4())
    headers = {"A2A-Version": version}
    tenant = endpoint.tenant if version == "1.0" else ""
    if endpoint.binding == "JSONRPC":
        method = "GetTask" if version == "1.0" else "tasks/get"
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": present(id=task_id, tenant=tenant)}
        return http.build_request("POST", endpoint.url, json=call, headers=headers)
    steps = (endpoint.url.rstrip("/"), "v1" if version == "0.3" else tenant, "tasks", task_id)
    return http.build_request("GET", "/".join(filter(None, steps)), headers=headers)


def _knows_the_method(endpoint: Endpoint, body: bytes) -> bool:
    """A plain 404 also says "not found", but not of a task."""
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        return False
    if re.search(rb'(?i)\btask(?![s/])[^"]{0,80}not.?found', body):
        return True
    if endpoint.binding != "JSONRPC" or not isinstance(reply, dict):
        return False
    error = reply.get("error")
    return error.get("code") in (-32001, -32004) if isinstance(error, dict) else "result" in reply
