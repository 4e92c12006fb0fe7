"""The sales promotion problem, for examples/sales.rules. FOLDER holds NeoRL's three files.

python -m examples.sales log FILE.csv --folder FOLDER [--seed N]   simulates a shop's log
python -m examples.sales value POLICY --folder FOLDER              scores all 10,000 customers
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import exid_rules
from exid_rules.core.arrays import Floats
from exid_rules.logs.writer import check_log_destination, write_log

RULES = Path(__file__).with_suffix(".rules")
DAYS, MOST_ROWS, MOST_ORDERS, FRESH_OFFERS = 30, 10_000, 60, 0.3
Offers = Callable[[Floats], Any]


def customers(folder: Path, count: int = 10_000) -> Any:
    return gymnasium.make_vec(
        "exid_trainer.environments.sales:SalesPromotion-v0", count, folder=folder
    )


def random_offers(count: int, rng: np.random.Generator) -> Floats:
    return np.c_[rng.integers(6, size=count), rng.uniform(0.6, 0.95, count)].astype(np.float32)


def shop(count: int, rng: np.random.Generator) -> Offers:
    """The logging policy: each customer has a habitual offer, and on some days gets another."""
    habits = random_offers(count, rng)
    return lambda _: np.where(
        rng.random((count, 1)) < FRESH_OFFERS, random_offers(count, rng), habits
    )


def run(env: Any, offers: Offers, seed: int) -> dict[str, Any]:
    """Each array is (customers, days, ...)."""
    observations, days = env.reset(seed=seed)[0], []
    for _ in range(DAYS):
        following, rewards, *_ = env.step(actions := offers(observations))
        days.append((observations, actions, rewards, following))
        observations = following
    keys = "observations", "actions", "rewards", "next_observations"
    return {
        key: np.stack(part, axis=1) for key, part in zip(keys, zip(*days, strict=True), strict=True)
    }


def mean_return(folder: Path, offers: Offers, seed: int = 0) -> float:
    return float(run(customers(folder), offers, seed)["rewards"].sum(axis=1).mean())


def write_shop_log(path: Path, folder: Path, seed: int) -> None:
    schema, count = exid_rules.load(RULES).schema, 2 * MOST_ROWS // DAYS
    check_log_destination(path, schema, overwrite=False)
    arrays = run(customers(folder, count), shop(count, np.random.default_rng([seed, 1])), seed)
    arrays["episode"], arrays["step"] = np.indices((count, DAYS))
    arrays |= {"terminals": arrays["step"] < 0, "timeouts": arrays["step"] == DAYS - 1}
    kept = arrays["observations"][..., 0] <= MOST_ORDERS
    write_log(path, schema, {key: values[kept][:MOST_ROWS] for key, values in arrays.items()})


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=["log", "value"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    try:
        if given.job == "log":
            write_shop_log(given.path, given.folder, given.seed)
        else:
            policy, rng = exid_rules.load_policy(given.path), np.random.default_rng([given.seed, 1])
            value = mean_return(given.folder, lambda states: policy.act(states, rng), given.seed)
            print(f"Mean return {value:.1f} over 10,000 simulated customers")
    except exid_rules.ExidError as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
