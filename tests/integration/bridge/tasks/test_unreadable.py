"""One task that cannot be read spoils only itself."""

import dataclasses
import html
import re
import shutil

import pytest
from temporalio.converter import DataConverter

from a2a_temporal.contracts.names import OUTBOX_MEMO
from tests.support.agents.desk import Desk
from tests.support.codecs import KeyRing
from tests.support.fixtures.cli import run  # noqa: F401
from tests.support.fixtures.webhooks import head_start, receiver  # noqa: F401
from tests.support.metrics import Scrape
from tests.support.receivers import all_sent, outbox, settings
from tests.support.rpc import eventually, extension, refusal, said, state, text
from tests.support.staff import clients, key_of, staffed

LARGE = "x" * 6_000


@pytest.fixture
def faults():
    return {}


@pytest.fixture
def converter(faults):
    return dataclasses.replace(DataConverter.default, payload_codec=KeyRing(faults))


async def listed(client, count, **filters):
    async def probe():
        tasks = (await client.call("ListTasks", **filters))["tasks"]
        return {task["id"]: task for task in tasks} if len(tasks) == count else None

    return await eventually(probe)


async def page(client, path):
    reply = await client.http.get(f"{client.url}/console{path}")
    return reply.status_code, html.unescape(reply.text)


@pytest.mark.parametrize(
    ("damage", "kind", "detail"),
    [("deleted", "missing-blob", "is not in"), ("corrupt", "undecodable", "damaged"), ("key", "undecodable", "key-7")],
)
async def test_it_shows_with_its_cause_to_those_who_may_see_it_and_reads_again_once_mended(
    serve, rpc, tmp_path, faults, converter, damage, kind, detail
):
    office = staffed(blob_store={"folder": tmp_path / "blobs", "threshold": 4_000})
    first = await serve(Desk, settings=office)
    owner = rpc(first.url, key_of("owner"))
    good = await owner.send("small")
    bad = await owner.send(LARGE, referenceTaskIds=[good["id"]])
    shutil.copytree(tmp_path / "blobs", tmp_path / "backup")
    for blob in (tmp_path / "blobs").glob(f"*/{bad['id']}/*"):
        if damage == "deleted":
            blob.unlink()
        elif damage == "corrupt":
            blob.write_bytes(b"rot")
    if damage == "key":
        faults[bad["id"]] = KeyError("key-7")
    served = await serve(
        Desk, settings=office, data_converter=converter, task_queue=first.task_queue, start_worker=False
    )
    staff = clients(rpc, served.url)

    for name, filters in {"owner": {}, "operator": {}, "manager": {"waitingForMe": True}}.items():
        client, full = staff[name], name == "operator"
        rows = await listed(client, 2, status="TASK_STATE_INPUT_REQUIRED", **filters)
        cause = extension(rows[bad["id"]])["unreadable"]
        assert (cause["kind"], detail in cause.get("detail", "")) == (kind, full)
        assert cause["reason"] in said(rows[bad["id"]])
        assert said(rows[good["id"]]) == "Go on?"
        error = await refusal(client.get(bad))
        assert error.code == -32004
        assert error.message == f"The task cannot be read. {cause['reason']} {cause.get('detail', '')}".strip()
        status, shown = await page(client, f"/tasks/{bad['id']}")
        assert (status, cause["reason"] in shown, "<pre>" in shown, "Terminate task" in shown) == (
            200,
            True,
            full,
            full,
        )
    for name in ("stranger", "treasurer", "foreigner"):
        assert (await refusal(staff[name].get(bad))).code == -32001
        assert (await refusal(staff[name].cancel(bad, force=True))).code == -32001
        assert (await page(staff[name], f"/tasks/{bad['id']}"))[0] == 404
        assert bad["id"] not in str(await staff[name].call("ListTasks"))
    manager = staff["manager"]
    for path in ("", "/tasks", f"/tasks/{good['id']}"):
        _, shown = await page(manager, path)
        assert all(each in shown for each in (good["id"], bad["id"], "Unreadable", cause["reason"]))
    report = (await manager.http.get(f"{served.url}/records/report")).json()["report"]
    assert (report["tasks"], report["unreadable"]) == (
        1,
        [{"id": bad["id"], "agent": "desk", "reason": cause["reason"]}],
    )
    assert Scrape((await manager.http.get(f"{served.url}/metrics")).text)("a2a_unreadable_reads_total", kind=kind)
    assert (await refusal(manager.answer(bad, "yes"))).code == -32004

    faults.clear()
    shutil.copytree(tmp_path / "backup", tmp_path / "blobs", dirs_exist_ok=True)
    assert text(await manager.answer(bad, "yes")) == "yes"


async def test_an_operator_forces_its_cancel_by_api_command_and_console(serve, rpc, run, faults, converter):  # noqa: F811
    office = staffed()
    first = await serve(Desk, settings=office)
    by_api, by_command, by_console = tasks = [await rpc(first.url, key_of("owner")).send("hi") for _ in range(3)]
    faults.update({task["id"]: KeyError("key-7") for task in tasks})
    served = await serve(
        Desk, settings=office, data_converter=converter, task_queue=first.task_queue, start_worker=False
    )
    staff = clients(rpc, served.url)
    operator, options = staff["operator"], ("--url", served.url, "--key", key_of("operator"))
    await listed(operator, 3, status="TASK_STATE_INPUT_REQUIRED")
    assert (await run("tasks", *options)).out.count("input-required (unreadable)") == 3
    assert (await run("report", *options)).err.count("cannot be read") == 3

    assert (await refusal(staff["owner"].cancel(by_api, force=True))).status == 403
    assert state(await operator.cancel(by_api, force=True)) == "failed"
    assert (await refusal(operator.cancel(by_api, force=True))).code == -32002
    assert (await run("cancel", by_command["id"], "--force", *options)).out == "Terminated. The task is failed.\n"
    _, shown = await page(operator, f"/tasks/{by_console['id']}")
    form = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', shown))
    address = f"{served.url}/console/tasks/{by_console['id']}/cancel"
    assert "The task was terminated." in (await operator.http.post(address, data=form, follow_redirects=True)).text
    faults.clear()
    assert [extension(await operator.get(task))["failure"]["kind"] for task in tasks] == ["terminated"] * 3


async def test_a_message_that_may_be_its_answer_starts_no_task_and_an_outage_is_a_503(serve, rpc, faults, converter):
    office = staffed()
    first = await serve(Desk, settings=office)
    task = await rpc(first.url, key_of("owner")).send("mine")
    served = await serve(
        Desk, settings=office, data_converter=converter, task_queue=first.task_queue, start_worker=False
    )
    owner = rpc(served.url, key_of("owner"))
    faults[task["id"]] = KeyError("key-7")
    await listed(owner, 1, waitingForMe=True)
    for way in ({"contextId": task["contextId"]}, {"referenceTaskIds": [task["id"]]}):
        assert "cannot be read" in (await refusal(owner.send("yes", **way))).message

    faults[task["id"]] = ConnectionRefusedError("kms.internal")
    for call in (owner.get(task), owner.call("ListTasks")):
        error = await refusal(call)
        assert (error.status, "key service" in error.message, "kms.internal" in error.message) == (503, True, False)
    faults.clear()
    assert (await owner.send("yes", contextId=task["contextId"]))["id"] == task["id"]


@pytest.mark.parametrize("mended", [True, False])
async def test_its_webhooks_wait_for_it_and_are_given_up_in_the_end(serve, rpc, receiver, faults, converter, mended):  # noqa: F811
    values = settings({"retry_for": 600 if mended else 0.01})
    served = await serve(Desk, settings=values, data_converter=converter, start_worker=False)
    client, hook = rpc(served.url), await receiver()
    async with served.worker():
        task = await client.send("mine", configuration=hook.on_send())
        await hook.hears("input-required")

        async def recorded():
            return not (await outbox(served, task).describe()).raw_description.pending_activities

        await eventually(recorded)
    await served.client.get_workflow_handle(task["id"]).terminate()
    faults[task["id"]] = KeyError("key-7")
    await serve(Desk, settings=values, data_converter=converter, task_queue=served.task_queue)

    async def surveyed():
        return b"cannot be read" in b"".join(
            event.SerializeToString() for event in (await outbox(served, task).fetch_history()).events
        )

    await eventually(surveyed)
    if mended:
        faults.clear()
    await all_sent(served, task)
    faults.clear()
    assert hook.gists == ["working", "input-required", *["failed"] * mended]
    lanes = (await (await outbox(served, task).describe()).memo_value(OUTBOX_MEMO))["lanes"]
    assert [lane["gaveUp"] for lane in lanes.values()] == [not mended]
