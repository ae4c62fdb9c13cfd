"""Writes the journal: folds each entry at once, and flushes batches into the history.

`record` numbers an entry, folds it into `task` and queues it, all without waiting. One background coroutine flushes the
queue. A batch is the result of a local activity, so it is committed with the workflow task that produced it, together
with whatever else that task decided. An answer is never on record without the work it set off, nor the other way round.

The coroutine is in one of these states:

| State | Until |
|---|---|
| Held | The agent starts, or `drain` is called. So the first message and the agent's first steps share a batch. |
| Idle | An entry is queued. It wakes only once all other runnable code has had its turn, so a batch holds it all. |
| Gathering | An urgent entry comes, or `batch_seconds` pass. Only progress and chunks in a long history wait. |
| Flushing | The local activity returns. Entries recorded meanwhile go in the next batch. |

The races, and what settles each:

- The worker dies before the workflow task is committed. The batch is lost together with all that the task decided,
  and the next worker makes both again. No reader has seen it.
- The run closes with entries queued. Every ending, and continue-as-new, waits for `drain`, unless the close event
  implies them all (`contracts/memo.py`).
- One workflow task queues more than Temporal takes in one call. A timer of a millisecond starts the next task.
- A flush fails, as when a converter raises. `drain` raises it, and the runtime interrupts the agent, so the workflow
  task fails and nothing happens off the record.
- A deploy adds or removes an entry, such as a progress report, and the commands still replay. The history's numbers
  then differ from ours, and a reader would see a gap or skip an entry. `_renumber` adopts the history's.
- A rollback replays what a newer version wrote and this one cannot judge. `_check_replay` stalls the task.

Search attributes are upserted with the batch that empties the queue, so they never run ahead of the journal. A run
whose close event implies its entries upserts none.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from ...contracts import names
from ...contracts.limits import INLINE_BYTES, LargeJson, batch_seconds, stored_size, without_half_characters
from ...contracts.memo import TaskMemo
from ...contracts.search_attributes import KEYWORDS, search_attributes
from ...exceptions import limit_reached, require_inline
from ...journal import entries as e
from ...journal.fold import Task, apply, begin
from ...journal.model import FORMAT, to_millisecond
from ...journal.search import FLAGGED
from ...journal.views import agent_message
from ...protocol.modes import as_accepted
from ...protocol.parts import Json
from .sizes import require_few_values, size_to_check
from .waiting import until

MAX_BURST = 20_000
_QUIET_HISTORY = 2_000
_BATCH_BYTES = 8_000_000
_SMALL_BYTES = 100_000  # Not worth a batch of its own.


class JournalWriter:
    """Keeps `task` and the history in step.

    `memo` is None for a run that no bridge started, which has no search attributes and no limits of ours.
    """

    def __init__(self, start: e.Opened | Task, memo: TaskMemo | None) -> None:
        self.task = start if isinstance(start, Task) else begin(start)
        self.on_entry: list[Callable[[e.Entry], None]] = []
        """Called as each entry is folded."""
        self.on_flush: list[Callable[[], None]] = []
        """Called when everything recorded so far goes out, in the workflow task that commits it."""
        self.writing = False
        """Off until the agent starts, so that the first message and the agent's first steps share one batch."""
        self._memo = memo
        self._pending: deque[tuple[Json, int]] = deque()
        self._pending_bytes = 0
        self._burst = 0
        self._urgent = False
        self._flushing = False
        self._flushed: dict[int, int] = {}
        """The bytes flushed in the current workflow task, which is known by its history length."""
        self._indexed = search_attributes(self.task)
        if isinstance(start, e.Opened):
            opening = start.to_dict()
            self._queue(opening, self._measure(opening), urgent=True)
        self.writer = asyncio.create_task(self._write())

    def record(self, entry: e.Entry, *, urgent: bool = True) -> None:
        """Adds an entry, unless the task has ended. One that is not `urgent` may wait for company."""
        if workflow.unsafe.is_read_only():
            raise workflow.ReadOnlyContextError("A query or an update validator cannot change the task.")
        if self.task.ended:
            return
        entry.sequence = self.task.sequence + 1
        entry.at = to_millisecond(workflow.now())
        written = entry.to_dict()
        plain = without_half_characters(written)
        if plain is not written:
            entry = e.ENTRY.validate_python(plain)
        size = self._measure(plain)
        if self._memo and self._memo.offload_above is None:
            require_inline("An artifact" if isinstance(entry, e.Chunk) else "A message", size_to_check(plain, size))
        apply(self.task, entry)
        self._queue(plain, size, urgent=urgent)
        for listener in self.on_entry:
            listener(entry)

    def publish(self, entry: e.Working | e.Chunk, *, urgent: bool = False) -> None:
        """Records progress or a chunk, unless the history is too full for it."""
        reason = self.full()
        if not reason and not urgent:
            reason = self._too_long_a_burst()
        if reason:
            if isinstance(entry, e.Working) and self.task.uncancelable:
                return  # A progress report is not worth breaking off a payment for.
            raise limit_reached(reason)
        if isinstance(entry, e.Chunk):
            require_few_values(entry.artifact)
            entry.artifact["parts"] = as_accepted(entry.artifact["parts"], self.task.origin.accepted_output_modes)
        elif entry.message:
            entry.message = {**entry.message, **agent_message(self.task, entry.message["parts"])}
        self.record(entry, urgent=urgent)

    def _too_long_a_burst(self) -> str | None:
        """Temporal treats two seconds without a wait as a deadlock, and would retry the same loop for ever."""
        if not self._burst:
            asyncio.get_running_loop().call_soon(setattr, self, "_burst", 0)
        self._burst += 1
        if self._memo and self._burst > MAX_BURST:
            return f"The agent reached the limit of {MAX_BURST:,} chunks and progress reports with no await between."
        return None

    def full(self) -> str | None:
        """Why the history has no room left for progress and chunks, if it has none."""
        memo = self._memo
        if not memo:
            return None
        info = workflow.info()
        if info.get_current_history_length() >= memo.max_history_events:
            reached = f"{memo.max_history_events:,} events (max_history_events)"
        elif info.get_current_history_size() + self._inline(self._pending_bytes) >= memo.max_history_bytes:
            reached = f"{memo.max_history_bytes:,} bytes (max_history_bytes)"
        else:
            return None
        return f"The task's history reached its limit of {reached}. Publish less, or continue as new."

    @property
    def drained(self) -> bool:
        return not (self._pending or self._flushing)

    @property
    def unwritten(self) -> bool:
        """Not even the task's first entry has gone out."""
        return len(self._pending) == self.task.sequence and not self._flushing

    def discard(self) -> None:
        """Drops what is queued, for a run whose close event implies it."""
        self._pending.clear()
        for listener in self.on_flush:
            listener()

    async def drain(self) -> None:
        """Returns when everything recorded is in the history."""
        self._urgent = self.writing = True
        await until(lambda: self.writer.done() or self.drained)
        if self.writer.done():
            self.writer.result()

    def _queue(self, plain: Json, size: int, *, urgent: bool) -> None:
        self._pending.append((plain, size))
        self._pending_bytes += size
        self._urgent |= urgent

    def _measure(self, plain: Json) -> int:
        """The entry's size. One whose text alone sends it to the blob store is not written out to learn more."""
        offload_above = self._memo.offload_above if self._memo else None
        if offload_above is None:
            return stored_size(plain)
        parts = (plain.get("artifact") or plain.get("message") or {}).get("parts", ())
        at_least = sum(len(part.get("text") or part.get("raw") or "") for part in parts)
        return at_least if at_least >= offload_above else stored_size(plain)

    def _inline(self, size: int) -> int:
        """What a payload of this size adds to the history."""
        offload_above = self._memo.offload_above if self._memo else None
        return size if offload_above is None else min(size, offload_above)

    async def _write(self) -> None:
        while True:
            await until(lambda: self._pending and self.writing)
            length = workflow.info().get_current_history_length()
            if not self._urgent and length > _QUIET_HISTORY:
                await until(lambda: self._urgent, batch_seconds(length))
            self._flushing = True
            batch, size = await self._next_batch()
            if not self._pending:
                self._urgent = False
                self._upsert_search_attributes()
                for listener in self.on_flush:
                    listener()
            written = {"version": self.task.format, "entries": batch}
            recorded = await workflow.execute_local_activity(
                names.FLUSH_ACTIVITY,
                LargeJson(written) if size > INLINE_BYTES else written,
                result_type=RawValue,
                start_to_close_timeout=timedelta(seconds=30),
            )
            if workflow.unsafe.is_replaying():
                stored = workflow.payload_converter().from_payload(recorded.payload)
                self._check_replay(stored)
                self._renumber(stored["entries"], batch)
            self._flushing = False

    def _check_replay(self, stored: Json) -> None:
        """Fails the workflow task if this worker would go on from another task than the one that readers see."""
        if stored["version"] > FORMAT:
            raise RuntimeError(f"The task's journal is format {stored['version']}, and needs a newer a2a-temporal.")
        for entry in stored["entries"]:
            outcome = self.task.outcomes.get(entry.get("key", ""))
            if entry["kind"] == "accepted" and outcome and outcome.cause:
                raise RuntimeError(f"The history accepted entry {entry['sequence']}, and this code refuses it.")

    def _renumber(self, entries: list[Json], batch: list[Json]) -> None:
        """Goes on from the history's last number, if the code that wrote it made more or fewer entries than this."""
        shift = entries[-1]["sequence"] - batch[-1]["sequence"]
        self.task.sequence += shift
        for pending, _ in self._pending:
            pending["sequence"] += shift

    async def _next_batch(self) -> tuple[list[Json], int]:
        """The next batch and its size. A workflow task is one call of at most 4 MB, so a burst takes several."""
        spent = self._flushed.get(workflow.info().get_current_history_length(), 0)
        if spent and spent + self._inline(self._pending[0][1]) > INLINE_BYTES:
            await workflow.sleep(0.001, summary="a2a: next batch")
            spent = 0
        batch: list[Json] = []
        size = 0
        while self._pending and (not batch or self._has_room(spent, size)):
            plain, entry_size = self._pending.popleft()
            batch.append(plain)
            size += entry_size
        self._pending_bytes -= size
        self._flushed = {workflow.info().get_current_history_length(): spent + self._inline(size)}
        return batch, size

    def _has_room(self, spent: int, size: int) -> bool:
        """Whether the next entry joins a batch of `size` bytes."""
        entry_size = self._pending[0][1]
        if spent + self._inline(size + entry_size) > INLINE_BYTES:
            return False
        # The SDK copies a batch several times on its way through the blob store, and each copy holds up the worker.
        too_large = size + entry_size > _BATCH_BYTES and min(size, entry_size) > _SMALL_BYTES
        return not (too_large and workflow.patched(names.SPLIT_BATCH_PATCH))

    def _upsert_search_attributes(self) -> None:
        if not self._memo:
            return
        current = search_attributes(self.task)
        changes: list[Any] = [key.value_set(value) for key, value in current.items() if self._indexed[key] != value]
        only_flagged = current == self._indexed | {KEYWORDS: [*self._indexed[KEYWORDS], FLAGGED]}
        if changes and (not only_flagged or workflow.patched(names.INDEX_FLAG_PATCH)):
            workflow.upsert_search_attributes(changes)
        self._indexed = current
