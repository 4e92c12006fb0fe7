"""Each loss against numbers worked out by hand."""

from math import exp, log

import numpy as np
import pytest
import torch

import exid_rules
from exid_trainer.context import running
from exid_trainer.learners.bc import cloning_loss
from exid_trainer.learners.beyond_log import adherence
from exid_trainer.learners.cql import cql_loss, td_targets
from exid_trainer.learners.exid import critic_knows_better, rule_loss
from exid_trainer.learners.guidance import look_up
from exid_trainer.problem import Batch
from exid_trainer.settings import Settings
from exid_trainer.teacher import FORBIDDEN_SCORE, cross_entropy, labels_of


def column(*values):
    return torch.tensor(values)[:, None]


Q = torch.tensor([[1.0, 2.0, 0.0], [0.5, 0.0, 3.0]])
BATCH = Batch(
    rows=None,
    inputs=None,
    next_inputs=None,
    actions=column(0, 2),
    rewards=column(1.0, -2.0),
    discounts=column(0.9, 0.0),
    barred=torch.zeros(2, 3),
    next_barred=torch.tensor([[0, FORBIDDEN_SCORE, 0], [0, 0, 0]]),
    imitable=column(1.0, 1.0),
)
FIRST_GAP, SECOND_GAP = log(exp(1) + exp(2) + 1) - 1, log(exp(0.5) + 1 + exp(3)) - 3


def test_targets_use_the_best_allowed_action_and_stop_at_an_ending():
    next_q = torch.tensor([[4.0, 9.0, 5.0], [7.0, 7.0, 7.0]])
    assert td_targets(next_q, BATCH)[:, 0].tolist() == pytest.approx([1 + 0.9 * 5, -2])


def test_cql_loss():
    squares = (1 - 5.5) ** 2, (3 + 2) ** 2
    expected = 0.1 * (FIRST_GAP + SECOND_GAP) / 2 + 0.5 * sum(squares) / 2
    assert cql_loss(Q, column(5.5, -2.0), BATCH, alpha=0.1).item() == pytest.approx(expected)


def test_a_row_that_broke_a_limit_teaches_its_value_and_is_not_imitated():
    barred = torch.tensor([[0, FORBIDDEN_SCORE, 0], [0, 0, FORBIDDEN_SCORE]])
    batch = BATCH._replace(barred=barred, imitable=column(1.0, 0.0))
    assert cloning_loss(Q, batch).item() == pytest.approx((log(exp(1) + 1) - 1) / 2)
    q = Q.clone().requires_grad_()
    cql_loss(q, column(5.5, -2.0), batch, alpha=1).backward()
    assert q.grad[1].tolist() == [0, 0, (3 + 2) / 2]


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


@pytest.fixture
def guidance():
    def always_a(states):
        return np.tile([1, 0, 0], (len(states), 1))

    with running(Settings(), 0, None) as context:
        return look_up(always_a, STATES, RULES.decide(STATES), context)


def test_the_published_rule_loss_is_a_mean_over_the_disagreements(guidance):
    assert rule_loss(SCORES, guidance, 0, "disputed").item() == pytest.approx((2**2 + 3**2) / 2)


def test_the_rule_loss_is_zero_with_no_disagreement(guidance):
    rows = torch.tensor([1, 2, 3, 4])
    assert rule_loss(SCORES[rows], guidance(rows), 0, "disputed").item() == 0
    assert rule_loss(SCORES[3:4], guidance(torch.tensor([3])), 1, "covered").item() == 0


def test_the_default_rule_loss_asks_for_a_lead(guidance):
    expected = (3**2 + 0.5**2 + 4**2) / 5
    assert rule_loss(SCORES, guidance, 1, "covered").item() == pytest.approx(expected)


def test_the_rule_loss_moves_both_values(guidance):
    q = SCORES.clone().requires_grad_()
    rule_loss(q, guidance, 0, "disputed").backward()
    assert q.grad.tolist() == [[-2, 2, 0], *[[0, 0, 0]] * 4, [-3, 0, 3]]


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
    assert critic_knows_better(states.permute(2, 0, 1), column(0, 1), column(1, 0)) is expected


def test_the_teachers_labels_and_loss():
    labels = labels_of(RULES.decide(STATES[[0, 2, 3]]))
    np.testing.assert_allclose(labels, [[1, 0, 0], [0.5, 0.5, 0], [1 / 3] * 3])
    expected = (FIRST_GAP + SECOND_GAP + 3 - 0.25) / 2
    assert cross_entropy(Q, torch.from_numpy(labels[:2])).item() == pytest.approx(expected)


def test_adherence_is_measured_against_chance():
    by_chance = 1 / 3 + 1 / 3 + 2 / 3 + 1 / 2 + 2 / 3
    measured = adherence(np.array([1, 0, 1, 2, 0, 2]), RULES.decide(STATES))
    assert measured == pytest.approx((3 - by_chance) / (5 - by_chance))
