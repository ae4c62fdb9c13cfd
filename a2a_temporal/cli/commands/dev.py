"""`a2a-temporal dev`."""

from pathlib import Path
from typing import Annotated

import typer

from ..runtime.running import StopRequest, run
from . import options


def dev(
    targets: options.Targets = None,
    config: options.Config = None,
    task_queue: options.TaskQueue = None,
    remote: options.Remotes = None,
    proxy: options.Proxies = None,
    host: options.Host = "127.0.0.1",
    port: options.Port = 8000,
    allow_anonymous: options.AllowAnonymous = False,
    data_dir: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the state is kept.")] = Path(".a2a-temporal"),
    temporal_port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="PORT", help="Default: 7233, or a free one if it is taken.")
    ] = None,
    ui_port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="PORT", help="Default: 8233, or a free one if it is taken.")
    ] = None,
    log_level: options.LogLevel = options.Level.INFO,
    log_format: options.LogFormat = options.Format.TEXT,
) -> None:
    """Run Temporal, its UI, a worker and a bridge together. With no TARGET, serve the bundled example."""

    async def command(stop: StopRequest) -> None:
        from ..runtime.development import DevOptions, develop
        from ..runtime.targets import load_targets, names_agents

        served = load_targets(targets or ())
        settings = options.settings_from(config, task_queue, remote, proxy)
        places = DevOptions(data_dir.expanduser().absolute(), host, port, allow_anonymous, temporal_port, ui_port)
        await develop(served if targets or names_agents(settings) else None, settings, places, stop)

    run(command, log_level, log_format)
