"""Puts a claim in a lock's line, and starts the lock's workflow if nobody holds it."""

from temporalio import activity

from ..contracts import names


@activity.defn(name=names.LOCK_JOIN)
async def join(lock_id: str) -> None:
    info = activity.info()
    await activity.client().start_workflow(
        names.LOCK_WORKFLOW,
        args=[[[info.workflow_id, info.task_queue, None]], info.task_queue],
        id=lock_id,
        task_queue=info.task_queue,
        start_signal=names.LOCK_JOIN,
        start_signal_args=[info.workflow_id, info.task_queue],
    )
