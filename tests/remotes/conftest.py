import socket

import pytest

from a2a_temporal.activities.remote.connections import RemoteRegistry
from a2a_temporal.settings import Settings

from .sites import Site, serving


@pytest.fixture
async def site():
    async with serving(Site) as site:
        yield site


@pytest.fixture
async def other_site():
    async with serving(Site) as site:
        yield site


@pytest.fixture
def dead_url():
    """A port that we hold and do not listen on, so that nobody else can."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
async def configured():
    """Makes the remotes of a worker from tables of settings."""
    made = []

    def make(**tables):
        made.append(RemoteRegistry(Settings(remotes=tables)))
        return made[-1]

    yield make
    for each in made:
        await each.aclose()


@pytest.fixture
def connect(configured):
    return lambda url, **settings: configured(oracle={"url": url, **settings}).connect("oracle")
