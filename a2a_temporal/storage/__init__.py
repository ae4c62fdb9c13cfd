"""Large payloads, kept outside the history through Temporal's external storage."""

import dataclasses

from temporalio.converter import DataConverter, ExternalStorage, StorageDriver

from ..settings.storage import BlobStore
from .buckets import gcs_driver, s3_driver
from .folder import FolderDriver

__all__ = ["FolderDriver", "with_blob_store"]


def with_blob_store(converter: DataConverter, store: BlobStore | None) -> DataConverter:
    """A converter that has external storage already keeps it: histories refer to its drivers by name."""
    if store is None or converter.external_storage:
        return converter
    storage = ExternalStorage(drivers=[_driver(store)], payload_size_threshold=store.threshold)
    return dataclasses.replace(converter, external_storage=storage)


def _driver(store: BlobStore) -> StorageDriver:
    if store.s3_bucket:
        return s3_driver(store.s3_bucket)
    if store.gcs_bucket:
        return gcs_driver(store.gcs_bucket)
    assert store.folder
    return FolderDriver(store.folder)
