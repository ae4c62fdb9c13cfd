"""Where payloads too large for a history, and the records of ended tasks, are kept."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from ..contracts.limits import INLINE_BYTES
from .section import Section


def _bucket(text: str) -> str:
    name = text.strip().removeprefix("s3://").removeprefix("gs://").rstrip("/")
    if not name or ("/" in name and not name.startswith("arn:")):
        raise ValueError("give the bucket's name, with no path")
    return name


_Bucket = Annotated[str, AfterValidator(_bucket)]


class Place(Section):
    """A folder or a bucket."""

    folder: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] | None = None
    """A folder that every bridge and worker can reach."""
    s3_bucket: _Bucket | None = None
    """An S3 bucket. Needs the extra `s3`."""
    gcs_bucket: _Bucket | None = None
    """A Google Cloud Storage bucket. Needs the extra `gcs`."""


def places_named(place: Place) -> int:
    return sum(given is not None for given in (place.folder, place.s3_bucket, place.gcs_bucket))


class BlobStore(Place):
    """`[blob_store]`: where large payloads are kept. Give exactly one of the three places."""

    threshold: int = Field(default=256 * 1024, ge=0, le=INLINE_BYTES)
    """Payloads of this many bytes or more go to the store."""

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if places_named(self) != 1:
            raise ValueError("give one of folder, s3_bucket and gcs_bucket")
        return self


class Archive(Place):
    """`[archive]`: keeps each ended task's record beyond Temporal's retention. By default, in the blob store."""

    keep_days: PositiveFloat | None = None
    """`prune` deletes a record this many days after its task ended. Default: never."""

    @model_validator(mode="after")
    def _names_at_most_one_place(self) -> Self:
        if places_named(self) > 1:
            raise ValueError("give at most one of folder, s3_bucket and gcs_bucket")
        return self
