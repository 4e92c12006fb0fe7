"""The simulated flower beds of rules/watering.rules, for `demo` and the workbench's example."""

from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Ints
from exid_rules.runtime.policy import Policy

DAYS = 30
_ACTIONS, _LITRES = ("skip", "sprinkle", "soak"), np.array([0, 6, 14])
_LOGGED_BEDS, _WHIMS = 60, 0.25

Gardener = Callable[[Doubles, Doubles, np.random.Generator], Ints]


class _Day(NamedTuple):
    """One value for each bed."""

    moisture: Doubles
    forecast: Doubles
    action: Ints
    rain: Doubles
    reward: Doubles


def watering_rules() -> str:
    return files("exid_rules.examples").joinpath("watering.rules").read_text("utf-8")


def usual(moisture: Doubles, _: Doubles, rng: np.random.Generator) -> Ints:
    """Today's gardeners go by the soil, ignore the forecast, and at times do as they please."""
    habit = (moisture < 55).astype(int) + (moisture < 42)
    whim = rng.integers(2 + (moisture <= 70))
    return np.where(rng.random(len(habit)) < _WHIMS, whim, habit)


def following(policy: Policy) -> Gardener:
    return lambda moisture, forecast, rng: policy.act(np.c_[moisture, forecast], rng)


def _season(gardener: Gardener, beds: int, days: int, seed: int) -> Iterator[_Day]:
    """With one seed, every gardener has the same weather."""
    rng, own = np.random.default_rng(seed).spawn(2)
    moisture, forecast = rng.uniform(25, 65, beds).round(1), rng.uniform(14, 32, beds).round()
    for _ in range(days):
        action = gardener(moisture, forecast, own)
        rain = (rng.exponential(6, beds) * (rng.random(beds) < (36 - forecast) / 50)).round(1)
        change = _LITRES[action] + rain - 0.006 * forecast * moisture + rng.normal(0, 1, beds)
        after = (moisture + change).clip(0, 100).round(1)
        reward = -0.1 * _LITRES[action] - 0.5 * (35 - after).clip(0)
        yield _Day(moisture, forecast, action, rain, reward)
        weather = 23 + 0.7 * (forecast - 23) + rng.normal(0, 4, beds)
        moisture, forecast = after, weather.clip(10, 36).round()


def watering_log(seed: int = 0) -> str:
    # A bed's last row only shows where the decision before it led.
    days = list(_season(usual, _LOGGED_BEDS, DAYS + 1, seed))
    rows = [
        f"{bed + 1},{at},{day.moisture[bed]},{day.forecast[bed]:.0f},"
        f"{_ACTIONS[day.action[bed]]},{day.rain[bed]}\n"
        for bed in range(_LOGGED_BEDS)
        for at, day in enumerate(days, 1)
    ]
    return "bed,day,moisture,forecast,action,rain\n" + "".join(rows)


def returns(gardener: Gardener, beds: int, seed: int) -> Doubles:
    """Each bed's total reward over `DAYS`."""
    totals: Doubles = np.sum([day.reward for day in _season(gardener, beds, DAYS, seed)], axis=0)
    return totals
