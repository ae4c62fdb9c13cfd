import contextlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.environments import python_environment


@contextlib.contextmanager
def object_store():
    """A stand-in for GCS's JSON API, which lists one object a page."""
    objects = {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            data = self.rfile.read(int(self.headers["Content-Length"]))
            if self.name() == "forbidden":
                return self.reply(403, b"{}")
            objects[self.name()] = data
            self.reply(200, b"{}")

        def do_GET(self):
            if self.name():
                return self.reply(200 if self.name() in objects else 404, objects.get(self.name(), b""))
            query = self.query()
            names = sorted(name for name in objects if name.startswith(query["prefix"]))
            first, *rest = [name for name in names if name > query.get("pageToken", "")]
            page = {"items": [{"name": first, "size": str(len(objects[first])), "updated": "2031-01-02T03:04:05.678Z"}]}
            self.reply(200, json.dumps(page | ({"nextPageToken": first} if rest else {})).encode())

        def do_DELETE(self):
            self.reply(404 if objects.pop(self.name(), None) is None else 204, b"")

        def query(self):
            return dict(parse_qsl(urlsplit(self.path).query))

        def name(self):
            in_path = urlsplit(self.path).path.partition("/b/google-bucket/o")[2][1:]
            return self.query().get("name", unquote(in_path))

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", objects
        server.shutdown()


def test_a_gcs_bucket_carries_a_large_payload_and_keeps_objects(tmp_path):
    python = python_environment("gcloud-aio-storage==9.6.5")
    with object_store() as (url, objects):
        # Nothing is inherited, and with these the library looks for no credentials anywhere.
        env = {"HOME": str(tmp_path), "STORAGE_EMULATOR_HOST": url}
        command = [python, "-I", Path(__file__).parent / "gcs_round_trip.py", Path(__file__).parents[3], *sys.path]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["same"]
    assert "gcp.gcsdriver" in seen["reference"]
    assert [len(data) > 3_000_000 for name, data in objects.items() if name.startswith("v0/")] == [True]
    assert seen["listed"] == {"records/a": "a", "records/c": "c"}
    assert "the permission storage.objects.create is missing" in seen["put"]
