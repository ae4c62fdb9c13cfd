"""Existing workflows and executors that are served as agents."""

from .section import Section


class AdoptedWorkflow(Section):
    type: str
    task_queue: str


class AdoptedExecutor(Section):
    executor: str
