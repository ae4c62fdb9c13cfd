import asyncio
import logging

from a2a_temporal.bridge.gateway import TemporalGateway
from a2a_temporal.bridge.webhooks import outboxes
from a2a_temporal.bridge.webhooks.outboxes import webhooks_of
from tests.contract.agents import Echo
from tests.support.agents.webhooks import Approval, Asker, Nagger, Relay
from tests.support.receivers import CALLERS, all_sent, create, delete, idle, listed, settings
from tests.support.rpc import eventually, extension, refusal, state


async def get(client, task, config_id):
    return await client.call("GetTaskPushNotificationConfig", taskId=task["id"], id=config_id)


async def test_configs_are_created_read_listed_and_deleted_before_and_after_the_ending(serve, rpc, receiver):
    served, hook = await serve(Asker, Echo, settings=settings()), await receiver()
    for name in ("asker", "echo"):
        client = rpc(served.url_of(name))
        task = await client.send("go")
        assert await listed(client, task) == []

        secrets = {"token": "t", "authentication": {"scheme": "Bearer", "credentials": "c"}}
        named = await create(client, task, f"{hook.url}?n=1", id="mine", **secrets)
        assert named == {
            "taskId": task["id"],
            "id": "mine",
            "url": f"{hook.url}?n=1",
            "authentication": {"scheme": "Bearer"},
        }
        assigned = await create(client, task, hook.url)
        assert await get(client, task, "mine") == named
        assert await get(client, task, assigned["id"]) == assigned
        assert await listed(client, task) == [named, assigned]

        for _ in range(2):
            await delete(client, task, "mine")
        assert await listed(client, task) == [assigned]
        assert (await refusal(get(client, task, "mine"))).code == -32001


async def test_configs_keep_their_order_over_a_new_run_and_the_ending(serve, rpc, receiver):
    served, hook = await serve(Relay, settings=settings()), await receiver()
    client = rpc(served.url)
    task = await client.send("a")
    made = [await create(client, task, hook.url, id=name) for name in "abcd"]
    await client.answer(task, "b")
    fresh = await serve(Relay, settings=settings(), task_queue=served.task_queue, start_worker=False)
    assert await listed(rpc(fresh.url), task) == made
    await client.answer(task, "stop")
    made += [await create(client, task, hook.url, id=name) for name in "efgh"]
    assert await listed(client, task) == made
    assert await get(client, task, task["id"]) == made[-1]


async def test_a_webhook_that_comes_after_the_ending_is_told_of_it_and_no_other_is_told_again(serve, rpc, receiver):
    served, early, late = await serve(Echo, settings=settings()), await receiver(), await receiver()
    client = rpc(served.url)
    task = await client.send("hi", configuration=early.on_send())
    await all_sent(served, task)
    await create(client, task, late.url)
    await all_sent(served, task)
    assert (early.gists, late.gists) == (["working", "hi", "completed"], ["completed"])


async def test_configs_are_read_and_taken_with_no_worker(serve, rpc, receiver):
    served = await serve(Echo, settings=settings(max_queued_wait=0.2), start_worker=False)
    client, first, second = rpc(served.url), await receiver(), await receiver()
    task = await client.send("hi", wait=False, configuration=first.on_send(id="first"))
    assert (await get(client, task, "first"))["url"] == first.url
    await create(client, task, second.url)
    async with served.worker():
        await all_sent(served, task)
    assert first.gists == second.gists == ["working", "hi", "completed"]


async def test_older_clients_set_and_get_a_config_without_an_id(serve, rpc, receiver):
    served, hook = await serve(Asker, settings=settings()), await receiver()
    client = rpc(served.url)
    task = await client.send("go")
    given = {"url": hook.url, "token": "t"}
    made = await client.call("tasks/pushNotificationConfig/set", taskId=task["id"], pushNotificationConfig=given)
    assert made["pushNotificationConfig"]["url"] == hook.url
    assert await client.call("tasks/pushNotificationConfig/get", id=task["id"]) == made
    assert await client.call("tasks/pushNotificationConfig/list", id=task["id"]) == [made]


async def test_a_bad_config_is_refused_by_its_field_and_starts_nothing(serve, rpc, receiver):
    served, hook = await serve(Echo, settings=settings()), await receiver()
    client = rpc(served.url)
    address = hook.url.removeprefix("http://")
    for fields, named in [
        ({"url": address}, "url: must be an absolute"),
        ({"url": f"ftp://{address}"}, "url: must be an absolute"),
        ({"url": "http://127.0.0.1:99999/"}, "url: must be an absolute"),
        ({"url": "http://[::1%é]/hook"}, "url: must be an absolute"),
        ({"url": "http:///hook"}, "url: must be an absolute"),
        ({"url": f"{hook.url}\r\nX-More: s3cret"}, "url: must be an absolute"),
        ({"url": f"http://me:s3cret@{address}"}, "url: must hold no user"),
        ({"url": hook.url + "x" * 2_000}, "url: the limit"),
        ({"id": "x" * 201}, "id: the limit"),
        ({"token": "s3cret\r\nX-More: 1"}, "token: must be printable"),
        ({"token": "s3cret" * 1_000}, "token: the limit"),
        ({"authentication": {"scheme": "Bearer", "credentials": "s3cret-é"}}, "credentials: must be printable"),
        ({"authentication": {"scheme": "Be arer", "credentials": "s3cret"}}, "authentication.scheme"),
    ]:
        error = await refusal(client.send("hi", configuration=hook.on_send(**fields)))
        assert (error.code, named in error.message, "s3cret" in error.message) == (-32602, True, False), error
    assert not (await served.client.count_workflows(f"TaskQueue = '{served.task_queue}'")).count


async def test_pasted_credentials_arrive_as_clean_ones_do(serve, rpc, receiver):
    served, hook = await serve(Echo, settings=settings()), await receiver()
    pasted = {"scheme": "bearer", "credentials": " Bearer c-1\n"}
    config = hook.on_send(url=f" {hook.url}/é?a=b\n", token="t-1\n", authentication=pasted)
    await rpc(served.url).send("hi", configuration=config)
    await hook.hears("completed")
    post = hook.taken[0]
    assert (post.headers["authorization"], post.headers["x-a2a-notification-token"]) == ("Bearer c-1", "t-1")
    assert post.target == "/hook/é?a=b"


async def test_a_task_takes_ten_webhooks(serve, rpc, receiver):
    served, hook = await serve(Asker, Echo, settings=settings({"events": "decisions"})), await receiver(503)
    for name in ("asker", "echo"):
        client = rpc(served.url_of(name))
        task = await client.send("go")
        made = await asyncio.gather(
            *(create(client, task, hook.url, id=f"w{n}") for n in range(11)), return_exceptions=True
        )
        [error] = [each for each in made if isinstance(each, Exception)]
        assert "at most 10" in error.message
        assert len(await listed(client, task)) == 10


async def test_without_a_secret_key_only_credentials_are_refused(serve, rpc, receiver):
    served, hook = await serve(Echo, settings=settings(secret_key=None)), await receiver()
    client = rpc(served.url)
    assert "secret_key" in (await refusal(client.send("hi", configuration=hook.on_send(token="t")))).message
    await client.send("hi", configuration=hook.on_send())
    await hook.hears("completed")


async def test_push_can_be_turned_off(serve, rpc, receiver):
    served, hook = await serve(Echo, settings=settings({"enabled": False})), await receiver()
    client = rpc(served.url)
    task = await client.send("hi")
    for call in (
        client.send("hi", configuration=hook.on_send()),
        create(client, task, hook.url),
        get(client, task, "a"),
        listed(client, task),
        delete(client, task, "a"),
    ):
        assert (await refusal(call)).code == -32003
    card = (await client.http.get(f"{served.url}/.well-known/agent-card.json")).json()
    assert not card["capabilities"].get("pushNotifications")


async def test_a_webhook_is_its_owners_alone_but_an_operator_can_remove_it(serve, rpc, receiver):
    served = await serve(Approval, settings=settings(callers=CALLERS))
    shop, rival, approver, ops = (rpc(served.url, f"{name}-key") for name in ("shop", "rival", "approver", "ops"))
    shops, approvers = await receiver(), await receiver()
    task = await shop.send("it", configuration=shops.on_send(id="mine"))
    for call in (
        create(rival, task, shops.url),
        get(rival, task, "mine"),
        listed(rival, task),
        delete(rival, task, "mine"),
    ):
        assert (await refusal(call)).code == -32001

    assert await listed(approver, task) == []
    await delete(approver, task, "mine")
    await create(approver, task, approvers.url, id="mine")
    assert [each["url"] for each in await listed(shop, task)] == [shops.url]

    first, second = await listed(ops, task)
    assert first["url"] == shops.url.removesuffix("/hook")
    await delete(ops, task, second["id"])
    assert (len(await listed(shop, task)), len(await listed(approver, task))) == (1, 0)


async def test_an_assignees_webhook_stops_when_the_question_moves_on(serve, rpc, receiver):
    served = await serve(Approval, settings=settings(callers=CALLERS))
    shop, approver, cfo = (rpc(served.url, f"{name}-key") for name in ("shop", "approver", "cfo"))
    approvers, cfos = await receiver(), await receiver()
    task = await shop.send("it")
    await create(approver, task, approvers.url)
    await approver.call("EscalateTask", id=task["id"])
    await create(cfo, task, cfos.url)
    await cfo.answer(task, "yes")
    await all_sent(served, task)
    assert [extension(post.event)["question"]["assignee"] for post in approvers.taken] == ["managers"]
    assert cfos.gists == ["working", "paid: True", "completed"]


async def test_a_webhook_follows_its_owners_key_and_roles(serve, rpc, receiver, caplog):
    served = await serve(Approval, settings=settings(callers=CALLERS), start_worker=False)
    now = {name: CALLERS[name] for name in ("approver", "cfo")} | {"ops": {"api_key": "ops-key"}}
    await serve(Approval, settings=settings({"retry_for": 0.1}, callers=now), task_queue=served.task_queue)
    shop, approver, ops = (rpc(served.url, f"{name}-key") for name in ("shop", "approver", "ops"))
    revoked, kept, demoted = await receiver(), await receiver(), await receiver()
    task = await shop.send("it", configuration=revoked.on_send())
    await create(approver, task, kept.url)
    await create(ops, task, demoted.url)
    await approver.answer(task, "yes")
    await all_sent(served, task)
    assert (revoked.tried, demoted.tried, kept.gists[-1]) == ([], [], "completed")
    assert "no longer among the callers" in caplog.text


async def test_a_change_after_the_ending_is_not_undone_by_a_slower_one(serve, rpc, receiver, monkeypatch, linger):
    linger(600)
    served, hook = await serve(Echo, settings=settings()), await receiver()
    client = rpc(served.url)
    task = await client.send("hi")
    start = outboxes._start

    async def overtaken(*arguments):
        monkeypatch.setattr(outboxes, "_start", start)
        await create(client, task, hook.url, id="fast")
        await hook.hears("completed")
        await eventually(lambda: idle(served, task))
        return await start(*arguments)

    monkeypatch.setattr(outboxes, "_start", overtaken)
    await create(client, task, hook.url, id="slow")
    assert {each["id"] for each in await listed(client, task)} == {"fast", "slow"}


async def test_only_an_operators_webhook_gets_the_text_of_a_failure(serve, rpc, receiver):
    served = await serve(Asker, settings=settings(callers=CALLERS))
    shop, ops = rpc(served.url, "shop-key"), rpc(served.url, "ops-key")
    owners, operators = await receiver(), await receiver()
    task = await shop.send("go", configuration=owners.on_send())
    await shop.call(
        "tasks/pushNotificationConfig/set", taskId=task["id"], pushNotificationConfig={"url": f"{owners.url}/old"}
    )
    await create(ops, task, operators.url)
    await shop.answer(task, "break")
    await all_sent(served, task)
    assert owners.gists.count("failed") == 2
    assert "db-7" not in str(owners.taken)
    assert "db-7" in extension(operators.taken[-1].event)["failure"]["text"]


async def test_a_dead_webhook_is_shown_as_one_after_the_task_has_ended(serve, rpc, receiver):
    served, gone, healthy = await serve(Asker, settings=settings()), await receiver(410), await receiver()
    client = rpc(served.url)
    task = await client.send("go")
    await create(client, task, gone.url, id="gone")
    await create(client, task, healthy.url, id="healthy")
    await client.answer(task, "red")
    await all_sent(served, task)
    engine = TemporalGateway(served.client, served.task_queue, settings())
    webhooks = await webhooks_of(engine, (await engine.read(task["id"])).follower.task)
    assert {each.name: each.gave_up for each in webhooks.values()} == {"gone": True, "healthy": False}
    assert len(gone.tried) == 1


async def test_the_teams_webhook_hears_of_questions_reminders_and_escalations(serve, rpc, receiver):
    chat = await receiver()
    push = {"team": {"url": chat.url, "bearer_token": "chat-token"}, "allow_hosts": []}
    served = await serve(Nagger, settings=settings(push, public_url="https://agents.example/"))
    client = rpc(served.url)
    task = await client.send("<!channel> Pay?")
    await eventually(lambda: any(post.body["event"] == "reminder" for post in chat.taken))
    await client.call("EscalateTask", id=task["id"], reason="Urgent")
    await client.answer(task, "yes")
    assert state(await client.answer(task, {"action": "fail"})) in ("failed", "completed")
    await all_sent(served, task)

    told = [post.body for post in chat.taken if post.body["event"] != "reminder"]
    assert [(each["event"], each["question"]["assignee"]) for each in told] == [
        ("question", "managers"),
        ("flag", "managers"),
        ("escalation", "finance"),
        ("escalation", "operators"),
    ]
    assert told[0]["text"] == f"A task of nagger waits for managers: https://agents.example/console/tasks/{task['id']}"
    assert told[0]["question"]["prompt"] == "<!channel> Pay?"
    assert told[1]["flagged"]["reason"] == "Urgent"
    assert told[3]["escalation"]["decisionId"] == "pay"
    assert "db-7" not in str(told)
    assert {post.headers["authorization"] for post in chat.taken} == {"Bearer chat-token"}
    assert await listed(client, task) == []


async def test_no_webhook_credential_is_in_a_history_a_visibility_record_a_reply_or_a_log(serve, rpc, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    hook, chat = await receiver(500), await receiver(500)
    push = {"retry_for": 0.3, "team": {"url": f"{chat.url}/s3cret-chat", "bearer_token": "s3cret-team"}}
    served = await serve(Asker, settings=settings(push, secret_key="s3cret-key-0123456789-0123456789-0123"))
    client = rpc(served.url)
    url = f"{hook.url}/s3cret-path?key=s3cret-query"
    secrets = {"token": "s3cret-token", "authentication": {"scheme": "Bearer", "credentials": "s3cret-credentials"}}

    task = await client.send("needle", configuration=hook.on_send(url=url, **secrets))
    replies = [task, await create(client, task, url, id="set", **secrets)]
    replies.append(await client.answer(task, "red", configuration=hook.on_send(url=url, id="answer", **secrets)))
    replies.append(await create(client, task, url, id="late", **secrets))
    await all_sent(served, task)
    replies += await listed(client, task)
    assert hook.tried[-1].headers["authorization"] == "Bearer s3cret-credentials"
    assert hook.tried[-1].target == "/hook/s3cret-path?key=s3cret-query"
    assert chat.tried

    stored = b""
    async for run in served.client.list_workflows(f"WorkflowId STARTS_WITH '{task['id']}'"):
        history = await served.client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        stored += run.raw_info.SerializeToString() + b"".join(event.SerializeToString() for event in history.events)
    assert b"needle" in stored
    assert b"it answered 500" in stored
    assert b"s3cret" not in stored
    assert "is given up" in caplog.text
    assert "s3cret" not in caplog.text + str([vars(record) for record in caplog.records])
    assert "s3cret" not in str(replies).replace(url, "")


async def test_a_worker_with_another_secret_key_says_so_and_sends_nothing(serve, rpc, receiver, caplog):
    served, hook = await serve(Echo, settings=settings(), start_worker=False), await receiver()
    await serve(Echo, settings=settings(secret_key="another-key-0123456789-0123456789"), task_queue=served.task_queue)
    await rpc(served.url).send("hi", configuration=hook.on_send(token="t"))
    await eventually(lambda: "secret_key must be the same" in caplog.text)
    assert not hook.tried
