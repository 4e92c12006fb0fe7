"""Serves the screens, and the few requests that they make outside NiceGUI's websocket."""

import io
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from nicegui import app, ui
from starlette.requests import ClientDisconnect

from exid_rules.core.errors import ExidError
from exid_rules.core.files import naming
from exid_rules.exports.card import card_page
from exid_rules.exports.lookup import lookup_table
from exid_rules.exports.sql import sql_case
from exid_rules.logs.formats.sizes import MOST_BYTES, check_size
from exid_rules.logs.spreadsheets import write_rows
from exid_trainer.report.page import folder_page
from exid_trainer.workbench import lanes
from exid_trainer.workbench.guard import LOOPBACK, Guard
from exid_trainer.workbench.jobs import Jobs
from exid_trainer.workbench.marks import completions
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.screens.case_screen import CaseScreen
from exid_trainer.workbench.screens.data_screen import DataScreen
from exid_trainer.workbench.screens.decide_screen import DecideScreen
from exid_trainer.workbench.screens.pilot_screen import PilotScreen
from exid_trainer.workbench.screens.rules_screen import RulesScreen
from exid_trainer.workbench.screens.shell import add_screens
from exid_trainer.workbench.screens.train_screen import TrainScreen
from exid_trainer.workbench.workspace import Workspace

SCREENS = (DataScreen, RulesScreen, TrainScreen, DecideScreen, CaseScreen, PilotScreen)
# Training takes every core, and a page that seems to have gone must not be thrown away for that.
_RECONNECT_SECONDS = 30
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><rect width="16" height="16" '
    'rx="3" fill="#0b5f8a"/><path d="M3 8h9M9 5l3 3-3 3" stroke="#fff" stroke-width="2" '
    'fill="none"/></svg>'
)


def listening(port: int) -> socket.socket:
    with naming(f"port {port}"):
        listener = socket.create_server((LOOPBACK, port))
    # Or a small message would wait for the answer to the one before.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    workspace: Workspace, port: int, settings: Mapping[str, Any], announce: Callable[[str], None]
) -> None:
    """Until it is interrupted. `announce` is given the address once that can be opened."""
    listener = listening(port)
    jobs, site = Jobs(workspace, settings), FastAPI(openapi_url=None)
    guard = Guard(site, listener.getsockname()[1])
    _add_requests(site, workspace)
    add_screens(SCREENS, workspace, jobs)
    app.add_static_files("/assets", Path(__file__).with_name("screens"), max_cache_age=0)
    app.on_startup(lambda: announce(guard.address))
    app.on_shutdown(jobs.cancel)
    ui.run_with(
        site,
        favicon=_ICON,
        language="en-US",
        binding_refresh_interval=None,
        reconnect_timeout=_RECONNECT_SECONDS,
        gzip_middleware_factory=None,
        tailwind=False,
        show_welcome_message=False,
    )
    config = uvicorn.Config(
        guard, log_level="warning", proxy_headers=False, timeout_graceful_shutdown=2
    )
    lanes.favour_typing()
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _add_requests(site: FastAPI, workspace: Workspace) -> None:
    @site.exception_handler(ExidError)
    def refuse(_: Request, error: ExidError) -> Response:
        return PlainTextResponse(workspace.shortened(error), 400)

    # NiceGUI's own uploads pass through the system's temporary folder.
    @site.put("/files")
    async def receive_file(name: str, request: Request) -> Response:
        with suppress(ClientDisconnect), workspace.adding(name) as path:
            await _receive(request, name, path)
        return Response(status_code=204)

    @site.put("/cases", response_class=PlainTextResponse)
    async def receive_cases(run: str, name: str, request: Request) -> str:
        with suppress(ClientDisconnect), workspace.borrowing(name) as path:
            await _receive(request, name, path)
            warnings = await lanes.COUNTING.run(Pilot(workspace, run).decide, path)
            return workspace.shortened("\n".join(warnings))
        return ""

    @site.get("/decisions")
    async def decisions(run: str) -> Response:
        columns, file = (
            await lanes.COUNTING.run(Pilot(workspace, run).latest_decisions),
            io.StringIO(),
        )
        write_rows(file, [columns, *zip(*columns.values(), strict=True)])
        headers = {"Content-Disposition": 'attachment; filename="decisions.csv"'}
        return Response(file.getvalue().encode("utf-8-sig"), headers=headers, media_type="text/csv")

    @site.post("/completions")
    async def complete(offset: int, request: Request) -> list[dict[str, str]]:
        text = (await request.body()).decode(errors="replace")
        return await lanes.TYPING.run(completions, text, offset)

    @site.get("/report")
    async def report(run: str) -> Response:
        pilot = Pilot(workspace, run)
        return HTMLResponse(await lanes.THINKING.run(lambda: folder_page(pilot.run, pilot.folder)))

    @site.get("/card")
    async def card(run: str) -> Response:
        pilot = Pilot(workspace, run)
        return HTMLResponse(await lanes.THINKING.run(lambda: card_page(pilot.run, run)))

    @site.get("/table")
    async def table(run: str) -> Response:
        pilot = Pilot(workspace, run)
        book = await lanes.THINKING.run(lambda: lookup_table(pilot.run).contents("table.xlsx"))
        return Response(book, media_type="application/octet-stream")

    @site.get("/sql", response_class=PlainTextResponse)
    async def sql(run: str) -> str:
        return await lanes.THINKING.run(lambda: sql_case(Pilot(workspace, run).run))


async def _receive(request: Request, name: str, path: Path) -> None:
    check_size(name, int(request.headers.get("content-length", 0)), MOST_BYTES, "bytes")
    with open(path, "xb") as file:
        async for piece in request.stream():
            file.write(piece)
            check_size(name, file.tell(), MOST_BYTES, "bytes")
