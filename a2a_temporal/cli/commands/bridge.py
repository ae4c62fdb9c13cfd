"""`a2a-temporal bridge`."""

from ..runtime.running import CommandError, StopRequest, run, say
from . import options


def bridge(
    targets: options.Targets = None,
    config: options.Config = None,
    task_queue: options.TaskQueue = None,
    remote: options.Remotes = None,
    proxy: options.Proxies = None,
    host: options.Host = "127.0.0.1",
    port: options.Port = 8000,
    allow_anonymous: options.AllowAnonymous = False,
    log_level: options.LogLevel = options.Level.INFO,
    log_format: options.LogFormat = options.Format.TEXT,
) -> None:
    """Serve the agents of each TARGET over A2A."""

    async def command(stop: StopRequest) -> None:
        from ..runtime.connecting import Connection, team_converter
        from ..runtime.serving import bridge_app, serving
        from ..runtime.targets import load_targets, names_agents

        served = load_targets(targets or ())
        settings = options.settings_from(config, task_queue, remote, proxy)
        if not served.agents and not names_agents(settings):
            raise CommandError("There is no agent to serve. Give a TARGET with an @agent class, or --proxy NAME=URL.")
        # Lazy, so that the bridge starts, and says 503, while Temporal is down.
        client = await Connection(settings, await team_converter(settings)).open(lazy=True)
        app = bridge_app(client, settings, served, host=host, allow_anonymous=allow_anonymous)
        async with serving(app, host, port) as url:
            say(f"Listening on {url}")
            await stop.requested()
            say("Draining")

    run(command, log_level, log_format)
