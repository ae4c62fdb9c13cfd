"""Names are looked up by a fake resolver, and the only sockets are those of the tests' own loopback receivers."""

from tests.contract.agents import Echo
from tests.support.receivers import all_sent, settings
from tests.support.rpc import eventually, refusal


async def test_loopback_is_refused_unless_it_is_listed(serve, rpc, receiver, names):
    served, hook = await serve(Echo, settings=settings({"allow_hosts": []})), await receiver()
    names["hook.test"] = ["127.0.0.1"]
    for url in (hook.url, hook.url.replace("127.0.0.1", "hook.test")):
        error = await refusal(rpc(served.url).send("hi", configuration=hook.on_send(url=url)))
        assert (error.code, "push.allow_hosts" in error.message) == (-32602, True)


async def test_a_name_that_turns_private_after_it_was_registered_is_not_connected_to(
    serve, rpc, receiver, names, caplog
):
    served, hook = await serve(Echo, settings=settings({"allow_hosts": []})), await receiver()
    await rpc(served.url).send("hi", configuration=hook.on_send(url=hook.url.replace("127.0.0.1", "hook.test")))
    await eventually(lambda: "does not resolve" in caplog.text)
    names["hook.test"] = ["127.0.0.1"]
    await eventually(lambda: "not listed in push.allow_hosts" in caplog.text)
    assert not hook.tried


async def test_the_address_that_was_judged_is_the_one_that_is_used(serve, rpc, receiver, names):
    served, hook = await serve(Echo, settings=settings()), await receiver()
    names["hook.test"] = ["127.0.0.1"]  # No real resolver knows it, so a second lookup would fail.
    url = hook.url.replace("127.0.0.1", "hook.test")
    await rpc(served.url).send("hi", configuration=hook.on_send(url=url))
    await hook.hears("completed")
    assert hook.taken[0].headers["host"] == url.split("/")[2]


async def test_a_redirect_is_not_followed(serve, rpc, receiver, caplog):
    served, hook, elsewhere = (
        await serve(Echo, settings=settings({"retry_for": 0.3})),
        await receiver(307),
        await receiver(),
    )
    hook.reply_headers = {"Location": elsewhere.url}
    await all_sent(served, await rpc(served.url).send("hi", configuration=hook.on_send(token="t")))
    assert hook.tried
    assert not elsewhere.tried
    assert "redirects are not followed" in caplog.text
