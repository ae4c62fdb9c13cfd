"""The limits on size as workflow code applies them. A run that met an earlier rule keeps to it on replay."""

from temporalio import workflow

from ...contracts import names
from ...contracts.limits import INLINE_BYTES, MAX_VALUES, stored_size
from ...exceptions import too_many_values
from ...protocol.parts import Artifact, Json, Message
from ...protocol.sizes import value_exceeds


def size_to_check(value: Json, escaped_size: int) -> int:
    """The size to hold against `INLINE_BYTES`. `escaped_size` is the value's `stored_size`."""
    if escaped_size <= INLINE_BYTES:
        return escaped_size
    size = stored_size(value, workflow.payload_converter())
    return size if size > INLINE_BYTES or workflow.patched(names.TRUE_SIZE_PATCH) else escaped_size


def require_few_values(output: Artifact | Message) -> None:
    """Raises the error for a limit, before the work on so many values makes Temporal see a deadlock."""
    if not ("metadata" in output or any("data" in part or "metadata" in part for part in output["parts"])):
        return
    if value_exceeds(output, MAX_VALUES) and workflow.patched(names.VALUE_LIMIT_PATCH):
        raise too_many_values()
