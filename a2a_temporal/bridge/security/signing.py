"""Signs cards (A2A section 8.4).

A client verifies what it has parsed, not what was sent, and clients parse differently. So a card carries one signature
for each form that a client is known to canonicalize; a verifier accepts the card if any of them holds.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import jwt
import rfc8785
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_private_key

from ...activities.remote.signatures import without_empty
from ...internals.a2a import card_as_parsed, card_as_parsed_by_v03
from ...protocol.parts import Json

_CURVES = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}


class Signer:
    """Signs cards with the private key of `cards.signing_key`."""

    def __init__(self, key_file: Path, key_id: str | None) -> None:
        self._key, self._algorithm = _load(key_file)
        public = self._key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.fingerprint = hashlib.sha256(public).hexdigest()[:32]
        self.key_id = key_id or self.fingerprint

    def sign(self, card: Json) -> Json:
        header = {"kid": self.key_id, "typ": "JOSE"}
        tokens = [
            jwt.PyJWS().encode(payload, self._key, self._algorithm, header).split(".")
            for payload in dict.fromkeys(_payloads(card))
        ]
        return card | {"signatures": [{"protected": token[0], "signature": token[2]} for token in tokens]}


def _payloads(card: Json) -> Iterator[bytes]:
    parsed = card_as_parsed(card)
    yield rfc8785.dumps(without_empty(parsed))  # The official SDKs of 1.0.
    yield rfc8785.dumps(parsed)  # The specification.
    with suppress(rfc8785.IntegerDomainError):  # A schema's bound can be more than RFC 8785 can write.
        yield rfc8785.dumps(card)
    if "url" in card:
        older = card_as_parsed_by_v03(card)
        yield json.dumps(without_empty(older), separators=(",", ":"), sort_keys=True).encode()  # The 0.3 Python SDK.


def _load(file: Path) -> tuple[Any, str]:
    try:
        key = load_pem_private_key(file.read_bytes(), password=None)
    except OSError as error:
        raise ValueError(f"cards.signing_key: {file} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError(f"cards.signing_key: {file} must hold a private key in PEM, with no password.") from None
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return key, "EdDSA"
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048:
        return key, "RS256"
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return key, _CURVES[key.curve.name]
    raise ValueError(f"cards.signing_key: {file} must be Ed25519, P-256, P-384, P-521, or RSA of 2,048 bits or more.")
