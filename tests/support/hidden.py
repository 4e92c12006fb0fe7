"""Simulated logs that hide something, for the worked examples in `rules/`."""

import numpy as np
import polars as pl

import exid_rules
from tests.support.paths import ROOT


def example(name):
    return (ROOT / "rules" / f"{name}.rules").read_text(encoding="utf-8")


def read(text, frame):
    rules = exid_rules.parse(text)
    return rules, exid_rules.read_log(frame, rules)


def _episodes(steps, name="episode"):
    frames = [
        pl.DataFrame(each).with_row_index(name).with_columns(step=at)
        for at, each in enumerate(steps)
    ]
    return pl.concat(frames).sort(name, "step")


def patients(count=60, seed=0):
    """`strength` has a mean of 0.3 and a spread of 0.1, and `kept` is 0.4."""
    rng, steps = np.random.default_rng(seed), []
    strength, level = rng.normal(0.3, 0.1, count).clip(0.05), np.ones(count)
    dose = np.full(count, 3.0)
    for _ in range(10):
        dose = np.rint(4 * (dose + (level < 2) - (level > 3) + rng.normal(0, 0.7, count))) / 4
        steps.append({"level": level, "dose": (dose := dose.clip(0, 16))})
        level = (0.4 * level + 0.6 * (1 + strength * dose) + rng.normal(0, 0.15, count)).clip(0.5)
    return _episodes(steps)


def shops(count=25, seed=0, link=0.14):
    """Units fall as the price to the power 2.6, and shops differ by a factor of exp(0.45)."""
    rng, steps = np.random.default_rng(seed), []
    trade = rng.standard_normal(count)
    trade = (trade - trade.mean()) / trade.std()
    for _ in range(30):
        holiday = rng.random(count) < 0.15
        price = (5 * np.exp(link * trade + rng.normal(0, 0.07, count))).clip(3, 8).round(2)
        luck = np.exp(0.45 * trade + 0.3 * holiday + rng.normal(0, 0.15, count))
        units = np.rint(90 * luck * (price / 5) ** -2.6)
        steps.append({"holiday": holiday * 1, "price": price, "units": units})
    return _episodes(steps, "shop")


def bakery(count=600, seed=0):
    """It keeps `wanted`, to check against."""
    rng = np.random.default_rng(seed)
    weekday, warmth = rng.integers(7, size=count), rng.normal(14, 6, count).clip(-5, 35).round()
    wanted = np.rint(np.where(weekday == 5, 80, 50) * np.exp(rng.normal(0, 0.22, count)))
    baked = np.rint(np.where(weekday == 5, 72, 50) + rng.normal(0, 3, count))
    columns = {"weekday": weekday, "warmth": warmth, "baked": baked, "wanted": wanted}
    return pl.DataFrame(columns | {"sold": np.minimum(wanted, baked)})


def machines(count=30, seed=0):
    rng, steps = np.random.default_rng(seed), []
    up, age = np.ones(count, bool), np.zeros(count, int)
    for _ in range(30):
        repairs = rng.random(count) < np.where(up, 0.05, 0.6)
        steps.append({"up": up * 1, "age": age, "action": np.where(repairs, "repair", "run")})
        up = repairs | (up & (rng.random(count) > 0.02 + 0.02 * age))
        age = np.where(repairs, 0, np.minimum(40, age + 1))
    return _episodes(steps)


def slow_drug(count=40, seed=0, delayed=1.0, lasting=0.0):
    """The dose of two steps before has the effect `delayed`, and the level of then `lasting`."""
    rng, steps = np.random.default_rng(seed), []
    levels, doses = [np.zeros(count)] * 3, [np.zeros(count)] * 2
    for _ in range(20):
        doses.append((2 - 0.5 * levels[-1] + rng.normal(0, 0.5, count)).clip(0, 9))
        steps.append({"level": levels[-1], "dose": doses[-1], "reward": -np.abs(levels[-1] - 2)})
        levels.append(delayed * doses[-3] + lasting * levels[-3] + rng.normal(0, 0.5, count))
    return _episodes(steps)
