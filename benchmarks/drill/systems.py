"""The two systems that are drilled. Each gives its processes, and the links by which clients reach it."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from temporalio.client import Client

from a2a_temporal.history import attributes
from tests.support import slack
from tests.support.releases import first_release

from ..rig import ROOT, Rig, Service
from .clients import API_KEY
from .inboxes import CHANNEL
from .jobs import VOTERS
from .network import TcpProxy

_SETTINGS = """
public_url = "{world}"
dedupe = {dedupe}
secret_key = "only-for-the-drill-0123456789abcdef"

[remotes.checker]
url = "{remote}"
oauth2 = {{ token_url = "{world}/token", client_id = "drill", client_secret = "drill" }}

[callers.client]
api_key = "{key}"
roles = ["operators"]

[push]
allow_hosts = ["127.0.0.1"]
"""
_VOTER = """
[callers.{name}]
api_key = "{key}-{name}"
roles = ["managers"]
"""
_NEWER_SETTINGS = """
[nexus.{task_queue}]
caller = "client"

[notify.slack]
team = "{slack.TEAM}"
bot_token = "{slack.TOKEN}"
signing_secret = "{slack.SECRET}"
api_url = "{slack_url}/api/"

[notify.mail]
host = "127.0.0.1"
port = {mail_port}
security = "none"
sender = "drill@drill.example"

[notify.roles.managers]
slack = "{channel}"
mail = "managers@drill.example"
"""


@dataclass(frozen=True)
class UpgradeStep:
    service: Service
    change: Callable[[], object]
    """Takes effect when the service is restarted."""


@dataclass
class System:
    fronts: list[Service]
    """Those that clients talk to."""
    workers: list[Service]
    to_temporal: TcpProxy | None = None
    upgrade: list[UpgradeStep] = field(default_factory=list)
    """Empty if it already runs this checkout."""


async def a2a_temporal(rig: Rig, *, dedupe: bool, fence: bool, upgrade: bool, address: str | None) -> System:
    """`address` is that of a Temporal that is already running. Without it the rig starts one.

    With `upgrade` it starts as the first release, which has no votes, notices or Nexus.
    """
    if address:
        await attributes.register(await Client.connect(address))
    else:
        await rig.start_temporal()
    host, _, port = (address or rig.temporal.address).rpartition(":")
    to_temporal = await rig.stack.enter_async_context(TcpProxy(int(port), host.strip("[]")))
    rig.env["TEMPORAL_ADDRESS"] = to_temporal.address
    rig.env["TEMPORAL_NAMESPACE"] = "default"
    rig.env["A2A_TEMPORAL_TASK_QUEUE"] = f"drill-{secrets.token_hex(4)}"  # An earlier drill may have left open tasks.
    settings, quick_settings = rig.folder / "drill.toml", rig.folder / "quick.toml"
    addresses = {"remote": rig.env["DRILL_REMOTE"], "world": rig.env["DRILL_WORLD"]}
    voters = "".join(_VOTER.format(name=name, key=API_KEY) for name in VOTERS)
    older = _SETTINGS.format(dedupe=str(dedupe).lower(), key=API_KEY, **addresses) + voters
    newer = older + _NEWER_SETTINGS.format(
        task_queue=rig.env["A2A_TEMPORAL_TASK_QUEUE"],
        slack=slack,
        slack_url=rig.env["DRILL_SLACK"],
        mail_port=rig.env["DRILL_MAIL_PORT"],
        channel=CHANNEL,
    )

    def write_newer_settings() -> None:
        settings.write_text(newer)
        quick_settings.write_text(f"quick_starts = true\n{newer}")  # For one bridge, so that both kinds of start race.

    if upgrade:
        settings.write_text(older)
        quick_settings.write_text(older)
        rig.checkout = first_release(rig.folder / "first-release")
    else:
        write_newer_settings()
    arguments = ("benchmarks.drill.agent", "--config")
    program = "a2a_temporal" if fence else "benchmarks.drill.unfenced"
    # The query tells the remote which worker calls.
    remotes = [f"--remote=checker={addresses['remote']}?worker={number}" for number in range(2)]
    workers = [rig.worker(*arguments, settings, remote, program=program) for remote in remotes]
    started = await asyncio.gather(rig.bridge(*arguments, settings), rig.bridge(*arguments, quick_settings), *workers)
    system = System(started[:2], started[2:], to_temporal)
    if upgrade:
        # The manual's order: workers, then bridges, and only then the settings that the first release would refuse.
        in_order = [*system.workers, *system.fronts]
        system.upgrade += [UpgradeStep(each, partial(setattr, each, "checkout", ROOT)) for each in in_order]
        system.upgrade += [UpgradeStep(each, write_newer_settings) for each in in_order]
    return system


async def stock_sdk(rig: Rig) -> System:
    """Two replicas on one database, in the SDK's multi-replica mode."""
    return System([await rig.stock("benchmarks.drill.stock_agent:Drill", "replicas-with-push") for _ in range(2)], [])
