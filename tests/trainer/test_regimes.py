"""Changes of regime: a fit splits where held-out rows ask for it."""

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from exid_trainer.data.dataset import Dataset
from exid_trainer.model.basis import Inputs
from exid_trainer.model.blueprint import Blueprint
from exid_trainer.pilots import forecasts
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
