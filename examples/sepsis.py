"""ICU-Sepsis (Choudhary et al., 2024), for examples/sepsis.rules. It needs the `sepsis` extra.

python -m examples.sepsis log FILE.npz [--episodes N] [--seed N]   simulates the clinicians
python -m examples.sepsis value POLICY                             gives the exact survival
"""

import argparse
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import exid_rules
from examples.tabular import Table, Tabular

_LIVING_STATES = 713


def icu_sepsis() -> tuple[Tabular, Table]:
    """The problem, and the clinicians' chances. A state is its 47 features, then its SOFA score."""
    env: Any = gymnasium.make("icu_sepsis:Sepsis/ICU-Sepsis-v2").unwrapped
    features = np.c_[env.state_cluster_centers, env.sofa_scores]
    parts = (env.dynamics[key] for key in ("tx_mat", "r_mat", "d_0"))
    moves, rewards, first = parts
    ends = np.arange(len(first)) >= _LIVING_STATES
    return Tabular(features, moves, rewards, first, ends), env.expert_policy


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=["log", "value"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--episodes", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    problem, clinicians = icu_sepsis()
    try:
        if arguments.job == "log":
            with open(arguments.path, "xb") as file:
                arrays = problem.simulate(clinicians, arguments.episodes, arguments.seed)
                np.savez_compressed(file, **arrays)
        else:
            chances = exid_rules.load_policy(arguments.path).probabilities(problem.features)
            own, usual = (problem.value(table, gamma=1) for table in (chances, clinicians))
            print(f"Exact survival {own:.4f}; the clinicians' is {usual:.4f}")
    except (OSError, exid_rules.ExidError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
