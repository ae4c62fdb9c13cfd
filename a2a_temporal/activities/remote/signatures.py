"""Checks a card's signature against a pinned key (A2A section 8.4)."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import jwt
import rfc8785
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from google.protobuf.json_format import Error as ProtobufError

from ...internals.a2a import card_as_parsed
from ...journal.states import FailureKind
from ...protocol.parts import Json
from .faults import RemoteFault

# No HMAC, so that nobody can sign with the public key's own bytes.
_ALGORITHMS = ["EdDSA", *(family + bits for family in ("ES", "RS", "PS") for bits in ("256", "384", "512"))]
_MOST_SIGNATURES = 16


def signed_part(card: Json, key_file: Path) -> Json:
    """What the key signed. A field that the signature does not cover is left out, so it cannot be slipped in."""
    keys = _keys(key_file)
    given = card.get("signatures")
    signatures = [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
    if not signatures:
        raise RemoteFault(FailureKind.DISCOVERY, "its card is not signed, and card_key asks for a signature")
    for form in _forms({name: value for name, value in card.items() if name != "signatures"}):
        with suppress(rfc8785.CanonicalizationError):
            payload = base64.urlsafe_b64encode(rfc8785.dumps(form)).rstrip(b"=").decode()
            tokens = [f"{each.get('protected')}.{payload}.{each.get('signature')}" for each in signatures]
            if any(_verifies(token, key) for token in tokens[:_MOST_SIGNATURES] for key in keys):
                return form
    raise RemoteFault(FailureKind.DISCOVERY, f"no signature on its card was made with card_key {key_file}")


def _forms(card: Json) -> Iterator[Json]:
    """Signers differ in what they canonicalize: the JSON as served, that without empty values, or the 1.0 message."""
    yield card
    yield without_empty(card)
    try:
        message = card_as_parsed(card)
    except (ProtobufError, ValueError, OverflowError):
        return
    yield without_empty(message)


def without_empty(value: Any) -> Any:
    empty: tuple[Any, ...] = (None, "", [], {})
    if isinstance(value, dict):
        fields = {name: without_empty(item) for name, item in value.items()}
        return {name: item for name, item in fields.items() if item not in empty}
    if isinstance(value, list):
        return [item for item in map(without_empty, value) if item not in empty]
    return value


def _verifies(token: str, key: Any) -> bool:
    try:
        jwt.PyJWS().decode(token, key, algorithms=_ALGORITHMS)
    except (jwt.PyJWTError, TypeError, ValueError):  # the last two: a key of another family than the signature's
        return False
    return True


def _keys(file: Path) -> list[Any]:
    """Read at every check, so that a rotated key needs no restart."""
    try:
        text = file.read_text("utf-8-sig")
        if "-----BEGIN CERTIFICATE" in text:
            return [x509.load_pem_x509_certificate(text.encode()).public_key()]
        if "-----BEGIN" in text:
            return [load_pem_public_key(text.encode())]
        given = json.loads(text)
        return [each.key for each in jwt.PyJWKSet(given.get("keys", [given])).keys]
    except OSError as error:
        raise RemoteFault(FailureKind.DISCOVERY, f"card_key {file} cannot be read: {error.strerror}") from None
    except (ValueError, AttributeError, UnsupportedAlgorithm, jwt.PyJWTError):
        text = f"card_key {file} must hold a public key: PEM, a JWK or a JWK set"
        raise RemoteFault(FailureKind.DISCOVERY, text) from None
