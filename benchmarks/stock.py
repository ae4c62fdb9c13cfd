"""An agent on the stock A2A SDK, to compare with: `python -m benchmarks.stock MODULE:CLASS STORE DATABASE --port N`."""

import argparse
import pkgutil
from typing import Any

import httpx
import uvicorn
import uvloop
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.cluster import DatabaseTaskEventStream, VersionedDatabaseTaskStore
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    DatabasePushNotificationConfigStore,
    DatabaseTaskStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from sqlalchemy import event
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette


class Executor(AgentExecutor):
    @staticmethod
    async def begin(context: RequestContext, event_queue: EventQueue) -> TaskUpdater:
        assert context.message
        task = context.current_task or new_task_from_user_message(context.message)
        if not context.current_task:
            await event_queue.enqueue_event(task)
        return TaskUpdater(event_queue, task.id, task.context_id)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class Echo(Executor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        updater = await self.begin(context, event_queue)
        await updater.add_artifact([new_text_part(context.get_user_input())])
        await updater.complete()


def stock_app(executor: AgentExecutor, url: str, **stores: Any) -> tuple[Starlette, DefaultRequestHandler]:
    card = AgentCard(
        name="stock",
        description="An agent on the stock SDK.",
        version="1.0.0",
        supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=True, push_notifications="push_sender" in stores),
        default_input_modes=["text/plain", "application/json"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="work", name="work", description="Does the work.", tags=["work"])],
    )
    handler = DefaultRequestHandler(executor, agent_card=card, **{"task_store": InMemoryTaskStore()} | stores)
    return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]), handler


async def _stores(kind: str, database: str) -> dict[str, Any]:
    if kind == "memory":
        return {}
    engine = create_async_engine(f"sqlite+aiosqlite:///{database}", connect_args={"timeout": 60})

    @event.listens_for(engine.sync_engine, "connect")
    def tune(connection: Any, _: Any) -> None:  # As Temporal's database is.
        connection.cursor().execute("PRAGMA journal_mode=WAL")
        connection.cursor().execute("PRAGMA synchronous=NORMAL")

    stores: dict[str, Any] = {"task_store": DatabaseTaskStore(engine)}
    if kind != "sqlite":
        stores = {"task_store": VersionedDatabaseTaskStore(engine), "event_stream": DatabaseTaskEventStream(engine)}
    if kind == "replicas-with-push":
        stores["push_config_store"] = DatabasePushNotificationConfigStore(engine)
    for store in stores.values():
        await store.initialize()
    if configs := stores.get("push_config_store"):
        stores["push_sender"] = BasePushNotificationSender(httpx.AsyncClient(), configs)
    return stores


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("store", choices=["memory", "sqlite", "replicas", "replicas-with-push"])
    parser.add_argument("database")
    parser.add_argument("--port", type=int, required=True)
    options = parser.parse_args()
    executor = pkgutil.resolve_name(options.executor)()
    app, _ = stock_app(executor, f"http://127.0.0.1:{options.port}", **await _stores(options.store, options.database))
    config = uvicorn.Config(app, port=options.port, log_level="warning", timeout_keep_alive=75)
    listener = config.bind_socket()
    listener.listen(config.backlog)
    print(f"Listening on {options.port}")
    await uvicorn.Server(config).serve([listener])


if __name__ == "__main__":
    uvloop.run(main())
