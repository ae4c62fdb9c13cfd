"""The commands' log: as text or as JSON. Either way, no text in a record can pass for another record."""

import json
import logging
from datetime import UTC, datetime

from opentelemetry import trace

from ..journal.model import timestamp
from .text import escaped

# Only ours: another library's extras may hold anything.
_FIELDS = ("task_id", "agent", "sequence", "transition", "duration", "age", "failure", "escalation", "webhook")


def configure_logging(level: str, *, as_json: bool) -> None:
    """Sends Python's log and warnings to standard error through one of the formatters below."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)
    # It logs every address that it calls, and a webhook's or a remote's may hold a key.
    logging.getLogger("httpx").setLevel(logging.WARNING)


class TextFormatter(logging.Formatter):
    """Spells out control characters, and marks each line of a record after its first, as those of a traceback."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return escaped(super().format(record)).replace("\n", "\n  | ")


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
