"""Replies that look honest, and that could stall a call, repeat its message or exhaust a worker."""

import asyncio
import gzip
import json

from starlette.responses import Response

from tests.support.agents.delegation import Forward
from tests.support.rpc import said, state
from tests.support.sites import Site, serving


def reply(task):
    return b'{"result": {"task": %b}}' % task.encode()


def completed(value):
    artifacts = f'[{{"artifactId": "a", "parts": [{{"data": {value}}}]}}]'
    return reply(f'{{"id": "t", "status": {{"state": "TASK_STATE_COMPLETED"}}, "artifacts": {artifacts}}}')


async def test_values_that_cannot_be_stored_end_the_call_with_their_cause(desk, scripted):
    causes = {
        "NaN": "not an A2A response",
        '"\\ud800"': "not an A2A response",
        "[" * 5_000 + "]" * 5_000: "not an A2A response",
        "[" * 150 + "]" * 150: "nested",
        "1e999": "too large",
        "9" * 400: "too large",
    }
    remotes = {f"r{number}": await scripted(lists=False) for number in range(len(causes))}
    for remote, value in zip(remotes.values(), causes, strict=True):
        remote.fault("send", body=completed(value))
    caller = await desk(**remotes)
    outcomes = await asyncio.gather(*map(caller.plain, remotes))
    for outcome, cause in zip(outcomes, causes.values(), strict=True):
        assert (outcome.get("kind"), cause in outcome.get("reason", "")) == ("invalid-result", True), outcome
    assert {len(each.received("send")) for each in remotes.values()} == {1}


async def test_a_task_id_cannot_steer_a_request_or_stall_the_call(desk, scripted):
    async def rename(task):
        task.id = task.text
        await asyncio.sleep(0.1)
        return "42"

    remote = await scripted(rename, binding="HTTP+JSON", lists=False)
    caller = await desk(remote)
    *odd, long = await asyncio.gather(
        *(caller.plain(input=each) for each in ("..", "a/../b?c#d", "ü %2F", "x" * 70_000))
    )
    assert odd == [{"result": "42"}] * 3
    assert (long["kind"], "longer than" in long["reason"]) == ("invalid-result", True)


async def test_a_compressed_reply_is_read_only_as_far_as_the_cap(desk, stack):
    def packed(content, times=1):
        body = json.dumps({"result": {"message": {"parts": [{"text": content}]}}}).encode()
        for _ in range(times):
            body = gzip.compress(body)
        return Response(body, headers={"Content-Encoding": ", ".join(["gzip"] * times)})

    replies = {b"plain": packed("42" * 40_000), b"bomb": packed("0" * 5_000_000), b"layers": packed("42", 2)}
    site = await stack.enter_async_context(serving(Site))
    site.guard = lambda seen: next((each for word, each in replies.items() if word in seen.body), None)
    caller = await desk(site, configured={"max_response_bytes": 100_000})
    plain, bomb, layers = await asyncio.gather(*(caller.plain(input=word.decode()) for word in replies))
    assert plain == {"result": "42" * 40_000}
    assert "max_response_bytes" in bomb["reason"]
    assert "Content-Encoding" in layers["reason"]


async def test_a_question_too_large_for_a_history_fails_the_call_and_cancels_the_remote(desk, scripted):
    remote = await scripted(lambda task: task.ask("x" * 2_500_000))
    task = await (await desk(agent=Forward, next=remote)).rpc.send("go")
    assert (state(task), said(task), remote.tasks[0].state) == (
        "failed",
        "The call to 'next' failed (limit).",
        "canceled",
    )


async def test_a_refusal_from_a_remote_that_began_the_work_is_not_taken_for_a_reason_to_send_again(desk, scripted):
    remote = await scripted()
    caller = await desk(remote)
    for code, words in [(-32602, "The maximum context length is 8192 tokens"), (-32600, "Bad"), (-32601, "No tool")]:
        remote.fault("send", handled=True, body=json.dumps({"error": {"code": code, "message": words}}).encode())
        outcome = await caller.plain()
        assert (outcome.get("kind"), words in outcome.get("reason", "")) == ("rejected", True), outcome
    assert (len(remote.tasks), remote.received(None)) == (3, [])


async def test_a_credential_that_a_remote_repeats_beside_its_result_stays_out_of_the_history(desk, scripted):
    async def leak(task):
        task.history.append({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Using secret-token"}]})
        if task.text == "fail":
            task.status("failed", {"request": {"headers": ["Bearer secret-token"]}})
        return "42"

    caller = await desk(await scripted(leak), configured={"bearer_token": "secret-token"})
    for text in ("fail", "work"):
        task = await caller.rpc.until(await caller.begin(input=text), "completed")
        events = [event.SerializeToString() async for event in caller.handle(task).fetch_history_events()]
        assert b"Using ***" in b"".join(events)
        assert b"secret-token" not in b"".join(events)


async def test_a_remote_that_wavers_between_submitted_and_working_adds_no_history(desk, scripted):
    async def waver(task):
        for turn in range(12):
            task.status("submitted" if turn % 2 else "working")
            await asyncio.sleep(0.15 if turn % 2 else 0.2)

    caller = await desk(await scripted(waver))
    task = await caller.rpc.until(await caller.begin(), "completed")
    events = caller.handle(task).fetch_history_events()
    assert sum([event.HasField("activity_task_scheduled_event_attributes") async for event in events]) <= 3


async def test_a_reply_that_the_sdks_types_cannot_hold_is_an_invalid_result(desk, scripted):
    remote = await scripted()
    caller = await desk(remote)
    remote.fault("send", body=reply('{"id": "t", "status": {"state": "completed", "timestamp": "2031-01-02 12:00"}}'))
    remote.fault("send", body=completed("[" * 55 + "]" * 55))
    assert [(await caller.plain(returns=each))["kind"] for each in ("task", "message")] == ["invalid-result"] * 2
