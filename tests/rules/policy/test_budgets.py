"""Gains for each decision, and budgets that are spent by them."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog

import exid_rules
from exid_rules.runtime.allocation import Purse, allocate
from exid_rules.runtime.folder import Run
from exid_rules.runtime.inputs import identity_scaling
from exid_rules.runtime.network import Network


def linear(rules, weights, bias):
    layer = np.array(weights, np.float32), np.array(bias, np.float32)
    return Network(identity_scaling(rules.schema), (layer,), "relu")


@pytest.mark.parametrize(
    ("declared", "bias", "actions", "gains"),
    [
        ("actions wait, mail, call", [0, 1, 2], [2, 1], [2 + 3, 1]),
        ("action dose in [0, 4]", [1, 2, -4], [[4], [1]], [1 + 2 - 1, 1 - 1 + 1 / 4 * -1]),
    ],
)
def test_a_run_keeps_its_worth(tmp_path, declared, bias, actions, gains):
    rules = exid_rules.parse(f"state x in [0, 9]\n{declared}")
    Run(rules, worth=linear(rules, [[0, 0, 1]], bias)).save(tmp_path / "run")
    policy, states = exid_rules.load_policy(tmp_path / "run"), np.full((2, 1), 3.0)
    assert policy.gains(states, np.array(actions)).tolist() == gains
    several = np.array([actions, actions])
    assert policy.gains(states, several).tolist() == [gains, gains]


def best_possible(gains, costs, rooms):
    """If cases could be split among their options, which no true allocation beats."""
    cases, options = gains.shape
    one_each = np.kron(np.eye(cases), np.ones(options))
    return -linprog(
        -gains.ravel(), costs.reshape(len(rooms), -1), rooms, one_each, np.ones(cases)
    ).fun


@pytest.mark.parametrize("budgets", [1, 2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_an_allocation_is_nearly_the_best(seed, budgets):
    rng = np.random.default_rng(seed)
    gains, costs = rng.normal(0.5, size=(150, 4)), rng.exponential(size=(budgets, 150, 4))
    gains[:, 0] = costs[:, :, 0] = 0
    rooms = rng.uniform(10, 120, budgets)
    picks = allocate(gains, costs, [Purse(np.zeros(150, int), room[None]) for room in rooms])
    assert (costs[:, range(150), picks].sum(axis=1) <= rooms + 1e-7).all()
    assert gains[range(150), picks].sum() > 0.97 * best_possible(gains, costs, rooms)


def test_two_teams_share_out_cases_that_none_may_refuse():
    gains, costs = np.c_[np.arange(10.0), np.zeros(10)], np.eye(2)[:, None].repeat(10, axis=1)
    picks = allocate(gains, costs, [Purse(np.zeros(10, int), np.array([n])) for n in (4, 6)])
    assert picks.tolist() == [1] * 6 + [0] * 4


CALLS = """\
time from "at"
state value in [0, 100]
state barred: flag
actions wait, mail, call
table cost = {wait: 0, mail: 0.1, call: 0.8}
never call if barred
if value > 80 -> call
if value > 50 -> call or mail
budget cost(action) <= 1.8 per 1 weeks
"""


def by_worth(text):
    rules = exid_rules.parse(text)
    return exid_rules.Policy(rules, worth=linear(rules, [[0, 0.02, 0.1], [0, 0, 0]], [0, -0.3, -1]))


def cases(values, at="2025-01-06", **more):
    return pl.DataFrame({"at": at, "value": values, "barred": False} | more)


def test_a_rule_file_serves_earlier_rules_then_earlier_rows_and_never_defers():
    given = exid_rules.act_on(
        exid_rules.Policy(exid_rules.parse(CALLS)), cases([60, 70, 90, 10, 55, 56])
    )
    assert given["action"].to_list() == ["mail", "mail", "call", "wait", "mail", "mail"]
    given = exid_rules.act_on(
        exid_rules.Policy(exid_rules.parse(CALLS)), cases([60, 90, 85, 99, 70, 65])
    )
    assert given["action"].to_list() == ["mail", "call", "call", "wait", "mail", "wait"]
    assert given["why"][3] == "line 7 advises call; call is held back by the budget on line 9"
    assert "gain" not in given.columns


def test_worth_spends_where_it_gains_most_in_each_week_of_the_local_clock():
    stamps = ["2025-01-12T21:00Z"] * 4 + ["2025-01-12T23:30Z"]
    policy = by_worth(CALLS.replace('"at"', '"at" zone "Europe/Berlin"'))
    given = exid_rules.act_on(policy, cases([60, 100, 90, 10, 30], stamps))
    assert given["action"].to_list() == ["mail", "call", "call", "wait", "call"]
    assert given["gain"].to_list() == [0.9, 9, 8, 0, 2]
    assert ["held back" in why for why in given["why"]] == [True, False, False, False, False]


def test_the_history_has_spent_its_part():
    history = cases([10, 10, 10, 90, 100], ["2025-01-05", *["2025-01-06"] * 4])
    history = history.with_columns(action=pl.Series(["call", "call", "mail", None, None]))
    given = exid_rules.act_on(by_worth(CALLS), history)
    assert given["action"].to_list() == [None, None, None, "mail", "call"]
    assert given["why"][0].startswith("already decided")
    overspent = pl.concat([history[1:2]] * 2 + [history])
    assert exid_rules.act_on(by_worth(CALLS), overspent)["action"][-2:].to_list() == ["wait"] * 2


def test_among_events_the_actions_formula_says_what_was_spent():
    rules = exid_rules.parse("""
        time from "at"
        column kind in {check, pour}
        column amount optional
        decision when kind == check
        state level = amount in [0, 9] else 0
        action litres = sum(amount where kind == pour, next 10 min) in [0, 5] step 1
        otherwise -> litres = 3
        budget litres <= 6 per 1 d
    """)
    for poured, expected in (3, 3), (4, 0):
        at = ["2025-01-06 08:00", "2025-01-06 08:05", "2025-01-06 09:00"]
        events = {"at": at, "kind": ["check", "pour", "check"], "amount": [1, poured, 2]}
        given = exid_rules.act_on(exid_rules.Policy(rules), events)
        assert given["litres"].to_list() == [None, expected]


def test_a_number_that_is_held_back_keeps_its_free_parts_and_finds_what_costs_nothing():
    rules = exid_rules.parse("""
        state old in [1, 9]
        action price in [1, 9]
        action shelf in [0, 1]
        otherwise -> price = 5, shelf = 0.37
        budget (price != old) <= 1 per 2 cases
    """)
    given = exid_rules.Policy(rules).act([[2.13], [7.77], [5]])
    assert given == pytest.approx(np.array([[5, 0.37], [7.77, 0.37], [5, 0.37]]))


@pytest.mark.parametrize("seed", range(12))
def test_no_batch_passes_a_budget_in_any_order_or_split_over_calls(seed):
    rng, count = np.random.default_rng(seed), 60
    head = (
        CALLS
        if seed % 2
        else CALLS[: CALLS.index("actions")]
        + """
        action dose in [0, 2] step 0.1
        never dose > 0.5 if barred
        if value > 30 -> dose = value / 50
        budget dose <= 1.8 per 1 weeks
    """
    )
    text = (
        f"{head}budget value * ({'action != wait' if seed % 2 else 'dose > 0'}) <= 150 per 10 cases"
    )
    policy = by_worth(text) if seed % 4 < 2 else exid_rules.Policy(exid_rules.parse(text))
    name = policy.rules.space.variables[0].name
    days = np.datetime64("2025-01-01") + rng.integers(21, size=count)
    left = cases(rng.integers(100, size=count), days.astype(str), barred=rng.random(count) < 0.2)
    history = None
    for size in np.diff([0, *np.sort(rng.choice(range(1, count), seed % 5, replace=False)), count]):
        batch = pl.concat([*([] if history is None else [history]), left[:size]], how="diagonal")
        batch, left = batch[rng.permutation(len(batch))], left[size:]
        given = exid_rules.act_on(policy, batch)[name]
        history = batch.with_columns(given if history is None else batch[name].fill_null(given))
        done = history[name]
        cost = done.replace_strict({"wait": 0.0, "mail": 0.1, "call": 0.8}) if seed % 2 else done
        assert done.null_count() == 0
        assert np.bincount(history["at"].str.to_date().dt.week(), cost).max() <= 1.8 + 1e-9
        assert history["value"].filter(cost > 0).sum() <= 15 * len(history)
        assert not (history["barred"] & (cost > 0.5)).any()
    assert cost.sum() > 1


def test_what_cannot_hold_a_budget_says_so(cli, write):
    write("calls.rules", CALLS)
    for form, name in ("onnx", "a.onnx"), ("sql", "a.sql"), ("table", "a.csv"):
        assert (
            "the budget on line 9"
            in cli("export", "calls.rules", f"--{form}", name, status=1).output
        )
    policy = exid_rules.load_policy("calls.rules")
    for method in policy.act, policy.explain, policy.probabilities:
        with pytest.raises(exid_rules.ExidError, match="the budget on line 9"):
            method([[90, 0]])
    assert policy.unbudgeted.act([[90, 0]] * 3).tolist() == [2] * 3
    with pytest.raises(exid_rules.ExidError, match="never defers"):
        exid_rules.act_on(policy, cases([90]), defer=True)
    with pytest.raises(
        exid_rules.ExidError, match=r"row 0.*week's cases cost 2.4, and 1.8 is left"
    ):
        exid_rules.act_on(
            by_worth(f"{CALLS}must call if value > 95 and not barred"), cases([99] * 3)
        )


def test_the_card_states_budgets_and_promises():
    more = "budget (action == call) <= 5 per 100 cases\nmeasure rich = value > 70\nkeep rich >= 0.2"
    page = exid_rules.card_page(exid_rules.Policy(exid_rules.parse(CALLS + more)))
    assert "In each calendar week, the total of cost(action) is at most 1.8." in page
    assert "For every 100 cases, the number of cases in which action is call is at most 5." in page
    assert "rich is at least 0.2 for each decision, on average" in page
