"""`a2a-temporal worker`."""

from typing import Annotated

import typer

from ..runtime.running import CommandError, StopRequest, run, say
from . import options


def worker(
    targets: options.Targets = None,
    config: options.Config = None,
    task_queue: options.TaskQueue = None,
    remote: options.Remotes = None,
    proxy: options.Proxies = None,
    grace: Annotated[
        float, typer.Option(min=0, max=86_400, metavar="SECONDS", help="How long activities may run on after SIGTERM.")
    ] = 20,
    metrics_port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="PORT", help="Serve Prometheus metrics. 0 picks a free one.")
    ] = None,
    metrics_host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where they are served.")] = "127.0.0.1",
    log_level: options.LogLevel = options.Level.INFO,
    log_format: options.LogFormat = options.Format.TEXT,
) -> None:
    """Run the workflows and activities of each TARGET."""

    async def command(stop: StopRequest) -> None:
        from ..runtime.connecting import Connection, team_converter
        from ..runtime.polling import polling
        from ..runtime.targets import load_targets, names_agents

        served = load_targets(targets or ())
        settings = options.settings_from(config, task_queue, remote, proxy)
        if not targets and not names_agents(settings):
            raise CommandError("There is nothing to run. Give a TARGET, such as agents.py, or --proxy NAME=URL.")
        if metrics_port is not None:
            _serve_metrics(metrics_host, metrics_port)
        connection = Connection(settings, await team_converter(settings))
        client = await connection.open_when_reachable()
        async with polling(client, connection.plugin, settings, served, grace=grace) as queue:
            say(f"Polling {queue}")
            await stop.requested()
            say("Draining")

    run(command, log_level, log_format)


def _serve_metrics(host: str, port: int) -> None:
    from prometheus_client import start_http_server

    try:
        server, _ = start_http_server(port, host)
    except OSError as error:
        reason = error.strerror or error
        raise CommandError(f"Cannot listen on {host}:{port}: {reason}. Give another --metrics-port.") from None
    say(f"Metrics on http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics")
