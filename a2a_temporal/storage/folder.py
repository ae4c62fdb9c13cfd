"""A storage driver for a folder that every bridge and worker can reach."""

import asyncio
import hashlib
import os
import re
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path

from temporalio import converter
from temporalio.api.common.v1 import Payload
from temporalio.converter import StorageDriver, StorageDriverClaim

_PLAIN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}"
_KEY = re.compile(rf"{_PLAIN}/{_PLAIN}/(?P<digest>[0-9a-f]{{64}})")


class FolderDriver(StorageDriver):
    """Keeps a payload as `FOLDER/NAMESPACE/WORKFLOW_ID/SHA256`. A file is whole and on disk before it is claimed."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder).absolute()

    def name(self) -> str:
        """Histories hold this name."""
        return "a2a.folder"

    async def store(
        self, context: converter.StorageDriverStoreContext, payloads: Sequence[Payload]
    ) -> list[StorageDriverClaim]:
        target = context.target
        namespace = target.namespace if target else context.namespace
        workflow_id = target.id if target else None
        owner = f"{_segment(namespace)}/{_segment(workflow_id)}"
        return [await asyncio.to_thread(self._write, owner, payload) for payload in payloads]

    async def retrieve(
        self, context: converter.StorageDriverRetrieveContext, claims: Sequence[StorageDriverClaim]
    ) -> list[Payload]:
        return [await asyncio.to_thread(self._read, claim.claim_data.get("key", "")) for claim in claims]

    def _write(self, owner: str, payload: Payload) -> StorageDriverClaim:
        data = payload.SerializeToString(deterministic=True)
        key = f"{owner}/{hashlib.sha256(data).hexdigest()}"
        path = self._folder / key
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        for folder in path.parents[:3]:  # The new name, and the two folders that may be as new.
            _sync(folder)
        return StorageDriverClaim({"key": key})

    def _read(self, key: str) -> Payload:
        # Whoever may signal a workflow can write a claim, so it must not lead out of the folder.
        match = _KEY.fullmatch(key)
        if not match:
            raise ValueError(f"{key!r} is not the key of a stored payload.")
        try:
            data = (self._folder / key).read_bytes()
        except FileNotFoundError:
            raise FileNotFoundError(
                f"Payload {key} is not in {self._folder}. Every bridge and worker needs the same blob_store.folder."
            ) from None
        if hashlib.sha256(data).hexdigest() != match["digest"]:
            raise ValueError(f"Payload {key} in {self._folder} is damaged. Restore it from a backup.")
        return Payload.FromString(data)


def _segment(name: str | None) -> str:
    """An id can be any text. One that would not make a plain file name is replaced by its digest."""
    if name and re.fullmatch(_PLAIN, name):
        return name
    return hashlib.sha256((name or "").encode()).hexdigest()


def _sync(folder: Path) -> None:
    if sys.platform != "win32":  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
