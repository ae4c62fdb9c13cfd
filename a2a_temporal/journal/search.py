"""The keywords by which a task is found. Visibility is not encrypted, so callers' strings enter it only as digests."""

from typing import Literal

from ..protocol.digests import digest
from .callers import OPERATORS
from .fold import Task

MAX_PARENTS = 32
_MAX_ANSWERERS = 32  # With the parents, this keeps the list within the 2 KB that Temporal allows an attribute.

Facet = Literal["agent", "tenant", "context", "owner", "reader", "parent", "asks-caller", "asks-role", "index"]


def keyword(facet: Facet, value: str) -> str:
    return digest(facet, value)[:20]


def keywords(task: Task) -> list[str]:
    origin, owner = task.origin, task.origin.caller.name
    facets: list[tuple[Facet, str]] = [
        ("agent", origin.agent),
        ("tenant", origin.caller.tenant),
        ("context", origin.context_id),
        ("owner", owner),
    ]
    facets += [("reader", name) for name in task.answered_by[-_MAX_ANSWERERS:]]
    facets += [("parent", parent) for parent in origin.parents]
    if origin.in_index:
        facets.append(("index", "context"))
    question = task.question
    if question and question.purpose == "decision":
        facets += [("asks-role", OPERATORS), ("asks-caller", owner)]
    elif question:
        facets.append(("asks-role", question.assignee) if question.assignee else ("asks-caller", owner))
    return [keyword(*facet) for facet in facets]
