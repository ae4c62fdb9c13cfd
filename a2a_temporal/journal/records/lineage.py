"""How tasks are linked, as a tree around one of them."""

from typing import Literal

from pydantic import Field

from ...protocol.states import State
from ..model import JsonModel

Relation = Literal["parent", "delegation", "dependent"]

RELATIONS: dict[Relation, str] = {"parent": "builds on", "delegation": "delegated to", "dependent": "used by"}


class LineageNode(JsonModel):
    """A task or a delegation, and what it is linked to."""

    id: str | None = None
    """Absent for a delegation that has no remote task."""
    relation: Relation | None = None
    """What it is to the node above it."""
    remote: str | None = None
    agent: str | None = None
    """Present only for a task of this bridge that the caller may see."""
    state: State | None = None
    unreadable: str | None = None
    """Why the task cannot be read. Its own links are then unknown."""
    repeated: bool | None = None
    """Its links are shown where it first appears."""
    truncated: bool | None = None
    """It may have more links than are shown."""
    links: list["LineageNode"] = Field(default_factory=list)
