"""What runs on `QUEUE.a2a`: our own workflows, and the activities that reach the outside."""

from collections.abc import Callable
from typing import Any

from .activities.adopted import watch_child
from .activities.earlier import find_remote_ids, read_earlier
from .activities.executors import ExecutorActivities
from .activities.locks import join
from .activities.webhooks.activities import WebhookActivities
from .settings import Settings
from .workflows.builtin.adopted import AdoptingWorkflow
from .workflows.builtin.executor import ExecutorWorkflow
from .workflows.builtin.late_cancel import LateCancelWorkflow
from .workflows.builtin.locks import ClaimWorkflow, LockWorkflow
from .workflows.builtin.outbox import OUTBOX_WORKFLOWS
from .workflows.builtin.proxy import ProxyWorkflow

WORKFLOWS: list[type] = [
    ClaimWorkflow,
    ExecutorWorkflow,
    LateCancelWorkflow,
    LockWorkflow,
    ProxyWorkflow,
    AdoptingWorkflow,
    *OUTBOX_WORKFLOWS,
]


def activities(settings: Settings) -> list[Callable[..., Any]]:
    return [
        join,
        read_earlier,
        find_remote_ids,
        watch_child,
        *ExecutorActivities(settings.executors).activities(),
        *WebhookActivities(settings).activities,
    ]
