from ..contract.agents import Echo
from ..support.rpc import message, state, text


async def test_a_blocking_send_returns_the_finished_task(serve, rpc):
    served = await serve(Echo)
    task = await rpc(served.url).send("héllo 世界")
    assert (state(task), text(task)) == ("completed", "héllo 世界")


async def test_a_stream_begins_with_the_task_and_closes_at_its_ending(serve, rpc):
    served = await serve(Echo)
    async with rpc(served.url).stream("SendStreamingMessage", message=message("hi")) as stream:
        events = await stream.rest()
    assert [next(iter(event)) for event in events] == ["task", "statusUpdate", "artifactUpdate", "statusUpdate"]
    assert state(events[-1]["statusUpdate"]) == "completed"
