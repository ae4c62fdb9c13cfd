"""What goes wrong, in an order that the seed fixes."""

import asyncio
import random
import signal
import time
from collections import Counter

from ..rig import Rig, Service
from .network import TcpProxy
from .systems import System
from .world import World

SECONDS_A_KILL = 4


class Chaos:
    def __init__(self, rig: Rig, system: System, world: World, links: list[TcpProxy], seed: int) -> None:
        self.done: Counter[str] = Counter()
        self._rig, self._system, self._world = rig, system, world
        self._links = [*links, *filter(None, [system.to_temporal])]
        self._random = random.Random(seed)
        self._restarts: dict[Service, asyncio.Task[None]] = {}

    async def run(self, kills: int, temporal_restarts: int) -> None:
        """Returns with every process up again and the network whole."""
        services = [*self._system.fronts, *self._system.workers]
        restart_at = {kills * (n + 1) // (temporal_restarts + 1) for n in range(temporal_restarts)}
        troubles = [self._slow_and_cut, self._cut, self._expire_tokens, self._take_down]
        async with asyncio.TaskGroup() as group:
            for number in range(kills):
                await asyncio.sleep(self._random.uniform(0.5, 1.5) * SECONDS_A_KILL)
                service = self._random.choice(services)
                if service in self._restarts:
                    await self._restarts[service]
                how = self._random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
                self._restarts[service] = group.create_task(self._restart(service, how))
                group.create_task(troubles[number % len(troubles)]())
                if number in restart_at and self._system.to_temporal:
                    await asyncio.gather(*self._restarts.values())  # A worker does not start without it.
                    await self._rig.temporal.stop(kill=True)
                    await self._rig.temporal.start()
                    self.done["restarts of Temporal"] += 1
        self._world.down_until.clear()

    async def _restart(self, service: Service, how: signal.Signals) -> None:
        await service.stop(how, patience=10)
        self.done[how.name] += 1
        await service.start()

    async def _cut(self) -> None:
        self._random.choice(self._links).cut()
        self.done["cuts"] += 1

    async def _slow_and_cut(self) -> None:
        """Requests arrive late, and some of their replies never."""
        link = self._random.choice(self._links)
        link.slow_until = time.monotonic() + 3
        await asyncio.sleep(2.5)
        link.cut()
        self.done["delays"] += 1
        self.done["cuts"] += 1

    async def _expire_tokens(self) -> None:
        self._world.tokens.clear()
        self.done["token expiries"] += 1

    async def _take_down(self) -> None:
        for what in ("card", "webhook", "bank"):
            self._world.down_until[what] = time.monotonic() + self._random.uniform(2, 10)
        self.done["outages of card, webhook and bank"] += 1
