"""Uses a GCS bucket as the blob store and as the archive do. It runs where the extra is installed."""

import asyncio
import json
import sys


async def main():
    from temporalio.converter import DataConverter

    from a2a_temporal.settings.storage import BlobStore
    from a2a_temporal.storage import open_store, with_blob_store
    from a2a_temporal.storage.objects import StoreUnavailable

    text = "0123456789" * 300_000
    place = BlobStore(gcs_bucket="gs://google-bucket")
    writer, reader = (with_blob_store(DataConverter.default, place) for _ in range(2))
    [reference] = await writer.encode([text])
    [back] = await reader.decode([reference])
    store = open_store(place)
    for name in ("a", "b", "c"):
        await store.put(f"records/{name}", name.encode())
    for _ in range(2):
        await store.delete("records/b")
    listed = {stored.key: (await store.get(stored.key)).decode() async for stored in store.list("records/")}
    refused = None
    try:
        await store.put("forbidden", b"")
    except StoreUnavailable as error:
        refused = error.message
    print(json.dumps({"reference": reference.data.decode(), "same": back == text, "listed": listed, "put": refused}))


if __name__ == "__main__":
    sys.path += sys.argv[1:]
    asyncio.run(main())
