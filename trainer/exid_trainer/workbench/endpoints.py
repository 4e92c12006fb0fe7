"""The requests that the screens make outside NiceGUI's websocket: files in, and files out."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import UUID

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from markupsafe import Markup
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from exid_rules.authoring.rewrite.merge import Side, hunks
from exid_rules.core.errors import ExidError, printable
from exid_rules.exports.card import card_page
from exid_rules.exports.lookup import lookup_table
from exid_rules.exports.sql import sql_case
from exid_rules.logs.formats.sizes import MOST_BYTES, check_size
from exid_trainer.report.page import report_page
from exid_trainer.workbench import lanes
from exid_trainer.workbench.decisions import Decisions, file_for, key_for
from exid_trainer.workbench.history import TYPED
from exid_trainer.workbench.log_files import add_file
from exid_trainer.workbench.marks import completions
from exid_trainer.workbench.messages import about_cases, section_without_commands, without_commands
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.proposal import RULES_ALONE, policy_of
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.todays_cases import Cases
from exid_trainer.workbench.workspace import (
    PROPOSALS,
    Workspace,
    check_name,
    is_rules,
    run_stem,
)

_BYTES = "application/octet-stream"
_MOST_EDITS_KNOWN = 10_000


class _Typing(BaseModel):
    name: str
    base: str
    text: str | None
    """None if it is the same as `base`."""
    winner: Side | None = None
    edit: UUID | None = None
    """The same each time that a text is sent again, for want of an answer."""


def add_requests(site: FastAPI, workspace: Workspace) -> None:
    @site.exception_handler(ExidError)
    def refuse(_: Request, error: ExidError) -> Response:
        return PlainTextResponse(without_commands(said := workspace.shortened(error)) or said, 400)

    def notes_on(run: str) -> list[str]:
        """What must go with anything that is handed out."""
        own = Pilot(workspace, run)
        return [*filter(None, [own.warning(), own.caution()])] if run != RULES_ALONE else []

    # NiceGUI's own uploads pass through the system's temporary folder.
    async def received(name: str, request: Request, use: Callable[[Path], str | None]) -> Response:
        check_size(name, int(request.headers.get("content-length", 0)), MOST_BYTES, "bytes")
        with suppress(ClientDisconnect), workspace.borrowing(name) as path:
            with open(path, "xb") as file:
                async for piece in request.stream():
                    file.write(piece)
                    check_size(name, file.tell(), MOST_BYTES, "bytes")
            return PlainTextResponse(await lanes.COUNTING.run(use, path) or "")
        return Response(status_code=400)

    @site.put("/files")
    async def receive_file(name: str, request: Request) -> Response:
        return await received(name, request, lambda path: add_file(workspace, path))

    @site.put("/cases")
    async def receive_cases(
        name: str, request: Request, run: str = RULES_ALONE, pilot: str = ""
    ) -> Response:
        def decide(path: Path) -> None:
            if pilot:
                own = Pilot(workspace, pilot)
                workspace.keep(file_for(own.decisions), own.decide(path))
                return
            found = Cases(workspace, policy_of(workspace, run), path).decide(run)
            workspace.keep(file_for(key_for(run)), found)

        try:
            return await received(name, request, decide)
        except ExidError as error:
            raise ExidError(about_cases(workspace.shortened(error))) from None

    def decisions_under(key: str) -> tuple[Decisions, list[str]]:
        if (found := Decisions.kept_in(workspace, key)) is None:
            raise ExidError("no cases have been decided yet")
        notes = found.origin, found.warning(workspace), *notes_on(found.run), *found.warnings
        return found, [without_commands(note).replace("`", "") for note in notes if note]

    @site.get("/decisions")
    async def decisions_page(key: str) -> Response:
        return HTMLResponse(await lanes.COUNTING.run(lambda: Decisions.page(*decisions_under(key))))

    @site.get("/decisions.xlsx")
    async def decisions_workbook(key: str) -> Response:
        book = await lanes.COUNTING.run(lambda: Decisions.workbook(*decisions_under(key)))
        return Response(book, media_type=_BYTES)

    saved_edits = deque[UUID](maxlen=_MOST_EDITS_KNOWN)

    @site.post("/text")
    async def save(typing: _Typing) -> dict[str, Any]:
        """Answers with what the sender's text lacks of the file's, or with the conflicts."""
        check_name(typing.name.removeprefix(f"{PROPOSALS}/"))
        if not is_rules(typing.name):
            raise ExidError(f"{typing.name}: this is not a rule file")
        text = typing.base if typing.text is None else typing.text

        def work() -> dict[str, Any]:
            # Saved a second time, an edit would undo or clash with those that have followed it.
            base = text if typing.edit in saved_edits else typing.base
            found = RuleFile(workspace, typing.name).save(text, base, TYPED, typing.winner)
            if typing.edit and not found.conflicts:
                saved_edits.append(typing.edit)
            changes = [] if found.conflicts or found.text == text else hunks(text, found.text)
            return {"conflicts": found.conflicts, "hunks": changes}

        return await lanes.SAVING.run(work)

    @site.post("/completions")
    async def complete(offset: int, request: Request) -> list[dict[str, str]]:
        text = (await request.body()).decode(errors="replace")
        return await lanes.TYPING.run(completions, text, offset)

    @site.get("/report")
    async def report(run: str) -> Response:
        def work() -> str:
            own = Pilot(workspace, run)
            return report_page(
                own.run,
                plan=own.plan,
                status=own.status,
                name=own.folder.name,
                warning=own.warning(),
            )

        return HTMLResponse(section_without_commands(await lanes.THINKING.run(work)))

    @site.get("/card")
    async def card(run: str) -> Response:
        def work() -> str:
            page = card_page(policy_of(workspace, run), run_stem(run) or None)
            said = "".join(Markup("<p><b>{}</b></p>").format(each) for each in notes_on(run))
            return page.replace("<body>", f"<body>{said}", 1)

        return HTMLResponse(await lanes.THINKING.run(work))

    @site.get("/table")
    async def table(run: str) -> Response:
        def work() -> bytes:
            found = lookup_table(policy_of(workspace, run))
            return replace(found, limits=[*found.limits, *notes_on(run)]).contents("table.xlsx")

        return Response(await lanes.THINKING.run(work), media_type=_BYTES)

    @site.get("/sql", response_class=PlainTextResponse)
    async def sql(run: str) -> str:
        def work() -> str:
            notes = "".join(f"-- {printable(note)}\n" for note in notes_on(run))
            return notes + sql_case(policy_of(workspace, run))

        return await lanes.THINKING.run(work)
