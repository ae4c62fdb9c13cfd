import json
import re

import rfc8785
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from a2a_temporal.protocol.digests import content
from tests.support.fixtures.records import DOCS, sha256

SCALARS = st.none() | st.booleans() | st.text() | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    SCALARS | st.integers(-(2**53) + 1, 2**53 - 1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
@given(VALUES)
def test_data_is_digested_as_another_implementation_of_rfc_8785_writes_it(value):
    assert content([{"data": value}]) == rfc8785.dumps(value)


def test_the_examples_of_the_digest_in_the_docs_are_right():
    rows = re.findall(r"^\| `(\[.+\])` \| `(.+)` \| `([0-9a-f]{16})…` \|$", DOCS.read_text("utf-8"), re.MULTILINE)
    assert len(rows) == 4
    for parts, body, digest in rows:
        assert content(json.loads(parts)) == body.encode()
        assert sha256(body).startswith(digest)
