"""Seals a webhook's secrets on the bridge, so that only ciphertext reaches Temporal, and opens them on a worker."""

import base64
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import Field, SecretStr

from ...journal.model import JsonModel
from ...journal.webhooks import Webhook
from ...protocol.digests import digest

_NONCE_BYTES = 12


class Unsealable(Exception):
    """This process has no `secret_key`, or another than the one that sealed the webhook."""

    def __init__(self) -> None:
        super().__init__("its credentials cannot be opened: secret_key must be the same on bridges and workers")


class WebhookTarget(JsonModel):
    """The URL is sealed with the credentials, so that whoever can signal a task cannot send them elsewhere."""

    url: str = Field(repr=False)
    token: str | None = Field(default=None, repr=False)
    authorization: str | None = Field(default=None, repr=False)
    key_digest: str | None = Field(default=None, repr=False)
    """Of the API key that registered the webhook."""


def key_digest(api_key: SecretStr) -> str:
    return digest("api-key", api_key.get_secret_value())[:32]


def seal(key: SecretStr, target: WebhookTarget) -> str:
    nonce = os.urandom(_NONCE_BYTES)
    return base64.b64encode(nonce + _cipher(key).encrypt(nonce, target.model_dump_json().encode(), None)).decode()


def unseal(key: SecretStr | None, webhook: Webhook) -> WebhookTarget:
    if webhook.sealed is None:
        return WebhookTarget(url=webhook.url)
    if key is None:
        raise Unsealable
    try:
        sealed = base64.b64decode(webhook.sealed)
        opened = _cipher(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        return WebhookTarget.model_validate_json(opened)
    except (InvalidTag, ValueError):
        raise Unsealable from None


def _cipher(key: SecretStr) -> AESGCM:
    return AESGCM(HKDF(SHA256(), 32, salt=None, info=b"a2a-temporal webhook").derive(key.get_secret_value().encode()))
