"""x"""

from enum import StrEnum

from ..protocol.states import ENDINGS, WAITING, State

CHANGES: dict[State, frozenset[State]] = {
    State.SUBMITTED: ENDINGS | {State.WORKING},
    State.WORKING: ENDINGS | WAITING | {State.WORKING},
    State.INPUT_REQUIRED: ENDINGS | {State.WORKING},
    State.AUTH_REQUIRED: ENDINGS | {State.WORKING},
    State.COMPLETED: frozenset(),
    State.FAILED: frozenset(),
    State.CANCELED: frozenset(),
    State.REJECTED: frozenset(),
}


class FailureKind(StrEnum):
    DISCOVERY = "discovery"
    AUTHENTICATION = "authentication"
    REJECTED = "rejected"
    EXECUTION = "execution"
    TIMEOUT = "timeout"
    INVALID_RESULT = "invalid-result"
    LIMIT = "limit"
    TERMINATED = "terminated"
