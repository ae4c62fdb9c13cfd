"""`a2a-temporal demo`."""

from .running import Stop, run


def demo() -> None:
    """Send an expense claim, kill the worker and the bridge halfway, and check that it is paid once."""

    async def command(stop: Stop) -> None:
        from .demonstration import demonstrate

        await demonstrate()

    run(command, "error")
