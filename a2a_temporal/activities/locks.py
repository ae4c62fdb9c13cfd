"""Puts a claim in a lock's line, and starts the lock's workflow if nobody holds it."""

from temporalio import activity

from ..workflows.api.locks import JOIN, LOCK


@activity.defn(name=JOIN)
async def join(lock_id: str) -> None:
    info = activity.info()
    await activity.client().start_workflow(
        LOCK,
        args=[[[info.workflow_id, info.task_queue, None]], info.task_queue],
        id=lock_id,
        task_queue=info.task_queue,
        start_signal=JOIN,
        start_signal_args=[info.workflow_id, info.task_queue],
    )
