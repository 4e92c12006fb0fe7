"""`coverage`: what a log says of each effect, with no world fitted and no torch."""

from dataclasses import asdict
from typing import Any

from threadpoolctl import threadpool_limits

from exid_rules.logs.log import Log
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.holdout import sampled
from exid_trainer.data.seeds import stream
from exid_trainer.model.blueprint import MOST_ROWS, Blueprint
from exid_trainer.model.findings import findings
from exid_trainer.model.line_checks import LineCheck


def examine_effects(rules: RuleSet, log: Log) -> dict[str, Any]:
    """The `effects` and `params` that `train` gives with its default seed, and any `warnings`."""
    rows, world = stream(0, "rows"), stream(0, "world")
    dataset, warnings = Dataset(rules, log), []
    if len(log) > MOST_ROWS:
        dataset = Dataset(dataset.rules, sampled(log, MOST_ROWS, rows))
        warnings.append(f"the effects were checked on {MOST_ROWS:,} of {len(log):,} transitions")
    with threadpool_limits(1):
        found = findings(Blueprint(dataset, world))
    # A line that had nothing to be tested on gets no check, and must not just vanish.
    checked = {each["line"] for each in found["effects"]}
    for effect in rules.program.effects:
        if (line := rules.program.line(effect.span)) not in checked:
            text, detail = rules.program.source.excerpt(effect.span), "too few rows show it"
            found["effects"].append(
                asdict(LineCheck(line, text, "untested", detail, None, None, ()))
            )
    found["effects"].sort(key=lambda each: each["line"])
    return found | {"warnings": warnings}
