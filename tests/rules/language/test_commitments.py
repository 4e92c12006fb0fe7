"""`keep`, `budget` and `measure ... per episode`, as the compiler reads them."""

import numpy as np
import pytest

import exid_rules
from exid_rules.backends.columns import evaluate
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source

HEAD = """\
time from "at"
state value in [0, 100]
actions wait, mail, call
outcome failed: flag
param cap = 200
table cost = {wait: 0, mail: 1, call: 8}
measure short = failed
measure failures = failed per episode
"""


def test_promises_and_budgets_reach_the_program():
    lines = """\
keep failures <= 2
keep short >= 1 / 20
budget (action == call) <= cap per week
budget cost(action) * value <= 500 per 100 cases
"""
    program = exid_rules.parse(HEAD + lines).program
    promises = [(p.measure.name, p.measure.per_episode, *p[1:3]) for p in program.promises]
    assert promises == [("failures", True, True, 2), ("short", False, False, 0.05)]
    budgets = [(budget.most, *budget.period) for budget in program.budgets]
    assert budgets == [(200, 1, "weeks"), (500, 100, "cases")]
    columns = {"action": np.arange(3.0), "value": np.full(3, 2.0)}
    costs = [evaluate(budget.cost, columns).tolist() for budget in program.budgets]
    assert costs == [[0, 0, 1], [0, 2, 16]]
    cramped = lines.replace("budget (", "budget(").replace(" <= ", "≤")
    assert formatted(Source(HEAD + cramped)) == HEAD + lines


def test_the_new_words_may_still_be_names():
    rules = exid_rules.parse("""
        state budget in [0, 9]
        state per in [0, 9]
        outcome cases
        actions keep, sell
        measure budget = budget + per per episode
        keep budget <= 3
        budget budget * (action == keep) <= 4 per 2 cases
        if per > 1 and
            budget > 2 -> keep
    """)
    assert rules.decide([[3, 2], [2, 2]]).covered.tolist() == [True, False]


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("keep shrot <= 0.1", "unknown-name", "Did you mean `short`"),
        ("keep failed <= 0.1", "bad-promise", "measure NAME = failed"),
        ("keep short < 0.1", "bad-promise", "`<=` or `>=`"),
        ("keep short <= 5", "bad-promise", "5% as `0.05`"),
        ("keep short <= value", "wrong-kind", "not a fixed number"),
        ("keep short <= 0.1 per episode", "syntax", "on the `measure` line"),
        ("keep short <= 0.1\nkeep short <= 0.2", "bad-promise", "already"),
        ("keep short <= 0.1\nkeep short >= 0.2", "bad-promise", "both"),
        ("measure m = failed per week", "bad-declaration", "`per episode`"),
        ("budget action == call <= 5 per 1 d", "syntax", "in brackets"),
        ("budget cost(action) <= 5", "syntax", "per 1 weeks"),
        ("budget cost(action) >= 5 per 1 d", "bad-budget", "`keep`"),
        ("budget cost(action) <= -5 per 1 d", "bad-budget", "at least 0"),
        ("budget cost(action) <= 5 per 7 d", "bad-budget", "`1 weeks`"),
        ("budget cost(action) <= 5 per 0 cases", "bad-budget", "whole numbers"),
        ("budget failed <= 5 per 1 d", "leaking-column", "after the decision"),
        ("budget value <= 5 per 1 d", "bad-budget", "(action == call)"),
        ("budget cost(action) * hour(time) <= 5 per 1 d", "bad-budget", "`state` line"),
    ],
)
def test_a_likely_mistake_is_named(line, code, words):
    with pytest.raises(exid_rules.RulesError) as caught:
        exid_rules.parse(HEAD + line)
    (found,) = caught.value.diagnostics
    assert found.code == code
    assert words in str(found)


def test_a_calendar_budget_needs_times():
    with pytest.raises(exid_rules.RulesError, match="needs a time column"):
        exid_rules.parse(HEAD.partition("\n")[2] + "budget cost(action) <= 5 per 1 d")
