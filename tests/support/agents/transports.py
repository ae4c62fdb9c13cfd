from typing import Any

from a2a.types import Message, Part
from temporalio import workflow

from a2a_temporal import agent, current_task


@agent(name="parrot")
@workflow.defn
class Parrot:
    """Gives back the parts that it got, by way of the SDK's types."""

    @workflow.run
    async def run(self, message: Message) -> None:
        current_task().add_artifact(list(Message.FromString(message.SerializeToString()).parts))


@agent(name="anything")
@workflow.defn
class Anything:
    """Gives back any JSON value."""

    @workflow.run
    async def run(self, value: Any) -> dict[str, Any]:
        return {"got": value, "parts": len(current_task().message.parts)}


@agent(name="greeter")
@workflow.defn
class Greeter:
    """Replies with a message and no task."""

    @workflow.run
    async def run(self, name: str) -> Message:
        return Message(parts=[Part(text=f"Hello, {name}")])


@agent(name="asker", resume_by_context=True)
@workflow.defn
class Asker:
    """Asks what it was sent, and gives back the answer."""

    @workflow.run
    async def run(self, prompt: str) -> str:
        return (await current_task().ask(prompt)).value


@agent(
    name="scanner",
    version="2.1.0",
    skills=[{"id": "scan", "name": "Scannen für alle", "examples": ["Scan this"]}],
    input_modes=["image/*"],
    output_modes=["application/pdf"],
    provider={"organization": "Example", "url": "https://example.com"},
    service_levels={"answerWithinSeconds": 30},
    max_payload=2_000,
    schema_version="3",
)
@workflow.defn
class Scanner:
    """Turns pictures into a document."""

    @workflow.run
    async def run(self, message: Message) -> None:
        current_task().add_artifact(b"%PDF", media_type="application/pdf")


@agent(name="flood")
@workflow.defn
class Flood:
    """Once it is answered, streams more than the buffers of a socket hold."""

    @workflow.run
    async def run(self, chunks: int) -> None:
        task = current_task()
        await task.ask("Ready?")
        for n in range(chunks):
            task.add_artifact(str(n % 10) * 400_000, artifact_id="flood", append=n > 0)
