"""Runs the cases of a test at once, where they spend their time waiting."""

import asyncio
import inspect


def side_by_side(names, cases):
    """Like `pytest.mark.parametrize`, but it makes one test, whose cases share its fixtures."""
    rows = [{names: case} if isinstance(names, str) else dict(zip(names, case, strict=True)) for case in cases]

    def decorate(test):
        async def run(row, fixtures):
            try:
                await test(**fixtures, **row)
            except Exception as error:
                error.add_note(f"In the case {row}")
                raise

        async def together(**fixtures):
            async with asyncio.TaskGroup() as group:
                for row in rows:
                    group.create_task(run(row, fixtures))

        wanted = inspect.signature(test).parameters
        together.__signature__ = inspect.Signature([each for name, each in wanted.items() if name not in rows[0]])
        return together

    return decorate
