"""A team's payload codec."""

import hashlib
import itertools

from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec, WithSerializationContext


class KeyedOnWorkflow(PayloadCodec, WithSerializationContext):
    """Scrambles with a key that depends on the kind of context and the workflow id, and refuses any other key."""

    def __init__(self, key=b""):
        self.key = key

    def with_context(self, context):
        named = (type(context).__name__, context.workflow_id, getattr(context, "activity_type", None))
        return KeyedOnWorkflow(hashlib.sha256(repr(named).encode()).digest())

    def _scramble(self, data):
        assert self.key
        return bytes(a ^ b for a, b in zip(data, itertools.cycle(self.key)))

    async def encode(self, payloads):
        metadata = {"encoding": b"binary/scrambled", "key": self.key[:4]}
        return [Payload(metadata=metadata, data=self._scramble(each.SerializeToString())) for each in payloads]

    async def decode(self, payloads):
        assert all(each.metadata["key"] == self.key[:4] for each in payloads)
        return [Payload.FromString(self._scramble(each.data)) for each in payloads]


class KeyRing(PayloadCodec, WithSerializationContext):
    """Changes no payload, and raises what `faults` holds for a workflow."""

    def __init__(self, faults, workflow_id=None):
        self.faults, self.workflow_id = faults, workflow_id

    def with_context(self, context):
        return KeyRing(self.faults, context.workflow_id)

    async def encode(self, payloads):
        if self.workflow_id in self.faults:
            raise self.faults[self.workflow_id]
        return list(payloads)

    decode = encode
