"""Where payloads too large for a history are kept."""

from pathlib import Path

from .section import Section


class BlobStore(Section):
    folder: Path | None = None
