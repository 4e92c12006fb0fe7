"""Which round is kept, against SciPy's intervals."""

import pytest
from scipy import stats

from exid_trainer.research.simple.race import Race

RULES = [20, -18, 19, -17, -18, -19]


def race_of(*returns):
    race = Race()
    race.returns.update(enumerate(returns))
    return race


def test_a_return_has_students_interval_once_it_has_two_episodes():
    race = race_of(RULES, [3])
    low, high = stats.ttest_1samp(RULES, 0).confidence_interval()
    assert race.figures(0) == pytest.approx(
        {"return": -5.5, "return_low": low, "return_high": high, "episodes": 6}
    )
    assert race.figures(1) == {"return": 3, "return_low": None, "return_high": None, "episodes": 1}


@pytest.mark.parametrize(("lead", "settled"), [(14, False), (14.2, True)])
def test_two_rounds_are_told_apart_by_welchs_test(lead, settled):
    later = [lead + each for each in (0, 1, 2, 0, 1)]
    assert (stats.ttest_ind(later, RULES, equal_var=False).pvalue < 0.05) == settled
    assert race_of(RULES, later).is_settled(1, 0) == settled


def test_the_one_ahead_plays_again_and_with_enough_episodes_the_one_less_sure():
    lucky = race_of([20, 20], [5])
    assert not lucky.is_settled(1, 0)
    assert lucky.next_runner(1) == 0
    assert race_of([], [5]).next_runner(1) == 0
    assert race_of([20] * 5, [5]).next_runner(1) == 1
    assert race_of([1, 2, 1, 2, 1], RULES).next_runner(1) == 1


@pytest.mark.parametrize(
    ("rules", "later", "leader"),
    [([1, 3], [2], 1), ([1, 3], [1], 0), ([-5], [], 0), ([], [], 1)],
    ids=["a tie", "behind", "part of an episode", "parts of both"],
)
def test_who_leads_after_a_round(rules, later, leader):
    race = race_of(rules, later)
    race.unfinished = {0: -1, 1: 0}
    race.finish(1)
    assert race.leader == leader


@pytest.mark.parametrize(
    ("later", "unfinished", "leader"),
    [([7], 0, 2), ([5], 0, 1), ([7] * 5, 0, 1), ([], 7, 2)],
    ids=["half of the gain", "less", "enough episodes", "part of an episode"],
)
def test_a_later_round_gets_the_benefit_of_the_doubt(later, unfinished, leader):
    race = race_of([2], [10] * 5, later)
    race.leader, race.unfinished[2] = 1, unfinished
    race.finish(2)
    assert race.leader == leader
