import pytest

from ..support.rpc import Rpc, said
from .agents import ACTIVITIES, Scripted


class Director(Rpc):
    """A client of the scripted agent that can also reach its workflows."""

    def __init__(self, served):
        super().__init__(served.url_of("scripted"))
        self.served = served

    async def start(self, *steps, wait=False, **options):
        return await self.send({"steps": [[s] if isinstance(s, str) else s for s in steps]}, wait=wait, **options)

    async def play(self, *steps, **options):
        return await self.start(*steps, wait=True, **options)

    def workflow(self, task):
        return self.served.client.get_workflow_handle(task["id"])

    async def go(self, task):
        await self.workflow(task).signal("go")

    async def until_it_says(self, task, text):
        return await self.until(task, lambda now: said(now) == text)


@pytest.fixture
def direct(serve, stack):
    async def start(**options):
        director = Director(await serve(Scripted, activities=ACTIVITIES, **options))
        stack.push_async_callback(director.http.aclose)
        return director

    return start


@pytest.fixture
async def scripted(direct):
    return await direct()
