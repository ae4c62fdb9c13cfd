"""A worker on fasta2a. Its card keeps the library's default address, as many deployed ones do."""

import socket
import sys
from contextlib import asynccontextmanager

import uvicorn
from fasta2a import FastA2A, Worker
from fasta2a.broker import InMemoryBroker
from fasta2a.storage import InMemoryStorage
from starlette.responses import JSONResponse

seen = []
asked_in = set()


def artifact(text, artifact_id="answer"):
    return {"artifact_id": artifact_id, "parts": [{"text": text}]}


class Clerk(Worker):
    async def run_task(self, params):
        task, context, said = params["id"], params["context_id"], params["message"]["parts"][0]["text"]
        seen.append({"text": said, "task": task, "context": context, "cancelled": False})
        await self.storage.update_task(task, state="working")
        # fasta2a starts a new task for every message, so an answer is known by its context.
        match "answer" if context in asked_in else said.split()[0]:
            case "answer":
                asked_in.remove(context)
                result = artifact(f"Hello, {said}")
            case "count":
                for letter in "abc":
                    chunk = artifact(letter, "letters")
                    await self.publish_artifact(task, context, chunk, append=letter != "a", last_chunk=letter == "c")
                result = artifact("abc", "letters")
            case "ask":
                asked_in.add(context)
                question = {"role": "agent", "message_id": task, "parts": [{"text": "Who is there?"}]}
                await self.storage.update_task(task, state="input-required", new_messages=[question])
                return
            case "fail":
                raise RuntimeError("Out of ink")
            case "hang":
                return
            case _:
                result = artifact(said.upper())
        await self.storage.update_task(task, state="completed", new_artifacts=[result])

    async def cancel_task(self, params):
        for each in seen:
            each["cancelled"] |= each["task"] == params["id"]
        await self.storage.update_task(params["id"], state="canceled")

    def build_message_history(self, history):
        return history

    def build_artifacts(self, result):
        return [artifact(result)]


@asynccontextmanager
async def lifespan(app):
    async with app.task_manager, Clerk(broker, storage).run():
        yield


storage, broker = InMemoryStorage(), InMemoryBroker()
shout = {"id": "shout", "name": "Shout", "description": "Raises its voice.", "tags": ["text"]}
modes = {"input_modes": ["text/plain"], "output_modes": ["text/plain"]}
app = FastA2A(storage=storage, broker=broker, name="Clerk", skills=[shout | modes], lifespan=lifespan)
app.router.add_route("/seen", lambda request: JSONResponse(seen))
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([socket.socket(fileno=int(sys.argv[1]))])
