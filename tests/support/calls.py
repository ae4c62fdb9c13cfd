"""Notes the calls that a real client makes to Temporal."""

import time

LISTING = ("list_workflow_executions", "count_workflow_executions")


class Calls:
    def __init__(self, client):
        self._made = []
        service = client.service_client
        call = service._rpc_call

        async def noted(rpc, *arguments, **options):
            self._made.append((rpc, time.monotonic()))
            return await call(rpc, *arguments, **options)

        service._rpc_call = noted

    def clear(self):
        self._made.clear()

    def count(self, *names):
        return sum(rpc in names for rpc, _ in self._made)

    def busiest_second(self, *names):
        times = [at for rpc, at in self._made if rpc in names]
        return max(sum(start <= at < start + 1 for at in times) for start in times)
