"""Log lines as JSON."""

import json
import logging
from datetime import UTC, datetime

from opentelemetry import trace

from ..journal.model import timestamp

# Only ours: another library's extras may hold anything.
_FIELDS = ("task_id", "agent", "sequence", "transition", "duration", "age", "failure", "escalation", "webhook")


class JsonFormatter(logging.Formatter):
    """One object a line, with the task's fields as keys of their own."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": timestamp(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}
        span = trace.get_current_span().get_span_context()
        if span.is_valid:
            line["trace_id"] = trace.format_trace_id(span.trace_id)
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)
