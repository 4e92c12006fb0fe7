"""Changes of regime: a fit splits where held-out rows ask for it, or else its model fails."""

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation import judge
from exid_trainer.evaluation.backtest import backtest
from exid_trainer.model.basis import Inputs
from exid_trainer.model.blueprint import Blueprint
from exid_trainer.model.mechanisms import Amount
from exid_trainer.pilots import forecasts
from exid_trainer.pipeline.contest import Contest
from tests.support.hidden import read

OFFERS = """ends if true
state size in [0, 1]
action price in [0, 10]
action depends on size
"""


def offers(cliff, seed=0, count=800):
    """The reward rises with the price, and past 6.3 it drops by `cliff`."""
    rng = np.random.default_rng(seed)
    size, price = rng.random(count).round(2), rng.uniform(0, 10, count).round(2)
    reward = size + 0.5 * price - cliff * (price > 6.3) + rng.normal(0, 0.3, count)
    return pl.DataFrame({"size": size, "price": price, "reward": reward})


def fitted(frame):
    blueprint = Blueprint(Dataset(*read(OFFERS, frame)), np.random.default_rng(0))
    ((form,),) = (each.values() for each in blueprint.fit_readings())
    return blueprint, form.heads[0]


def edge(model):
    """Its predictions just short of the cliff, and just past it."""
    return model(Inputs({"size": np.full(2, 0.5), "price": np.array([6.2, 6.4])}, 2))


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_splits_at_a_cliff_and_not_without_one(seed):
    head = fitted(offers(4, seed))[1]
    assert edge(head.whole.model(0, np.random.default_rng(0))) == pytest.approx(
        [3.6, -0.3], abs=0.15
    )
    assert fitted(offers(0, seed))[1].splits == 0


def test_a_run_stores_the_split_for_monitor():
    made = forecasts.forecasts_of(fitted(offers(4))[0], np.random.default_rng(0))
    (stored,) = forecasts.from_json(forecasts.as_json([*made]))
    assert edge(stored.mean) == pytest.approx([3.6, -0.3], abs=0.15)


def test_the_edge_of_a_cliff_is_worth_what_it_earns():
    rules, log = read(f"{OFFERS}otherwise -> price = 6.2", offers(4))
    said = exid_trainer.estimate(exid_rules.Policy(rules), log)
    assert said.gain == pytest.approx(3.6 - log.rewards.mean(), abs=0.15)


BOATS = """state place in [-40, 40]
state moored: flag
actions back, ahead
action depends on nothing
next(moored) = moored
otherwise -> ahead
"""


def boats():
    """One in four is moored, and stays put whatever is done."""
    rng = np.random.default_rng(0)
    episode, action = np.arange(40).repeat(20), rng.integers(2, size=800)
    moored = episode % 4 == 0
    moves = ~moored * (2 * action - 1 + rng.normal(0, 0.1, 800))
    after = moves.reshape(40, 20).cumsum(axis=1).ravel() + rng.normal(0, 2, 40)[episode]
    columns = {"place": after - moves, "next_place": after, "moored": moored, "next_moored": moored}
    return pl.DataFrame(columns | {"episode": episode, "action": action, "reward": moves})


def test_a_model_that_loses_its_way_in_one_regime_judges_nothing(monkeypatch):
    rules, log = read(BOATS, boats())

    def replayed():
        return exid_trainer.estimate(exid_rules.Policy(rules), log).estimators["world"]

    assert replayed().difference > 0
    draw = Amount.draw

    def adrift(self, inputs, *rest):
        return draw(self, inputs, *rest) + 0.1 * inputs.columns["moored"] * bool(self.base.source)

    monkeypatch.setattr(Amount, "draw", adrift)
    assert replayed().reason.endswith("worse than a naive guess does where `moored` is true")


def test_a_model_that_the_whole_log_fails_judges_no_part_of_it(monkeypatch):
    rules, log = read(BOATS, boats())

    def failing_on_all_rows(model, rng):
        found = backtest(model, rng)
        return found._replace(failure="adrift") if len(model.observed.dataset.log) == 800 else found

    monkeypatch.setattr(judge, "backtest", failing_on_all_rows)
    verdicts, verdict_on = {}, Contest.verdict_on
    monkeypatch.setattr(
        Contest, "verdict_on", lambda self, name: verdicts.setdefault(name, verdict_on(self, name))
    )
    exid_trainer.train(rules, log, steps=100, teacher_steps=50, most_rules=0)
    assert verdicts["exid"].estimators["world"].reason == "adrift"
