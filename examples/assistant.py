"""An LLM agent on Pydantic AI's own Temporal integration. Model calls and tools are activities, and tokens stream out.

    pip install 'pydantic-ai-slim[temporal]'
    temporal server start-dev &
    python examples/assistant.py

It runs on Pydantic AI's test model, and needs no key. For a real one, replace `MODEL` with its name.
"""

import asyncio
import os
from collections.abc import AsyncIterable

from temporalio import workflow

from a2a_temporal import A2APlugin, agent, current_task, task_publisher

with workflow.unsafe.imports_passed_through():
    from a2a.helpers import get_artifact_text, get_message_text
    from pydantic_ai import Agent, RunContext, messages
    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
    from pydantic_ai.models.test import TestModel

MODEL = TestModel(custom_output_text="It is sunny, so leave the umbrella at home.")


async def stream_tokens(context: RunContext, events: AsyncIterable[messages.AgentStreamEvent]) -> None:
    """Runs inside the model's activity. If that is retried, the new attempt's tokens replace the failed one's."""
    async with task_publisher() as publisher:
        async for event in events:
            match event:
                case messages.FunctionToolCallEvent(part=call):
                    publisher.progress(f"Calling {call.tool_name}.")
                case messages.PartStartEvent(part=messages.TextPart(content=text)):
                    publisher.add_artifact(text, artifact_id="answer")
                case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                    publisher.add_artifact(text, artifact_id="answer", append=True)


llm = Agent(MODEL, name="assistant", capabilities=[TemporalDurability(event_stream_handler=stream_tokens)])


@llm.tool_plain
async def weather(city: str) -> str:
    """Today's weather in a city."""
    return "sunny"


@agent(name="assistant")
@workflow.defn
class Assistant(PydanticAIWorkflow):
    """Answers questions about the weather, and remembers the conversation."""

    __pydantic_ai_agents__ = (llm,)

    @workflow.run
    async def run(self, question: str) -> None:
        task = current_task()
        conversation: list[messages.ModelMessage] = []
        for earlier in await task.earlier_tasks():
            if earlier.artifacts:
                asked, said = get_message_text(earlier.history[0]), get_artifact_text(earlier.artifacts[0], "")
                conversation.append(messages.ModelRequest([messages.UserPromptPart(asked)]))
                conversation.append(messages.ModelResponse([messages.TextPart(said)]))
        result = await llm.run(question, message_history=conversation)
        task.add_artifact(result.output, artifact_id="answer", last_chunk=True)  # One part in place of the tokens.


async def main() -> None:
    import uvicorn
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig
    from temporalio.worker import Worker

    from a2a_temporal.bridge import create_app

    config = {"target_host": "localhost:7233", **ClientConfig.load_client_connect_config()}
    # Pydantic AI's plugin goes first: it brings its own payload converter, and warns if it finds another.
    client = await Client.connect(**config, plugins=[PydanticAIPlugin(), A2APlugin()])
    async with Worker(client, task_queue="assistant", workflows=[Assistant]):
        app = create_app(client, agents=[Assistant], task_queue="assistant")
        await uvicorn.Server(uvicorn.Config(app, port=int(os.environ.get("PORT", "8000")))).serve()


if __name__ == "__main__":
    asyncio.run(main())
