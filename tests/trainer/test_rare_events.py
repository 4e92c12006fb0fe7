"""A flag that is almost never set, and certain where it is."""

import numpy as np
from scipy.special import expit

from exid_trainer.model.additive import Target, select_terms
from exid_trainer.model.basis import Cause, Inputs


def test_no_event_is_expected_where_the_log_never_shows_it():
    rng = np.random.default_rng(0)
    columns = {name: rng.standard_t(3, 3000).astype(np.float32) for name in "xyz"}
    happened = (np.abs(columns["x"]) < 0.15) & (np.abs(columns["y"]) < 0.15)
    inputs, causes = Inputs(columns, 3000), [Cause.of(n, v, [], False) for n, v in columns.items()]
    target = Target(inputs, happened * 1.0, np.ones(3000), "bernoulli")
    model = select_terms(target, causes, []).model(0, rng)
    expected = expit(model(inputs))
    assert expected[~happened].sum() < happened.sum()
    assert expected[happened].mean() > 0.5
