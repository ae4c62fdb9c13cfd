import asyncio
import json
import re

from tests.contract.agents import Echo
from tests.support.protocol_pages import PROTOCOL
from tests.support.rpc import text


async def test_the_curl_examples_work(bridge):
    [example] = re.findall(r"```sh\n(.*?)```", PROTOCOL, re.S)
    script = example.replace("http://127.0.0.1:8000", f"--noproxy '*' -s -w '\\n' {(await bridge(Echo)).url}")
    shell = await asyncio.create_subprocess_shell(script, stdout=asyncio.subprocess.PIPE)
    jsonrpc, rest = map(json.loads, (await shell.communicate())[0].splitlines())
    assert text(jsonrpc["result"]["task"]) == text(rest["task"]) == "hi"
