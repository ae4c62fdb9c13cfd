import pytest
from pydantic import ValidationError
from temporalio.client import Client

from a2a_temporal import A2APlugin, Settings, agent
from a2a_temporal.bridge import create_app
from tests.contract.agents import Echo

URL = {"url": "https://agent.example"}
OIDC = {"issuer": "https://id.example", "audience": "a2a"}


@pytest.mark.parametrize("blank", ["", " \t"])
async def test_a_blank_name_is_refused_by_its_key(blank):
    for key, value in (
        ("task_queue", blank),
        ("former_task_queues", [blank]),
        ("callers", {blank: {"api_key": "key"}}),
        ("callers", {"shop": {"api_key": "key", "roles": [blank]}}),
        ("remotes", {blank: URL}),
        ("proxies", {"risk": URL | {"role": blank}}),
        ("executors", {blank: {"executor": "a:b"}}),
        ("workflows", {"orders": {"type": "Order", "task_queue": "orders", "role": blank}}),
        *(("oidc", OIDC | {name: blank}) for name in ("audience", "name_claim", "roles_claim", "tenant_claim")),
    ):
        with pytest.raises(ValidationError, match=rf"(?s){key}.*the name is empty"):
            Settings.model_validate({key: value})
    client = await Client.connect("127.0.0.1:1", lazy=True)
    with pytest.raises(ValueError, match="task_queue: the name is empty"):
        create_app(client, agents=[Echo], task_queue=blank)
    with pytest.raises(ValueError, match="remotes: a name is empty"):
        A2APlugin(remotes={blank: URL["url"]})
    with pytest.raises(ValueError, match="role is empty"):
        agent(name="open", role=blank)
