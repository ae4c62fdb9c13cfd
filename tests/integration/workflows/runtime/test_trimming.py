"""What any agent's task takes over continue-as-new is bounded, and the task says what it left out."""

from a2a_temporal.workflows.runtime import task_runtime
from tests.support.rpc import extension, message, said


async def test_every_reader_sees_the_same_trimmed_task_and_its_receipt_says_so(direct, monkeypatch):
    monkeypatch.setattr(task_runtime, "CARRIED", 2)
    scripted = await direct()
    steps = [step for n in range(4) for step in (["key", f"step-{n}"], ["ask", f"Q{n}"])]
    first = message({"steps": [*steps, ["continue"], ["ask", "Last"]]})
    task = (await scripted.call("SendMessage", message=first))["task"]
    answers = [message(f"A{n}", taskId=task["id"]) for n in range(4)]
    for answer in answers:
        await scripted.call("SendMessage", message=answer)
    late = await direct(task_queue=scripted.served.task_queue, start_worker=False)
    for retry in (first, *answers[-2:]):
        assert said((await late.call("SendMessage", message=retry))["task"]) == "Last"

    done = await scripted.answer(task, "end")
    assert await late.get(task) == done
    assert [each["parts"][0].get("text") for each in done["history"]] == [None, "Q3", "A3", "Last", "end"]
    receipt = extension(done)["receipt"]
    assert receipt["leftOut"] == extension(done)["leftOut"] == {"messages": 6, "requests": 2, "sideEffects": 2}
    assert (receipt["sideEffects"], len(done["artifacts"][0]["parts"])) == (["step-2", "step-3"], 4)
