"""`dev`, as a newcomer meets it."""

import asyncio
import json
import re
import signal
import socket

import httpx
import pytest

from tests.support.rpc import data, eventually, said, state

FREE_PORTS = ("--port", 0, "--temporal-port", 0, "--ui-port", 0)


async def started(processes):
    dev = await processes.start("dev", *FREE_PORTS)
    dev.url = (await dev.says(r"Listening on (http\S+)"))[1]
    return dev


def ports(dev):
    return {int(port) for port in re.findall(r"127\.0\.0\.1:(\d+)", dev.output.partition("Try:")[0])}


def free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


@pytest.mark.needs("curl")
async def test_the_pasted_claim_survives_a_killed_dev_and_ctrl_c_stops_everything(processes, rpc, tmp_path):
    dev = await started(processes)
    pasted = re.search(r"^  (curl .*)$", dev.output, re.MULTILINE)[1]
    curl = await asyncio.create_subprocess_shell(f"{pasted} --silent --noproxy '*'", stdout=asyncio.subprocess.PIPE)
    task = json.loads((await curl.communicate())[0])["result"]["task"]
    task = await rpc(dev.url).until(task, "input-required")
    assert said(task) == "Pay 120.50 to Sam for Train to Lyon?"
    async with httpx.AsyncClient(trust_env=False) as http:
        assert (await http.get(re.search(r"Temporal UI +(\S+)", dev.output)[1])).status_code == 200

    rival = await processes.start("dev", *FREE_PORTS)
    assert await rival.wait() == 1
    assert "Another `dev` is using" in rival.output

    key = (tmp_path / ".a2a-temporal" / "secret_key").read_text()
    await dev.kill()
    await eventually(lambda: all(map(free, ports(dev))))
    dev = await started(processes)
    client = rpc(dev.url)
    assert state(await client.get(task)) == "input-required"
    task = await client.until(await client.answer(task, "yes"), "completed")
    assert data(task)["amount"] == "120.50"
    assert len((tmp_path / ".a2a-temporal" / "ledger.jsonl").read_text().splitlines()) == 1
    assert (tmp_path / ".a2a-temporal" / "secret_key").read_text() == key

    assert await dev.stop(signal.SIGINT) == 0
    assert len(ports(dev)) == 3
    assert all(map(free, ports(dev)))
    assert "Traceback" not in dev.output
