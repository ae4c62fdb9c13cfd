"""How often a call does what Temporal bills. Each interval is a share of the call's age, up to a setting."""

from dataclasses import dataclass
from datetime import UTC, datetime

_YOUNG_SECONDS = 60
_YOUNG_HEARTBEAT = 5.0
_SHORTEST_SLACK = 5.0
_SHORTEST_POLL = 1.0


class Clock:
    """The time that ages and intervals are measured in. Tests and benchmarks put a faster one in its place."""

    def since(self, moment: datetime) -> float:
        return (datetime.now(UTC) - moment).total_seconds()

    def real(self, seconds: float) -> float:
        """How long to sleep, from now, for this many seconds to pass."""
        return seconds


@dataclass(frozen=True)
class Pace:
    """The intervals of a call that is `age` seconds old. `longest` is the remote's `max_check_interval`."""

    age: float
    longest: float
    lease: float | None = None

    @property
    def poll(self) -> float:
        return min(max(self.age / 10, _SHORTEST_POLL), self.longest)

    @property
    def batch(self) -> float:
        return min(self.age / 20, self.longest)

    @property
    def heartbeat(self) -> float:
        """Nobody watches a lease between a worker's death and the timeout, so a lease bounds this too."""
        if self.age < _YOUNG_SECONDS:
            return _YOUNG_HEARTBEAT
        return min(self.age / 6, self._longest_heartbeat)

    @property
    def heartbeat_timeout(self) -> float:
        return self.heartbeat + max(self.heartbeat / 4, _SHORTEST_SLACK)

    def has_outgrown(self, heartbeat: float) -> bool:
        """Whether a longer interval is worth a new activity, which is the only way to change its timeout."""
        return self.heartbeat > heartbeat + 1 and self.heartbeat >= min(heartbeat * 2, self._longest_heartbeat)

    @property
    def _longest_heartbeat(self) -> float:
        return max(min(self.longest, self.lease or self.longest), _YOUNG_HEARTBEAT)


def heartbeat_within(timeout: float) -> float:
    """The interval that `Pace.heartbeat_timeout` was made from."""
    return timeout - max(timeout / 5, _SHORTEST_SLACK)
