import re

from tests.support.rpc import eventually


async def test_a_message_whose_reply_was_lost_is_not_sent_again_unasked(cli, served, relay):
    between, url = await relay(served.url)
    between.loses_reply_to = b'"SendMessage"'
    lost = await cli("send", "parrot", "hi", "--url", url)
    assert (lost.status, between.requests.count(b'"SendMessage"')) == (1, 1)

    async def listed():
        return (await cli("tasks", "--json")).json

    [task] = await eventually(listed)
    again = await cli("send", "parrot", "hi", *re.search(r"add (--message-id) (\S+)\.", lost.err).groups())
    assert (again.task, again.out) == (task["id"], "hi\n")
