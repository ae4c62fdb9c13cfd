"""Makes executors, and keeps the event loop that they run on.

It is a loop of their own, in a thread. An executor that blocks, as one that calls a synchronous model client does,
would otherwise stop the worker's heartbeats and be taken for a crash.
"""

import asyncio
import contextlib
import functools
import inspect
import threading
from typing import Any

from a2a.server.agent_execution import AgentExecutor

from ...imports import BrokenPath, load


@functools.cache
def executor_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # asyncio stops a loop for a `sys.exit()` in any of its tasks, and this one serves every executor.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run, name="a2a-executors", daemon=True).start()
    return loop


def load_executor(name: str, path: str) -> AgentExecutor:
    where = f"executors.{name}.executor: '{path}'"
    found = load(path)
    if inspect.isclass(found) or (callable(found) and not _is_executor(found)):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise BrokenPath(f"{where} takes arguments ({error}). Name a function that makes the executor.") from None
        try:
            found = asyncio.run_coroutine_threadsafe(_make(found), executor_loop()).result()
        except (Exception, SystemExit) as error:
            raise BrokenPath(f"{where} raised {error!r}.") from error
    if not _is_executor(found):
        raise BrokenPath(f"{where} gives a {type(found).__name__}, not an AgentExecutor.")
    return found  # type: ignore[no-any-return]


def _is_executor(found: Any) -> bool:
    return all(callable(getattr(found, method, None)) for method in ("execute", "cancel"))


async def _make(factory: Any) -> Any:
    made = factory()
    return await made if inspect.isawaitable(made) else made
