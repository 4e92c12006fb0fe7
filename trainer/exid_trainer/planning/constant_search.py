"""The one action that does best in every state. A rough model misleads this search the least."""

from collections.abc import Callable, Sequence

import numpy as np

from exid_rules.authoring.rewrite.draft import Draft
from exid_rules.core.arrays import Doubles
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.actions import Actions
from exid_rules.semantics.numbers import on_step, plain_step, shortest

_TRIED_VALUES = 8


def best_constant(
    rules: RuleSet, logged: Actions, merits: Callable[[Sequence[RuleSet]], Doubles]
) -> tuple[RuleSet, float]:
    """With its merit. A numeric one is found a component at a time, over the logged values."""

    def best_of(options: Sequence[str]) -> tuple[int, RuleSet, float]:
        files = [Draft(rules, (f"otherwise -> {each}",)).rules for each in options]
        at = int((found := merits(files)).argmax())
        return at, files[at], float(found[at])

    if not (parts := rules.schema.components):
        return best_of(rules.action_names)[1:]
    grids = []
    for part, values in zip(parts, logged.T, strict=True):
        low, high = np.quantile(values, [0.02, 0.98]).tolist()
        step = max(plain_step((high - low or 1) / _TRIED_VALUES / 2), part.step or part.whole)
        tried = sorted(
            {on_step(each, step) for each in np.linspace(low, high, _TRIED_VALUES).tolist()}
        )
        grids.append([f"{part.name} = {shortest(value)}" for value in tried])
    chosen = [grid[len(grid) // 2] for grid in grids]
    for at, grid in enumerate(grids):
        place, file, merit = best_of(
            [", ".join([*chosen[:at], each, *chosen[at + 1 :]]) for each in grid]
        )
        chosen[at] = grid[place]
    return file, merit
