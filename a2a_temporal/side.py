"""What runs on `QUEUE.a2a`: our own workflows, and the activities that reach the outside."""

from collections.abc import Callable
from typing import Any

from .activities.adopted import watch_child
from .activities.earlier import read_earlier, recall
from .activities.executors import Executors
from .activities.locks import join
from .activities.webhooks.activities import Posting
from .settings import Settings
from .workflows.builtin.adopted import WorkflowTask
from .workflows.builtin.executor import ExecutorTask
from .workflows.builtin.late_cancel import LateCancel
from .workflows.builtin.locks import Claim, Lock
from .workflows.builtin.outbox import OUTBOX_WORKFLOWS
from .workflows.builtin.proxy import ProxyTask

WORKFLOWS: list[type] = [Claim, ExecutorTask, LateCancel, Lock, ProxyTask, WorkflowTask, *OUTBOX_WORKFLOWS]


def activities(settings: Settings) -> list[Callable[..., Any]]:
    return [
        join,
        read_earlier,
        recall,
        watch_child,
        *Executors(settings.executors).activities(),
        *Posting(settings).activities,
    ]
