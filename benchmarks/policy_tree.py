"""`policy.rules` beside EconML's `DRPolicyTree`, on one decision among named actions.

pip install econml
python -m benchmarks.policy_tree [FIRST DRAWN PROBLEM] [HOW MANY]
"""

import argparse
import runpy
import sys
import tempfile
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from econml.policy import DRPolicyTree

import exid_rules
import exid_trainer

FIELD = Path(__file__).resolve().parents[2] / "shared" / "field"
CASES, SEED = 100_000, 2000


def shares(score: dict[str, Any], folder: Path, cell: str) -> tuple[float, int, float, int]:
    """Each one's share and leaves. Cases that no rule decides are a leaf too."""
    problem, best = score["problem_of"](folder, cell)
    how = argparse.Namespace(problems=folder, size=1, effects=None, unstated=False)
    with tempfile.TemporaryDirectory() as scratch:
        rules_path, log_path = score["write_cell"](cell, SEED, how, Path(scratch))
        rules, table = exid_rules.load(rules_path), pl.read_csv(log_path)
        run = exid_trainer.train(rules, exid_rules.read_log(log_path, rules), most_rules=4)
    assert run.readable
    leaves, names = len(run.summary["readable"]["evidence"]), rules.feature_names
    taken = table["action"].replace_strict(problem.actions, range(len(problem.actions))).to_numpy()
    tree = DRPolicyTree(max_depth=max(1, (leaves - 1).bit_length()), random_state=0)
    tree.fit(table["reward"].to_numpy(), taken, X=table[names].to_numpy().astype(float))

    def by_tree(states: dict[str, Any]) -> Any:
        return np.unique(taken)[tree.predict(np.column_stack([states[name] for name in names]))]

    usual, top, theirs = (score["run"](problem, a, CASES, 10**6) for a in (None, best, by_tree))
    ours = score["returns_of"](exid_rules.Policy(run.readable), problem, CASES)
    possible = problem.stake or (top - usual).mean()
    own, other = (float((each - usual).mean() / possible) for each in (ours, theirs))
    return own, leaves, other, int(tree.policy_model_.get_n_leaves())


def main(first: int = 200, most: int = 16) -> None:
    sys.path.insert(0, str(FIELD))
    score = runpy.run_path(str(FIELD / "score.py"))
    drawn = runpy.run_path(str(FIELD / "drawn" / "problems.py"))["PROBLEMS"]
    suited = (str(n) for n in count(first) if (one := drawn[n]).steps == 1 and one.actions)
    found = []
    for cell in "outreach", *islice(suited, most):
        found.append(shares(score, FIELD / "drawn" if cell.isdigit() else FIELD, cell))
        print("{:9} ours {:5.2f} ({} leaves), theirs {:5.2f} ({})".format(cell, *found[-1]))
    print("drawn     ours {0:5.2f}, theirs {2:5.2f}".format(*np.mean(found[1:], axis=0)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
