import importlib
import re
import shlex

from a2a_temporal import Settings
from tests.support.agents.cli import Script
from tests.support.paths import ROOT
from tests.support.rpc import eventually, extension, state, text
from tests.support.staff import clients, staffed

DOCS = ROOT / "docs"


async def listed(cli, count, *options, by="owner"):
    """The ids, once the listing has caught up."""

    async def probe():
        found = (await cli("tasks", "--json", *options, by=by)).json
        return len(found) == count and [task["id"] for task in found]

    return await eventually(probe)


async def test_tasks_lists_every_agents_latest_first_and_filters(cli):
    assert (await cli("tasks", "--json")).json == []
    done = (await cli("send", "parrot", "hi", "--context", "c1")).task
    mine = (await cli("send", "script", "survey", "--depends-on", done)).task
    theirs = (await cli("send", "script", "approve")).task
    assert await listed(cli, 3) == [theirs, mine, done]
    assert await listed(cli, 1, "--waiting") == [mine]
    assert await listed(cli, 1, "--waiting", by="manager") == [theirs]
    assert await listed(cli, 2, "--state", "INPUT_REQUIRED") == [theirs, mine]
    assert await listed(cli, 1, "--context", "c1") == await listed(cli, 1, "-a", "parrot") == [done]
    assert await listed(cli, 1, "--depends-on", done) == [mine]
    ran = await cli("tasks", "-n", 1)
    header, row = ran.out.splitlines()
    assert header.split() == ["TASK", "AGENT", "STATE", "UPDATED", "MESSAGE"]
    assert re.fullmatch(rf"{theirs} +script +input-required \(for managers\) +[\d-]+ [\d:]+ +Pay it\?", row)
    assert "--limit" in ran.err
    assert "input-required" in (await cli("tasks", "--state", "waiting")).complaint
    assert f"builds on parrot {done} (completed)" in (await cli("show", mine)).out


async def test_an_approval_from_asking_through_escalation_to_the_result(cli):
    task = (await cli("send", "script", "approve")).task
    assert re.search(r"Question q1 +Pay it\? \(yes/no\)", (await cli("show", task, by="manager")).out)
    for by, words, said in (
        ("owner", ["yes"], "other than its owner"),
        ("stranger", ["yes"], "not found"),
        ("manager", ["maybe"], "say yes"),
        ("manager", ["yes", "--question", "q2"], "q2 is not open"),
    ):
        ran = await cli("answer", task, *words, by=by)
        assert (ran.status, said in ran.err) == (1, True), ran
    assert (await cli("answer", task, by="manager", stdin="yes\n")).status == 2
    assert (await cli("escalate", task, "--reason", "hurry")).out == "Flagged.\n"
    assert (
        await cli("escalate", task, "--reason", "big", by="manager")
    ).out == "Flagged. The question moved to finance.\n"
    assert re.search(r"Flagged +by manager: big", (await cli("show", task)).out)
    assert (await cli("answer", task, "y", by="treasurer")).out.startswith("Answered.")
    assert (await cli("show", task, "--follow")).out == "True by treasurer\n"
    again = await cli("answer", task, "y", "--json", by="treasurer")
    assert (again.status, again.json["error"]["code"]) == (1, -32004)


async def test_answer_can_wait_for_the_next_question_or_the_ending(cli):
    task = (await cli("send", "script", "survey")).task
    ran = await cli("answer", task, "red", "--wait")
    assert (ran.status, ran.err.count("Which colour?"), ran.err.count("How many?")) == (3, 1, 1)
    ran = await cli("answer", task, "--data", "3", "--wait", "--json")
    assert (ran.status, text(ran.json)) == (0, "3 red")


async def test_an_operator_sees_the_error_and_decides(cli):
    task = (await cli("send", "script", "decide")).task
    assert "db-7" not in (await cli("show", task)).out
    assert "db-7" in (await cli("show", task, by="operator")).out
    assert "Only an operator" in (await cli("answer", task, "retry")).err
    ran = await cli("answer", task, "-d", '{"action": "result", "result": 42}', "--wait", by="operator")
    assert ran.out == "result 42\n"


async def test_only_an_operator_can_force_a_stalled_task_to_end(cli):
    task = (await cli("send", "script", "stall")).task
    assert "cancel requested" in (await cli("cancel", task)).out
    assert (await cli("cancel", task, "--force")).status == 1
    ended = (await cli("cancel", task, "--force", "--reason", "stuck", "--json", by="operator")).json
    assert (state(ended), extension(ended)["failure"]["kind"]) == ("failed", "terminated")
    assert (await cli("cancel", task, "--json")).json["error"]["code"] == -32002


async def test_with_no_worker_the_commands_say_that_the_request_is_kept(serve, run, rpc):
    served = await serve(Script, settings=staffed(max_queued_wait=0.1), start_worker=False)
    people = clients(rpc, served.url)
    async with served.worker():
        task = await people["owner"].send("approve")
    for words in (["answer", task["id"], "yes"], ["escalate", task["id"]]):
        ran = await run(*words, "--url", served.url, "--key", "key-of-the-manager")
        assert (ran.status, "It is kept" in ran.out + ran.err, "Answered" in ran.out) == (0, True, False)
    async with served.worker():
        assert text(await people["owner"].until(task, "completed")) == "True by manager"


async def test_control_characters_in_a_task_never_reach_the_terminal(cli):
    nasty = "a\x1b[2J\x1b]0;title\x07\x9b1m\rb\x08\x7f\u202ec\nforged row"
    sent = await cli("send", "script", f"ask {nasty}", "--context", nasty)
    await listed(cli, 1, "--waiting")
    await cli("escalate", sent.task, "--reason", nasty)
    table, exact = await cli("tasks"), await cli("show", sent.task, "--json")
    runs = [sent, table, await cli("show", sent.task), await cli("answer", sent.task, nasty, "--wait")]
    runs += [await cli("send", "script", f"{ending} {nasty}") for ending in ("fail", "reject")]
    for ran in (*runs, exact):
        assert (ran.out + ran.err).replace("\n", "").isprintable(), ran
    assert all(r"a\x1b[2J" in ran.out + ran.err for ran in runs)
    assert len(table.out.splitlines()) == 2
    assert text(exact.json) == nasty


async def test_the_example_in_the_docs_runs_as_shown(serve, run, tmp_path, monkeypatch):
    source = re.search(r"```python\n(.*?)```", (DOCS / "approvals.md").read_text(), re.DOTALL)[1]
    (tmp_path / "documented_refunds.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    callers = {"shop": {"api_key": "shop-key"}, "dana": {"api_key": "dana-key", "roles": ["managers"]}}
    served = await serve(importlib.import_module("documented_refunds").Refunds, settings=Settings(callers=callers))
    session = re.search(r"```console\n(.*?)```", (DOCS / "client.md").read_text(), re.DOTALL)[1]
    task = None
    for step in session.split("$ a2a-temporal ")[1:]:
        command, *shown = step.splitlines()
        ran = await run(*shlex.split(command.replace("TASK", str(task))), A2A_TEMPORAL_URL=served.url)
        task = task or ran.task
        assert set(shown) <= set((ran.out + ran.err).replace(task, "TASK").splitlines())
    assert task
