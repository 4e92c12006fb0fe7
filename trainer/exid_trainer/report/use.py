"""The policy in use: the states that it leads to in the model, and what it does there."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.exports.grid import Grid
from exid_rules.runtime.policy import Policy, served
from exid_rules.semantics.actions import Actions
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.rollouts import Moment, Players
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.report.beliefs import beliefs_of
from exid_trainer.report.changes import changes_from
from exid_trainer.report.plane import Plane

_MOST_STATES = 6000


class _Visits(NamedTuple):
    states: Floats
    usual: Actions
    """What the practice would do in each."""
    owners: Ints


def use_data(policy: Policy, judge: Judge) -> dict[str, Any]:
    """With no model, or with one decision for each case, the states are the logged ones."""
    log, simulation, rng = judge.dataset.log, judge.trusted, judge.rng("use")
    is_simulated = bool(simulation and judge.dataset.has_several_steps)
    visits = (
        _visits(policy, simulation, rng)
        if simulation and is_simulated
        else _Visits(log.states, log.actions, log.owners)
    )
    sound = np.flatnonzero(policy.rules.evaluator.trace(visits.states).sound)
    rows = np.sort(rng.permutation(sound)[:_MOST_STATES])
    states, usual, owners = (each[rows] for each in visits)
    found: dict[str, Any] = {"beliefs": beliefs_of(simulation.model, rng) if simulation else []}
    if not len(rows):
        return found
    grid = Grid.fitted(policy, states) if Grid.suits(policy) else None
    if grid:
        found["lookup"] = {
            "grid": grid.as_json(),
            "differs": grid.distance(policy, states),
            "per": judge.objective.per,
        } | (_given_up(policy, grid, simulation) if simulation else {})
    names = [axis.feature.name for axis in grid.axes] if grid else []
    if plane := Plane.about(policy.rules, names, states, log.states):
        found["plane"] = plane.as_json()
    if is_simulated:
        found["changes"] = changes_from(policy, states, usual, owners)
        actions, defers = served(policy, states)
        found["map"] = plane and plane.usual(states[~defers], actions[~defers], owners[~defers])
    return found


def _visits(policy: Policy, simulation: Simulation, rng: np.random.Generator) -> _Visits:
    seen: list[tuple[Floats, Ints]] = []

    def watch(_: int, __: Ints, moment: Moment) -> None:
        seen.append((moment.states[moment.going], moment.rows[moment.going.nonzero()[2]]))

    practice = simulation.practice
    simulation.totals(Players.of([policy], practice), None, watch=watch)
    states, rows = map(np.concatenate, zip(*seen, strict=True))
    usual = practice.act(states, rows, rng.random(len(rows), np.float32))
    return _Visits(states, usual, practice.dataset.log.owners[rows])


def _given_up(policy: Policy, grid: Grid, simulation: Simulation) -> dict[str, float]:
    """By a second player, who reads each action off the table and then keeps to the limits."""
    rules = policy.rules

    def choose(states: Floats, _: Ints) -> tuple[NDArray[Any], Mask]:
        seen, shape = states.copy(), states.shape[:3]
        rounded = grid.rounded(states[:, 1].reshape(-1, states.shape[3]))
        seen[:, 1] = rounded.reshape(seen[:, 1].shape)
        actions, defers = served(policy, seen.reshape(-1, states.shape[3]))
        limits = rules.evaluator.trace(states.reshape(len(defers), -1), True).decision
        if rules.space.is_numeric:
            actions = np.nan_to_num(rules.space.nearest(limits, actions))
        else:
            defers = defers | limits.excludes(actions)
        return actions.reshape(*shape, *actions.shape[1:]), defers.reshape(shape)

    own, table = simulation.totals(Players(2, choose, simulation.practice), None)
    losses = (own - table) * simulation.objective.stretches_per_episode
    return {"gives_up": float(losses.mean()), "error": float(losses.std() / np.sqrt(len(losses)))}
