"""The bridge's address as its callers know it, which behind a proxy is not the one that it listens on."""

import ipaddress
import re
from urllib.parse import quote, urlsplit

from starlette.requests import HTTPConnection

VARY = "Forwarded, X-Forwarded-Host, X-Forwarded-Port, X-Forwarded-Prefix, X-Forwarded-Proto"

_AUTHORITY = re.compile(r"(?P<host>[A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::(?P<port>[0-9]{1,5}))?")
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
_USUAL_PORTS = {"http": "80", "https": "443"}
_MAX_PREFIX = 256  # Anyone may name one, and the card that repeats it is cached.


def public_url(configured: str | None) -> str:
    """Empty unless the setting names an address that someone could call."""
    url = (configured or "").strip().rstrip("/")
    if not url:
        return ""
    scheme, _, rest = url.partition("://")
    authority = _well_formed(rest.partition("/")[0])
    if scheme.lower() not in _USUAL_PORTS or not authority or re.search(r"[?#\s]", url):
        raise ValueError("public_url: give http:// or https://, a host, and optionally a port and a path.")
    return "" if authority["host"] in _WILDCARDS else url


def base_url(request: HTTPConnection, public: str, *, trust_headers: bool = True) -> str:
    """The bridge's address for one request, with no slash at the end. `public` is what `public_url` gave."""
    mounted_at = quote(request.scope.get("root_path", "").rstrip("/"))
    if public:
        return public if urlsplit(public).path else public + mounted_at
    if not trust_headers:
        host, port = _authority(_listening_on(request))
        return _url(request.scope["scheme"], host, port, mounted_at)
    forwarded = _forwarded(request)
    scheme = forwarded["proto"].lower() if forwarded["proto"].lower() in _USUAL_PORTS else request.scope["scheme"]
    host, port = _authority(forwarded["host"], request.headers.get("host", ""), _listening_on(request))
    if not port and re.fullmatch("[0-9]{1,5}", forwarded["port"]):
        port = forwarded["port"]
    prefix = quote(f"/{forwarded['prefix'].strip('/')}".rstrip("/"), safe="/%")
    in_root_path = f"{mounted_at}/".startswith(f"{prefix}/")  # The server knows of the prefix as well.
    if in_root_path or len(prefix) > _MAX_PREFIX:
        prefix = ""
    return _url(scheme, host, "" if port == _USUAL_PORTS.get(scheme) else port, prefix + mounted_at)


def reachable(url: str) -> str:
    """An address that was listened on, as one that can be called."""
    host, port = _authority(urlsplit(url).netloc)
    return f"http://{host}:{port}"


def host_of(url: str) -> str:
    return _authority(urlsplit(url).netloc)[0]


def _url(scheme: str, host: str, port: str, path: str) -> str:
    return f"{scheme}://{host}:{port}{path}" if port else f"{scheme}://{host}{path}"


def _forwarded(request: HTTPConnection) -> dict[str, str]:
    """What the proxy nearest the caller says, in either convention."""

    def first(name: str) -> str:
        return request.headers.get(name, "").partition(",")[0].strip()

    pairs = (pair.partition("=") for pair in first("forwarded").split(";"))
    standard = {name.strip().lower(): value.strip().strip('"') for name, _, value in pairs}
    names = ("proto", "host", "port", "prefix")
    return {name: first(f"x-forwarded-{name}") or standard.get(name, "") for name in names}


def _listening_on(request: HTTPConnection) -> str:
    host, port = request.scope.get("server") or ("", None)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _authority(*candidates: str) -> tuple[str, str]:
    """The host and port of the first that is well formed."""
    match = next(filter(None, map(_well_formed, candidates)), None)
    return (_WILDCARDS.get(match["host"], match["host"]), match["port"] or "") if match else ("localhost", "")


def _well_formed(authority: str) -> re.Match[str] | None:
    match = _AUTHORITY.fullmatch(authority)
    if match and match["host"].startswith("["):
        try:
            ipaddress.IPv6Address(match["host"][1:-1])
        except ValueError:
            return None
    return match
