import dataclasses

import pytest
from temporalio.converter import DataConverter

from tests.support.agents.webhooks import Relay
from tests.support.codecs import KeyedOnWorkflow
from tests.support.receivers import all_sent, create, delete, listed, settings


@pytest.mark.parametrize(("codec", "offloaded"), [(KeyedOnWorkflow(), False), (KeyedOnWorkflow(), True), (None, True)])
async def test_webhooks_work_through_a_teams_codec_and_a_blob_store(serve, rpc, receiver, tmp_path, codec, offloaded):
    converter = dataclasses.replace(DataConverter.default, payload_codec=codec)
    store = {"folder": tmp_path, "threshold": 0} if offloaded else None
    served = await serve(Relay, settings=settings({"events": "decisions"}, blob_store=store), data_converter=converter)
    client, hook, late, failing = rpc(served.url), await receiver(), await receiver(), await receiver(503)
    task = await client.send("a", configuration=hook.on_send(id="hook"))
    await create(client, task, failing.url, id="failing")
    await client.answer(task, "b")
    await client.answer(task, "stop")

    await delete(client, task, "failing")
    await all_sent(served, task)
    await create(client, task, late.url, id="late")
    await all_sent(served, task)
    assert (hook.gists, late.gists) == (["input-required", "input-required", "completed"], ["completed"])
    assert [each["id"] for each in await listed(client, task)] == ["hook", "late"]
    assert any(tmp_path.iterdir()) == offloaded
