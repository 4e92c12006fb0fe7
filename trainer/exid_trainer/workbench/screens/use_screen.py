"""Use: what to hand to staff. That is a card, a table, or the decisions for today's cases."""

from exid_rules.exports.grid import Grid
from exid_rules.runtime.folder import Run
from exid_rules.runtime.policy import Policy
from exid_trainer.workbench import lanes
from exid_trainer.workbench.decisions import key_for
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.proposal import RULES_ALONE, policy_of, shortfall_of
from exid_trainer.workbench.screens.cases_panel import CasesPanel
from exid_trainer.workbench.screens.shell import Screen, address
from exid_trainer.workbench.screens.widgets import Panel, box, button, notice, say, text
from exid_trainer.workbench.workspace import run_label


class UseScreen(Screen):
    path, title = "/use", "Use"

    def build(self) -> None:
        workspace = self.workspace
        with box("heading"):
            text("Put it to use", "h1")
            name = self.decider_chooser()
        if name is None:
            self.needs("There are no rules to use yet.", "Go to the data", "/")
            return
        self.name = name
        if name != RULES_ALONE:
            self.origin_of(name)
        inputs = workspace.stamps if name == RULES_ALONE else lambda: Pilot(workspace, name).stamps
        Panel(workspace, "caution").follow(inputs, lanes.COUNTING, "", self._caution, self._warn)
        Panel(workspace, "using").follow(
            workspace.stamps,
            lanes.COUNTING,
            "Opening",
            lambda: policy_of(workspace, name),
            self._draw,
            lambda policy: policy.rules.schema,
        )

    def _caution(self) -> str | None:
        if self.name == RULES_ALONE:
            return (
                "These are your rules as they stand. To see what each decision gains, train again."
            )
        return Pilot(self.workspace, self.name).caution()

    def _warn(self, caution: str | None) -> None:
        if caution:
            is_run = self.name != RULES_ALONE
            with notice(caution, "warning" if is_run else "plain"):
                if is_run:
                    button("See why", to=address("/decide", run=self.name))

    def _draw(self, policy: Policy) -> None:
        schema, label = policy.rules.schema, run_label(self.name) or "Rules"
        text("For the people who decide", "h2")
        if shortfall := shortfall_of(policy):
            say(shortfall, "warning")
        with box("actions"):
            if policy.is_rules or (isinstance(policy, Run) and policy.readable):
                button(
                    "Print the card", main=not shortfall, to=address("/card", run=self.name)
                ).props("target=_blank")
            if Grid.suits(policy):
                saving = button("Save a look-up table", to=address("/table", run=self.name))
                saving.props["download"] = f"{label}.xlsx"
            if policy.is_rules and not schema.picture:
                saving = button("Save as SQL", to=address("/sql", run=self.name))
                saving.props["download"] = f"{label}.sql"
        if not (policy.is_rules or shortfall) and isinstance(policy, Run) and policy.readable:
            text(
                "This policy is not a list of rules. The card has the list that comes nearest, so "
                "it may differ from the decisions below.",
                classes="note",
            )
        text("Decide today's cases", "h2")
        needed = [each.column for each in (*schema.recorded, *schema.columns)]
        if schema.has_formula_states:
            text("The rules look back, so the file needs the recent rows too, as the log has them.")
            needed = [*filter(None, [schema.group, schema.episode]), *schema.time_columns, *needed]
        CasesPanel(self.workspace, key_for(self.name), needed, run=self.name)
