import asyncio
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from a2a_temporal.activities.webhooks import client as receiver
from a2a_temporal.activities.webhooks import guard
from tests.contract.agents import Echo
from tests.support.receivers import settings
from tests.support.rpc import eventually


def self_signed(host, path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    validity = (now - timedelta(days=1), now + timedelta(days=1))
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))
    return path


async def test_a_certificate_is_checked_against_the_urls_name_not_the_address(
    serve, rpc, stack, tmp_path, monkeypatch, caplog
):
    async def resolve(host):
        return ["127.0.0.1"]

    async def take(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        await reader.read()
        writer.close()

    requests, pem = [], self_signed("hook.test", tmp_path / "hook.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    server = await asyncio.start_server(take, "127.0.0.1", 0, ssl=tls)
    stack.callback(server.close)
    monkeypatch.setattr(guard, "resolve", resolve)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    receiver._trust.cache_clear()
    stack.callback(receiver._trust.cache_clear)

    client = rpc((await serve(Echo, settings=settings({"events": "decisions"}))).url)
    for host in ("other.test", "hook.test"):
        url = f"https://{host}:{server.sockets[0].getsockname()[1]}/"
        await client.send("hi", configuration={"taskPushNotificationConfig": {"url": url}})
    await eventually(lambda: requests and "its TLS certificate is not valid" in caplog.text)
    assert all(b"Host: hook.test:" in request for request in requests)
