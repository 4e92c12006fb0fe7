"""The map beside the editor: the advice over any two states, the log's rows, and the gaps."""

from matplotlib.figure import Figure
from nicegui import ui

from exid_rules.authoring.diagrams.plane import plane_features
from exid_rules.authoring.diagrams.plot import draw_regions
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.report.images import picture
from exid_trainer.workbench import lanes
from exid_trainer.workbench.marks import decisions_if_any
from exid_trainer.workbench.screens.widgets import Panel, box, choice, refusals, text
from exid_trainer.workbench.workspace import Workspace

_INCHES = 4.6, 4.2


class MapPanel(ui.element):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.axes = workspace, list[str]()
        with self.classes("map"):
            with box("fields"):
                self.selects = [
                    choice(label, [], None, lambda name, at=at: self._turn(at, name))  # type: ignore[misc]
                    for at, label in enumerate(("Map across", "Map up"))
                ]
            self.picture = Panel(workspace, "picture")

    async def _turn(self, at: int, name: str | None) -> None:
        if name and self.axes[at : at + 1] != [name]:
            axes = [name if place == at else each for place, each in enumerate(self.axes)]
            with refusals(self.workspace):
                self.workspace.choose(map=self.axes[::-1] if name in self.axes else axes)
            await self.draw(self.rules)

    async def draw(self, rules: RuleSet) -> None:
        workspace, self.rules, held = self.workspace, rules, list[str]()
        names = [feature.name for feature in rules.schema.features if not feature.absence_of]

        def paint(figure: Figure) -> None:
            log = decisions_if_any(workspace, rules.program)
            held.append(draw_regions(figure, rules, log, self.axes, {}))

        def show(image: str) -> None:
            alt = f"The advice, the logged decisions and the gaps, over {' and '.join(self.axes)}"
            box(tag="img").props.update(src=image, alt=alt)
            if held[0]:
                text(f"The advice is drawn at {held[0]}.", classes="note")

        chosen = [name for name in workspace.choices.map if name in names]
        self.axes = [feature.name for feature in plane_features(rules, chosen)]
        for select, name in zip(self.selects, [*self.axes, None, None], strict=False):
            if (select.options, select.value) != (names, name):
                select.set_options(names, value=name)
        self.props(remove="aria-busy")
        await self.picture.load(lanes.THINKING, "", lambda: picture(_INCHES, paint), show)
