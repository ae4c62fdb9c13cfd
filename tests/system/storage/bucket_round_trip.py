"""Stores a large payload through the `blob_store` setting and reads it back. It runs where the extras are installed."""

import asyncio
import json
import sys


async def main():
    from temporalio.converter import DataConverter

    from a2a_temporal.settings.storage import BlobStore
    from a2a_temporal.storage import with_blob_store

    text = "0123456789" * 300_000
    for store in (BlobStore(s3_bucket="s3://amazon-bucket"), BlobStore(gcs_bucket="google-bucket")):
        writer, reader = (with_blob_store(DataConverter.default, store) for _ in range(2))
        [reference] = await writer.encode([text])
        [back] = await reader.decode([reference])
        print(json.dumps({"reference": reference.data.decode(), "same": back == text}))


if __name__ == "__main__":
    sys.path += sys.argv[1:]
    asyncio.run(main())
