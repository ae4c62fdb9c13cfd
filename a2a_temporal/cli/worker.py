"""`a2a-temporal worker`."""

from typing import Annotated

import typer

from . import options
from .running import Failure, Stop, run, say


def worker(
    targets: options.Targets = None,
    config: options.Config = None,
    task_queue: options.TaskQueue = None,
    remote: options.Remotes = None,
    proxy: options.Proxies = None,
    grace: Annotated[
        float, typer.Option(min=0, max=86_400, metavar="SECONDS", help="How long activities may run on after SIGTERM.")
    ] = 20,
    log_level: options.LogLevel = options.Level.INFO,
) -> None:
    """Run the workflows and activities of each TARGET."""

    async def command(stop: Stop) -> None:
        from .connecting import Connection, team_converter
        from .polling import polling
        from .targets import load_targets

        served = load_targets(targets or ())
        settings = options.settings_from(config, task_queue, remote, proxy)
        if not targets and not options.names_agents(settings):
            raise Failure("There is nothing to run. Give a TARGET, such as agents.py, or --proxy NAME=URL.")
        connection = Connection(settings, await team_converter(settings))
        client = await connection.open_when_reachable()
        async with polling(client, connection.plugin, settings, served, grace=grace) as queue:
            say(f"Polling {queue}")
            await stop.requested()
            say("Draining")

    run(command, log_level)
