"""Durable A2A agents: every task is a Temporal workflow."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .activities.publisher import TaskPublisher, task_publisher
    from .plugin import A2APlugin
    from .settings import Settings
    from .settings.remotes import Remote
    from .workflows.declaration import agent
    from .workflows.delegation import Delegation, RemoteAgent, RemoteQuestion, RemoteTaskFailed
    from .workflows.errors import Rejected
    from .workflows.questions import Answer
    from .workflows.task import AgentTask, Decision, current_task

__all__ = [
    "A2APlugin",
    "AgentTask",
    "Answer",
    "Decision",
    "Delegation",
    "Rejected",
    "Remote",
    "RemoteAgent",
    "RemoteQuestion",
    "RemoteTaskFailed",
    "Settings",
    "TaskPublisher",
    "agent",
    "current_task",
    "task_publisher",
]

_HOMES = {
    "A2APlugin": "plugin",
    "AgentTask": "workflows.task",
    "Answer": "workflows.questions",
    "Decision": "workflows.task",
    "Delegation": "workflows.delegation",
    "Rejected": "workflows.errors",
    "Remote": "settings.remotes",
    "RemoteAgent": "workflows.delegation",
    "RemoteQuestion": "workflows.delegation",
    "RemoteTaskFailed": "workflows.delegation",
    "Settings": "settings",
    "TaskPublisher": "activities.publisher",
    "agent": "workflows.declaration",
    "current_task": "workflows.task",
    "task_publisher": "activities.publisher",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Imports on first use, so that the client commands start without Temporal's SDK."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # Not importlib: only this way of importing sees the workflow sandbox's passthrough.
        value = globals()[name] = getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)
        return value
