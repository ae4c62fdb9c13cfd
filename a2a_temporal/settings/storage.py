"""Where payloads too large for a history are kept."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from ..contracts.limits import INLINE_BYTES
from .section import Section


def _bucket(text: str) -> str:
    name = text.strip().removeprefix("s3://").removeprefix("gs://").rstrip("/")
    if not name or ("/" in name and not name.startswith("arn:")):
        raise ValueError("give the bucket's name, with no path")
    return name


_Bucket = Annotated[str, AfterValidator(_bucket)]


class BlobStore(Section):
    """`[blob_store]`: where large payloads are kept. Give exactly one of the three places."""

    folder: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] | None = None
    """A folder that every bridge and worker can reach."""
    s3_bucket: _Bucket | None = None
    """An S3 bucket. Needs the extra `s3`."""
    gcs_bucket: _Bucket | None = None
    """A Google Cloud Storage bucket. Needs the extra `gcs`."""
    threshold: int = Field(default=256 * 1024, ge=0, le=INLINE_BYTES)
    """Payloads of this many bytes or more go to the store."""

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if [self.folder, self.s3_bucket, self.gcs_bucket].count(None) != 2:
            raise ValueError("give one of folder, s3_bucket and gcs_bucket")
        return self
