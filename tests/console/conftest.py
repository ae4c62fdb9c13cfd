import shutil
import uuid

import pytest
from playwright.async_api import async_playwright, expect

from a2a_temporal.settings import Settings

from ..support.rpc import PATIENCE
from .agents import Bank, Expenses, Parrot, Survey, Trips

AGENTS = [Bank, Expenses, Parrot, Survey, Trips]
ROLES = {"sam": [], "maria": ["managers"], "finn": ["finance"], "olga": ["operators"], "eve": []}

expect.set_options(timeout=PATIENCE * 1000)


def office(**more):
    """Each caller's key is NAME-key. A tenant of their own keeps other tests' tasks out of their lists."""
    tenant = uuid.uuid4().hex[:8]
    callers = {name: {"api_key": f"{name}-key", "roles": roles, "tenant": tenant} for name, roles in ROLES.items()}
    return Settings.model_validate(
        {"callers": callers, "secret_key": "a-secret-for-the-console-tests-0123456789"} | more
    )


@pytest.fixture
async def served(serve):
    return await serve(*AGENTS, settings=office(temporal_ui_url="http://127.0.0.1:8233/"))


@pytest.fixture
async def browser():
    found = shutil.which("chromium")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=found, args=["--disable-gpu", "--disable-quic"])
        yield launched
        await launched.close()


@pytest.fixture
async def visit(browser):
    """`await visit(url, name)` gives a page of a browser that has signed in there. No page may break its own CSP."""
    faults = []

    async def open_page(url, name=None, **options):
        page = await (await browser.new_context(**options)).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        await page.goto(url)
        if name:
            await page.get_by_label("API key or token").fill(f"{name}-key")
            await page.keyboard.press("Enter")
            await expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield open_page
    assert not faults
