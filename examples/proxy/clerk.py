"""An agent on the stock a2a-sdk server, which keeps its tasks in memory. The settings beside it put a proxy in front.

    cd examples/proxy
    uvicorn clerk:app --port 9001 &
    a2a-temporal dev --config a2a-temporal.toml

Through the proxy a repeated message files one document, streams resume, and the record outlives a restart of the clerk.
"""

import itertools

from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette

CARD = AgentCard(
    name="Clerk",
    description="Files documents.",
    version="1.0.0",
    supported_interfaces=[
        AgentInterface(url="http://127.0.0.1:9001", protocol_binding="JSONRPC", protocol_version="1.0")
    ],
    capabilities=AgentCapabilities(streaming=True),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="file", name="File a document", description="Gives it a number.", tags=["office"])],
)


class Clerk(AgentExecutor):
    def __init__(self) -> None:
        self.numbers = itertools.count(1)

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.add_artifact([new_text_part(f"Filed as number {next(self.numbers)}.")])
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


handler = DefaultRequestHandler(Clerk(), InMemoryTaskStore(), CARD)
app = Starlette(routes=[*create_agent_card_routes(CARD), *create_jsonrpc_routes(handler, "/")])
