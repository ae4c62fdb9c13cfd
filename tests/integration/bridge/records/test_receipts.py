import re

import pytest
import rfc8785

from a2a_temporal.testing import ScriptedRemote
from tests.support.agents.records import Clerk
from tests.support.fixtures.records import cli, office, plan, sha256
from tests.support.rpc import extension, state, text


def entry(key, kind, body):
    return {"artifactId": key, "mediaType": kind, "size": len(body), "sha256": sha256(body), "producer": "clerk"}


async def test_the_digest_of_a_text_is_the_sha256_of_its_utf8(served, rpc):
    said = "Blåbær 🫐\r\n"
    receipt = extension(await rpc(served.url_of("echo"), "sam-key").send(said))["receipt"]
    assert receipt == {
        "inputDigest": sha256(said),
        "artifacts": [entry("result", "text/plain", said.encode()) | {"producer": "echo"}],
        "parents": [],
        "delegations": [],
        "sideEffects": [],
    }


async def test_the_manifest_describes_every_kind_of_artifact_and_the_agent_adds_its_own_account(served, clerk):
    asked = plan(
        ["write", "# A", {"artifact_id": "streamed", "media_type": "text/markdown; charset=utf-8"}],
        ["write", "é", {"artifact_id": "streamed", "append": True}],
        ["write", {"b": [1.0, None], "a": "é"}, {"artifact_id": "data"}],
        ["file", "JVBE", {"artifact_id": "file", "media_type": "application/pdf"}],
        ["file", "Rg==", {"artifact_id": "file", "append": True}],
        ["part", {"url": "https://files.test/a.pdf", "media_type": "application/pdf"}, {"artifact_id": "link"}],
        ["write", "old", {"artifact_id": "replaced"}],
        ["write", "new", {"artifact_id": "replaced"}],
        ["attest", {"summary": "Draft", "checks_made": ["sums"], "checks_not_made": ["tax"]}],
        ["attest", {"summary": "Done", "verification": "partial", "next_action": "File it"}],
    )
    task = await clerk().send(asked, referenceTaskIds=["earlier"])
    assert extension(task)["receipt"] == {
        "inputDigest": sha256(rfc8785.dumps(asked)),
        "artifacts": [
            entry("streamed", "text/markdown", "# Aé".encode()),
            entry("data", "application/json", '{"a":"é","b":[1,null]}'.encode()),
            entry("file", "application/pdf", b"%PDF"),
            entry("link", "text/uri-list", b"https://files.test/a.pdf"),
            entry("replaced", "text/plain", b"new"),
        ],
        "parents": ["earlier"],
        "delegations": [],
        "sideEffects": [],
        "summary": "Done",
        "checksMade": ["sums"],
        "checksNotMade": ["tax"],
        "verification": "partial",
        "nextAction": "File it",
    }
    shown = (await cli(served, "sam", "show", task["id"])).out
    assert re.search(r"Verification +partial", shown) and sha256("new") in shown


@pytest.mark.parametrize(
    ("how", "ending"), [("fail", "failed"), ("reject", "rejected"), ("cancel", "canceled"), ("terminate", "failed")]
)
async def test_a_task_that_ends_badly_keeps_its_partial_artifacts_and_names_the_effects_begun(
    served, clerk, how, ending
):
    sam, last = clerk(), how if how in ("fail", "reject") else "hang"
    steps = plan(["effect", "reserve"], ["write", "half", {"artifact_id": "draft"}], [last], ["effect", "charge"])
    task = await sam.send(steps, wait=False)
    running = await sam.until(task, text)
    if last == "hang":
        assert "receipt" not in extension(running)
        await (sam.cancel(task) if how == "cancel" else served.client.get_workflow_handle(task["id"]).terminate())
    ended = await sam.until(task, ending)
    assert text(ended) == "half"
    assert extension(ended)["receipt"]["artifacts"] == [entry("draft", "text/plain", b"half")]
    assert extension(ended)["receipt"]["sideEffects"] == ["reserve"]


async def test_a_receipt_names_the_delegated_results_that_were_used_and_no_others(serve, rpc, stack):
    good, bad = [await stack.enter_async_context(ScriptedRemote("low risk")) for _ in range(2)]
    bad.fault("send", error=-32602)
    served = await serve(Clerk, settings=office(), remotes={"fraud": good.url, "bank": bad.url})
    task = await rpc(served.url, "sam-key").send(plan(["call", "fraud", "check"], ["call", "bank", "pay"]))
    receipt = extension(task)["receipt"]
    assert state(task) == "failed"
    assert receipt["delegations"] == [{"remote": "fraud", "taskId": good.tasks[0].id, "sha256": sha256("low risk")}]
    assert receipt["sideEffects"] == ["delegation:fraud", "delegation:bank"]
