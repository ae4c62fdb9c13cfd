from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec


def key_files(folder, key=None):
    """The files of a private key, by default a new P-256 one, and of its public half."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    pem, private, public = serialization.Encoding.PEM, folder / "card.key", folder / "card.pub"
    private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    return private, public
