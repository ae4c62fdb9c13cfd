"""`a2a-temporal demo`."""

from ..runtime.running import StopRequest, run


def demo() -> None:
    """Send an expense claim, kill the worker and the bridge halfway, and check that it is paid once."""

    async def command(stop: StopRequest) -> None:
        from ..demo.story import demonstrate

        await demonstrate()

    run(command, "error")
