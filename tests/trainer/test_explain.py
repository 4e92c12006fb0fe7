import numpy as np
import pytest

import exid_rules
from tests.support.logs import CORRIDOR, one_step_log, quickly

RULES = exid_rules.parse(
    CORRIDOR + "never right if 0.15 < x < 0.2\nnever left if 0.25 < x < 0.3\nif x < 0.7 -> left"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The log goes right, and stops at 0.4."""
    path = tmp_path_factory.mktemp("explain") / "log.npz"
    log = one_step_log(path, RULES, np.linspace(0, 0.4, 400), np.ones(400), np.zeros(400))
    return quickly(RULES, log, "bc")


def test_each_decision_says_what_it_rests_on(run):
    found = run.explain([[0.1], [0.17], [0.27], [0.6], [0.9]])
    assert found.actions.tolist() == [1, 0, 1, 1, 1]
    assert (found.scores[:, 1] > found.scores[:, 0]).all()
    assert found.decision.line.tolist() == [5, 5, 0, 5, 0]
    assert found.follows.tolist() == [False, True, False, False, False]
    assert found.overrules.tolist() == [True, False, False, True, False]
    assert found.limited.tolist() == [False, True, True, False, False]
    assert found.bound.tolist() == [False, True, False, False, False]
    # The log never went left, so at 0.17 only the rule speaks for that.
    assert found.support.tolist() == ["log", "rules", "log", "rules", "neither"]


def test_defer_leaves_blank_only_what_rests_on_nothing(run, cli, write):
    run.save("run")
    states = write("states.csv", "x\n0.17\n0.6\n0.9")
    _, bound, far, unknown = cli("act", "run", states, "--unsupported", "defer").stdout.splitlines()
    assert bound.split("; ") == [
        "left,1.0,5,rules,follows line 5",
        "held back by line 3",
        "the log has not tried this in states like it",
    ]
    assert far.startswith("right,")
    assert unknown.startswith(",,,neither,")
    assert cli("act", "run", states).stdout.splitlines()[3].startswith("right,")
