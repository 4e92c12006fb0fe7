"""`auto`'s choice, among candidates whose values in the model are given."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from exid_trainer.evaluation.judge import Ranking
from exid_trainer.evaluation.rollouts import Totals
from exid_trainer.pipeline.auto import AS_LOGGED, CORRECTED, Auto
from exid_trainer.pipeline.selection import Selection


def ranking_of(figures):
    """Each is a value, and how far opposite members lie from it."""
    sides = np.repeat([1, -1], 6)[:, None] * np.ones(4)
    rewards = np.array([value + doubt * sides for value, doubt in figures.values()])
    totals = Totals(rewards, rewards, rewards, {}, np.arange(4), np.ones(len(figures)))
    return Ranking(list(figures), totals, SimpleNamespace(stretches_per_episode=1))


def kept(figures, short=(), **optimism):
    ranking = ranking_of({"bc": (0, 0), **figures, AS_LOGGED: (0, 0)})
    auto = SimpleNamespace(
        candidates=dict.fromkeys(["bc", *figures]),
        optimism={},
        judge=SimpleNamespace(falling_short=lambda asked, strict: set(asked) & set(short)),
        _plan=lambda: ranking,
        _incumbent="bc",
        _cross_fit=lambda name: {name: optimism.get(name, 0)},
    )
    auto._challengers = partial(Auto._challengers, auto)
    return Auto._in_the_world(auto)[0]


def test_the_incumbent_stays_unless_a_lead_outlasts_its_doubt_and_optimism():
    assert kept({"model": (1, 2)}) == "bc"
    assert kept({"model": (1, 1)}) == "model"
    assert kept({"model": (1, 1)}, model=0.6) == "bc"
    assert kept({"model": (3, 3), "exid": (1, 0.1)}) == "exid"


def test_a_correction_must_be_far_ahead_of_what_is_held_near_the_log():
    assert kept({CORRECTED: (1, 1)}) == "bc"
    assert kept({CORRECTED: (2, 1), "model": (1, 0)}) == "model"
    assert kept({CORRECTED: (3, 1), "model": (1, 0)}) == CORRECTED
    assert kept({CORRECTED: (2, 1), "rules": (1, 0)}) == CORRECTED


def test_an_imitation_bears_its_own_doubt():
    assert kept({"bc": (0, 2), "rules": (1, 0)}) == "rules"


def test_only_a_clear_lead_that_owes_nothing_to_a_search_may_fall_short_of_the_real_returns():
    assert kept({"bc": (0, 2), "rules": (1, 0)}, short=["rules"]) == "bc"
    assert kept({"bc": (0, 2), "rules": (2, 0)}, short=["rules"]) == "rules"
    assert kept({"bc": (0, 2), "model": (2, 0)}, short=["model"]) == "bc"


def test_only_leaders_are_cross_fitted_and_being_picked_is_charged_once():
    asked = []
    ranking = ranking_of({"bc": (0, 0), "a": (2, 1), "b": (1.9, -1), "c": (0.1, 0)})
    selection = Selection(ranking, "bc", lambda name: asked.append(name) or {name: 0.01})
    first, again = (selection.best(["bc", "a", "b", "c"]) for _ in range(2))
    assert asked == ["a"]
    assert first == again
    assert first.optimism == pytest.approx(0.01 + 1)
