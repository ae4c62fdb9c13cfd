import base64
import json
import re
import socket

from a2a_temporal import Settings
from tests.support.agents.cli import Parrot, Script
from tests.support.rpc import data, state, text
from tests.support.staff import key_of

PARCEL = {"city": "Zürich", "weight": 9007199254740993, "speed": "slow", "label": None}


async def test_the_result_alone_goes_to_standard_output(cli):
    ran = await cli("send", "parrot", "héllo [bold]there[/bold]\u2028:smile:")
    assert (ran.status, ran.out) == (0, "héllo [bold]there[/bold]\\u2028:smile:\n")
    assert ran.err.splitlines()[-3:] == ["submitted", "working", "completed"]
    assert (await cli("send", "-", "-a", "parrot", stdin="\ufeffpiped\r\n")).out == "piped\n"
    assert (await cli("send", "greeter", "Ada")).out == "Hello, Ada\n"
    assert (await cli("send", "greeter", "Ada", "--json")).json["parts"] == [{"text": "Hello, Ada"}]


async def test_data_comes_from_the_line_a_file_or_a_pipe(cli, tmp_path):
    source = json.dumps(PARCEL, ensure_ascii=False)
    assert (await cli("send", "shipping", "--data", source)).json == PARCEL
    assert (await cli("send", "shipping", source)).json == PARCEL
    assert data((await cli("send", "shipping", "-d", "-", "--json", stdin=source)).json) == PARCEL
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "parcel.json").write_text(source, encoding)
        assert (await cli("send", "shipping", "-d", f"@{tmp_path}/parcel.json")).json == PARCEL


async def test_files_keep_their_names_types_and_bytes(cli, tmp_path):
    (tmp_path / "scan 1.pdf").write_bytes(b"%PDF\x00\xff")
    (tmp_path / "logs.txt.gz").write_bytes(b"\x1f\x8b")
    files = ("-f", tmp_path / "scan 1.pdf", "-f", tmp_path / "logs.txt.gz")
    ran = await cli("send", "files", *files)
    assert ran.out == "[scan 1.pdf, application/pdf, 6 bytes]\n[logs.txt.gz, application/octet-stream, 2 bytes]\n"
    part = (await cli("show", ran.task, "--json")).json["artifacts"][0]["parts"][0]
    assert base64.b64decode(part["raw"]) == b"%PDF\x00\xff"


async def test_the_exit_status_tells_the_outcome(cli):
    for words, status, said in (
        ("survey", 3, "a2a-temporal answer"),
        ("signin", 3, "auth-required: Sign in at the bank."),
        ("fail No stock", 4, "failed: No stock"),
        ("reject Too dear", 5, "rejected: Too dear"),
        ("stall hush", 7, "fixed worker"),
    ):
        ran = await cli("send", "script", words)
        assert (ran.status, ran.out, said in ran.err) == (status, "", True), ran
        assert (await cli("send", "script", words, "--json")).status == status
    task = (await cli("send", "script", "survey", "--no-wait")).out.strip()
    assert (await cli("cancel", task)).out == "Canceled.\n"
    assert (await cli("show", task, "--follow")).status == 6


async def test_questions_are_asked_until_the_answer_fits(cli):
    ran = await cli("send", "script", "survey", "--ask", stdin="\nred\nseveral\n3\n")
    assert (ran.status, ran.out) == (0, "3 red\n")
    assert ran.err.count("How many?") == 1
    assert ran.err.count("Answer (a whole number):") == 2
    assert "Invalid answer" in ran.err
    assert (await cli("send", "script", "signin", "--ask", stdin="\n")).out == "signed in\n"


async def test_a_model_is_asked_for_field_by_field(cli):
    ran = await cli("send", "script", "form", "--ask", stdin="12\nOslo\n42\n\n")
    assert ran.out == "Parcel(weight=12, city='Oslo', speed='slow', label='42')\n"
    assert "speed (slow/fast, optional):" in ran.err


async def test_piped_input_answers_nothing_unless_asked_to(cli):
    assert (await cli("send", "script", "survey", stdin="red\n3\n")).status == 3
    assert (await cli("send", "script", "approve", "--ask", stdin="yes\n")).status == 3
    ran = await cli("send", "script", "survey", "--ask", stdin="red\n")
    assert (ran.status, "--question q2" in ran.err) == (3, True)


async def test_a_message_id_makes_a_send_safe_to_repeat(cli):
    first, second = [await cli("send", "script", "survey", "--message-id", "order-7") for _ in range(2)]
    assert first.task == second.task
    for answer in ("red", "3"):
        await cli("answer", first.task, answer, "--wait")
    again = await cli("send", "script", "survey", "--message-id", "order-7", "--ask", stdin="blue\n")
    assert (again.status, again.out, "Answer" in again.err) == (0, "3 red\n", False)


async def test_a_running_task_can_be_sent_a_message(cli):
    task = (await cli("send", "script", "listen", "--no-wait", "--json")).json
    assert (await cli("send", "--task", task["id"], "more")).out == "more\n"


async def test_the_agent_is_worked_out_where_it_can_be(serve, run):
    lone = await serve(Parrot)
    assert (await run("send", "parrot", "--url", lone.url.removeprefix("http://"))).out == "parrot\n"
    several = await serve(Script, Parrot, settings=Settings(default_agent="parrot"))
    assert (await run("send", "survey", "--url", f"{several.url}/")).out == "survey\n"
    asked = await run("send", "approve", "--url", several.url_of("script"), "--ask", "--json", stdin="y\n")
    assert (state(asked.json), text(asked.json)) == ("completed", "True by anonymous")


async def test_a_mistake_is_named_with_what_to_do(cli, served, tmp_path):
    for arguments, status, said in (
        (["hello"], 2, "choose one of parrot, greeter"),
        (["parot", "hello"], 2, "parrot, greeter"),
        (["hello", "-a", "parot"], 1, "no agent 'parot'. It has: parrot"),
        (["-a", "parrot"], 2, "give TEXT, --data or --file"),
        (["shipping", "-d", "{city: 1}"], 2, "not JSON"),
        (["shipping", "-d", '{"weight": NaN}'], 2, "not JSON"),
        (["shipping", "-d", f"@{tmp_path}/none"], 2, "cannot read"),
        (["shipping", "-d", '{"city": "Oslo"}'], 1, "weight: Field required"),
        (["parrot", "hi", "--key", "wrong"], 1, "not valid"),
        (["parrot", "hi", "--key", "clé"], 2, "ASCII"),
        (["parrot", "hi", "--url", "ftp://127.0.0.1"], 2, "give an address"),
        (["parrot", "hi", "--url", "127.0.0.1:http"], 2, "give an address"),
        (["parrot", "hi", "--url", f"{served.url}/healthz"], 1, "does not answer like a bridge"),
    ):
        ran = await cli("send", *arguments)
        assert (ran.status, ran.out, said in ran.complaint) == (status, "", True), ran


async def test_a_key_is_asked_for_and_taken_under_any_of_its_names(run, served):
    words = ("send", "parrot", "hi", "--url", served.url)
    refused = await run(*words, "--json")
    assert (refused.status, "A2A_TEMPORAL_KEY" in refused.json["error"]["message"]) == (1, True)
    assert (await run(*words, "--token", f"Bearer {key_of('owner')}\n")).status == 0
    assert (await run(*words, A2A_TEMPORAL_TOKEN=key_of("owner"))).status == 0


async def test_no_bridge_is_said_plainly(run):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        ran = await run("tasks", "--url", f"127.0.0.1:{unlistening.getsockname()[1]}")
    assert ran.status == 1
    assert re.fullmatch(r"Error: No bridge answers at .* give --url\.\n", ran.err)
