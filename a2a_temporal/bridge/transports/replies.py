"""Writes a JSON-RPC call's results in the dialect that asked."""

from collections.abc import Iterator
from typing import Any

from ...history.stream import StreamEvent
from ...protocol.dialects import v01, v03
from ...protocol.dialects.fields import present
from ...protocol.parts import Json
from . import sse
from .operations import OperationCall


class DialectWriter:
    """`shared` is for a method of both 0.3 and the first draft, when nothing says which of them is asking."""

    def __init__(self, call: OperationCall, *, shared: bool) -> None:
        self._call = call
        self._shared = shared
        self._asked_for = call.params.id(call.params.first("id", "taskId"))
        self._draft_shape = call.dialect == "0.1"
        self._positions: dict[str, int] = {}

    def result(self, result: Json) -> Any:
        dialect = self._call.dialect
        if dialect == "1.0":
            return result
        match self._call.operation:
            case "SendMessage" if dialect == "0.1":
                # Not the owner's id for it, which to anyone else means another task.
                return v01.write_task(v01.as_task(result, self._asked_for)) | present(id=self._asked_for)
            case "SendMessage":
                return v03.write_event(result)
            case "GetTask" | "CancelTask" | "EscalateTask":
                return self._task(result)
            case "ListTasks":
                return result | {"tasks": [v03.write_task(task) for task in result["tasks"]]}
            case "ListTaskPushNotificationConfigs":
                return [v03.write_push_config(config) for config in result["configs"]]
            case "DeleteTaskPushNotificationConfig":
                return None
            case "GetAgentCard" | "GetExtendedAgentCard":
                return result
        config = v03.write_push_config(result)
        if dialect == "0.1":
            return {"id": self._asked_for, "pushNotificationConfig": config["pushNotificationConfig"]}
        return config

    def events(self, update: StreamEvent) -> Iterator[bytes]:
        if self._call.dialect == "1.0":
            yield sse.shared(update, "1.0", lambda: update.event)
        elif self._draft_shape or self._shared:
            yield from map(sse.encode, self._draft_events(update))
        elif "task" in update.event and update.final:
            # A 0.3 client reads on until it is told that an event is the last.
            yield sse.encode(v03.write_event(update.event))
            yield sse.encode(v03.write_event(v01.as_updates(update.event["task"])[-1], final=True))
        else:
            yield sse.shared(update, f"0.3 {update.final}", lambda: v03.write_event(update.event, final=update.final))

    def _task(self, task: Json) -> Json:
        # Whoever asks by the id that they chose knows the task by no other.
        draft: Json = {**v01.write_task(task), "id": self._asked_for}
        if self._call.dialect == "0.1":
            return draft
        later: Json = v03.write_task({**task, "id": self._asked_for})
        if task["id"] != self._asked_for and self._shared:
            later["status"]["state"] = draft["status"]["state"]
        return dict(v01.for_both(later, draft)) if self._shared else later

    def _draft_events(self, update: StreamEvent) -> Iterator[Json]:
        events = [update.event]
        if "task" in update.event or "message" in update.event:
            task = v01.as_task(update.event, self._asked_for)
            self._asked_for = self._asked_for or v01.write_task(task)["id"]
            self._draft_shape |= task["id"] != self._asked_for
            events = v01.as_updates(task)
            self._positions = {artifact["artifactId"]: n for n, artifact in enumerate(task.get("artifacts", ()))}
            if not self._draft_shape:
                yield self._task(task)
                events = events[-1:] if update.final else []
        for event in events:
            chunk = event.get("artifactUpdate")
            index = self._positions.setdefault(chunk["artifact"]["artifactId"], len(self._positions)) if chunk else 0
            draft = v01.write_event(event, task_id=self._asked_for, index=index, final=update.final)
            if not self._shared:
                yield draft
                continue
            later: Json = v03.write_event(event, final=update.final) | {"taskId": self._asked_for}
            if self._draft_shape and not chunk:
                later["status"]["state"] = draft["status"]["state"]
            yield v01.for_both(later, draft)
