import json
import re
import tomllib
import uuid

from a2a_temporal.settings import Settings
from tests.support.agents.webhooks import Approval
from tests.support.paths import ROOT
from tests.support.rpc import eventually

PAGE = (ROOT / "docs" / "webhooks.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


async def test_the_examples_work_together(serve, rpc, receiver):
    shop, chat = await receiver(), await receiver()
    values = tomllib.loads(examples("toml")[0]) | {"public_url": "https://agents.example"}
    values["push"]["team"]["url"] = chat.url
    params, told = map(json.loads, examples("json"))
    params["message"]["messageId"] = str(uuid.uuid4())
    params["configuration"]["taskPushNotificationConfig"]["url"] = shop.url

    served = await serve(Approval, settings=Settings.model_validate(values))
    await rpc(served.url).call("SendMessage", **params)
    assert await shop.hears("input-required") == ["working", "input-required"]
    [post] = await eventually(lambda: chat.taken)
    assert (post.body.keys(), post.body["question"].keys()) == (told.keys(), told["question"].keys())
