"""The token that lets one remote wake one call. A worker makes it, and a bridge opens it. No history holds it."""

import base64
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import ConfigDict, SecretStr

from ....contracts import names
from ....journal.model import JsonModel

PUSH_PATH = "/pushes"

_NONCE_BYTES = 12


class PushedCall(JsonModel):
    """Names one call of one workflow. It is encrypted in the token, since a workflow's id may be confidential."""

    model_config = ConfigDict(frozen=True)

    namespace: str
    workflow_id: str
    message_id: str

    @property
    def error_type(self) -> str:
        """What the call's activity fails with while it may be woken. A bridge sees this, but not its input."""
        return f"{names.NO_NEWS_ERROR}:{self.message_id}"


class PushTokens:
    """Makes and opens tokens with a key that is derived from `secret_key`."""

    def __init__(self, secret_key: SecretStr) -> None:
        derivation = HKDF(SHA256(), 32, salt=None, info=b"a2a-temporal push")
        self._cipher = AESGCM(derivation.derive(secret_key.get_secret_value().encode()))

    def make(self, call: PushedCall) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, call.model_dump_json().encode(), None)
        return base64.urlsafe_b64encode(sealed).decode()

    def open(self, token: str) -> PushedCall | None:
        """None unless a worker with the same key made the token."""
        try:
            sealed = base64.urlsafe_b64decode(token)
            opened = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
            return PushedCall.model_validate_json(opened)
        except (InvalidTag, ValueError):
            return None
