"""One request by a known person."""

from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response

from ...journal.callers import Caller
from ..bridge import Bridge
from . import pages
from .forms import Filled

# An address carries only the key, so that a link cannot put its own words on the page.
_NOTICES = {
    "answered": "Your answer was accepted.",
    "sent": "Your message was accepted.",
    "canceled": "The task was canceled.",
    "canceling": "The cancel was requested. The task ends once the agent has unwound.",
    "terminated": "The task was terminated.",
    "escalated": "The task was escalated.",
    "queued": "No worker has taken this up yet. It is kept, and is accepted or refused when one does.",
}


@dataclass(frozen=True)
class Visit:
    bridge: Bridge
    request: Request
    caller: Caller
    token: str
    """What each form on the page sends back."""
    signed_in: bool
    """Through the console's own sign-in page."""
    filled: Filled

    @property
    def task_id(self) -> str:
        return str(self.request.path_params["task_id"]).lower()

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        known = {"caller": self.caller, "token": self.token, "signed_in": self.signed_in}
        return pages.render(self.request, template, status, notice=_NOTICES.get(self.query("done")), **known, **values)

    def redirect(self, to: str) -> Response:
        return pages.redirect(self.request, to)
