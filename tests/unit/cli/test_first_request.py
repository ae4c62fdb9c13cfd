import json
import shlex

import pytest
from pydantic import BaseModel, Field
from temporalio import workflow

from a2a_temporal import agent
from a2a_temporal.cli.runtime.first_request import first_request


class Line(BaseModel):
    quantity: int = Field(ge=5)
    note: str | None


class Order(BaseModel):
    line: Line
    customer: str = Field(examples=["O'Brien"])
    urgent: bool = False


@agent(name="orders")
@workflow.defn
class Orders:
    @workflow.run
    async def run(self, order: Order) -> None: ...


@pytest.mark.parametrize("anonymous", [True, False])
def test_the_request_to_paste_fits_the_agents_input(anonymous):
    words = shlex.split(first_request("http://127.0.0.1:8000", ["orders"], [Orders], anonymous))
    [part] = json.loads(words[-1])["params"]["message"]["parts"]
    assert Order.model_validate(part["data"]).customer == "O'Brien"
    assert ("Authorization: Bearer KEY" in words) != anonymous
