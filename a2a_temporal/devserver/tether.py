"""Kills a child process when its parent dies."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

# Reads a pipe that only the parent holds. If it closes with nothing written, the parent was killed.
_WATCH = "import os, sys; sys.stdin.read(1) or os.kill(int(sys.argv[1]), 9)"


@contextlib.contextmanager
def tether(pid: int) -> Iterator[None]:
    """Kills the process if this one dies inside the block, as by `kill -9`. An orphan would keep its port and files."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _WATCH, str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            watcher.communicate(b".")
