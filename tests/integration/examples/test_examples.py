import asyncio
import uuid

from a2a_temporal import Settings
from a2a_temporal.bridge.listening import listening
from a2a_temporal.settings.loading import load_settings
from a2a_temporal.testing import ScriptedRemote
from examples import expenses, trips
from examples.proxy import clerk
from tests.support.paths import EXAMPLES
from tests.support.rpc import data, eventually, extension, said, state, text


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
    pizza = rpc((await serve(settings=load_settings(Settings, EXAMPLES / "executor/a2a-temporal.toml"))).url)
    assert text(await pizza.answer(await pizza.send("olive"), "small")) == "One small olive"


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
        settings = load_settings(Settings, EXAMPLES / "proxy/a2a-temporal.toml", {"proxies": {"clerk": {"url": url}}})
        proxy, message_id = rpc((await serve(settings=settings)).url_of("clerk")), str(uuid.uuid4())
        first, again = [await proxy.send("a deed", messageId=message_id) for _ in range(2)]
        other = await proxy.send("a will")

    assert [text(each) for each in (first, again, other)] == [f"Filed as number {n}." for n in (1, 1, 2)]
    assert text(await proxy.get(first)) == "Filed as number 1."
