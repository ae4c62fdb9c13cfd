import asyncio
import json
import re

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from a2a_temporal.bridge.listening import listening
from tests.support.agents import forwarder
from tests.support.metrics import PAGE, Scrape
from tests.support.rpc import eventually, text
from tests.support.tracing import remote

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
CALLERS_SPAN = "00f067aa0ba902b7"


async def collector(stack):
    """An OTLP endpoint, and the spans that it has been sent, by id."""
    spans = {}

    async def take(request):
        for resource in ExportTraceServiceRequest.FromString(await request.body()).resource_spans:
            spans.update({span.span_id.hex(): span for scope in resource.scope_spans for span in scope.spans})
        return Response()

    app = Starlette(routes=[Route("/v1/traces", take, methods=["POST"])])
    return await stack.enter_async_context(listening(app)), spans


async def test_the_commands_give_one_trace_json_logs_and_worker_metrics(processes, serve, rpc, stack):
    (endpoint, spans), (url, calls) = await collector(stack), await remote(serve, stack)
    processes.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_BSP_SCHEDULE_DELAY": "100"}
    worker, bridge = await asyncio.gather(
        processes.worker(forwarder.__file__, "--remote", f"echo={url}", "--log-format", "json", "--metrics-port", 0),
        processes.bridge(forwarder.__file__),
    )
    headers = {"traceparent": f"00-{TRACE}-{CALLERS_SPAN}-01", "baggage": "note=private"}
    client = rpc(f"{bridge.url}/agents/forwarder", headers=headers)
    task = await client.send("private words")
    assert text(task) == "private words"

    _, trace_id, parent, _ = calls[0]["traceparent"].split("-")
    assert trace_id == TRACE
    assert "baggage" not in calls[0]

    def ancestors():
        names, span_id = [], parent
        while span := spans.get(span_id):
            names.append(span.name.partition(":")[0])
            span_id = span.parent_span_id.hex()
        return span_id == CALLERS_SPAN and names

    names = await eventually(ancestors)
    assert (names[0], names[-1].split()[0]) == ("RunActivity", "POST")
    assert "SignalWithStartWorkflow" in names
    assert "private" not in str(list(spans.values()))

    lines = [json.loads(line) for line in worker.output.splitlines() if line.startswith("{")]
    last = [line for line in lines if line.get("task_id") == task["id"]][-1]
    assert (last["transition"], last["trace_id"]) == ("working->completed", TRACE)
    assert last.keys() - {"trace_id"} == json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1]).keys()
    assert "private" not in worker.output + bridge.output

    page = await client.http.get((await worker.says(r"Metrics on (\S+)"))[1])
    assert Scrape(page.text)("a2a_task_duration_seconds_count", agent="forwarder", state="completed") == 1
