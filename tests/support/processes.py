"""Our commands as real processes."""

import asyncio
import contextlib
import os
import re
import signal
import sys

from .rpc import eventually


class Process:
    def __init__(self, process, log):
        self.pid = process.pid
        self.url = None
        self._process = process
        self._log = log

    @property
    def output(self):
        return self._log.read_text()

    async def says(self, pattern):
        def probe():
            ended = self._process.returncode is not None
            found = re.search(pattern, self.output)
            assert found or not ended, self.output
            return found

        return await eventually(probe, 120)

    async def wait(self):
        return await self._process.wait()

    async def stop(self, how=signal.SIGTERM):
        """Gives the exit status."""
        with contextlib.suppress(ProcessLookupError):
            self._process.send_signal(how)
        return await self.wait()

    async def kill(self):
        await self.stop(signal.SIGKILL)


class Processes:
    """Those it starts share a Temporal server and a task queue, and are killed at the end."""

    def __init__(self, address, folder, task_queue):
        self.task_queue = task_queue
        self.env = {"TEMPORAL_ADDRESS": address, "A2A_TEMPORAL_TASK_QUEUE": task_queue, "PYTHONUNBUFFERED": "1"}
        self._folder = folder
        self._started = []

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for process in self._started:
            await process.kill()
            print(f"--- process {process.pid}\n{process.output[-4000:]}")

    async def start(self, *arguments):
        log = self._folder / f"process-{os.urandom(4).hex()}.log"
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "a2a_temporal", *map(str, arguments)),
                env=os.environ | self.env,
                cwd=self._folder,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._started.append(started := Process(process, log))
        return started

    async def worker(self, *arguments):
        process = await self.start("worker", *arguments)
        await process.says("Polling ")
        return process

    async def bridge(self, *arguments, port=0):
        process = await self.start("bridge", *arguments, "--port", port)
        process.url = (await process.says(r"Listening on (http\S+)"))[1]
        return process
