"""What is around every screen: the steps along the top, and the style."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import ClassVar
from urllib.parse import urlencode

from fastapi import Request
from nicegui import ui

from exid_trainer.report.page import origin
from exid_trainer.workbench import lanes
from exid_trainer.workbench.jobs import Jobs
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.proposal import RULES_ALONE, usual_decider
from exid_trainer.workbench.screens.widgets import (
    Panel,
    box,
    button,
    choice,
    explained,
    notice,
    say,
    text,
    watch,
)
from exid_trainer.workbench.workspace import Workspace, run_label

ACCENT = "#0b5f8a"
# The token has become a cookie by now, and must not be bookmarked or shown over a shoulder.
_HEAD = """<script>
if (location.search.startsWith("?token=")) history.replaceState(null, "", location.pathname);
</script><script type="module" src="/assets/focus.js"></script>"""


def address(path: str, **query: str) -> str:
    return f"{path}?{urlencode(query)}"


@dataclass(eq=False)
class Screen(ABC):
    """One is made for each visit, from the folder's files."""

    path: ClassVar[str]
    title: ClassVar[str]

    workspace: Workspace
    jobs: Jobs
    query: Mapping[str, str]

    @abstractmethod
    def build(self) -> None:
        """It must be quick. Slow work goes in a `Panel`."""

    def run_chooser(self) -> str:
        """Returns the run that the address names, or else the newest."""
        labels = {name: run_label(name) for name in self.workspace.runs()}
        chosen = self.query.get("run", next(iter(labels)))
        choice("Run", labels, chosen, lambda name: ui.navigate.to(address(self.path, run=name)))
        return chosen

    def decider_chooser(self) -> str | None:
        """Returns a run, or `RULES_ALONE`."""
        workspace = self.workspace
        self.again_when(lambda: bool(workspace.runs() or workspace.rules))
        labels = {name: f"The policy of {run_label(name)}" for name in workspace.runs()}
        if not (labels := labels | ({RULES_ALONE: "Your rules alone"} if workspace.rules else {})):
            return None
        chosen = self.query.get("run", usual_decider(workspace))
        choice("Who decides", labels, chosen, lambda n: ui.navigate.to(address(self.path, run=n)))
        return chosen

    def origin_of(self, run: str) -> None:
        """What the run's figures came from, and whether that is still what the folder holds."""
        pilot = Pilot(self.workspace, run)

        def work() -> tuple[str, str | None, bool]:
            fresh = Pilot(self.workspace, run)
            return (
                origin(fresh.run, run_label(run)),
                fresh.warning(),
                self.workspace.runs()[0] != run,
            )

        def draw(found: tuple[str, str | None, bool]) -> None:
            words, warning, is_old = found
            text(words + (" There is a newer run." if is_old else ""), classes="note")
            if warning:
                with notice(f"{warning} What is shown here is as it was then.", "warning"):
                    button("Train again", to="/train")

        Panel(self.workspace, "origin").follow(
            lambda: (pilot.stamps, self.workspace.runs()), lanes.WATCHING, "", work, draw
        )

    def again_when(self, inputs: Callable[[], object]) -> None:
        """Builds the screen afresh if another tab changes what it was built on."""
        first = inputs()
        watch(inputs, lambda: ui.navigate.reload() if inputs() != first else None)

    def has_runs(self, title: str) -> bool:
        """With none, it says so."""
        self.again_when(lambda: bool(self.workspace.runs()))
        if not self.workspace.runs():
            text(title, "h1")
            self.needs("Nothing has been trained yet.", "Go to training", "/train")
        return bool(self.workspace.runs())

    def has_rules(self, title: str) -> bool:
        """With none, it says so."""
        self.again_when(lambda: self.workspace.rules)
        if self.workspace.rules is None:
            text(title, "h1")
            self.needs(
                "There is no rule file yet. A log gives its first draft.", "Go to the data", "/"
            )
        return self.workspace.rules is not None

    @staticmethod
    def soon(load: object) -> None:
        """Once the page is showing."""
        ui.timer(0, load, once=True)  # type: ignore[arg-type]

    @staticmethod
    def needs(message: str, label: str, path: str) -> None:
        with notice(message):
            button(label, main=True, to=path)


def add_screens(screens: Sequence[type[Screen]], workspace: Workspace, jobs: Jobs) -> None:
    for package, name in ("exid_trainer.report", "page.css"), (__package__, "screens.css"):
        ui.add_css(files(package).joinpath(name).read_text("utf-8"), shared=True)
    ui.add_head_html(_HEAD, shared=True)

    def add(kind: type[Screen]) -> None:
        # Being async, it is run on the event loop, like all else that touches a page.
        @ui.page(kind.path, title=f"{kind.title} · exid-rules")
        async def page(request: Request) -> None:
            ui.colors(primary=ACCENT, negative="#b3261e", positive="#0a6b45")
            _steps(screens, kind, workspace)
            with box("screen"):
                try:
                    kind(workspace, jobs, dict(request.query_params)).build()
                except Exception as error:
                    say(explained(workspace, error), "error")

    for kind in screens:
        add(kind)


def _steps(screens: Sequence[type[Screen]], current: type[Screen], workspace: Workspace) -> None:
    with box("top", "header"):
        with box("brand"):
            text("exid-rules", "b")
            text(workspace.root.name, "span", "note")
        with box(tag="nav").props("aria-label=Steps"):
            for number, each in enumerate(screens, 1):
                with ui.link(target=each.path).props(
                    "aria-current=page" if each is current else ""
                ):
                    text(str(number), "i").props("aria-hidden=true")
                    text(each.title, "span")
