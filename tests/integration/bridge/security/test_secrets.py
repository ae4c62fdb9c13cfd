import base64
import hashlib
import logging

from temporalio.client import Client

from a2a_temporal import Settings, testing
from tests.support.agents.people import SignIn
from tests.support.rpc import eventually, refusal, said, state, text


def forms(secret):
    """As it is, as a plain digest, and in base64 at each of the three alignments."""
    raw = secret.encode()
    encoded = [base64.b64encode(raw[shift:][: (len(raw) - shift) // 3 * 3]) for shift in range(3)]
    return [raw, hashlib.sha256(raw).hexdigest()[:20].encode(), *encoded]


async def test_no_key_token_or_credential_reaches_temporal_or_the_logs(tmp_path, rpc, issuer, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    hook, posts = receiver
    token, expired = issuer.token(sub="approver-ada", roles=["managers"]), issuer.token(exp=1)
    secrets = {
        name: f"{name}-3f9c1b7e5a2d8046-0123456789abcdef"
        for name in ("api-key", "wrong-key", "sealing-key", "pasted", "hook-token", "hook-password", "hook-path")
    } | {"token": token.rpartition(".")[2], "expired": expired.rpartition(".")[2]}
    settings = Settings(
        secret_key=secrets["sealing-key"],
        callers={"owner-shop": {"api_key": secrets["api-key"]}},
        oidc=issuer.settings(),
        push={"allow_hosts": ["127.0.0.1"]},
    )
    config = {
        "url": f"{hook}/{secrets['hook-path']}",
        "token": secrets["hook-token"],
        "authentication": {"scheme": "Bearer", "credentials": secrets["hook-password"]},
    }
    async with (
        testing.TemporalServer(data_dir=tmp_path) as server,
        testing.serve(server.address, SignIn, settings=settings) as served,
    ):
        owner = rpc(served.url, secrets["api-key"])
        task = await owner.send(
            "a plain remark", contextId="my-context", configuration={"taskPushNotificationConfig": config}
        )
        assert (state(task), said(task)) == ("auth-required", "Sign in at the bank.")
        await owner.call("CreateTaskPushNotificationConfig", taskId=task["id"], id="second", **config)
        pasted = [{"text": secrets["pasted"]}, {"data": {"password": secrets["pasted"]}}]
        reply = {"message": {"messageId": "m1", "role": "ROLE_USER", "taskId": task["id"], "parts": pasted}}
        reply["message"]["metadata"] = reply["metadata"] = {"password": secrets["pasted"]}
        replies = [await owner.call("SendMessage", **reply) for _ in range(2)]
        replies += [await refusal(rpc(served.url, wrong).get(task)) for wrong in (secrets["wrong-key"], expired)]
        replies.append(await rpc(served.url, token).answer(task, "yes"))
        assert text(replies[-1]) == "signed in by owner-shop, yes"
        await eventually(lambda: any(secrets["hook-password"] in post.get("authorization", "") for post in posts))

        client = await Client.connect(server.address)

        async def all_closed():
            found = [each async for each in client.list_workflows()]
            return len(found) > 1 and all(each.close_time for each in found) and found

        executions = await eventually(all_closed)
        visibility = b"".join(each.raw_info.SerializeToString() for each in executions)
        histories = b""
        for each in executions:
            history = await client.get_workflow_handle(each.id, run_id=each.run_id).fetch_history()
            histories += b"".join(event.SerializeToString() for event in history.events)
    places = {
        "histories": histories,
        "visibility": visibility,
        "database": b"".join(path.read_bytes() for path in tmp_path.iterdir()),
        "logs": caplog.text.encode(),
        "replies": repr(replies).encode(),
    }
    # The search can find things: what is no secret is where it belongs.
    assert all(b"a plain remark" in places[place] for place in ("histories", "database", "replies"))
    assert all(task["id"].encode() in places[place] for place in ("visibility", "logs"))
    leaks = [
        (name, place)
        for name, secret in secrets.items()
        for place, content in places.items()
        if any(form in content for form in forms(secret))
    ]
    assert leaks == []
    assert [word for word in (b"owner-shop", b"approver-ada", b"managers", b"my-context") if word in visibility] == []
