"""One drill, from the first process to the verdict."""

import asyncio
import random
import secrets
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

from a2a_temporal.bridge.listening import listening

from ..rig import Rig, rig
from . import systems
from .arrivals import SECONDS_A_KILL, Arrivals, round_of
from .chaos import Chaos, upgrade_rounds
from .checks import ON_THEIR_WAY, broken
from .clients import ENDINGS, Client, JobLog
from .jobs import Job
from .network import TcpProxy
from .nexus import nexus_callers
from .world import World

_FOR_EVER = 86_400
# Production's limit on list and count calls, and lists that are about a second behind.
_AS_IN_PRODUCTION = {"frontend.namespaceRPS.visibility": 10, "history.visibilityProcessorMaxPollRPS": 1}


@dataclass(frozen=True, kw_only=True)
class Plan:
    seed: int = 1
    tasks: int = 500
    kills: int = 50
    temporal_restarts: int = 3
    freezes: int = 8
    freeze_seconds: float = 30
    """Long enough for Temporal to give up on a worker's attempts, and for a client to decide what follows."""
    stock: bool = False
    dedupe: bool = True
    fence: bool = True
    upgrade: bool = True
    """Starts as the first release, and is upgraded between the kills."""
    temporal: str | None = None
    """The address of a server that is already running, to use instead of the development server."""
    restart_command: str | None = None
    """A shell command that kills that server and returns once it is up again. Without one it is never restarted."""
    settle_seconds: float = 300
    """How long the system has to finish its work once nothing goes wrong any more."""

    @property
    def upgrades(self) -> bool:
        return self.upgrade and self.fence and not self.stock and bool(upgrade_rounds(self.kills))

    @property
    def kills_before_upgraded(self) -> int:
        return upgrade_rounds(self.kills).stop if self.upgrades else 0


@dataclass(frozen=True)
class Verdict:
    faults: dict[str, list[str]]
    outcomes: Counter[str]
    troubles: Counter[str]
    votes: Counter[str]
    reached: Counter[str]
    """Mails, Slack messages, and Nexus callers that were told an ending."""
    crashes: list[BaseException]
    """What clients raised. Any of them fails the drill, whose other counts are still worth having."""


async def drill(plan: Plan, folder: Path | None = None) -> Verdict:
    world, chance = World(), random.Random(plan.seed)
    # A server that has seen a message before answers it with the old task.
    prefix = f"job-{secrets.token_hex(3)}" if plan.temporal else "job"
    logs = [_new_log(f"{prefix}-{plan.seed}-{number}", number, chance, plan) for number in range(plan.tasks)]
    async with rig(folder, _AS_IN_PRODUCTION) as setup:
        opened = setup.stack.enter_async_context
        to_remote = await opened(TcpProxy())
        to_remote.to_port = httpx.URL(await opened(listening(world.remote(to_remote.url)))).port or 0
        services = await opened(listening(world.services()))
        setup.env |= {"DRILL_REMOTE": to_remote.url, "DRILL_WORLD": services}
        setup.env["DRILL_SLACK"] = await opened(listening(world.inboxes.slack_api()))
        setup.env["DRILL_MAIL_PORT"] = str(await opened(world.inboxes.mail_server()))
        if plan.stock:
            system, nexus = await systems.stock_sdk(setup), None
        else:
            system = await systems.a2a_temporal(
                setup, dedupe=plan.dedupe, fence=plan.fence, upgrade=plan.upgrades, address=plan.temporal
            )
            address = plan.temporal or setup.temporal.address
            nexus = await opened(nexus_callers(address, setup.env["A2A_TEMPORAL_TASK_QUEUE"]))
        to_fronts = [await opened(TcpProxy(front.port)) for front in system.fronts]
        urls = [link.url for link in to_fronts]
        clients = [Client(urls, log, f"{services}/webhook", nexus, chance.random()) for log in logs]
        chaos = Chaos(system, world, [to_remote, to_remote, *to_fronts], plan.seed)
        arrivals = Arrivals(clients, plan.kills, plan.seed, paced=not plan.stock)
        upgraded_span = (plan.kills - plan.kills_before_upgraded) * SECONDS_A_KILL
        restarts = plan.temporal_restarts if plan.restart_command or not plan.temporal else 0
        try:
            async with asyncio.TaskGroup() as troubles:
                troubles.create_task(chaos.run(arrivals, plan.kills, restarts, partial(_restart_temporal, setup, plan)))
                troubles.create_task(chaos.freeze(plan.freezes, plan.freeze_seconds, upgraded_span))
            deadline = time.monotonic() + plan.settle_seconds
            finished, _ = await asyncio.wait(arrivals.started, timeout=plan.settle_seconds)
        finally:
            for task in arrivals.started:
                task.cancel()
            await asyncio.gather(*arrivals.started, return_exceptions=True)
        crashes = list(filter(None, (task.exception() for task in finished)))
        while True:
            for client in clients:
                await client.read_finals()
            faults = broken(logs, world)
            if not any(faults[promise] for promise in ON_THEIR_WAY) or time.monotonic() > deadline:
                outcomes = Counter(map(_outcome, logs))
                return Verdict(faults, outcomes, chaos.done, _votes(logs), _reached(logs, world), crashes)
            await asyncio.sleep(2)


async def _restart_temporal(setup: Rig, plan: Plan) -> None:
    if plan.restart_command:
        restarting = await asyncio.create_subprocess_shell(plan.restart_command)
        if await restarting.wait():
            raise RuntimeError(f"The restart command exited with {restarting.returncode}.")
    else:
        await setup.temporal.stop(kill=True)
        await setup.temporal.start()


def _new_log(name: str, number: int, chance: random.Random, plan: Plan) -> JobLog:
    kind = ("stream", "delegate", "approve")[number % 3]
    cancels_after = chance.uniform(0, 8) if chance.random() < 0.25 else None
    # Only a cancel ends this remote task, so one that is left running stays there to be counted.
    endless = kind != "stream" and cancels_after is not None and chance.random() < 0.6
    seconds = _FOR_EVER if endless else chance.uniform(0.2, 4)
    job = Job(name=name, kind=kind, remote_seconds=seconds, damaged=kind != "stream" and chance.random() < 0.08)
    # Neither the stock SDK nor the first release has votes or Nexus.
    is_current = not plan.stock and round_of(number, plan.tasks, plan.kills) >= plan.kills_before_upgraded
    job.by_vote = is_current and number % 6 == 5
    by_nexus = is_current and number % 10 == 4
    return JobLog(
        job,
        impatient=number % 5 == 1,
        streams=chance.random() < 0.4,
        has_webhook=chance.random() < 0.4 and not by_nexus,
        cancels_after=cancels_after,
        retries=number % 4 != 0,
        edits=number % 12 == 5,
        by_nexus=by_nexus,
    )


def _votes(logs: list[JobLog]) -> Counter[str]:
    acknowledged = sum(len(log.votes_taken) for log in logs)
    return Counter(sent=sum(len(log.votes_sent) for log in logs), acknowledged=acknowledged)


def _reached(logs: list[JobLog], world: World) -> Counter[str]:
    reached = Counter(mails=sum(map(len, world.inboxes.mails.values())))
    reached["Slack messages"] = len(world.inboxes.slack.messages)
    reached["Nexus endings"] = sum(bool(log.nexus_ending) for log in logs)
    return reached


def _outcome(log: JobLog) -> str:
    if not log.task_ids:
        return "never acknowledged"
    final = log.finals[log.task_ids[0]]
    if not final:
        return "acknowledged and not found"
    state = str(final["status"]["state"])
    word = state.removeprefix("TASK_STATE_").lower().replace("_", "-")
    return word if state in ENDINGS else f"still {word}"
