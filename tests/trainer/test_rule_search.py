"""`policy.rules`: what the search finds, how it is judged, and what the file keeps."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import exid_rules
from exid_rules.authoring.lint.check import check
from exid_rules.authoring.rewrite.draft import Draft, with_advice_of
from exid_rules.authoring.rewrite.tidy import tidied, with_remarks
from exid_trainer.evaluation.gains import Interval
from exid_trainer.evaluation.verdict import Grounds, conclude
from exid_trainer.pipeline.selection import prefers_rules
from tests.support.logs import quickly

OFFERS = """state age in [20, 80]
state member: flag
state spend in [0, 100] optional
actions wait, mail, call
action depends on nothing
never call if age > 70  # They have asked us not to.
let young = age < 30
if young -> mail
"""
ORDERS = """state stock: integer in [0, 30]
state coming: integer in [0, 30]
action order: integer in [0, 60]
action depends on nothing
reward = -abs(stock + coming + order - 60)
"""


def cases(count, seed=0):
    rng = np.random.default_rng(seed)
    spend = np.where(rng.random(count) < 0.2, np.nan, rng.uniform(0, 100, count))
    return {"age": rng.uniform(20, 80, count), "member": rng.random(count) < 0.5, "spend": spend}


def worth(states):
    """Of wait, mail and call."""
    return np.c_[0 * states["age"], 2 * states["member"] - 1, np.where(states["age"] > 50, 3, -2)]


def trained(text, columns, **settings):
    rules = exid_rules.parse(text)
    log = exid_rules.read_log(pl.DataFrame(columns | {"terminated": 1}).fill_nan(None), rules)
    return quickly(
        rules, log, "auto", **{"model_steps": 100, "plan_rounds": 6, "estimate": True} | settings
    )


def offers(scale=1, **settings):
    states, rng = cases(900), np.random.default_rng(1)
    taken = rng.integers(np.where(states["age"] > 70, 2, 3))
    rewards = scale * worth(states)[np.arange(900), taken] + rng.normal(0, 0.5, 900)
    names = np.array(["wait", "mail", "call"])[taken]
    return trained(OFFERS, states | {"action": names, "reward": rewards}, **settings)


@pytest.fixture(scope="module")
def run():
    return offers()


def test_few_rules_earn_nearly_all_and_are_the_policy(run):
    readable, states = run.summary["readable"], cases(2000, 5)
    values = worth(states)
    values[states["age"] > 70, 2] = -np.inf
    earned = values[np.arange(2000), run.act(states)].mean()
    assert earned > 0.9 * values.max(axis=1).mean()
    assert (readable["is_policy"], readable["recommendation"]) == (True, "switch")
    assert readable["gain"] == run.summary["estimate"]["gain"]
    assert readable["rules"] == len(run.learned.program.rules) <= 5
    assert sum(each["logged"] for each in readable["evidence"]) == 900


def test_the_saved_file_stands_alone_and_decides_as_the_run_does(run, tmp_path):
    run.save(tmp_path / "run")
    states, text = cases(500, 6), (tmp_path / "run/policy.rules").read_text()
    stored, alone = (exid_rules.load_policy(tmp_path / n) for n in ("run", "run/policy.rules"))
    wanted = run.explain(states)
    for found in stored.explain(states), alone.explain(states):
        assert (found.defers == wanted.defers).all()
        assert (found.actions == wanted.actions)[~wanted.defers].all()
    assert [d for d in check(alone.rules.program.source) if d.severity != "info"] == []
    assert "never call if age > 70  # They have asked us not to." in text
    assert text.count("#> Covers") == run.summary["readable"]["rules"]
    assert (tmp_path / "run/rules.rules").read_text() == OFFERS


def test_reasons_still_speak_of_the_experts_rules(run):
    case = pl.DataFrame({"age": [25.0], "member": [False], "spend": [5.0]})
    (found,) = exid_rules.act_on(run, case).to_dicts()
    assert (found["action"], found["rule_line"]) == ("wait", 8)
    assert "overrules line 8" in found["why"]
    assert "of policy.rules" in found["why"]


def test_an_earlier_runs_rules_are_the_incumbent_under_todays_limits(run):
    stricter = exid_rules.parse(OFFERS.replace("age > 70", "age > 60"))
    older = {"age": [55, 65], "member": [False] * 2, "spend": [1, 1]}
    assert with_advice_of(stricter, run.learned).decide(older).actions[:, 2].tolist() == [1, 0]
    again = offers(earlier=run, most_rules=1)
    assert again.summary["choice"]["kept"] in {"earlier run", "model", "bold model"}
    assert again.summary["readable"]["against"] == "the earlier run"


def test_noise_gives_no_switch_and_no_file_is_longer_than_asked():
    readable = offers(scale=0, most_rules=2).summary["readable"]
    assert readable["recommendation"] != "switch"
    assert readable["rules"] <= 2


def test_numeric_advice_is_a_short_round_formula():
    stock, coming, order = np.random.default_rng(0).integers([[31], [31], [61]], size=(3, 600))
    run = trained(ORDERS, {"stock": stock, "coming": coming, "order": order})
    (line,) = [each for each in run.learned.program.source.text.split("\n") if "->" in each]
    assert sorted(line.removeprefix("otherwise -> order = ").split(" - ")) == [
        "60",
        "coming",
        "stock",
    ]


def verdict(*gain):
    rest = {"changed": 1, "gamma": 1, "episodes": 9, "transitions": 9}
    return conclude(Grounds(gain=Interval(*gain)), 1, **rest)


@pytest.mark.parametrize(
    ("own", "lead", "is_preferred"),
    [
        ((8, 1, 15), (2, -1, 5), True),
        ((9.5, 1, 18), (0.5, 0.4, 0.6), True),
        ((8, 1, 15), (2, 1, 3), False),
        ((9.9, -1, 20), (0.1, -1, 1), False),
    ],
)
def test_rules_win_unless_they_are_less_sure_or_surely_a_tenth_behind(own, lead, is_preferred):
    found = prefers_rules(verdict(*own), lambda: verdict(10, 5, 15), lambda: Interval(*lead))
    assert found is is_preferred


def test_what_no_longer_holds_or_is_used_becomes_a_comment():
    rules = exid_rules.parse(
        "state x in [0, 9]\nactions a, b\nnever b if x > 8\nparam edge = 3 in [0, 9]\n"
        "let low = x < edge\n# Why a.\nif low -> a  # allow: forbidden-advice\nif x > 7 -> a\n"
        "expect x = 1 -> a\nexpect x = 9 -> a\nprove low -> a\n"
    )
    rewritten = with_remarks(
        Draft(rules, ("if x < 2 -> b", 1, "otherwise -> b")).rules, {1: "old"}, ""
    )
    found = tidied(with_remarks(rewritten, {1: "new"}, ""))
    text = found.program.source.text
    assert [d for d in check(found.program.source) if d.severity != "info"] == []
    for line in "# Why a.", "# No longer used: let low", "# No longer used: param edge":
        assert f"\n{line}" in text
    assert text.count("# No longer holds") == 2
    assert "\nexpect x = 9 -> a" in text
    assert "#> new\nif x < 2 -> b" in text
    assert "#> old" not in text


def test_the_command_says_what_the_file_is_and_may_write_none(cli, write):
    write("a.rules", ORDERS)
    rows = np.random.default_rng(0).integers([31, 31, 61], size=(200, 3))
    write(
        "a.csv", "stock,coming,order,terminated\n" + "".join(f"{a},{b},{c},1\n" for a, b, c in rows)
    )
    train = "train", "a.rules", "a.csv", "-o", "run", "--steps", 300, "--overwrite"
    assert "policy.rules has 1 rule, and is the policy" in cli(*train).stdout
    assert json.loads(cli(*train, "--most-rules", 0, "--json").stdout)["readable"] is None
    assert not Path("run/policy.rules").exists()
