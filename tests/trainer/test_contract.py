"""What every method must do."""

import numpy as np
import pytest
import torch

import exid_rules
from exid_trainer.config.methods import METHODS
from tests.support.exported import assert_same_in_onnx
from tests.support.logs import CORRIDOR, one_step_log, quickly, random_log

RULES = exid_rules.parse("""state x in [0, 1]
state meal in {lunch, supper}
actions a = 3, b = -1, c = 7
never c if x > 0.7
if x < 0.3 -> a
if meal == supper -> b or c
""")
FROM_THE_LOG = [method for method in METHODS if method not in {"rules", "teacher"}]
IMPROVING = [method for method in FROM_THE_LOG if method != "bc"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.npz"


@pytest.mark.parametrize("method", METHODS)
def test_it_obeys_the_limits_depends_on_its_seed_alone_and_survives_saving(method, path, tmp_path):
    log, states = random_log(path, RULES), RULES.sample(500, seed=9) * [3, 1]
    run, again, other = (
        quickly(RULES, log, method, seed=s, steps=100, fallback=True) for s in (1, 1, 2)
    )
    chances = run.probabilities(states)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert not chances[states[:, 0] > 0.7, 2].any()
    assert set(run.explain(states).actions) <= {3, -1, 7}
    assert (again.probabilities(states) == chances).all()
    assert (other.probabilities(states) != chances).any() == bool(run.network)
    run.save(tmp_path / "run")
    loaded = exid_rules.load_policy(tmp_path / "run")
    assert (loaded.probabilities(states) == chances).all()
    assert loaded.summary == run.summary
    assert (assert_same_in_onnx(loaded, states) == ~run.explain(states).defers).all()
    assert torch.tensor(1e-40) > 0, "training must leave subnormal numbers as it found them"


def two_step_log(path, rules, forbidden_pay=0):
    """At 0, `stop` pays 1 and `go` pays nothing, but leads to 1. There `stop` pays 0, `go` pays 8,
    and `jump` pays `forbidden_pay`. The logging policy prefers `stop` in both."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(1000):
        if rng.random() < 0.6:
            rows.append((0, 0, 1, True))
        else:
            action = rng.choice(3, p=[0.5, 0.35, 0.15])
            rows += [(0, 1, 0, False), (1, action, [0, 8, forbidden_pay][action], True)]
    x, actions, rewards, ends = map(np.array, zip(*rows, strict=True))
    np.savez(path, observations=x[:, None], actions=actions, rewards=rewards, terminals=ends)
    return exid_rules.read_log(path, rules)


CHAIN = "state x: integer in [0, 1]\nactions stop, go, jump\nnever jump if true\n"
# CQL gives up this much value to stay with the log, so the gain must be large beside its alpha.
SETTINGS = {"steps": 1000, "reward_size": 1, "alpha": 0.1, "learning_rate": 3e-3, "tau": 0.05}


@pytest.mark.parametrize("method", FROM_THE_LOG)
def test_it_finds_the_delayed_reward_that_the_logging_policy_passes_up(method, path):
    rules = exid_rules.parse(CHAIN)
    run = quickly(rules, two_step_log(path, rules), method, **SETTINGS)
    assert run.act([[0], [1]]).tolist() == ([0, 0] if method == "bc" else [1, 1])


@pytest.mark.parametrize("method", [method for method in IMPROVING if method != "mce"])
def test_it_does_not_plan_on_a_forbidden_action(method, path):
    """`mce` has no targets to take an action out of: it learns the returns that were logged."""
    rules = exid_rules.parse(CHAIN + "never go if x == 1")
    run = quickly(rules, two_step_log(path, rules, forbidden_pay=20), method, **SETTINGS)
    assert run.act([[0], [1]]).tolist() == [0, 0]


def test_bcq_leaves_out_an_action_that_the_log_makes_unlikely(path):
    rules, actions = exid_rules.parse(CORRIDOR), np.arange(400) % 10 == 0
    log = one_step_log(path, rules, np.zeros(400), actions, actions)
    assert quickly(rules, log, "bcq").act([[0]]) == 0
    assert quickly(rules, log, "bcq", bcq_fraction=0.05).act([[0]]) == 1


@pytest.mark.parametrize("limit", [0.02, 0.3])
def test_kl_spends_its_whole_limit_and_no_more(limit, path):
    rules, actions = exid_rules.parse(CORRIDOR), np.arange(400) % 2
    log = one_step_log(path, rules, np.zeros(400), actions, actions)
    (chances,) = quickly(rules, log, "kl", steps=2000, kl_limit=limit).probabilities([[0]])
    assert chances[1] > 0.5
    assert (chances * np.log(2 * chances)).sum() == pytest.approx(limit, rel=0.3)


def test_cql_se_follows_the_rules_only_where_rows_are_rare(path):
    rules = exid_rules.parse(CORRIDOR + "otherwise -> left")
    x = np.r_[np.linspace(0, 0.1, 500), np.linspace(0.3, 1, 60)]
    log = one_step_log(path, rules, x, np.ones(560), np.zeros(560))
    run = quickly(rules, log, "cql-se", steps=1000, rarity_weight=3)
    assert run.act([[0.05], [0.7]]).tolist() == [1, 0]


def test_the_fallback_gives_the_rules_only_what_is_covered_and_unlike_the_log(path, cli, write):
    rules = exid_rules.parse(CORRIDOR + "state night: flag\nif x < 0.95 -> left")
    x = np.r_[np.linspace(0, 0.2, 200), np.linspace(0.6, 0.8, 200)]
    log = one_step_log(path, rules, np.c_[x, np.zeros(400)], np.ones(400), np.zeros(400))
    run = quickly(rules, log, "bc", fallback=True)
    assert run.act(log.states).all()
    inside, between, beyond, novel, uncovered = [0.1, 0], [0.4, 0], [0.9, 0], [0.1, 1], [1, 0]
    assert run.act([inside, between, beyond, novel, uncovered]).tolist() == [1, 0, 0, 0, 1]
    run.save("run")
    assert (
        "the log has nothing like it" in cli("act", "run", write("s.csv", "x,night\n0.4,0")).stdout
    )
