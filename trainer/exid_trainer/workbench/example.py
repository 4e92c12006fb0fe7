"""A simulated log and its rule file, for a first look at the workbench."""

from exid_rules.authoring.rewrite.lines import Lines
from exid_trainer.demo.garden import watering_log, watering_rules
from exid_trainer.workbench.workspace import Workspace


def write_example(workspace: Workspace) -> None:
    workspace.add("watering (simulated).csv", watering_log())
    workspace.add("watering.rules", Lines(watering_rules()).put('step from "day"').text)
