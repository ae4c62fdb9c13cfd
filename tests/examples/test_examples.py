import asyncio
import os
import sys
import uuid
from pathlib import Path

from a2a_temporal import Settings
from a2a_temporal.bridge.listening import listening
from a2a_temporal.devserver.server import free_port
from a2a_temporal.settings.loading import load_settings
from a2a_temporal.testing import ScriptedRemote
from examples import expenses, trips
from examples.proxy import clerk

from ..support.rpc import data, eventually, extension, message, said, state, text

EXAMPLES = Path(__file__).parents[2] / "examples"


async def test_an_expense_is_paid_once_and_only_with_a_managers_approval(serve, rpc):
    callers = {"ann": {"api_key": "ann-key"}, "max": {"api_key": "max-key", "roles": ["managers"]}}
    served = await serve(expenses.Expenses, activities=[expenses.pay], settings=Settings(callers=callers))
    ann, manager = (rpc(served.url_of("expenses"), key) for key in ("ann-key", "max-key"))
    employee = str(uuid.uuid4())
    small, large, odd = [await ann.send({"employee": employee, "amount": n, "purpose": "taxi"}) for n in (20, 400, 900)]

    assert (data(small)["approved_by"], state(large)) == ("policy", "input-required")
    assert data(await manager.answer(large, "yes"))["approved_by"] == "max"
    assert said(await manager.answer(odd, "no")) == "Declined by max."
    assert [claim.amount for claim in expenses.PAYMENTS.values() if claim.employee == employee] == [20, 400]


async def test_the_executor_is_served_by_its_settings_file(serve, rpc, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "executor")
    pizza = rpc((await serve(settings=load_settings(EXAMPLES / "executor/a2a-temporal.toml"))).url)
    assert text(await pizza.answer(await pizza.send("olive"), "small")) == "One small olive"


async def test_the_llm_agent_streams_its_tokens_and_remembers(temporal, stack, rpc, tmp_path):
    port = free_port()
    env = os.environ | {"TEMPORAL_ADDRESS": temporal, "PORT": str(port)}
    with (log := tmp_path / "assistant.log").open("w") as output:
        program = await asyncio.create_subprocess_exec(
            sys.executable, EXAMPLES / "assistant.py", env=env, stdout=output, stderr=output
        )
    stack.push_async_callback(program.wait)
    stack.callback(program.kill)
    await eventually(lambda: "Uvicorn running" in log.read_text() or program.returncode is not None, 120)
    assert program.returncode is None, log.read_text()
    assistant = rpc(f"http://127.0.0.1:{port}/agents/assistant")
    # Pydantic AI builds its schemas inside a worker's first task. On a busy machine that trips the deadlock detector,
    # and the stall ends a stream although Temporal's retry goes on.
    await assistant.until(await assistant.send("Hello", wait=False), "completed")

    async with assistant.stream("SendStreamingMessage", message=message("Do I need an umbrella?")) as stream:
        events = await stream.rest()

    updates = [event["statusUpdate"] for event in events if "statusUpdate" in event]
    *tokens, whole = [
        event["artifactUpdate"]["artifact"]["parts"][0]["text"] for event in events if "artifactUpdate" in event
    ]
    assert state(updates[-1]) == "completed", log.read_text()
    assert "Calling weather." in map(said, updates)
    assert len(tokens) > 5 and "".join(tokens) == whole == "It is sunny, so leave the umbrella at home."

    # The test model calls its tools only in a conversation that has had no reply yet.
    again = message("And tomorrow?", contextId=updates[-1]["contextId"])
    async with assistant.stream("SendStreamingMessage", message=again) as stream:
        updates = [event["statusUpdate"] for event in await stream.rest() if "statusUpdate" in event]
    assert state(updates[-1]) == "completed" and "Calling weather." not in map(said, updates)


async def test_a_trip_is_booked_whole_or_undone(serve, rpc):
    suppliers = await serve(trips.Supplier)
    planner = await serve(trips.Trips, remotes=dict.fromkeys(trips.SUPPLIERS, suppliers.url_of("supplier")))
    plan = rpc(planner.url_of("trips"))
    booked, failed = await asyncio.gather(plan.send({"city": "Oslo"}), plan.send({"city": "Atlantis"}))

    assert sorted(data(booked)["bookings"]) == ["cars", "flights", "hotels"]
    assert (state(failed), said(failed)) == ("failed", "Could not book hotels. The other bookings were undone.")
    supplier = rpc(suppliers.url_of("supplier"))
    orders = [await supplier.get({"id": each["taskId"]}) for each in extension(failed)["delegations"]]
    references = [text(each) for each in orders[:3] if state(each) == "completed"]
    assert len(references) == 2
    assert sorted(each["history"][0]["parts"][0]["text"] for each in orders[3:]) == sorted(
        f"undo {reference}" for reference in references
    )


async def test_a_cancelled_trip_undoes_what_was_booked_and_cancels_what_was_not(serve, rpc, stack):
    quick = await stack.enter_async_context(ScriptedRemote("F-1"))
    slow = await stack.enter_async_context(ScriptedRemote(lambda task: task.receive()))
    planner = await serve(trips.Trips, remotes={"flights": quick.url, "hotels": slow.url, "cars": slow.url})
    plan = rpc(planner.url_of("trips"))
    task = await plan.until(await plan.send({"city": "Oslo"}, wait=False), lambda now: said(now) == "Booked flights.")
    await eventually(lambda: len(slow.tasks) == 2)

    assert state(await plan.cancel(task)) == "canceled"
    assert [each.text for each in quick.tasks] == ["book flights Oslo", "undo F-1"]
    assert [each.state for each in slow.tasks] == ["canceled", "canceled"]


async def test_the_proxy_files_a_repeated_message_once_and_keeps_the_record(serve, rpc):
    async with listening(clerk.app) as url:
        clerk.CARD.supported_interfaces[0].url = url
        settings = load_settings(EXAMPLES / "proxy/a2a-temporal.toml", {"proxies": {"clerk": {"url": url}}})
        proxy, message_id = rpc((await serve(settings=settings)).url_of("clerk")), str(uuid.uuid4())
        first, again = [await proxy.send("a deed", messageId=message_id) for _ in range(2)]
        other = await proxy.send("a will")

    assert [text(each) for each in (first, again, other)] == [f"Filed as number {n}." for n in (1, 1, 2)]
    assert text(await proxy.get(first)) == "Filed as number 1."
