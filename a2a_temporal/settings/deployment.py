"""The version that a worker polls as, under Temporal's Worker Versioning."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from .section import Section


# Temporal's own rules. A worker that broke one would start, and then have every poll refused.
def _build_id(text: str) -> str:
    if not text.strip() or text.startswith("__") or len(text.encode()) > 255:
        raise ValueError("give 1 to 255 bytes that do not start with __")
    return text


def _name(text: str) -> str:
    if "." in text or ":" in text:
        raise ValueError("Temporal allows no dot and no colon in a deployment's name")
    return _build_id(text)


class Deployment(Section):
    """`[deployment]`: Worker Versioning. Only the `worker` command reads it. It needs a name and a build id."""

    name: Annotated[str, AfterValidator(_name)] | None = None
    """The worker deployment, which all releases of these agents share."""
    build_id: Annotated[str, AfterValidator(_build_id)] | None = None
    """This release."""
    behavior: Literal["pinned", "auto-upgrade"] = "pinned"
    """For workflows that declare none: whether an open one stays on its version, or moves to the current one."""
