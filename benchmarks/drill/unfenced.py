"""The `a2a-temporal` command, with workers that never check their lease. It shows that the drill's checks can fail."""

from unittest import mock

from a2a_temporal.activities import heartbeats
from a2a_temporal.cli.main import main


async def _never_doubt(lease: object) -> None:
    pass


def remove_fence() -> None:
    mock.patch.object(heartbeats._Lease, "check", _never_doubt).start()


if __name__ == "__main__":
    remove_fence()
    main()
