"""An ordinary a2a-sdk agent, which knows nothing of Temporal. The settings beside it make its tasks durable.

cd examples/executor && a2a-temporal dev --config a2a-temporal.toml
"""

from a2a.helpers import get_message_text, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentSkill

SIZES = ("small", "large")

CARD = AgentCard(
    name="Pizza",
    description="Takes pizza orders.",
    version="2.1.0",
    capabilities=AgentCapabilities(streaming=True),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="order", name="Order a pizza", description="Name a topping.", tags=["food"])],
)


class PizzaExecutor(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = context.current_task
        if task is None:
            task = new_task_from_user_message(context.message)
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        size = context.get_user_input().strip().lower()
        if size not in SIZES or context.current_task is None:
            await updater.requires_input(updater.new_agent_message([new_text_part("Small or large?")]))
            return
        await updater.start_work(updater.new_agent_message([new_text_part("Baking.")]))
        topping = get_message_text(task.history[0])
        await updater.add_artifact([new_text_part(f"One {size} ")], artifact_id="order", name="Order")
        await updater.add_artifact([new_text_part(topping)], artifact_id="order", append=True, last_chunk=True)
        await updater.complete(updater.new_agent_message([new_text_part("Enjoy.")]))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.cancel(updater.new_agent_message([new_text_part("Order dropped.")]))
