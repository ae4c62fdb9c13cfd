"""Runs docs/tutorial.md as written: in a fresh checkout, with one bash for each of its terminals.

A code block titled "Terminal N" is typed into that shell, and a block with any other title is saved as that file. A
`text` block is what the commands before it must print, where `…` stands for anything.

Only ports differ from the page, because tests run side by side:

- 8000 and 8001 become free ports. A2A_TEMPORAL_URL tells the client commands, which would assume 8000.
- Each `a2a-temporal dev` is told the bridge's port, and to take free ones for Temporal and its UI.
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
CHECKOUT_FILES = ("pyproject.toml", "constraints.txt", "README.md", "LICENSE")
CHECKOUT_FOLDERS = ("a2a_temporal", "scripts")
PATIENCE_SECONDS = 300


@dataclass
class Step:
    title: str
    body: str
    shown: str | None = None


def steps_of(page):
    steps = []
    for language, title, body in re.findall(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', page, re.M | re.S):
        if language == "text":
            steps[-1].shown = body
        else:
            assert title, f"Nothing says where this block goes:\n{body}"
            steps.append(Step(title, body))
    return steps


def matches(shown, printed):
    """A `…` on a line of its own stands for any number of lines, and within a line for a part of that line."""
    pattern = ""
    for line in shown.splitlines():
        if line == "…":
            pattern += r"(?:.*\n)*"
        else:
            pattern += ".*".join(map(re.escape, line.split("…"))) + r"\n"
    return re.fullmatch(pattern, printed) is not None


def wait_until(condition, explain):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.05)
    return found


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until_closed(*ports):
    wait_until(lambda: not any(map(is_listening, ports)), lambda: f"One of the ports {ports} is still open.")


class Terminal:
    """A bash that keeps its folder, variables and background jobs from one step to the next."""

    def __init__(self, folder, env, log):
        self._log = log
        self._status = log.with_suffix(".status")
        self._step_begins_at = 0
        with log.open("ab") as output:
            self._shell = subprocess.Popen(
                ["bash"],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def printed(self):
        """What has appeared since the latest commands were typed."""
        return self._log.read_bytes()[self._step_begins_at :].decode(errors="replace")

    def type(self, commands):
        """Waits for the prompt to return, and gives the last command's exit status."""
        self._step_begins_at = self._log.stat().st_size
        self._status.write_text("")
        self._shell.stdin.write(f"{{\n{commands}}} </dev/null\necho $? >'{self._status}'\n".encode())
        self._shell.stdin.flush()
        return int(wait_until(self._status.read_text, self.printed))

    def wait_for_server(self):
        """Gives the output up to the line at which the page tells the reader to go on, or up to an error."""
        pattern = re.compile(r".*?^(Listening on|Error:) [^\n]*\n", re.M | re.S)
        return wait_until(lambda: pattern.match(self.printed()), self.printed)[0]

    def close(self):
        """Ends the shell and every job that it started."""
        os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()
        print(f"--- {self._log.stem}\n{self._log.read_text(errors='replace')}")


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    for name in CHECKOUT_FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in CHECKOUT_FILES:
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.mark.timeout(900)  # It begins with a whole installation.
def test_the_tutorial_runs_as_written_and_prints_what_it_shows(checkout, tmp_path):
    refunds_port, fraud_port = free_ports(2)
    ports = {"8000": str(refunds_port), "8001": str(fraud_port)}
    page = re.sub(r"\b800[01]\b", lambda port: ports[port[0]], (ROOT / "docs" / "tutorial.md").read_text("utf-8"))
    # A --port that the page gives comes later on the line, and so wins.
    dev = f"a2a-temporal dev --port {refunds_port} --temporal-port 0 --ui-port 0 "
    env = os.environ | {"A2A_TEMPORAL_URL": f"http://127.0.0.1:{refunds_port}"}
    terminals = {}
    temporal_ports = {}
    kills = 0

    with contextlib.ExitStack() as stack:
        for step in steps_of(page):
            if not step.title.startswith("Terminal"):
                (checkout / "tutorial" / step.title).write_text(step.body)
                continue
            if step.title not in terminals:
                terminals[step.title] = Terminal(checkout, env, tmp_path / f"{step.title}.log")
                stack.callback(terminals[step.title].close)
            terminal = terminals[step.title]

            status = terminal.type(step.body.replace("a2a-temporal dev ", dev))
            starts_server = step.body.endswith("&\n")
            printed = terminal.wait_for_server() if starts_server else terminal.printed()

            if step.shown is None:
                assert status == 0, f"{step.body}\n{printed}"
            else:
                assert matches(step.shown, printed), f"{step.body}\nThe page shows:\n{step.shown}\nPrinted:\n{printed}"

            if starts_server:
                temporal_ports[step.title] = int(re.search(r"^Temporal +\S+:(\d+)$", printed, re.M)[1])
            if step.body.startswith("kill -9"):
                kills += 1
                wait_until_closed(refunds_port, temporal_ports[step.title])

        wait_until_closed(refunds_port, fraud_port, *temporal_ports.values())

    assert kills == 1
    payments = sorted(file.read_text() for file in (checkout / "tutorial" / "payments").iterdir())
    assert payments == ["Paid back order 1042\n", "Paid back order 1043\n"]
