"""One trace from the request to the remote.

FastAPI opens the request's span and Temporal's interceptor takes it through workflows and activities. What is left is
to hand it to the remote and, in our own commands, to export it.
"""

import os

from opentelemetry import propagate, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from temporalio.client import Interceptor

# Not baggage: that is a caller's own text, and would be stored unencoded in histories and sent on to other parties.
_PROPAGATOR = TraceContextTextMapPropagator()


def trace_headers() -> dict[str, str]:
    """`traceparent` for an outgoing request; empty when nothing is traced."""
    headers: dict[str, str] = {}
    _PROPAGATOR.inject(headers)
    return headers


def export_traces(service: str) -> list[Interceptor]:
    """Exports this process's spans if OpenTelemetry's variables name a collector. Returns the client's interceptors."""
    named = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not named or os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from temporalio.contrib.opentelemetry import TracingInterceptor

    resource = Resource.create({"service.name": service}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    propagate.set_global_textmap(_PROPAGATOR)
    return [TracingInterceptor()]
