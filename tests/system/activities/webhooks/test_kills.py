from tests.support.agents import webhooks as agents
from tests.support.agents.webhooks import Speller
from tests.support.receivers import CREDENTIALS, SPELLED, settings
from tests.support.rpc import EXTENSION, eventually, extension


async def test_events_that_are_owed_survive_a_killed_worker(processes, serve, rpc, receiver, tmp_path):
    config = tmp_path / "a2a-temporal.toml"
    config.write_text('secret_key = "a-key-for-tests-0123456789-0123456789"\n[push]\nallow_hosts = ["127.0.0.1"]\n')
    worker = await processes.worker(agents.__file__, "--config", config)
    served = await serve(Speller, settings=settings(), task_queue=processes.task_queue, start_worker=False)
    hook = await receiver(503)
    hook.answering.clear()
    task = await rpc(served.url).send("abc", configuration=hook.on_send(**CREDENTIALS))
    await eventually(lambda: hook.tried)

    await worker.kill()
    hook.status = 200
    hook.answering.set()
    async with served.worker():
        assert await hook.hears("completed") == SPELLED
    assert hook.taken[-1].event["metadata"][EXTENSION]["receipt"] == extension(task)["receipt"]
    assert hook.taken[-1].headers["authorization"] == "Bearer c-1"
