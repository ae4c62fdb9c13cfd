import contextlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.environments import python_environment


@contextlib.contextmanager
def object_store():
    """The three calls that each driver makes, in the forms of S3 and of GCS."""
    objects = {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            objects[self.name()] = self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(200, b"{}" if self.command == "POST" else b"")

        def do_GET(self):
            self.reply(200 if self.name() in objects else 404, objects.get(self.name(), b""))

        do_POST, do_HEAD = do_PUT, do_GET

        def name(self):
            url = urlsplit(self.path)
            bucket, is_gcs, rest = url.path.partition("/storage/v1/b/")[2].partition("/o")
            return f"{bucket}/{parse_qs(url.query).get('name', [unquote(rest[1:])])[0]}" if is_gcs else url.path[1:]

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", objects
        server.shutdown()


def test_s3_and_gcs_buckets_carry_a_large_payload_by_setting(tmp_path):
    python = python_environment("aioboto3==15.5.0", "types-aioboto3[s3]==15.5.0", "gcloud-aio-storage==9.6.5")
    with object_store() as (url, objects):
        # Nothing is inherited, and with these neither library looks for credentials anywhere.
        env = {
            "HOME": str(tmp_path),
            "STORAGE_EMULATOR_HOST": url,
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
        }
        here = Path(__file__).parent
        command = [python, "-I", here / "bucket_round_trip.py", here.parents[1], *sys.path]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    s3, gcs = map(json.loads, done.stdout.splitlines())
    assert s3["same"]
    assert gcs["same"]
    assert "aws.s3driver" in s3["reference"]
    assert "gcp.gcsdriver" in gcs["reference"]
    assert [(name.split("/")[0], len(data) > 3_000_000) for name, data in objects.items()] == [
        ("amazon-bucket", True),
        ("google-bucket", True),
    ]
