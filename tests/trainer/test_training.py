import numpy as np
import pytest
import torch

import exid_rules
import exid_trainer
from exid_rules import ExidError
from exid_trainer.config.settings import resolve_settings
from exid_trainer.learners import exid
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.context import running
from exid_trainer.nn.loop import Adam
from tests.support.logs import CORRIDOR, one_step_log, quickly, random_log, weights

RULES = exid_rules.parse("""state x in [0, 1]
state meal in {lunch, supper}
actions a = 3, b = -1, c = 7
never c if x > 0.7
if x < 0.3 -> a
if meal == supper -> b or c
""")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.npz"


@pytest.fixture
def log(path):
    return random_log(path, RULES)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_with_no_rule_weight_exid_is_cql(preset, log):
    given = {"preset": preset, "steps": 60}
    plain = quickly(RULES, log, "cql", **given)
    assert (weights(quickly(RULES, log, rule_weight=0, **given)) == weights(plain)).all()
    assert (weights(quickly(RULES, log, **given)) != weights(plain)).any()


def test_a_log_that_no_rule_covers_gives_a_warning_and_plain_cql(path):
    rules = exid_rules.parse(CORRIDOR + "if x > 0.9 -> left")
    log = one_step_log(path, rules, np.linspace(0, 0.5, 50), [0, 1] * 25, [0, 1] * 25)
    run = quickly(rules, log)
    assert "no rule covers any row" in run.summary["warnings"][0]
    assert (weights(run) == weights(quickly(rules, log, "cql"))).all()


def test_cql_learns_the_values_of_a_chain(path):
    """From 0, `right` leads to 1, where `right` pays 1. `left` pays 0.5 and ends at once."""
    rules = exid_rules.parse(CORRIDOR + "discount 0.8\nends if x > 1.5")
    np.savez(
        path,
        observations=[[0], [0], [1], [1]],
        actions=[0, 1, 0, 1],
        rewards=[0.5, 0, 0.5, 1],
        next_observations=[[0], [1], [1], [2]],
        terminals=[True, False, True, False],
    )
    run = quickly(
        rules, exid_rules.read_log(path, rules), "cql", steps=1500, alpha=0, reward_size=0
    )
    np.testing.assert_allclose(
        run.network(np.float32([[0], [1]])), [[0.5, 0.8], [0.5, 1]], atol=0.01
    )
    assert (run.summary["ended_by_rules"], run.summary["horizon"]) == (1, 5)


def test_the_rules_settle_what_the_log_leaves_open_and_the_log_overrules_them(path):
    rules = exid_rules.parse(CORRIDOR + "otherwise -> left")
    x = np.linspace(0, 1, 1000)
    actions = np.where(x < 0.5, np.arange(1000) % 20 < 11, 1)
    log = one_step_log(path, rules, x, actions, np.where(x < 0.5, 0, 1))
    assert quickly(rules, log, "cql", steps=1500).act([[0.2], [0.8]]).tolist() == [1, 1]
    assert quickly(rules, log, steps=1500).act([[0.2], [0.8]]).tolist() == [0, 1]


def test_rules_that_hold_on_the_log_extend_beyond_it(path):
    rules = exid_rules.parse(CORRIDOR + "if x < 0.5 -> left\notherwise -> right")
    log = one_step_log(
        path, rules, np.random.default_rng(0).uniform(0, 0.3, 200), [0] * 200, [1] * 200
    )
    assert quickly(rules, log, steps=1000).act([[0.1], [0.9]]).tolist() == [0, 1]
    assert quickly(rules, log, steps=1000, synthetic_weight=0).act([[0.9]]).tolist() == [0]


def test_rules_that_the_log_overrules_extend_only_to_unseen_categories(path):
    rules = exid_rules.parse(CORRIDOR + "state night: flag\notherwise -> right")
    states = np.c_[np.random.default_rng(0).uniform(0, 0.3, 200), np.zeros(200)]
    run = quickly(rules, one_step_log(path, rules, states, [0] * 200, [1] * 200), steps=1000)
    assert run.summary["trust_beyond_log"] == 0
    assert run.act([[0.1, 0], [0.1, 1]]).tolist() == [0, 1]


@pytest.mark.parametrize("knows_better", [True, False])
def test_a_teacher_update_moves_the_teacher_and_drops_the_rule_loss(knows_better, log, monkeypatch):
    monkeypatch.setattr(exid, "critic_knows_better", lambda *_: knows_better)
    given = {"warm_start": 4, "check_every": 3, "teacher_steps": 200}
    with running(resolve_settings("paper", None, given), 0, None) as context:
        problem = Problem(RULES, log, context)
        learner, batch = exid.ExID(problem), problem.transitions
        inputs = torch.from_numpy(problem.teacher.scaling(log.states))

        def distance():
            return (
                (learner.teacher(inputs).softmax(1) - learner.critic(batch.inputs).softmax(1))
                .abs()
                .sum()
            )

        before = distance()
        steps = [learner.step(batch, step) for step in range(1, 11)]
    figures = [{name: f[name].value() for name in ("loss", "cql_loss", "rule_loss")} for f in steps]
    dropped = [step for step, f in enumerate(figures, 1) if f["loss"] == f["cql_loss"]]
    assert dropped == ([7, 10] if knows_better else [])
    assert (learner.checks, learner.updates) == (2, 2 * knows_better)
    assert distance() < before if knows_better else distance() == before
    first = {name: float(value) for name, value in figures[0].items()}
    assert first["loss"] == pytest.approx(first["cql_loss"] + 0.5 * first["rule_loss"])


@pytest.mark.parametrize("steps", [1, 7, 500])
def test_exactly_the_steps_asked_for_are_taken(steps, log, monkeypatch):
    taken, step = [], Adam.step
    monkeypatch.setattr(Adam, "step", lambda *arguments: taken.append(step(*arguments)))
    assert quickly(RULES, log, "cql", steps=steps).metrics[-1]["step"] == len(taken) == steps


def test_the_rule_loss_can_stop_with_the_warm_start(log):
    metrics = quickly(RULES, log, warm_start=150, rules_after_warm_start=False).metrics
    assert all((row["loss"] == row["cql_loss"]) == (row["step"] > 150) for row in metrics)


def test_constant_and_large_columns_train_normally(path):
    rules = exid_rules.parse("state price\nstate same\nactions left, right")
    price = 400_000 + np.linspace(-50, 50, 300)
    log = one_step_log(path, rules, np.c_[price, np.full(300, 7)], price > 400_000, [1e6] * 300)
    run = quickly(rules, log)
    assert run.act([[399_970, 7], [400_030, 7]]).tolist() == [0, 1]
    assert run.rules.schema.features[0].range == (399_950, 400_050)


def test_a_compiled_teacher_is_used_as_it_is(log):
    teacher = exid_trainer.compile_rules(RULES, teacher_steps=50, seed=8)
    assert (weights(quickly(RULES, log, "teacher", teacher=teacher)) == weights(teacher)).all()


def test_the_summary_counts_what_it_says(path):
    rules = exid_rules.parse(CORRIDOR + "never right if x > 0.8\nif x < 0.5 -> left")
    log = one_step_log(path, rules, [0.1, 0.2, 0.3, 0.4, 0.6, 0.9], [0, 0, 0, 1, 1, 1], [0] * 6)
    run = quickly(rules, log, "rules")
    fields = "covered", "broke_limits", "log_follows_rules", "policy_follows_rules", "episodes"
    assert [run.summary[field] for field in fields] == [4, 1, 0.75, 1, 6]
    assert (run.record["data"]["by_rule"], run.record["data"]["uncovered"]) == ([4], 2)


def test_the_paper_preset_has_the_published_values():
    settings = resolve_settings("paper", None, {"steps": 3000})
    published = {"hidden": (256, 256, 256), "activation": "selu", "learning_rate": 1e-4}
    published |= {"batch_size": 32, "gamma": 0.99, "alpha": 0.1, "rule_weight": 0.5, "tau": 1e-3}
    published |= {"dropout": 0.5, "dropout_passes": 10, "warm_start": 500, "check_every": 60}
    published |= {"rule_margin": 0, "rule_average": "disputed", "synthetic_weight": 0}
    assert {name: settings.flat()[name] for name in published} == published


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "dqn"}, "there is no method 'dqn'"),
        ({"alpah": 1}, "Did you mean `alpha`"),
        ({"steps": 0}, "`steps` must be a whole number from 1"),
        ({"alpha": float("nan")}, "`alpha` must be a number"),
        ({"device": "abacus"}, "the device 'abacus' cannot be used"),
        ({"seed": -1}, "the seed must be"),
        ({"alpha": 1e38, "method": "cql"}, "diverged by step"),
    ],
)
def test_bad_arguments_are_refused(arguments, message, log):
    with pytest.raises(ExidError, match=message):
        quickly(RULES, log, **arguments)


def test_a_log_read_with_other_declarations_is_refused(log):
    with pytest.raises(ExidError, match="other declarations"):
        quickly(exid_rules.parse(CORRIDOR), log)


def test_a_logged_state_with_no_answer_is_named_by_its_row(write):
    rules = exid_rules.parse(CORRIDOR + "if 1 / x > 2 -> left")
    log = exid_rules.read_log(write("log.csv", "x,action,reward\n1,0,0\n0,0,0\n1,0,0"), rules)
    with pytest.raises(ExidError, match=r"log\.csv, row 3: line 3 of <rules> divides by zero"):
        quickly(rules, log)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_learns_what_the_cpu_does(log):
    on_cpu, on_gpu = (quickly(RULES, log, device=device) for device in ("cpu", "cuda"))
    assert (on_cpu.act(log.states) == on_gpu.act(log.states)).mean() > 0.9
