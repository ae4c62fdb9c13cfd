"""The drill's clients note down what the checks need."""

from temporalio import workflow

from a2a_temporal import agent, current_task
from benchmarks.drill import clients
from benchmarks.drill.checks import assembled
from benchmarks.drill.jobs import Job


@agent(name="stuck")
@workflow.defn(sandboxed=False)
class Stuck:
    """Asks for a decision, and then completes."""

    @workflow.run
    async def run(self, job: Job) -> str:
        await current_task().escalate("check", attempts=1, cap=1, last_error="Down.")
        return "done"


async def test_a_stream_that_was_left_catches_up_with_a_task_that_went_on(serve, rpc, monkeypatch):
    monkeypatch.setattr(clients, "_WATCH_SECONDS", 0)
    served = await serve(Stuck)
    job = Job(name="job", kind="delegate", remote_seconds=0)
    log = clients.JobLog(job, impatient=False, streams=True, has_webhook=False, cancels_after=None)
    client = clients.Client([served.url], log, "", None, seed=1)
    await client.run()
    [task_id] = log.task_ids
    await rpc(served.url).send("retry", taskId=task_id)
    assert assembled(log.events)[0] != "TASK_STATE_COMPLETED"

    monkeypatch.setattr(clients, "_CATCH_UP_SECONDS", None)  # The stream ends with its task.
    await client.read_finals()

    assert log.finals[task_id]["status"]["state"] == "TASK_STATE_COMPLETED"
    assert assembled(log.events) == assembled([{"task": log.finals[task_id]}])
