"""Properties of the dialect converters, on seeded examples."""

import base64
import json

from a2a.compat.v0_3 import types as v03_types
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from a2a_temporal.bridge.transports import params
from a2a_temporal.protocol.dialects import v01, v03
from a2a_temporal.protocol.dialects.fields import Fields
from a2a_temporal.protocol.dialects.reading import read_event, read_message
from a2a_temporal.protocol.errors import Refusal
from a2a_temporal.protocol.states import State

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=HealthCheck)

words = st.text(min_size=1, max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()


def values(keys, leaves=scalars):
    return st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=8)


metadata = {"metadata": st.dictionaries(words, scalars, min_size=1, max_size=2)}
of_a_file = metadata | {"filename": words, "mediaType": words}
parts = st.lists(
    st.fixed_dictionaries({"text": st.text()}, optional=metadata)
    | st.fixed_dictionaries({"data": values(words)}, optional=metadata)
    | st.fixed_dictionaries({"url": words}, optional=of_a_file)
    | st.fixed_dictionaries({"raw": st.binary().map(lambda raw: base64.b64encode(raw).decode())}, optional=of_a_file),
    min_size=1,
    max_size=3,
)
messages = st.fixed_dictionaries(
    {"messageId": words, "role": st.sampled_from(["ROLE_USER", "ROLE_AGENT"]), "parts": parts},
    optional=metadata | {"taskId": words, "contextId": words},
)
artifacts = st.fixed_dictionaries({"artifactId": words, "parts": parts}, optional={"name": words})
statuses = st.fixed_dictionaries(
    {"state": st.sampled_from([each.wire for each in State])}, optional={"message": messages}
)
tasks = st.fixed_dictionaries(
    {"id": words, "contextId": words, "status": statuses},
    optional={
        "artifacts": st.lists(artifacts, min_size=1, max_size=2),
        "history": st.lists(messages, min_size=1, max_size=2),
    },
)
ids = {"taskId": words, "contextId": words}
chunks = st.fixed_dictionaries(ids | {"artifact": artifacts, "append": st.booleans(), "lastChunk": st.booleans()})
events = st.one_of(
    st.fixed_dictionaries({"task": tasks}),
    st.fixed_dictionaries({"message": messages}),
    st.fixed_dictionaries({"statusUpdate": st.fixed_dictionaries(ids | {"status": statuses})}),
    st.fixed_dictionaries({"artifactUpdate": chunks}),
)
KEYS = """message parts content input instructions role kind type text data raw url file bytes uri id taskId task_id
messageId metadata configuration historyLength status state artifact artifacts history task final pageSize
pushNotificationConfig authentication schemes credentials statusTimestampAfter reason"""
protocol_words = st.sampled_from(KEYS.split())


def exactly(value):
    """Tells 3 from 3.0 and 1 from true, which == does not."""
    return json.dumps(value, sort_keys=True)


@seeded
@given(events)
def test_an_event_written_for_03_is_valid_there_and_reads_back_the_same(event):
    written = v03.write_event(event)
    v03_types.SendStreamingMessageSuccessResponse.model_validate({"id": 1, "result": written})
    assert exactly(read_event(written)) == exactly(read_event(event)) == exactly(event)


@seeded
@given(tasks)
def test_a_task_for_both_older_dialects_loses_nothing_of_either(task):
    draft = v01.write_task(task)
    both = v01.for_both(v03.write_task(task), draft)
    assert exactly(read_event(both)) == exactly({"task": task})
    for index, artifact in enumerate(task.get("artifacts", ())):
        assert exactly(read_event(draft)["task"]["artifacts"][index]["parts"]) == exactly(artifact["parts"])
        assert both["artifacts"][index]["index"] == index
        assert all(part["type"] == part["kind"] for part in both["artifacts"][index]["parts"])


@seeded
@given(st.binary(), st.booleans(), st.booleans())
def test_every_spelling_of_base64_gives_the_same_file(raw, url_safe, padded):
    written = base64.encodebytes(raw).decode().replace("\n", "\r\n")
    written = written.replace("+", "-").replace("/", "_") if url_safe else written
    [part] = read_message({"parts": [{"raw": written if padded else written.replace("=", "")}]})["parts"]
    assert part == {"raw": base64.b64encode(raw).decode()}


@settings(seeded, max_examples=200)
@given(st.dictionaries(protocol_words, values(protocol_words, scalars | protocol_words), max_size=4))
def test_any_json_is_read_or_refused_with_a_reason(value):
    readers = [read_event, read_message]
    for dialect in ("1.0", "0.1"):
        readers.append(lambda value, dialect=dialect: params.send_message(Fields(value), dialect, max_parts=10))
        readers.append(lambda value, dialect=dialect: params.create_push_config(Fields(value), dialect))
    readers.append(lambda value: [Fields(value).count("historyLength")])
    for read in (params.task_id, params.list_tasks, params.cancel_task, params.escalate_task, params.push_config_id):
        readers.append(lambda value, read=read: read(Fields(value)))
    for read in readers:
        try:
            assert read(value)
        except Refusal as refusal:
            assert refusal.message.startswith("Invalid ")
