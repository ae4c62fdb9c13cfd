"""A task's lineage and receipt, as rows for `show`."""

from collections.abc import Iterator

from ...journal.records.lineage import RELATIONS, LineageNode
from ...protocol.parts import Json
from .connection import Bridge
from .output import one_line
from .records import of_task

_ATTESTED = {
    "summary": "Summary",
    "verification": "Verification",
    "checksMade": "Checks made",
    "checksNotMade": "Checks not made",
    "nextAction": "Next action",
    "sideEffects": "Side effects begun",
}


def lineage_of(bridge: Bridge, task_id: str) -> LineageNode:
    return of_task(bridge, task_id, "lineage", LineageNode)


def record_rows(receipt: Json | None, tree: LineageNode) -> Iterator[tuple[str, str]]:
    for key, label in _ATTESTED.items():
        if value := (receipt or {}).get(key):
            yield label, value if isinstance(value, str) else "\n".join(map(one_line, value))
    for artifact in (receipt or {}).get("artifacts", ()):
        yield f"SHA-256 {one_line(artifact['artifactId'], 24)}", artifact["sha256"]
    if tree.links:
        yield "Lineage", "\n".join(["this task", *_branches(tree, "")])


def _branches(node: LineageNode, indent: str) -> Iterator[str]:
    for link in node.links:
        last = link is node.links[-1] and not node.truncated
        yield f"{indent}{'└─' if last else '├─'} {_label(link)}"
        yield from _branches(link, indent + ("   " if last else "│  "))
    if node.truncated:
        yield f"{indent}└─ there may be more"


def _label(node: LineageNode) -> str:
    standing = node.state or ("no reply" if node.remote else "not available here")
    words = [node.relation and RELATIONS[node.relation], node.remote or node.agent, node.id, f"({standing})"]
    return one_line(" ".join(filter(None, [*words, "repeated" if node.repeated else None])), 200)
