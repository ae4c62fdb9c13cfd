import pytest
from pydantic import ValidationError

from a2a_temporal.settings import Settings


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "objekt"}, "not a JSON Schema at $.type"),
        ("order.json", "as a table or as JSON text"),
        ({"properties": {"a": {"$ref": "#/$defs/missing"}}}, "#/$defs/missing"),
        ({"$ref": "other.json"}, "no other is fetched"),
    ],
)
def test_a_broken_schema_is_refused_with_the_settings(schema, cause):
    with pytest.raises(ValidationError) as raised:
        Settings(workflows={"theirs": {"type": "Echo", "task_queue": "orders", "input_schema": schema}})
    assert "workflows.theirs.input_schema" in str(raised.value) and cause in str(raised.value)
