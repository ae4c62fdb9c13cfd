import json
import re

from a2a_temporal.bridge.transports.refusals import CODES
from a2a_temporal.settings import Settings
from tests.support.protocol_pages import PROTOCOL


def test_the_tables_state_the_real_defaults_and_codes():
    defaults = Settings().model_dump(include={"limits", "cards", "grpc"})
    stated = re.findall(r"^\| `(limits|cards|grpc)\.(\w+)` \| (\S+) \|", PROTOCOL, re.M)
    assert {
        (table, key): json.loads(value.replace(",", "").replace("none", "null")) for table, key, value in stated
    } == {(table, key): value for table, values in defaults.items() for key, value in values.items()}
    errors = re.findall(r"^\| `(\w+)` \| (-\d+) \| (\d+) \| `(\w+)` \|", PROTOCOL, re.M)
    assert errors
    assert all(CODES[reason] == (int(code), int(status), grpc) for reason, code, status, grpc in errors)
