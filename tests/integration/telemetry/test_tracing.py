from tests.support.agents import forwarder
from tests.support.rpc import text
from tests.support.tracing import remote


async def test_an_untraced_call_sends_the_remote_no_trace_header(serve, rpc, stack):
    url, calls = await remote(serve, stack)
    served = await serve(forwarder.Forwarder, remotes={"echo": url})
    assert text(await rpc(served.url).send("hi")) == "hi"
    assert calls
    assert not any("traceparent" in headers for headers in calls)
