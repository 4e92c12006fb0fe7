"""Serves the screens."""

import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from nicegui import app, ui

from exid_rules.core.errors import ExidError
from exid_rules.core.files import naming
from exid_trainer.workbench import lanes
from exid_trainer.workbench.endpoints import add_requests
from exid_trainer.workbench.guard import LOOPBACK, Guard
from exid_trainer.workbench.jobs import Jobs
from exid_trainer.workbench.screens.case_screen import CaseScreen
from exid_trainer.workbench.screens.data_screen import DataScreen
from exid_trainer.workbench.screens.decide_screen import DecideScreen
from exid_trainer.workbench.screens.pilot_screen import PilotScreen
from exid_trainer.workbench.screens.questions_screen import QuestionsScreen
from exid_trainer.workbench.screens.rules_screen import RulesScreen
from exid_trainer.workbench.screens.shell import add_screens
from exid_trainer.workbench.screens.train_screen import TrainScreen
from exid_trainer.workbench.screens.use_screen import UseScreen
from exid_trainer.workbench.workspace import Workspace

SCREENS = (
    *(DataScreen, QuestionsScreen, RulesScreen, TrainScreen),
    *(DecideScreen, UseScreen, PilotScreen, CaseScreen),
)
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
    try:
        listener = listening(port or workspace.choices.port)
    except ExidError:
        listener = listening(port)
    workspace.choose(port=listener.getsockname()[1])
    jobs, site = Jobs(workspace, settings), FastAPI(openapi_url=None)
    guard = Guard(site, listener.getsockname()[1])
    add_requests(site, workspace)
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
