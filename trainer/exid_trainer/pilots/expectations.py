"""What a run expects of later logs, worked out as it is trained. It holds no row of the log."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from exid_rules.core.arrays import Floats
from exid_rules.runtime.policy import Policy
from exid_trainer.data.assignment import practised
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.rollouts import Players, walk
from exid_trainer.pilots import forecasts
from exid_trainer.pilots.design import Design, recency
from exid_trainer.pilots.drift import (
    SURPRISE,
    followed,
    followed_by_advice,
    longest_runs,
    misses_of,
)
from exid_trainer.pilots.exploration import variations

_STREAMS, _STEPS_FOR_EACH_MEMBER, _LONGEST_RUN = 8, 600, 200
_MOST_ROWS, _SLICES = 5000, 8


def watch_for(
    policy: Policy,
    whole: Dataset,
    judge: Judge,
    estimate: Mapping[str, Any] | None,
    visited: Floats,
) -> dict[str, Any]:
    """A run that was told to make no estimate is spared the models too."""
    record, rng = judge.dataset, judge.rng("watch")
    log, blueprint = whole.log, judge.blueprint
    laws = [*forecasts.forecasts_of(blueprint, rng)] if estimate and not blueprint.obstacle else []
    runs = longest_runs(record.rules.schema, log.states)
    if len(visited):
        under_policy = longest_runs(record.rules.schema, visited)
        runs = {name: max(run, under_policy[name]) for name, run in runs.items()}
    in_time, usual = recency(log).argsort(kind="stable"), practised(whole)
    if judge.outlier is not None and judge.given is whole:
        usual = practised(judge.whole)
    states = log.states[:: -(-len(log) // _MOST_ROWS)]
    gain_low = (estimate or {}).get("gain_low") or 0.0
    is_on_practice = (estimate or {}).get("against") == "the logged practice"
    return {
        "yardstick": asdict(Design.of(usual)),
        "least_gain": gain_low if is_on_practice else min(0.0, gain_low),
        "followed": float(followed(policy, usual).mean()),
        "followed_by_advice": followed_by_advice(policy, usual),
        "broke_limits": float(usual.breaks_limit.mean()),
        "unfamiliar": float(1 - policy.is_near_log(visited).mean()) if len(visited) else None,
        "longest_runs": runs,
        "longest_runs_in_time": longest_runs(record.rules.schema, log.states[in_time]),
        "params": blueprint.params,
        "forecasts": forecasts.as_json(laws),
        "usual_misses": [_usual(each) for each in misses_of(laws, record, blueprint.params)],
        "usual_doubt": _usual_doubt(policy, laws, states) if laws else None,
    }


def visited_by(policy: Policy, judge: Judge) -> Floats:
    """The states that the policy reaches in the world, run after run."""
    rng = judge.rng("visits")
    horizons = judge.objective.horizons.clip(max=_LONGEST_RUN)
    count = max(1, round(_STEPS_FOR_EACH_MEMBER / horizons.mean()))
    chosen = rng.integers(len(horizons), size=count)
    states, owners = [], []
    world, players = judge.models[0].plain(None, _STREAMS), Players.of([policy], judge.practice)
    for moment in walk(
        world, players, judge.objective.starts[chosen], horizons[chosen], False, rng
    ):
        members, _, places = moment.going.nonzero()
        states.append(moment.states[moment.going])
        owners.append(members * count + moment.runs[places])
    return np.vstack(states)[np.concatenate(owners).argsort(kind="stable")]


def _usual(misses: Any) -> dict[str, float]:
    """How far a stretch of the training log itself strays from a forecast."""
    known = misses[np.isfinite(misses)]
    parts = [part for part in np.array_split(known, _SLICES) if len(part)]
    return {
        "drift": max((abs(float(part.mean())) for part in parts), default=0.0),
        "surprises": max((float((np.abs(part) > SURPRISE).mean()) for part in parts), default=0.0),
    }


def _usual_doubt(policy: Policy, laws: list[forecasts.Forecast], states: Floats) -> float | None:
    most = variations(policy, laws, states).doubts.max(axis=0)
    return float(np.median(most[most > 0])) if most.any() else None
