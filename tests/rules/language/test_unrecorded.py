"""Traits, caps, delays and conditional equations, as the language reads and serves them."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exid_rules
from exid_rules import ExidError, Memory, RulesError
from exid_rules.runtime.policy import Policy
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source

HEAD = "state level in [0, 9]\naction dose in [0, 16]\nreward = -level\n"
LINEAR = HEAD + (
    "param strength = 0.3 in [0.03, 1.5] per episode\n"
    "next(level) ~ 0.5 * level + strength * dose\n"
    "fitted strength = 0.4 spread 0.2\n"
    "fitted next(level) = 0 noise 0.5\n"
    "otherwise -> dose = 1 / estimate(strength)\n"
)
CURVED = HEAD + (
    "param half = 4 in [0.5, 20] per episode\n"
    "param top = 5 in [1, 9] per episode\n"
    "next(level) ~ top * dose / (half + dose)\n"
    "fitted next(level) = 0 noise 0.05\n"
)


def history(levels, doses, episode=0):
    return pl.DataFrame(
        {"episode": episode, "step": range(len(levels)), "level": levels, "dose": doses},
        strict=False,
    )


def estimates(text, frame):
    return exid_rules.read_log(frame, exid_rules.parse(text)).exact_states[:, 1:]


def test_an_estimate_is_the_posterior_mean_and_starts_from_the_population():
    frame = pl.concat([history([1.0, 2.5, 3.0], [2.0, 3.0, None], at) for at in (0, 1)])
    first = (0.4 / 0.04 + 2 * 2.0 / 0.25) / (1 / 0.04 + 4 / 0.25)
    second = (0.4 / 0.04 + (2 * 2.0 + 3 * 1.75) / 0.25) / (1 / 0.04 + 13 / 0.25)
    answers = exid_rules.act_on(Policy(exid_rules.parse(LINEAR)), frame)
    assert answers["estimate(strength)"].to_list() == pytest.approx([0.4, first, second] * 2, 1e-3)
    assert answers["dose"].to_list() == pytest.approx([2.5, 1 / first, 1 / second] * 2, 1e-5)


def test_two_traits_of_a_curve_are_told_apart():
    doses = np.tile([1.0, 12.0, 4.0], 40)
    levels = np.r_[1, 7 * doses / (2 + doses)][:-1]
    assert estimates(CURVED, history(levels, doses))[-1] == pytest.approx([2, 7], rel=0.15)


numbers = st.lists(st.tuples(st.floats(0, 9), st.floats(0, 16)), min_size=2, max_size=7)


@settings(max_examples=25)
@given(st.sampled_from([LINEAR, CURVED]), numbers, numbers, numbers)
def test_later_rows_never_change_an_earlier_estimate(text, past, future, other):
    def found(rest):
        own = history(*zip(*past, *rest, strict=True))
        values = estimates(text, pl.concat([own, history(*zip(*past, strict=True), 1)]))
        return values[: len(past)], values[len(own) - 1 :]

    for one, another in zip(found(future), found(other), strict=True):
        np.testing.assert_array_equal(one, another)


@pytest.mark.parametrize("text", [LINEAR, CURVED], ids=["linear", "curved"])
def test_memory_gives_the_estimates_that_a_log_does(text):
    levels, doses = np.random.default_rng(0).uniform(1, 6, (2, 12))
    memory = Memory(exid_rules.parse(text))
    states = [
        memory.observe({"level": level}, last_action=before)[0, 1:]
        for level, before in zip(levels, [None, *doses], strict=False)
    ]
    np.testing.assert_allclose(states[:-1], estimates(text, history(levels, doses)), rtol=1e-5)


def test_only_a_first_decision_may_go_without_the_columns_that_an_estimate_reads():
    policy = Policy(exid_rules.parse(LINEAR))
    first = pl.DataFrame({"episode": [1, 2], "step": 0, "level": 1.0})
    assert exid_rules.act_on(policy, first)["dose"].to_list() == [2.5, 2.5]
    with pytest.raises(ExidError, match=r"no column `dose`, which `estimate\(strength\)` reads"):
        exid_rules.act_on(policy, first.with_columns(episode=1, step=pl.Series([0, 1])))


def test_a_sold_out_day_raises_the_estimate_of_a_level_beyond_what_was_sold():
    text = (
        "state day in [0, 9]\naction baked in [0, 99]\noutcome sold\noutcome wanted unrecorded\n"
        "wanted depends on episode\nsold = min(wanted, baked)\nreward = sold\n"
        "fitted wanted = 50 spread 10 noise 5\n"
    )
    frame = pl.DataFrame({"episode": 0, "step": range(3), "day": 1.0, "sold": 50.0})
    spare, sold_out = (estimates(text, frame.with_columns(baked=n))[-1, 0] for n in (60.0, 50.0))
    assert spare == pytest.approx(0)
    # The mean of a standard normal z, weighted by Φ(2z).
    assert sold_out == pytest.approx(0.714, abs=0.01)


def test_a_delay_keeps_what_is_under_way_and_starts_with_nothing():
    text = HEAD + "otherwise -> dose = previous(dose, 3 steps)\n"
    text += "expect previous(dose, 3 steps) = 2 -> dose = 2\n"
    rules = exid_rules.parse(text)
    assert rules.feature_names == ["level", *(f"previous(dose, {n} steps)" for n in (1, 2, 3))]
    frame = history([1.0] * 5, [5.0, 6.0, 7.0, 8.0, None])
    assert exid_rules.act_on(Policy(rules), frame)["dose"].to_list() == [0, 0, 0, 5, 6]


def test_a_state_of_ones_own_starts_a_delay_with_its_else():
    text = HEAD + "state due = previous(dose, 64 steps) in [0, 99] else 9\n"
    found = estimates(text, history([1.0] * 67, np.arange(67) % 16 * 1.0))
    assert found[:, 0].tolist() == [9] * 64 + [0, 1]


def test_a_delayed_state_is_missing_at_first_and_a_delayed_name_can_be_tested():
    rules = exid_rules.parse(
        "state x in [0, 9]\nactions off, on\nnever on if previous(action, 2 steps) == on\n"
        "if previous(x, 1 step) > 0 -> on\notherwise -> off\n"
    )
    frame = pl.DataFrame({"step": range(4), "x": 1, "action": ["on", "off", "off", None]})
    assert exid_rules.act_on(Policy(rules), frame)["action"].to_list() == ["off", "on", "off", "on"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("param k = 1 per episode\nnext(level) ~ k", "needs a range"),
        ("param k = 1 in [0, 2] per week\nnext(level) ~ k", "`week` has no traits"),
        ("param k = 1 in [0, 2] per group\nnext(level) ~ k", "no `group` line"),
        ("param k = 1 in [0, 2] per episode", "no equation reads `k`"),
        ("param k = 1\nif estimate(k) > 1 -> dose = 1", "takes the name of a trait"),
        ("param k = 1 in [0, 2] per episode\nnext(level) ~ k + estimate(k)", "policy believes"),
        ("outcome wanted unrecorded", "nothing that is recorded shows `wanted`"),
        ("outcome w unrecorded\noutcome s\ns = 2 * min(w, dose)", "nothing that is recorded"),
        ("outcome w: flag unrecorded", "an unrecorded outcome is a number"),
        (
            "outcome w unrecorded\noutcome s\ns = min(w, dose)\nstate b = previous(w) else 0",
            "`w` is unrecorded",
        ),
        ("next(level) = previous(dose, 65 steps)", "from 1 to 64"),
        ("next(level) = previous(dose, 2 days)", "whole number of steps"),
        ("next(level) = previous(2 * level, 2 steps)", "no range to be delayed in"),
        ("next(level) ~ 1 if dose > 2", "only an exact equation"),
        ("next(level) = 1\nnext(level) = 2 if dose > 2", "already has an equation"),
        ("fitted nothing = 1", "no number for a `param`"),
        ("fitted next(level) = 0 noise 0", "above 0"),
    ],
)
def test_mistakes_are_named(lines, message):
    with pytest.raises(RulesError, match=message):
        exid_rules.parse(f"{HEAD}{lines}\n")


def test_the_formatter_keeps_the_new_lines_and_their_words_are_still_names():
    text = LINEAR + "outcome w: integer unrecorded\nnext(x) = previous(dose, 2 steps) if dose > 1\n"
    assert formatted(Source(text.replace(" ", "  "))) == text
    names = "noise", "spread", "fitted", "unrecorded"
    declared = "".join(f"state {name} in [0, 1]\n" for name in names)
    rules = exid_rules.parse(f"{declared}actions a, b\nif {' + '.join(names)} > 1 -> a\n")
    assert rules.feature_names == [*names]
