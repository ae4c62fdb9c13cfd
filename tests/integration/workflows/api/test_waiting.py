import asyncio
import json
import math
import uuid
from datetime import datetime, timedelta

import pytest

from a2a_temporal import testing
from tests.support.agents.people import Bank, Both, Payments, Quiz
from tests.support.rpc import EXTENSION, RpcError, data, eventually, extension, refusal, said, state, text
from tests.support.staff import clients, journal, key_of, staffed

CHAIN = {"assignee": "managers", "escalate_to": ["finance", "directors"]}


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def settings():
    return staffed()


@pytest.fixture
async def served(serve, bank, settings):
    return await serve(Payments, activities=[bank.pay], settings=settings)


@pytest.fixture
def people(rpc, served):
    return clients(rpc, served.url)


def assignee(task):
    return extension(task).get("question", {}).get("assignee")


def naming(question_id):
    return {"metadata": {EXTENSION: {"questionId": question_id}}}


async def test_of_two_approvals_at_once_on_two_bridges_one_counts(serve, rpc, served, people, bank, settings):
    other = await serve(Payments, settings=settings, task_queue=served.task_queue, start_worker=False)
    references = [str(number) for number in range(20)]
    for reference in references:
        task = await people["owner"].send({"reference": reference, "assignee": "managers"})
        names = ("manager", "deputy" if int(reference) % 2 else "manager")
        replies = await asyncio.gather(
            people[names[0]].answer(task, "yes"),
            rpc(other.url, key_of(names[1])).answer(task, "yes"),
            return_exceptions=True,
        )
        [(winner, done)] = [each for each in zip(names, replies, strict=True) if isinstance(each[1], dict)]
        [lost] = [reply for reply in replies if isinstance(reply, RpcError)]
        assert (data(done)["by"], lost.code in (-32004, -32001)) == (winner, True)
    assert bank.paid == references


async def test_the_journal_keeps_who_answered_when_and_what(served, people):
    task = await people["owner"].send(CHAIN)
    assert extension(task)["question"] == {"id": "q1", "assignee": "managers", "schema": {"type": "boolean"}}
    done = await people["manager"].answer(task, "yes", metadata={"by": "director", EXTENSION: {"by": "director"}})
    [entry] = await journal(served, task, "accepted")
    assert (entry["by"], entry["questionId"], data(done)["by"]) == ("manager", "q1", "manager")
    assert datetime.fromisoformat(entry["at"]) == datetime.fromisoformat(data(done)["at"])


YES_OR_NO = {"Yes": True, " y ": True, "approve": True, "NO": False, True: True, "\ufeffok.\r\n": True, False: False}


READINGS = [
    ("currency", {"EUR": 978}, {"XYZ": "KeyError"}),
    ("optional float", {"1.5": 1.5}, {"nan": "finite"}),
    ("budget", {'{"amounts": [1]}': "Budget(amounts=[1.0], limit=inf)"}, {'{"amounts": [1, "NaN"]}': "amounts.1"}),
    ("bool", YES_OR_NO, {"maybe": "yes, y, true, approve", "yes and no": "no, n, false", "": "say yes"}),
    ("described bool", {"approve": True}, {"maybe": "say yes"}),
    ("int", {" 12 ": 12, 12.0: 12}, {"1.000": "separators", "1,000": "integer", True: "number", "1.5": "integer"}),
    ("float", {"1.5": 1.5, 2: 2.0}, {"NaN": "number", "-inf": "number", "1e999": "number", "1,5": "number"}),
    ("decimal", {"12345678901234567.80": "Decimal('12345678901234567.80')"}, {"NaN": "finite"}),
    ("date", {"2031-01-02": "datetime.date(2031, 1, 2)"}, {"86400": "YYYY-MM-DD", "01/02/2031": "date"}),
    ("size", {"large ": "'Large'", "SMALL": "'small'"}, {"medium": "'small' or 'Large'"}),
    (
        "address",
        {'{"city": "Oslo", "floor": "3"}': "Address(city='Oslo', floor=3)"},
        {"Oslo": "city, floor", '{"city": "Oslo"}': "floor"},
    ),
]


async def test_answers_are_read_as_people_give_them_or_refused_with_the_forms(serve, rpc):
    client = rpc((await serve(Quiz)).url)
    for kind, understood, refused in READINGS:
        task = await client.send(kind)
        for given, hint in refused.items():
            error = await refusal(client.answer(task, given))
            assert (error.code, hint in error.message) == (-32602, True), (given, error)
        assert extension(await client.get(task))["question"]["id"] == "q1"
        for given, value in understood.items():
            assert text(await client.answer(task, given)) == str(value), given


async def test_a_first_message_cannot_bring_in_a_number_that_passes_every_limit(people):
    error = await refusal(people["owner"].send({"timeout": "NaN"}))
    assert (error.code, "timeout: give a finite number" in error.message) == (-32602, True)


async def test_a_cancel_once_payment_has_begun_is_refused_and_the_task_completes(people, bank):
    bank.open.clear()
    task = await people["owner"].send(CHAIN)
    await people["manager"].answer(task, "yes", wait=False)
    await eventually(lambda: bank.paid)
    for name in ("owner", "operator"):
        assert (await refusal(people[name].cancel(task))).code == -32002
    bank.open.set()
    await people["owner"].until(task, "completed")


async def test_an_approval_and_a_cancel_at_once_never_leave_a_payment_in_a_canceled_task(people, bank):
    for number in range(10):
        task = await people["owner"].send({"reference": str(number), "assignee": "managers"})
        calls = [people["manager"].answer(task, "yes"), people["owner"].cancel(task)]
        await asyncio.gather(*calls[:: 1 if number % 2 else -1], return_exceptions=True)
        ended = await people["owner"].until(task, lambda now: state(now) in ("completed", "canceled"))
        assert (str(number) in bank.paid) == (state(ended) == "completed")


async def test_a_question_climbs_its_chain_on_the_timer_and_stays_with_the_last_role(served, people):
    task = await people["owner"].send(CHAIN | {"escalate_after": 0.3})
    await people["owner"].until(task, lambda now: assignee(now) == "directors")
    asked, *moves = entries = await journal(served, task, "asked", "reassigned")
    assert [(move["assignee"], move["by"]) for move in moves] == [("finance", "agent"), ("directors", "agent")]
    times = [datetime.fromisoformat(entry["at"]) for entry in entries]
    assert min(times[1] - times[0], times[2] - times[1]) >= timedelta(seconds=0.29)
    assert (await refusal(people["manager"].answer(task, "yes"))).code == -32001
    assert data(await people["director"].answer(task, "yes", **naming(asked["question"]["id"])))["by"] == "director"


async def test_an_owners_question_can_move_to_a_role_with_no_delay(people):
    task = await people["owner"].send({"assignee": "", "escalate_after": 0, "escalate_to": ["finance"]})
    await people["owner"].until(task, lambda now: assignee(now) == "finance")
    assert (await refusal(people["owner"].answer(task, "yes"))).status == 403


async def test_escalating_moves_a_question_at_once_and_at_the_top_only_flags_it(served, people):
    task = await people["owner"].send(CHAIN | {"escalate_after": 86_400})
    assert assignee(await people["manager"].call("EscalateTask", id=task["id"], reason="too much")) == "finance"
    await served.client.get_workflow_handle(task["id"]).signal("a2a.escalate", {"reason": "from a script"})
    moved = await people["owner"].until(task, lambda now: assignee(now) == "directors")
    assert extension(moved)["flagged"]["by"] == "temporal"
    top = await people["director"].call("EscalateTask", id=task["id"])
    assert (assignee(top), extension(top)["flagged"]["by"]) == ("directors", "director")


async def test_reminders_go_on_until_the_answer(served, people):
    task = await people["owner"].send(CHAIN | {"remind_every": 0.2})

    async def reminded_twice():
        return len(await journal(served, task, "reminded")) >= 2

    await eventually(reminded_twice)
    assert said(await people["manager"].answer(task, "no")) == "Declined by manager"
    assert (await journal(served, task, "reminded", "accepted"))[-1]["kind"] == "accepted"


async def test_a_timeout_can_be_caught_and_a_late_answer_does_not_land_on_the_next_question(people):
    owner = people["owner"]
    task = await owner.send({"timeout": 0.2})
    await owner.until(task, lambda now: said(now) == "Nobody answered. What now?")
    assert (await refusal(owner.answer(task, "yes", **naming("q1")))).code == -32004
    assert data(await owner.answer(task, "drop it")) == {"instead": "drop it"}


async def test_an_uncaught_timeout_fails_the_task(people):
    task = await people["owner"].send({"timeout": 0.2, "catch_timeout": False})
    assert extension(await people["owner"].until(task, "failed"))["failure"] == {"kind": "timeout"}


async def test_concurrent_questions_take_turns_and_a_repeated_answer_is_used_once(serve, rpc):
    client = rpc((await serve(Both)).url)
    task = await client.send("go")
    again = {"messageId": str(uuid.uuid4())}
    assert [said(await client.answer(task, "one", **again)) for _ in range(2)] == ["Second?", "Second?"]
    assert text(await client.answer(task, "two")) == "one, two"


async def test_a_reused_message_id_answers_the_question_that_it_names(serve, rpc):
    client = rpc((await serve(Both)).url)
    task = await client.send("go")
    for question_id in ("q1", "q1", "q2"):
        task = await client.answer(task, "yes", messageId="typed-by-hand", **naming(question_id))
    assert text(task) == "yes, yes"


async def test_answers_that_wait_for_a_worker_are_judged_in_order_when_it_returns(serve, rpc, bank):
    settings = staffed(max_queued_wait=0.1)
    served = await serve(Payments, activities=[bank.pay], settings=settings, start_worker=False)
    people = clients(rpc, served.url)
    async with served.worker():
        task = await people["owner"].send(CHAIN)
    replies = [
        await people["operator"].call("EscalateTask", id=task["id"]),
        await people["manager"].answer(task, "yes"),  # Theirs when they sent it, but no longer when it is judged.
    ]
    assert [extension(reply).get("queued") for reply in replies] == [True, True]
    async with served.worker():
        await people["owner"].until(task, lambda now: assignee(now) == "finance")
        await people["treasurer"].answer(task, "yes")  # So short a wait may call this one queued too.
        assert data(await people["owner"].until(task, "completed"))["by"] == "treasurer"
    assert [entry["by"] for entry in await journal(served, task, "refused")] == ["manager"]
    assert len(bank.paid) == 1


async def test_a_direct_signal_is_trusted_and_recorded_as_such(served, people):
    task = await people["owner"].send(CHAIN)
    handle = served.client.get_workflow_handle(task["id"])
    for wrong in ({"text": "maybe"}, {"txet": "yes"}, "yes", {"text": "yes", "questionId": "q2"}):
        await handle.signal("a2a.input", wrong)
    await handle.signal("a2a.input", {"text": "yes", "questionId": "q1"})
    assert data(await people["owner"].until(task, "completed"))["by"] == "temporal"
    assert [entry["by"] for entry in await journal(served, task, "refused")] == ["temporal"] * 4


async def test_a_signal_that_the_journal_could_not_write_is_refused_and_the_question_stays_open(serve, rpc):
    served = await serve(Both)
    client = rpc(served.url)
    task = await client.send("go")
    handle = served.client.get_workflow_handle(task["id"])
    half, deep = "\ud800", json.loads("[" * 250 + "]" * 250)
    inputs = [{"text": half}, {"data": half}, {"data": deep}, {"data": math.nan}, {"text": "x", "questionId": half}]
    for wrong in inputs:
        await handle.signal("a2a.input", wrong)
    await handle.signal("a2a.escalate", {"reason": half})
    assert said(await client.answer(task, "one")) == "Second?"
    assert len(await journal(served, task, "refused")) == len(inputs) + 1


async def test_a_question_and_its_timer_outlive_a_restart_of_everything(tmp_path, rpc, bank):
    options = {"activities": [bank.pay], "settings": staffed(), "task_queue": "approvals"}
    async with testing.TemporalServer(data_dir=tmp_path) as server:
        async with testing.serve(server.address, Payments, **options) as served:
            claim = {"assignee": "managers", "escalate_to": ["finance"], "escalate_after": 2}
            task = await rpc(served.url, key_of("owner")).send(claim)
        await server.stop(kill=True)
        await server.start()
        async with testing.serve(server.address, Payments, **options) as served:
            people = clients(rpc, served.url)
            moved = await people["owner"].until(task, lambda now: assignee(now) == "finance")
            assert moved["history"] == task["history"]
            assert data(await people["treasurer"].answer(task, "yes", **naming("q1")))["by"] == "treasurer"
    assert len(bank.paid) == 1
