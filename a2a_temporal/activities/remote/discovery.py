"""Finds a remote's card, and asks later whether it has changed."""

import asyncio
import json
import math
import re
from contextlib import aclosing
from dataclasses import dataclass, replace

import httpx

from ...journal.states import FailureKind
from ...protocol.parts import Json
from ...settings.remotes import Remote
from .addresses import WELL_KNOWN, QuietUrl, at_path, path_of, prefix_of, same_origin
from .bodies import read_capped
from .cards import advertised_url, looks_like_card, read_card
from .credentials import NoCredentials
from .faults import RemoteFault, is_passing, network_cause, retry_after

CARD_BYTES = 1024 * 1024
_DEFAULT_MAX_AGE = 300
_LONGEST_MAX_AGE = 24 * 3600
_MOST_REDIRECTS = 4
_DEEPEST = 64
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


@dataclass(frozen=True)
class Fetched:
    url: QuietUrl
    body: Json
    """The card as it was served."""
    conditions: dict[str, str]
    """The headers that ask for it only if it has changed."""
    max_age: float


async def fetch_card(http: httpx.AsyncClient, settings: Remote, known: Fetched | None, seconds: float) -> Fetched:
    """Raises the most telling of the faults if none of the usual places has a card."""
    configured = httpx.URL(settings.url)
    places = [httpx.URL(settings.card_url)] if settings.card_url else _places(configured)
    if known:
        places.sort(key=lambda url: url != known.url)
    faults: list[RemoteFault] = []
    try:
        async with asyncio.timeout(seconds):
            for url in places:
                try:
                    fetched = await _get(http, url, configured, known if known and url == known.url else None)
                except RemoteFault as fault:
                    if isinstance(fault, NoCredentials) or fault.retry_after is not None or (known and fault.retryable):
                        raise
                    faults.append(fault)
                else:
                    if fetched and (settings.card_url or _is_about(fetched, configured)):
                        return fetched
    except (httpx.HTTPError, OSError, UnicodeError) as error:  # the last from a redirect to a malformed host
        text = f"its card cannot be fetched from {QuietUrl(places[0])}: {network_cause(error)}"
        raise RemoteFault(FailureKind.DISCOVERY, text, retryable=True) from None
    tried = " or ".join(str(QuietUrl(url)) for url in places[:2])
    raise faults[0] if faults else RemoteFault(FailureKind.DISCOVERY, f"there is no agent card at {tried}")


def _places(configured: httpx.URL) -> list[httpx.URL]:
    prefix = prefix_of(configured)
    if path_of(configured).rstrip("/") != prefix:
        return [configured]
    paths = [prefix + each for each in WELL_KNOWN] + ([*WELL_KNOWN, path_of(configured)] if prefix else [])
    return [at_path(configured, path) for path in paths]


def _is_about(fetched: Fetched, configured: httpx.URL) -> bool:
    """The card at the root of a host may be another agent's. It counts if it names the configured path."""
    prefix = prefix_of(configured)
    if path_of(fetched.url).startswith(prefix):
        return True
    interfaces = read_card(fetched.body)["supportedInterfaces"]
    return any(path_of(advertised_url(each["url"], fetched.url)).rstrip("/") == prefix for each in interfaces)


async def _get(http: httpx.AsyncClient, url: httpx.URL, configured: httpx.URL, known: Fetched | None) -> Fetched | None:
    """None if there is no card at this address."""
    shown = target = QuietUrl(url)
    # Cards are fetched minutes apart, and a bridge fetches nothing else, so no socket is kept for the next one.
    headers = {"Accept": "application/json", "A2A-Version": "1.0", "Connection": "close"}
    headers |= known.conditions if known else {}
    auth = http.auth if same_origin(url, configured) else None
    for _ in range(_MOST_REDIRECTS + 1):
        request = http.build_request("GET", target, headers=headers)
        request.url = target
        async with aclosing(await http.send(request, auth=auth, stream=True)) as response:
            if response.next_request:
                target = QuietUrl(response.next_request.url)
                if not same_origin(target, url):
                    text = f"{shown} redirects to {target}, which is another origin: configure that address instead"
                    raise RemoteFault(FailureKind.DISCOVERY, text)
                continue
            if known and response.status_code == 304:
                return replace(known, max_age=_max_age(response, known.max_age))
            _check_status(response, shown)
            said_json = "json" in response.headers.get("content-type", "")
            body = _parse(await read_capped(response, CARD_BYTES), shown, said_json) if response.is_success else None
            conditions = {
                ask: value
                for name, ask in _VALIDATORS.items()
                if (value := response.headers.get(name, "")).isascii() and value
            }
            return Fetched(shown, body, conditions, _max_age(response, _DEFAULT_MAX_AGE)) if body else None
    raise RemoteFault(FailureKind.DISCOVERY, f"{shown} redirects more than {_MOST_REDIRECTS} times")


def _check_status(response: httpx.Response, url: QuietUrl) -> None:
    text = f"{url} answered HTTP {response.status_code}"
    if response.status_code in (401, 403):
        raise RemoteFault(FailureKind.AUTHENTICATION, f"{text}: its card needs valid credentials")
    if is_passing(response):
        raise RemoteFault(FailureKind.DISCOVERY, text, retryable=True, retry_after=retry_after(response))


def _parse(body: bytes | None, url: QuietUrl, said_json: bool) -> Json | None:
    if body is None:
        raise RemoteFault(FailureKind.DISCOVERY, f"the card at {url} is over the limit of {CARD_BYTES:,} bytes")
    try:
        card: Json = json.loads(body, parse_constant=_finite, parse_float=_finite)
        level: list[object] = [card]
        for _ in range(_DEEPEST):
            nested = [
                each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
            ]
            level = [item for items in nested for item in items]
        if level:
            raise RecursionError
    except RecursionError:
        raise RemoteFault(FailureKind.DISCOVERY, f"the card at {url} is nested over {_DEEPEST} levels deep") from None
    except ValueError as error:
        if said_json or body.lstrip().startswith(b"{"):
            raise RemoteFault(FailureKind.DISCOVERY, f"the card at {url} is not valid JSON: {error}") from None
        return None  # such as the page that a web app gives for any path
    # JSON can spell half a surrogate pair, which no encoder down the line would take.
    card = json.loads(json.dumps(card, ensure_ascii=False).encode(errors="replace"))
    return card if looks_like_card(card) else None


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _max_age(response: httpx.Response, default: float) -> float:
    control = response.headers.get("cache-control", "").lower()
    if re.search(r"\bno-(cache|store)\b", control):
        return 0
    stated = re.search(r"\bmax-age\s*=\s*\"?([0-9]+)", control)
    return min(float(stated[1]), _LONGEST_MAX_AGE) if stated else default
