"""The Temporal SDK's S3 and GCS drivers, made usable from a setting."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from temporalio import converter
from temporalio.api.common.v1 import Payload
from temporalio.converter import StorageDriver, StorageDriverClaim


class MissingExtra(ImportError):
    """A setting needs a package that is not installed. The message says which."""


class _OpenedPerCall(StorageDriver):
    """Opens a bucket's driver for each call: it needs an HTTP session, and a Temporal client has no close()."""

    def __init__(self, name: str, opened: Callable[[], contextlib.AbstractAsyncContextManager[StorageDriver]]) -> None:
        self._name = name
        self._opened = opened

    def name(self) -> str:
        """The SDK's default, so that a team's own client with the plain driver reads the same histories."""
        return self._name

    def type(self) -> str:
        return self._name

    async def store(
        self, context: converter.StorageDriverStoreContext, payloads: Sequence[Payload]
    ) -> list[StorageDriverClaim]:
        async with self._opened() as driver:
            return await driver.store(context, payloads)

    async def retrieve(
        self, context: converter.StorageDriverRetrieveContext, claims: Sequence[StorageDriverClaim]
    ) -> list[Payload]:
        async with self._opened() as driver:
            return await driver.retrieve(context, claims)


def s3_driver(bucket: str) -> StorageDriver:
    try:
        import aioboto3  # type: ignore[import-not-found,import-untyped,unused-ignore]
        from temporalio.contrib.aws.s3driver import S3StorageDriver
        from temporalio.contrib.aws.s3driver.aioboto3 import new_aioboto3_client
    except ImportError as error:
        raise MissingExtra("blob_store.s3_bucket needs the extra a2a-temporal[s3].") from error
    session = aioboto3.Session()

    @contextlib.asynccontextmanager
    async def opened() -> AsyncIterator[StorageDriver]:
        async with session.client("s3") as client:
            yield S3StorageDriver(client=new_aioboto3_client(client), bucket=bucket)

    return _OpenedPerCall("aws.s3driver", opened)


def gcs_driver(bucket: str) -> StorageDriver:
    try:
        from gcloud.aio.storage import Storage  # type: ignore[import-not-found,unused-ignore]
        from temporalio.contrib.gcp.gcsdriver import GCSStorageDriver
        from temporalio.contrib.gcp.gcsdriver.gcloud_aio import new_gcloud_aio_client
    except ImportError as error:
        raise MissingExtra("blob_store.gcs_bucket needs the extra a2a-temporal[gcs].") from error

    @contextlib.asynccontextmanager
    async def opened() -> AsyncIterator[StorageDriver]:
        async with Storage() as client:
            yield GCSStorageDriver(client=new_gcloud_aio_client(client), bucket=bucket)

    return _OpenedPerCall("gcp.gcsdriver", opened)
