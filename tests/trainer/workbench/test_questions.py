"""Each answer in plain words writes its line, and can be read back and taken back."""

import pytest

from exid_rules.core.errors import ExidError
from exid_trainer.workbench import marks, questions
from exid_trainer.workbench.overview import Overview
from exid_trainer.workbench.rule_file import RuleFile
from tests.trainer.workbench.folders import bakery, drop


@pytest.fixture
def file(empty):
    drop(empty, "shop.csv", bakery().write_csv())
    Overview(empty).draft()
    return RuleFile.chosen_in(empty)


@pytest.mark.parametrize(
    ("change", "answers", "line", "words"),
    [
        (
            lambda lines: questions.with_term(lines, "waste", "-", 2),
            questions.goal_in,
            "reward = profit - 2 * waste",
            "Waste: a cost of 2 for each unit",
        ),
        (
            lambda lines: questions.with_term(lines, questions.band_term("stock", -1, 30), "+", 5),
            questions.goal_in,
            "reward = profit + 5 * (-1 <= next(stock) <= 30)",
            "The next Stock is from -1 to 30: a gain of 5 each time",
        ),
        (
            lambda lines: questions.with_looked_at(lines, ["stock", "group"]),
            questions.practice_in,
            "action depends on stock, group",
            "they looked only at Stock and Which Shop it was",
        ),
        (
            lambda lines: questions.with_cap(lines, "sold", "stock + order_units"),
            questions.caps_in,
            "sold = min(sold_uncapped, stock + order_units)",
            "Sold could not pass Stock plus Order (units)",
        ),
        (
            lambda lines: questions.with_limit(lines, "order_units >", 90, "stock", "heat_c >", 20),
            questions.promises_in,
            "never order_units > 90 - stock if heat_c > 20",
            "Order (units) never over 90 − Stock if Heat (°C) is over 20",
        ),
        (
            lambda lines: questions.with_average(lines, "waste", "<=", 0.5),
            questions.promises_in,
            "keep average_waste <= 0.5",
            "On average, Waste stays at most 0.5",
        ),
        (
            lambda lines: lines.put(questions.budget_line("order_units", 200, 1, "weeks")),
            questions.promises_in,
            "budget order_units <= 200 per 1 weeks",
            "Order (units): at most 200 in every 1 week",
        ),
        (
            lambda lines: questions.with_effect(lines, "next(stock) = stock - sold + order_units"),
            questions.effects_in,
            "next(stock) = stock - sold + order_units",
            "the next Stock is Stock - Sold + Order (units)",
        ),
    ],
)
def test_an_answer_writes_its_line(file, change, answers, line, words):
    before = file.read()
    questions.answer(file, change)
    written = answers(questions.subjects_of(file.workspace, file))[-1]
    assert (written.line, written.words, f"\n{line}\n" in file.read()) == (line, words, True)
    questions.answer(file, written.undo)
    assert file.read().split() == before.split()


def test_the_goals_line_is_shown_once_however_many_terms_it_has(file):
    questions.answer(file, lambda lines: questions.with_term(lines, "waste", "-", 2))
    terms = questions.goal_in(questions.subjects_of(file.workspace, file))
    assert questions.lines_to_show(terms) == [None, "reward = profit - 2 * waste"]


def test_an_answer_that_would_break_the_file_is_refused(file):
    before = file.read()
    with pytest.raises(ExidError, match="that was not added: the limits leave no"):
        questions.answer(file, lambda lines: lines.put("never order_units > -5"))
    assert file.read() == before


def test_a_limit_may_rest_on_a_column_with_a_blank_whose_row_is_then_left_out(empty):
    drop(empty, "shop.csv", bakery().with_columns(bakery()["Stock"].scatter(0, None)).write_csv())
    Overview(empty).draft()
    file = RuleFile.chosen_in(empty)
    assert " optional\n" in file.read()
    questions.answer(
        file, lambda lines: questions.with_limit(lines, "order_units >", 90, "stock", "", None)
    )
    assert "\nnever order_units > 90 - stock\n" in file.read()
    assert Overview(empty).account()[1:] == [
        "Left out: 1 row with a missing value.",
        "Left out: 3 rows with no row just after to show what followed.",
    ]


def test_a_column_called_reward_stays_in_the_goal_when_more_is_added(workspace):
    file = RuleFile.chosen_in(workspace)
    assert len(questions.goal_in(questions.subjects_of(workspace, file))) == 1
    questions.answer(file, lambda lines: questions.with_term(lines, "(action == go)", "-", 0.25))
    rewards = marks.transitions_in(workspace, "log.csv", file.compiled()).rewards
    assert rewards.tolist() == [0.75, 0, 0, 0.75]
