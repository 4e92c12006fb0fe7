"""A simulated heat pump, for examples/heating.rules.

python -m examples.heating log FILE.csv   writes three weeks of a thermostat's export
python -m examples.heating value POLICY   runs a policy and the thermostat through another week
"""

import argparse
import csv
import math
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

import exid_rules

STEPS_PER_DAY, REST_STEPS = 288, 3
DIAL = (21, 22, 19, 21.5, 20, 17, 22.5)
OUTAGES = (range(1500, 1560), range(4000, 4300))
# From the time, both temperatures and whether it is running, to whether to run.
Controller = Callable[[datetime, float, float, bool], bool]


class Moment(NamedTuple):
    time: datetime
    zone: float
    outside: float
    on: bool
    kwh: float
    reward: float


def simulate(control: Controller, days: int, seed: int) -> Iterator[Moment]:
    rng, zone, weather, on = np.random.default_rng(seed), 20.0, 0.0, False
    for step in range(days * STEPS_PER_DAY):
        time = datetime(2025, 1, 6) + timedelta(minutes=5 * step)
        hour, weather = time.hour + time.minute / 60, 0.998 * weather + rng.normal(0, 0.12)
        outside = round(5 + weather - 4 * math.cos((hour - 3) * math.pi / 12), 1)
        on, before = control(time, round(zone, 2), outside, on), round(zone, 2)
        zone += 0.008 * (outside - zone) + 0.3 * on + rng.normal(0, 0.02)
        kwh = round(on * (0.4 - 0.008 * outside), 3)
        wanted = 17 if hour >= 22 or hour < 5 else 20
        yield Moment(time, before, outside, on, kwh, -kwh - 0.5 * max(0, wanted - zone))


def thermostat(time: datetime, zone: float, _: float, on: bool) -> bool:
    """It holds a band of 1.5 degrees, day and night. Someone turns the dial each day."""
    return zone < DIAL[time.weekday()] + 1.5 * on


def following(policy: exid_rules.Policy) -> Controller:
    """What the policy leaves to the usual practice, the thermostat decides."""
    memory = exid_rules.Memory(policy.rules)

    def control(time: datetime, zone: float, outside: float, on: bool) -> bool:
        seen = {"zone": zone, "outside": outside}
        said = policy.explain(memory.observe(seen, time=time, last_action=int(on)))
        return thermostat(time, zone, outside, on) if said.defers[0] else bool(said.actions[0])

    return control


def daily_reward_and_short_rests(control: Controller, days: int = 7) -> tuple[float, int]:
    steps = list(simulate(control, days, seed=1))
    gaps = np.diff(np.flatnonzero([step.on for step in steps])) - 1
    return sum(step.reward for step in steps) / days, int(((gaps > 0) & (gaps < REST_STEPS)).sum())


def write_export(path: Path, days: int = 21) -> None:
    with open(path, "x", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["Timestamp", "Zone (°C)", "Outside (°C)", "Compressor", "Energy (kWh)"])
        for at, step in enumerate(simulate(thermostat, days, seed=0)):
            if not any(at in outage for outage in OUTAGES):
                outside, state = step.outside if at % 3 == 0 else "", "ON" if step.on else "OFF"
                writer.writerow(
                    [f"{step.time:%d/%m/%Y %H:%M}", step.zone, outside, state, step.kwh]
                )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=["log", "value"])
    parser.add_argument("path", type=Path)
    given = parser.parse_args()
    try:
        if given.job == "log":
            write_export(given.path)
            return
        policy = following(exid_rules.load_policy(given.path))
        for name, control in ("policy", policy), ("thermostat", thermostat):
            reward, breaches = daily_reward_and_short_rests(control)
            print(f"{name}: {reward:.1f} a day, and {breaches} rests under 15 minutes")
    except (OSError, exid_rules.ExidError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
