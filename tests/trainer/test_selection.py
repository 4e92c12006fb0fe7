"""The rule of selection, and the gains that it is given."""

import numpy as np
import pytest

from exid_trainer.data.clusters import clusters_of
from exid_trainer.evaluation.gains import Gain, Interval
from exid_trainer.model.world import DRAWS, TWINS
from exid_trainer.pipeline.selection import select, winners_curse

SURE, BOLD, HOPEFUL, LOSING = (
    Interval(*each) for each in ((2, 1, 3), (5, 0.5, 9.5), (6, -1, 13), (-1, -2, 0))
)


@pytest.mark.parametrize(
    ("gains", "kept"),
    [
        ({"bold": BOLD, "sure": SURE, "hopeful": HOPEFUL, "own": None}, "sure"),
        ({"hopeful": HOPEFUL, "own": None}, "own"),
        ({"hopeful": HOPEFUL, "slight": Interval(1, -0.1, 2), "own": LOSING}, "hopeful"),
        ({"unknown": None, "own": LOSING}, None),
    ],
)
def test_the_best_sure_gain_then_rules_that_cannot_be_judged_then_the_highest(gains, kept):
    assert select(gains, "own").name == kept


def gain_of(doubt=0.0, untried=0.0, runs=np.zeros(50)):  # noqa: B008
    """About a gain of 2."""
    half = np.r_[np.full(DRAWS, doubt), np.full(TWINS, doubt + untried)]
    return Gain.of(2 + np.r_[half, -half][:, None] + runs, np.arange(len(runs)))


def test_more_runs_remove_chance_but_not_the_members_disagreement():
    for count in 100, 10_000:
        runs = np.resize([3.0, -3.0], count)
        assert gain_of(runs=runs).error == pytest.approx(3 / np.sqrt(count - 1))
        assert gain_of(doubt=1, runs=runs).error == pytest.approx(1.25, abs=0.05)


def test_an_open_sign_is_no_answer_if_it_is_for_want_of_trying():
    assert gain_of(doubt=3).lowered(0).low < 0
    assert gain_of(untried=3).lowered(0) is None
    assert gain_of(untried=1).lowered(0).low > 0
    assert gain_of(untried=1).lowered(optimism=1) is None


def test_being_picked_flatters_only_among_close_rivals_that_err_apart():
    rng = np.random.default_rng(0)
    one, other = (gain_of(runs=np.resize(each, 100)) for each in ([1, -1], [1, 1, -1, -1]))
    assert winners_curse([one, other], [0, 0], rng) == pytest.approx(0.1 / np.sqrt(np.pi), rel=0.05)
    assert winners_curse([one, other], [0, 1], rng) == pytest.approx(0, abs=1e-9)
    assert winners_curse([one, one], [0, 0], rng) == pytest.approx(0, abs=1e-6)


def test_copies_of_a_row_within_its_unit_do_not_narrow_an_interval():
    values = np.random.default_rng(0).normal(size=40)
    for copies in 1, 25:
        influences = (values - values.mean()).repeat(copies) / (40 * copies)
        totals = influences @ clusters_of(7 * np.arange(40).repeat(copies))
        assert np.square(totals).sum() == pytest.approx(values.var(ddof=1) / 40)


def test_rules_that_cannot_be_judged_give_way_to_what_is_surely_ahead_of_them():
    gains = {"hopeful": HOPEFUL, "own": None}
    assert select(gains, "own", lambda *pair: pair == ("hopeful", "own")).name == "hopeful"
    assert select({"losing": LOSING, "own": None}, "own", lambda *_: True).name == "own"
