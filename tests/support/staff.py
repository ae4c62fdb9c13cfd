"""The callers of these tests, and ways to see what a task has on record."""

import json
import uuid

from a2a_temporal import Settings

ROLES = {
    "owner": ["managers", "clerks"],
    "manager": ["managers"],
    "deputy": ["managers"],
    "clerk": ["clerks"],
    "treasurer": ["finance"],
    "director": ["directors"],
    "operator": ["operators"],
    "stranger": [],
}


def key_of(name):
    return f"key-of-the-{name}"


def staffed(**options):
    """Settings with everyone in a tenant of their own, so that listings hold one test's tasks only."""
    tenant = uuid.uuid4().hex
    callers = {name: {"api_key": key_of(name), "roles": roles, "tenant": tenant} for name, roles in ROLES.items()}
    callers["foreigner"] = {"api_key": key_of("foreigner"), "roles": ["operators", "managers"], "tenant": "elsewhere"}
    return Settings(callers=callers, **options)


def clients(rpc, url):
    return {name: rpc(url, key_of(name)) for name in [*ROLES, "foreigner"]}


async def journal(served, task, *kinds):
    """The task's entries of these kinds, straight from its history."""
    history = await served.client.get_workflow_handle(task["id"]).fetch_history()
    markers = [event.marker_recorded_event_attributes for event in history.events]
    results = [json.loads(each.data) for marker in markers for each in marker.details["result"].payloads]
    batches = [result["entries"] for result in results if isinstance(result, dict) and "entries" in result]
    return [entry for batch in batches for entry in batch if entry["kind"] in kinds]
