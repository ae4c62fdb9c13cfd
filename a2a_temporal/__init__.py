"""Durable A2A agents: every task is a Temporal workflow."""

from .activities.publisher import TaskPublisher, task_publisher
from .plugin import A2APlugin
from .workflows.declaration import agent
from .workflows.errors import Rejected
from .workflows.questions import Answer
from .workflows.task import AgentTask, Decision, current_task

__all__ = [
    "A2APlugin",
    "AgentTask",
    "Answer",
    "Decision",
    "Rejected",
    "TaskPublisher",
    "agent",
    "current_task",
    "task_publisher",
]
