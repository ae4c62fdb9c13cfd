"""Child processes that do not outlive their parent."""

import asyncio
import contextlib
import sys
from collections.abc import Mapping
from pathlib import Path

from ...devserver.server import tether
from ..runtime.running import CommandError


class Child:
    """One of our own commands, which can be killed and started again."""

    def __init__(self, arguments: list[str], *, ready: str, folder: Path, env: Mapping[str, str]) -> None:
        self._arguments = arguments
        self._ready = ready
        self._folder = folder
        self._env = env
        self._log = folder / f"{arguments[0]}.log"
        self._process: asyncio.subprocess.Process | None = None
        self._tether = contextlib.ExitStack()
        self.pid = 0
        """Of its latest start."""

    def output(self) -> str:
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    async def start(self) -> None:
        """Returns once it has printed its `ready` text."""
        with self._log.open("wb") as log:
            self._process = process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "a2a_temporal", *self._arguments),
                cwd=self._folder,
                env=self._env,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = process.pid
        self._tether.enter_context(tether(process.pid))
        while self._ready not in self.output():
            if process.returncode is not None:
                raise CommandError(f"The {self._arguments[0]} did not start:\n{self.output()}")
            await asyncio.sleep(0.05)

    async def kill(self) -> None:
        process = self._process
        self._process = None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            self._tether.close()
            await process.wait()
