"""Keys and certificates, made afresh for each test."""

import ipaddress
from datetime import UTC, datetime, timedelta

from a2a.client.card_resolver import parse_agent_card
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.utils.signing import create_agent_card_signer
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def public_file(key, path):
    path.write_bytes(key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo))
    return path


def signed_by_sdk(card, key, algorithm="ES256"):
    """The card as the official SDK signs and serves it."""
    return agent_card_to_dict(create_agent_card_signer(key, {"alg": algorithm, "kid": "1"})(parse_agent_card(card)))


def certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, and its key, as two files."""
    key, subject, now = new_key(), x509.Name.from_rfc4514_string(f"CN={name}"), datetime.now(UTC)
    made = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    files = folder / f"{name}.crt", folder / f"{name}.key"
    files[0].write_bytes(made.public_bytes(pem.Encoding.PEM))
    files[1].write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    return files
