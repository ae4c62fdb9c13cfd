"""The two systems that are drilled. Each gives its processes, and the links by which clients reach it."""

import asyncio
from dataclasses import dataclass

from ..rig import Rig, Service
from .network import TcpProxy

_SETTINGS = """
dedupe = {dedupe}
secret_key = "only-for-the-drill-0123456789abcdef"

[remotes.checker]
url = "{remote}"
oauth2 = {{ token_url = "{world}/token", client_id = "drill", client_secret = "drill" }}

[push]
allow_hosts = ["127.0.0.1"]
"""


@dataclass
class System:
    fronts: list[Service]
    """Those that clients talk to."""
    workers: list[Service]
    to_temporal: TcpProxy | None = None


async def a2a_temporal(rig: Rig, *, dedupe: bool) -> System:
    await rig.start_temporal()
    to_temporal = await rig.stack.enter_async_context(TcpProxy(rig.temporal.port))
    rig.env["TEMPORAL_ADDRESS"] = to_temporal.address
    settings = rig.folder / "drill.toml"
    addresses = {"remote": rig.env["DRILL_REMOTE"], "world": rig.env["DRILL_WORLD"]}
    settings.write_text(_SETTINGS.format(dedupe=str(dedupe).lower(), **addresses))
    arguments = ("benchmarks.drill.agent", "--config", settings)
    started = await asyncio.gather(*(start(*arguments) for start in (rig.bridge, rig.bridge, rig.worker, rig.worker)))
    return System(started[:2], started[2:], to_temporal)


async def stock_sdk(rig: Rig) -> System:
    """Two replicas on one database, in the SDK's multi-replica mode."""
    return System([await rig.stock("benchmarks.drill.stock_agent:Drill", "replicas-with-push") for _ in range(2)], [])
