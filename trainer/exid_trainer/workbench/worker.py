"""The child process: does what `train` or `refine` would, and says how far it has come."""

import json
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from exid_rules.core.errors import ExidError
from exid_rules.logs.reader import read_log
from exid_rules.runtime.ruleset import parse
from exid_trainer.data.dataset import layout_of
from exid_trainer.workbench.jobs import NEWS, REFINE, Order
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.reading import options_for
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.suggestions import Suggestions
from exid_trainer.workbench.workspace import RUNS, Workspace


def _tell(**news: Any) -> None:
    """If the server has gone, this fails and so ends the work."""
    print(NEWS + json.dumps(news), flush=True)


def _progress(stage: str, done: int, total: int) -> None:
    _tell(stage=stage, share=done / total if total > 1 else None)


def carry_out(order: Order, workspace: Workspace) -> None:
    rules = parse(text := RuleFile(workspace, order.rules).read(), name=order.rules)
    if order.piloted:
        pilot = Pilot(workspace, order.piloted)
        logs = [*pilot.training_logs(rules), pilot.later_log(pilot.record, rules)]
        # A run that declared other things cannot be gone on from, but its record still counts.
        is_alike = layout_of(pilot.run.rules.schema) == layout_of(rules.schema)
        earlier = pilot.run if is_alike else None
    else:
        path, options = workspace.path(order.log), asdict(options_for(workspace, text))
        logs, earlier = [read_log(path.relative_to(workspace.root), rules, **options)], None
    if order.task == REFINE:
        from exid_trainer.pipeline.refine import refine

        found = refine(rules, logs[0], progress=_progress, **order.settings)
        Suggestions.of(workspace, rules, logs[0], found).save(workspace)
        return
    from exid_trainer.pipeline.resume import train_into
    from exid_trainer.pipeline.train import Training

    training = Training.of(rules, logs, order.task, 0, "default", None, earlier, order.settings)
    workspace.path(RUNS).mkdir(exist_ok=True)
    train_into(workspace.path(order.run), training, _progress, overwrite=False, resume=False)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    workspace = Workspace.at(Path())
    try:
        carry_out(Order.model_validate_json(sys.argv[1]), workspace)
    except ExidError as error:
        _tell(failure=workspace.shortened(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
