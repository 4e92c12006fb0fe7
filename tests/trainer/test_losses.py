"""Each loss against numbers worked out by hand."""

from math import exp, log

import numpy as np
import pytest
import torch

import exid_rules
from exid_trainer.config.settings import resolve_settings
from exid_trainer.learners.base import best_allowed
from exid_trainer.learners.beyond_log import adherence
from exid_trainer.learners.cql import cloning_loss, cql_loss
from exid_trainer.learners.exid import critic_knows_better, rule_loss
from exid_trainer.learners.guidance import look_up
from exid_trainer.learners.problem import Batch
from exid_trainer.learners.teacher import labels_of
from exid_trainer.nn.context import running
from exid_trainer.nn.losses import FORBIDDEN_SCORE, cross_entropy
from exid_trainer.research.baselines.cql_se import rarity
from exid_trainer.research.baselines.crr import filtered_cloning_loss
from exid_trainer.research.baselines.kl import lagrangian
from exid_trainer.research.baselines.mce import returns_of
from exid_trainer.research.baselines.qrdqn import quantile_loss


def value_of(loss_at, outputs):
    """The loss, once its written gradient has been compared with autograd's."""
    leaf = outputs.clone().requires_grad_()
    (expected,) = torch.autograd.grad(loss_at(leaf).value(), leaf)
    loss = loss_at(outputs)
    torch.testing.assert_close(loss.gradient, expected)
    return loss.value().item()


def column(*values):
    return torch.tensor(values)[:, None]


Q = torch.tensor([[1.0, 2.0, 0.0], [0.5, 0.0, 3.0]])
TAKEN = torch.eye(3)[[0, 2]]
BATCH = Batch(
    rows=None,
    inputs=None,
    next_inputs=None,
    actions=column(0, 2),
    rewards=column(1.0, -2.0),
    discounts=column(0.9, 0.0),
    barred=torch.zeros(2, 3),
    next_barred=torch.tensor([[0, FORBIDDEN_SCORE, 0], [0, 0, 0]]),
    taken=TAKEN,
    imitated=TAKEN,
)
FIRST_GAP, SECOND_GAP = log(exp(1) + exp(2) + 1) - 1, log(exp(0.5) + 1 + exp(3)) - 3


def test_targets_use_the_best_allowed_action():
    next_q = torch.tensor([[4.0, 9.0, 5.0], [7.0, 7.0, 7.0]])
    assert best_allowed(next_q, BATCH.next_barred).tolist() == [[5], [7]]


def test_cql_loss():
    squares = (1 - 5.5) ** 2, (3 + 2) ** 2
    expected = 0.1 * (FIRST_GAP + SECOND_GAP) / 2 + 0.5 * sum(squares) / 2
    assert value_of(lambda q: cql_loss(q, column(5.5, -2.0), BATCH, 0.1), Q) == pytest.approx(
        expected
    )


def test_a_row_that_broke_a_limit_teaches_its_value_and_is_not_imitated():
    barred = torch.tensor([[0, FORBIDDEN_SCORE, 0], [0, 0, FORBIDDEN_SCORE]])
    batch = BATCH._replace(barred=barred, imitated=TAKEN * column(1, 0))
    assert value_of(lambda q: cloning_loss(q, batch), Q) == pytest.approx((log(exp(1) + 1) - 1) / 2)
    assert cql_loss(Q, column(5.5, -2.0), batch, alpha=1).gradient[1].tolist() == [
        0,
        0,
        (3 + 2) / 2,
    ]


RULES = exid_rules.parse("""state x: integer in [0, 5]
actions a, b, c
never c if x == 4
if x in {0, 1, 4} -> a
if x in {2, 5} -> a or b
""")
STATES = np.arange(6, dtype=np.float32)[:, None]
SCORES = torch.tensor(
    [
        [1.0, 3.0, 0.0],  # b leads the advice by 2
        [2.0, 1.5, 0.0],  # agrees, by 0.5
        [0.0, 5.0, 1.0],  # b is one of several advised
        [0.0, 0.0, 9.0],  # uncovered
        [2.0, 0.0, 9.0],  # c is forbidden
        [1.0, 1.5, 4.0],  # c leads the teacher's a by 3
    ]
)


def rule_loss_on(rows, margin, average, synthetic=()):
    """With a teacher that always says `a`. The last rows have the `synthetic` weights."""
    decision, logged = RULES.decide(STATES[rows]), len(rows) - len(synthetic)
    with running(resolve_settings("default", None, {"rule_margin": margin}), 0, None) as context:
        guidance = look_up(
            lambda s: np.tile([1, 0, 0], (len(s), 1)), STATES[rows], decision, context
        )
    weights = column(*map(float, decision.covered[:logged]), *synthetic)
    return value_of(lambda q: rule_loss(q, guidance, weights, logged, average), SCORES[rows])


def test_the_published_rule_loss_is_a_mean_over_the_disagreements():
    assert rule_loss_on([*range(6)], 0, "disputed") == pytest.approx((2**2 + 3**2) / 2)


def test_the_rule_loss_is_zero_with_no_disagreement():
    assert rule_loss_on([1, 2, 3, 4], 0, "disputed") == rule_loss_on([3], 1, "covered") == 0


def test_the_default_rule_loss_asks_for_a_lead():
    assert rule_loss_on([*range(6)], 1, "covered") == pytest.approx((3**2 + 0.5**2 + 4**2) / 5)


def test_synthetic_states_add_their_weighted_squares():
    expected = (3**2 + 0.5**2) / 2 + 0.25 * 4**2
    assert rule_loss_on([0, 1, 3, 5], 1, "covered", [0.25]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("own", "taught", "expected"),
    [
        ([[2, 4], [8, 8]], [[0, 4], [1, 3]], True),  # means 5.5 and 2, variances 1 and 5
        ([[0, 6], [8, 8]], [[0, 4], [1, 3]], False),  # higher, but variance 9 against 5
        ([[1, 2], [1, 2]], [[0, 4], [1, 3]], False),  # surer, but mean 1.5 against 2
        ([[-4, 4], [0, 0]], [[0, 4], [1, 3]], False),  # neither
    ],
)
def test_the_critic_must_be_both_higher_and_surer(own, taught, expected):
    """Two states of two passes each. The critic's action is 0 in the first and 1 in the second."""
    states = torch.tensor([[own[0], taught[0]], [taught[1], own[1]]], dtype=torch.float32)
    assert critic_knows_better(states.permute(2, 0, 1), torch.eye(2), 1 - torch.eye(2)) is expected


def test_the_teachers_labels_and_loss():
    labels = labels_of(RULES.decide(STATES[[0, 2, 3]]))
    np.testing.assert_allclose(labels, [[1, 0, 0], [0.5, 0.5, 0], [1 / 3] * 3])
    expected = (FIRST_GAP + SECOND_GAP + 3 - 0.25) / 2
    assert value_of(lambda q: cross_entropy(q, torch.from_numpy(labels[:2])), Q) == pytest.approx(
        expected
    )


def test_adherence_is_measured_against_chance():
    by_chance = 1 / 3 + 1 / 3 + 2 / 3 + 1 / 2 + 2 / 3
    measured = adherence(np.array([1, 0, 1, 2, 0, 2]), RULES.decide(STATES))
    assert measured == pytest.approx((3 - by_chance) / (5 - by_chance))


def test_crr_clones_only_an_action_that_is_above_par():
    critic = torch.tensor([[5.0, 0, 0], [5.0, 5, 0]])
    assert value_of(lambda s: filtered_cloning_loss(s, critic, BATCH), Q) == pytest.approx(
        FIRST_GAP / 2
    )


def test_the_kl_lagrangian():
    scores, log_b = torch.tensor([[0.75, 0.25]]).log(), torch.tensor([[0.5, 0.5]]).log()
    q, divergence = torch.tensor([[2.0, 6.0]]), 0.75 * log(1.5) + 0.25 * log(0.5)
    assert value_of(lambda s: lagrangian(s, q, log_b, 10)[0], scores) == pytest.approx(
        10 * divergence - 3
    )
    assert lagrangian(scores, q, log_b, 10)[1].item() == pytest.approx(divergence)


def test_the_quantile_loss():
    """The second action's quantiles, at 1/4 and 3/4, are 0 and 1. The targets are 0.5 and 3."""
    outputs, targets = torch.tensor([[9.0, 9.0, 0.0, 1.0]]), torch.tensor([[0.5, 3.0]])
    expected = (0.25 * (0.125 + 2.5) + 0.25 * 0.125 + 0.75 * 1.5) / 2
    assert value_of(lambda o: quantile_loss(o, torch.eye(2)[1:], targets), outputs) == expected


def test_returns_stop_at_a_gap():
    continues = np.array([True, True, True, False, True, False])
    assert returns_of(np.array([8.0, 8, 8, 8, 1, 2]), continues, 0.5).tolist() == [
        15,
        14,
        12,
        8,
        2,
        2,
    ]


def test_a_state_is_rare_where_rows_are_few():
    inputs = np.float32([*np.linspace(0, 1, 500), *np.linspace(2, 30, 50)])[:, None]
    assert rarity(inputs)[:500].max() < 0.01
    assert rarity(inputs)[510:].min() > 0.9
