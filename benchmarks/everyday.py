"""The default method on real records, on the worked examples, and where no action matters.

python -m benchmarks.everyday [folsom] [engines] [vouchers] [kitchen] [heating] [mountaincar]
    [idle] [wide]
"""

import argparse
import runpy
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import exid_rules
import exid_trainer
from benchmarks.auto import row, score
from examples import heating as heat_pump

ROOT = Path(__file__).resolve().parent.parent
SHARED, SEEDS = ROOT.parent / "shared", (0, 1, 2)
IDLE_LOGS = 40


def said(found: dict[str, Any]) -> str:
    if not found["supported"]:
        return str(found["verdict"])
    return "{gain:.3g} ({gain_low:.3g} to {gain_high:.3g}): {verdict}".format(**found)


def trained(rules: exid_rules.RuleSet, log: exid_rules.Log, seed: int) -> tuple[Any, str]:
    """The run, and its account of itself."""
    before, run = time.process_time(), exid_trainer.train(rules, log, seed=seed)
    kept, seconds = run.summary["choice"]["kept"], time.process_time() - before
    return run, f"{kept} | {said(run.summary['estimate'])} | {seconds:.0f} s"


def folsom() -> None:
    real = SHARED / "real"
    text = "\n".join((real / f"folsom.{part}").read_text() for part in ("rules", "effects"))
    rules, replaying = exid_rules.parse(text), runpy.run_path(str(real / "folsom.py"))
    log = exid_rules.read_log(real / "folsom-1980-2005.csv", rules)
    for seed in SEEDS:
        run, account = trained(rules, log, seed)
        later = replaying["replay"](run.act, replaying["read"](real / "folsom-2006-2016.csv"))
        row("Folsom", seed, later["shortage"], f"{later['flood_days']} flood days", account)


def engines() -> None:
    """Every later engine ran until it failed, so any policy can be replayed on them."""
    real = SHARED / "real"
    rules, later = exid_rules.load(real / "engines.rules"), pl.read_csv(real / "engines-later.csv")
    log = exid_rules.read_log(real / "engines.csv", rules)
    for seed in SEEDS:
        run, account = trained(rules, log, seed)
        assert run.readable
        said = exid_rules.Policy(run.readable).explain(later.select(rules.feature_names))
        removed = pl.Series((said.actions == 1) & ~said.defers)
        flown = later.with_columns(removed=removed).filter(
            pl.col("removed").shift(fill_value=False).cum_sum().over("engine") == 0
        )
        total = np.where(flown["removed"], -50, 5 - 250 * flown["failed"]).sum()
        count = run.summary["readable"]["rules"]
        row("engines", seed, f"{total / later['engine'].n_unique():.1f}", f"{count} rules", account)


def vouchers() -> None:
    text = (SHARED / "real/vouchers.rules").read_text() + "\naction depends on nothing\n"
    policy = exid_rules.Policy(exid_rules.parse(text))
    log = exid_rules.read_log(SHARED / "real/vouchers.csv", policy.rules)
    text = text.replace("-> voucher", "-> nothing")
    for name, other in ("practice", None), ("nothing", exid_rules.Policy(exid_rules.parse(text))):
        row(f"against {name}", said(vars(exid_trainer.estimate(policy, log, against=other))))
    row("`train`", trained(policy.rules, log, 0)[1])


def kitchen() -> None:
    """`kitchen.rules` truly gains 8.5 a day. The later days have their demand."""
    real, causes = SHARED / "real", "weekday, temperature, is_holiday"
    later = pl.read_csv(real / "kitchen-later.csv")

    def profit(prep: pl.Series) -> float:
        sold = np.minimum(later["demand"].to_numpy(), prep.to_numpy())
        return float(np.mean(10 * sold - 2 * prep.to_numpy()))

    readings = {
        "unrecorded": "outcome demand: integer unrecorded\noutcome sold: integer\n"
        f"sold = min(demand, prep)\ndemand depends on {causes}",
        "read from the sales": f'outcome demand: integer from "sold"\ndemand depends on {causes}',
        "with no causes": 'outcome demand: integer from "sold"',
    }
    for name, lines in readings.items():
        text = f"{(real / 'kitchen.rules').read_text()}\n{lines}\n"
        rules = exid_rules.parse(f"{text}reward = 10 * min(demand, prep) - 2 * prep\n")
        log = exid_rules.read_log(real / "kitchen-till.csv", rules)
        row(name, said(vars(exid_trainer.estimate(exid_rules.Policy(rules), log))))
        for seed in SEEDS:
            run, account = trained(rules, log, seed)
            prep = exid_rules.act_on(run, later.drop("prep"))["prep"].fill_null(later["prep"])
            row(name, seed, f"{profit(prep) - profit(later['prep']):+.1f} a day", account)


def heating() -> None:
    def value(control: heat_pump.Controller) -> str:
        return "{:.1f} | {} short rests".format(*heat_pump.daily_reward_and_short_rests(control))

    text = (ROOT / "examples/heating.rules").read_text(encoding="utf-8")
    row("the thermostat", value(heat_pump.thermostat))
    row("the rules", value(heat_pump.following(exid_rules.Policy(exid_rules.parse(text)))))
    with tempfile.TemporaryDirectory() as scratch:
        heat_pump.write_export(path := Path(scratch, "heating.csv"))
        for name, own in ("effects", text), ("none", text.partition("# How things")[0]):
            log = exid_rules.read_log(path, rules := exid_rules.parse(own), action="Compressor")
            for seed in SEEDS:
                run, account = trained(rules, log, seed)
                row(name, seed, value(heat_pump.following(run)), account)


def mountaincar() -> None:
    rules = exid_rules.load(ROOT / "rules/mountaincar-effects.rules")
    for kind in "replay", "expert", "noisy":
        log = exid_rules.read_log(SHARED / f"bench/small/mountaincar-{kind}.csv", rules)
        runs = (exid_trainer.train(rules, log, seed=seed, estimate=False) for seed in SEEDS)
        row(kind, *map(score, runs))


def drifting(
    seed: int, width: int, steps: int, is_numeric: bool, effect: float, more_lines: str = ""
) -> tuple[exid_rules.RuleSet, exid_rules.Log]:
    """States drift, the reward is skewed, and the practice follows the first state, as the reward
    does. Pushing earns `effect` times the second state."""
    rng, count, parts = np.random.default_rng(seed), 1500 // steps, []
    states, names = rng.normal(size=(width, count)), [f"s{at}" for at in range(width)]
    for step in range(steps + (steps > 1)):
        urge = states[0] + rng.normal(size=count)
        push = (0.5 + urge / 4).clip(0, 1).round(2) if is_numeric else (urge > 0) * 1
        reward = states[0] - states[1] ** 2 / 2 + rng.gamma(2, size=count)
        columns = {"push" if is_numeric else "action": push, "terminated": int(steps == 1)}
        columns |= {"episode": np.arange(count), "step": step} | dict(
            zip(names, states, strict=True)
        )
        parts.append(pl.DataFrame(columns | {"reward": reward + effect * push * states[1]}))
        states = 0.8 * states + 0.6 * rng.normal(size=states.shape)
    text = "".join(f"state {name} in [-5, 5]\n" for name in names) + "discount 0.9\n"
    text += "action push in [0, 1]\n" if is_numeric else "actions wait, push\n"
    text += f"action depends on s0\n{more_lines}"
    rules = exid_rules.parse(f"{text}if s0 > 0.5 -> push{' = 1' if is_numeric else ''}\n")
    return rules, exid_rules.read_log(pl.concat(parts).sort("episode", "step"), rules)


def idle() -> None:
    """Named and numeric actions, in episodes of 1 and of 25 steps."""
    verdicts = Counter[str]()
    for seed in range(IDLE_LOGS):
        rules, log = drifting(seed, 3, 25 if seed % 2 else 1, seed % 4 > 1, 0)
        run, account = trained(rules, log, seed)
        verdicts[run.summary["estimate"]["verdict"]] += 1
        row(seed, account)
    print(dict(verdicts))


def wide() -> None:
    """With 30 states. The best policy pushes where the second is above 0."""
    unmoved = "".join(f"next(s{at}) depends on s{at}\n" for at in range(30))
    for is_numeric, effects in (False, ""), (True, ""), (True, unmoved):
        run, account = trained(*drifting(0, 30, 25, is_numeric, 1, effects), 0)
        states = np.random.default_rng(1).normal(size=(20_000, 30))
        share = (run.act(states).ravel() * states[:, 1]).mean() / states[:, 1].clip(0).mean()
        kind = "numeric" if is_numeric else "named", "effects" if effects else "none"
        row(*kind, f"{share:.2f} of the possible gain", account)


def main() -> None:
    every = folsom, engines, vouchers, kitchen, heating, mountaincar, idle, wide
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
