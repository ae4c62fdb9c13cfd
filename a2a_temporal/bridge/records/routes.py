"""`/records`: what A2A has no method for, under the same callers and rules."""

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ...journal.model import JsonModel
from ...protocol.errors import invalid
from ..bridge import Bridge
from .lineage import lineage
from .lookup import journal_of, open_task
from .report import ReportQuery, report


def records(bridge: Bridge) -> list[Route]:
    async def get_journal(request: Request) -> Response:
        caller = await bridge.identify(request)
        stream = await open_task(bridge, caller, request.path_params["task_id"])
        return _reply("journal", await journal_of(bridge, caller, stream))

    async def get_lineage(request: Request) -> Response:
        caller = await bridge.identify(request)
        stream = await open_task(bridge, caller, request.path_params["task_id"])
        return _reply("lineage", await lineage(bridge, caller, stream.task))

    async def get_report(request: Request) -> Response:
        caller = await bridge.identify(request)
        try:
            wanted = ReportQuery.model_validate(dict(request.query_params), extra="forbid")
        except ValidationError as error:
            raise invalid(error, "report") from None
        return _reply("report", await report(bridge, caller, wanted))

    return [
        Route("/records/tasks/{task_id}/journal", get_journal),
        Route("/records/tasks/{task_id}/lineage", get_lineage),
        Route("/records/report", get_report),
    ]


def _reply(name: str, record: JsonModel) -> Response:
    return JSONResponse({name: record.to_dict()}, headers={"Cache-Control": "no-store"})
