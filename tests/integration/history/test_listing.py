import uuid

from tests.support.rpc import eventually, refusal, text


async def listed(client, total, **params):
    async def probe():
        page = await client.call("ListTasks", **params)
        return page if page["totalSize"] == total else None

    return await eventually(probe)


def ids(tasks):
    return [task["id"] for task in tasks]


async def test_tasks_are_listed_by_newest_status_in_pages_with_a_total(scripted):
    context = f'it\'s "{uuid.uuid4()}" OR 1=1'
    tasks = [await scripted.play(["ask", "Well?"], contextId=context) for _ in range(5)]
    await scripted.play(["ask", "Elsewhere?"])
    await scripted.answer(tasks[0], "yes")
    await scripted.workflow(tasks[2]).terminate()
    await scripted.cancel(tasks[1])
    for status, wanted in {"COMPLETED": [0], "FAILED": [2], "CANCELED": [1], "INPUT_REQUIRED": [4, 3]}.items():
        page = await listed(scripted, len(wanted), contextId=context, status=f"TASK_STATE_{status}")
        assert ids(page["tasks"]) == ids(tasks[n] for n in wanted)

    seen, token = [], ""
    for size in (2, 2, 1):
        page = await scripted.call("ListTasks", contextId=context, pageSize=2, pageToken=token)
        assert (len(page["tasks"]), page["pageSize"], page["totalSize"]) == (size, 2, 5)
        seen, token = seen + page["tasks"], page["nextPageToken"]
    assert (ids(seen), token) == (ids(tasks[n] for n in (1, 2, 0, 4, 3)), "")
    assert not any("artifacts" in task for task in seen)

    since = {"statusTimestampAfter": seen[2]["status"]["timestamp"], "includeArtifacts": True}
    page = await listed(scripted, 3, contextId=context, **since)
    assert (ids(page["tasks"]), text(page["tasks"][2])) == (ids(seen[:3]), "yes")


async def test_an_old_task_that_just_changed_leads_a_long_list(scripted):
    context = str(uuid.uuid4())
    oldest = await scripted.play(["ask", "Well?"], contextId=context)
    later = [await scripted.play(contextId=context) for _ in range(32)]
    await scripted.answer(oldest, "yes")
    page = await listed(scripted, 33, contextId=context, status="TASK_STATE_COMPLETED", pageSize=2)
    assert ids(page["tasks"]) == ids([oldest, later[-1]])


async def test_a_bad_filter_is_named(scripted):
    for name, value in {"status": "DONE", "pageSize": 101, "pageToken": "x", "statusTimestampAfter": "today"}.items():
        error = await refusal(scripted.call("ListTasks", **{name: value}))
        assert (error.code, name in error.message) == (-32602, True)
