import asyncio
import re

from . import quoting

TEXT = "x\nFORGED\rFORGED\x1b[2J\x9b2J\u2028FORGED\u202e\u200f\u061c\x85FORGED"


def forgeries(output):
    return re.findall("^FORGED|\x1b\\[2J|[\x9b\u2028\u202e\u200f\u061c\x85]", output, re.MULTILINE)


async def test_a_callers_text_stays_text_in_the_workers_log_and_in_each_commands_output(processes, serve, rpc):
    served = await serve(quoting.Quoting, task_queue=processes.task_queue, start_worker=False)
    worker = await processes.worker(quoting.__file__)

    async def output(*arguments):
        command = await processes.start(*arguments, "--url", served.url)
        await command.wait()
        return command.output

    sent = await output("send", TEXT)
    task_id = re.search(r"Task (\S+)", sent)[1]
    commands = [("show", task_id), ("tasks",), ("answer", task_id, "yes"), ("show", f"{task_id}{TEXT}")]
    outputs = [sent, *await asyncio.gather(*(output(*each) for each in commands))]
    await rpc(served.url).send(f"bug {TEXT}")
    await worker.says("Failing workflow task")
    await worker.stop()
    for each in (worker.output, *outputs):
        assert not forgeries(each), each
    assert "FORGED" in sent and "Traceback" in worker.output
    assert "\n  | FORGED\\rFORGED\\x1b[2J" in worker.output
