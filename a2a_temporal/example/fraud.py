"""A fraud check on the stock A2A SDK. It knows nothing of Temporal, and starts a task for every message it gets.

Run it alone with `python -m a2a_temporal.example.fraud`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

import typer
import uvicorn
from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette

Think = Callable[[], Awaitable[object]]

_SUSPECT_FROM = 10_000


class FraudCheck(AgentExecutor):
    """Scores a claim by its amount. `think` is awaited first, and stands for slow work."""

    def __init__(self, think: Think) -> None:
        self._think = think

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        try:
            amount = float(get_data_parts(context.message.parts)[0]["amount"])
        except (LookupError, TypeError, ValueError):
            await updater.reject()
            return
        await updater.start_work()
        await self._think()
        await updater.add_artifact([new_data_part({"score": 0.9 if amount >= _SUSPECT_FROM else 0.1})], name="risk")
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def a_second() -> None:
    await asyncio.sleep(1)


def fraud_app(url: str, think: Think = a_second) -> Starlette:
    description = "Scores an expense claim from 0 (honest) to 1 (fraud)."
    card = AgentCard(
        name="fraud",
        description=description,
        version="1.0.0",
        supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["application/json"],
        default_output_modes=["application/json"],
        skills=[AgentSkill(id="score", name="score", description=description, tags=["fraud"])],
    )
    handler = DefaultRequestHandler(FraudCheck(think), InMemoryTaskStore(), card)
    return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])


def main(
    host: str = "127.0.0.1",
    port: int = 9001,
    url: Annotated[str | None, typer.Option(envvar="FRAUD_URL", help="The address on its card.")] = None,
) -> None:
    """Serve the example's fraud agent."""
    uvicorn.run(fraud_app(url or f"http://{host}:{port}"), host=host, port=port, access_log=False)


if __name__ == "__main__":
    typer.run(main)
