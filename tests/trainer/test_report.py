import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from bs4 import BeautifulSoup

import exid_rules
import exid_trainer
from examples.tabular import WALK_RULES, slippery_walk
from exid_rules.runtime.migration import migrate
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.schema import Schema
from exid_trainer.report.changes import changes_from
from exid_trainer.report.outcome import Outcome
from exid_trainer.report.tallies import limit_tallies

HOSTILE = "<img src=x onerror=alert(1)> {{ 1 + 1 }}"
LIMIT, STATED = "never left if x > 4\n", "action depends on nothing\n"


@pytest.fixture
def page(cli, write):
    np.savez(
        f"{HOSTILE} log.npz" if os.name == "posix" else "log.npz",
        **slippery_walk().simulate(np.full((6, 2), 0.5), 400, 0),
    )
    rules = write("walk.rules", f"{WALK_RULES}if x < 2 -> left\nif x > 2 -> right\n{LIMIT}{STATED}")
    (log,) = Path().glob("*log.npz")
    flags = (
        "--method",
        "exid",
        "--steps",
        600,
        "--teacher-steps",
        200,
        "--alpha",
        0.01,
        "--lambda",
        0.001,
    )
    cli("train", rules, log, "-o", "run", "--holdout", 0.5, *flags)
    return Path("run/report.html").resolve()


def test_train_leaves_a_page_that_report_writes_again_from_the_folder_alone(page, cli):
    text = page.read_text(encoding="utf-8")
    soup = BeautifulSoup(text, "html.parser")
    assert soup.body.find("h1").text == "✓Switch to this policy"
    first, second = ([cell.text for cell in row("td")] for row in soup.select("tr.rule"))
    assert first[1] == "if x < 2 -> left"
    assert (first[4], second[4]) == ("100.0%", "0.0%")
    assert soup.select("#limits td")[1].text == LIMIT.strip()
    assert not soup.select("script, link, b b, [href], [src]:not([src^='data:'])")
    next(Path().glob("*log.npz")).rename("moved.npz")
    cli("report", "run", "-o", "again.html")
    assert Path("again.html").read_text(encoding="utf-8") == text
    cli("report", "run", "-o", "again.html", status=1)


def test_a_compiled_folder_needs_a_log(page, cli):
    cli("compile", "walk.rules", "-o", "teacher", "--teacher-steps", 100)
    assert "needs `--log`" in cli("report", "teacher", status=1).stderr
    cli("report", "teacher", "--log", next(Path().glob("*log.npz")))
    assert "Each estimator" in Path("teacher/report.html").read_text(encoding="utf-8")


def test_in_a_browser_it_fits_a_laptop_and_paper_and_users_text_stays_text(page, browser):
    browser.get(page.as_uri())
    assert browser.title == "Policy report: walk.rules"
    assert HOSTILE in browser.text or os.name != "posix"
    assert "Each estimator" not in browser.text
    browser.one("summary").click()
    assert "Each estimator" in browser.text
    assert all(browser.execute_script("return [...document.images].map(i => i.naturalWidth)"))
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    for width in 720, 1280:
        browser.set_window_size(width, 900)
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert browser.print_page().startswith("JVBERi")


def test_what_would_change_is_told_by_the_situations_in_which_it_would():
    rules = exid_rules.parse(
        "state x in [0, 10]\nstate y in [0, 1]\nactions stay, go\n"
        "if 3 <= x < 6 -> go\notherwise -> stay"
    )
    states = np.float32([[x / 100, x % 7 / 7] for x in range(1000)])
    found = changes_from(Policy(rules), states, np.zeros(1000, int), np.arange(1000))
    assert (found["differs"], found["today"], found["policy"]) == (0.3, [1, 0], [0.7, 0.3])
    changed = {each["when"]: each["share"] for each in found["situations"] if each["differs"]}
    assert changed == {"3 <= x < 6": 0.3}


def test_a_change_that_is_only_noise_is_given_no_situations():
    rules = exid_rules.parse("state x in [0, 1]\naction dose in [0, 9]\notherwise -> dose = 4")
    rng = np.random.default_rng(0)
    states, done = rng.random((2, 300, 1), np.float32)
    found = changes_from(Policy(rules), states, done, np.arange(300))
    assert (found["policy"], found["situations"]) == ([4], [])


@pytest.mark.parametrize(
    ("verdict", "difference", "word"),
    [
        ("better", 1, "Switch"),
        ("worse", -1, "Stay"),
        ("no clear difference", 1, "Pilot first"),
        ("no clear difference", -1, "Stay"),
        ("this log cannot tell", None, "Pilot first"),
    ],
)
def test_a_verdict_from_the_first_release_gets_a_recommendation(verdict, difference, word):
    figures = dict.fromkeys(["difference", "difference_low", "difference_high"], difference)
    estimate = {"verdict": verdict, "supported": bool(difference), **figures}
    migrate({"summary": {"estimate": estimate}, "policy": {}}, 1, Schema((), 0))
    assert Outcome(estimate).word == word


PRICES = """episode from "shop"
state stock in [0, 200] from "On hand"
action price in [1, 9] from "Price"
action depends on nothing
discount 0.9
outcome sold from "Sold"
sold depends on price
next(stock) = stock - sold
reward = price * sold
"""


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """Today's prices are low. Sales fall by 2 for each unit of price, so 5 earns most."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("shops")
    price = rng.uniform(1, 6, (60, 8)).round(2)
    sold = (20 - 2 * price + rng.normal(0, 0.5, price.shape)).round(2)
    stock = 190 - sold.cumsum(axis=1) + sold
    frame = pl.DataFrame(
        {
            "shop": np.arange(60).repeat(8),
            "On hand": [f"{each:.2f} kg" for each in stock.ravel()],
            "Price": price.ravel(),
            "Sold": sold.ravel(),
        }
    )
    rules = exid_rules.parse(PRICES, name="prices.rules")
    run = exid_trainer.train(rules, exid_rules.read_log(frame, rules), steps=1000, plan_rounds=9)
    (page := folder / "report.html").write_text(
        exid_trainer.report_page(run, name="spring"), "utf-8"
    )
    return run, page


def test_it_opens_with_the_rules_in_the_logs_own_words_and_names_its_run(shops):
    run, page = shops
    soup = BeautifulSoup(page.read_text(encoding="utf-8"), "html.parser")
    assert soup.find("h2").text == "What to do"
    assert soup.select_one("#advice .strong").text.startswith("Price = ")
    assert "takes the average Price from 3." in soup.select_one("#advice").text
    assert (
        soup.select_one("#about").text
        == f"Run spring, from prices.rules, trained on {run.record['date']}."
    )
    assert run.record["headings"]["stock"] == "On hand (kg)"


def test_the_demand_curve_is_the_true_one_and_is_doubted_where_the_log_has_no_rows(shops):
    (curve,) = shops[0].record["use"]["beliefs"]
    points, mean, low, high, rows = (
        np.array(curve[k]) for k in ("points", "mean", "low", "high", "rows")
    )
    assert (curve["unknown"], curve["action"], rows.sum()) == ("sold", "price", 420)
    assert mean[rows > 0] == pytest.approx(20 - 2 * points[rows > 0], abs=0.6)
    assert (high - low)[rows == 0].min() > 2 * np.median((high - low)[rows > 0])


def test_the_map_shows_the_states_that_the_policy_leads_to_and_not_the_logged_ones(shops):
    """At a higher price less is sold, so the stock never falls as low."""
    record = shops[0].record
    assert min(record["use"]["map"]["cells"]) > min(record["data"]["map"]["cells"]) + 3
    assert record["data"]["map"]["ranges"]["stock"][0] >= 50
    assert record["use"]["changes"]["policy"] == pytest.approx([5], abs=0.5)


def test_it_reads_on_a_phone(shops, browser):
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        browser.get(shops[1].as_uri())
        browser.one("summary").click()
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_what_a_limit_leaves_undecided_is_not_called_every_other_case():
    rng = np.random.default_rng(0)
    text = "state x in [0, 1]\nactions wait, go, turn\nends if true\naction depends on nothing\n"
    rules = exid_rules.parse(f"{text}never go if x > 0.8\nif x < 0.3 -> wait\notherwise -> go")
    x, action = rng.random(400), rng.integers(3, size=400)
    action[(x > 0.8) & (action == 1)] = 0
    reward = (action == 1) * (x - 0.3) - (action == 2) * (x < 0.8) + rng.normal(0, 0.05, 400)
    log = exid_rules.read_log(pl.DataFrame({"x": x, "action": action, "reward": reward}), rules)
    run = exid_trainer.train(rules, log, steps=300, plan_rounds=3, most_rules=2)
    soup = BeautifulSoup(exid_trainer.report_page(run), "html.parser")
    assert [each.div.text.strip() for each in soup.select("#advice li")][-2:] == [
        "in every other case",
        "where a limit forbids the rule's advice",
    ]


def test_a_limit_that_ties_components_is_tallied_in_its_place():
    text = "ends if true\nstate x in [0, 9]\naction a in [0, 9]\naction b in [0, 9]\n"
    rules = exid_rules.parse(f"{text}never a + 2 * b > 10 if x > 1\nnever a > 8\n")
    states, actions = np.float32([[0], [2], [2], [2]]), np.float32([[9, 9], [2, 4], [3, 4], [0, 0]])
    tallies = limit_tallies(rules, states, rules.decide(states), actions)
    assert [*tallies.values()] == [{"applies": 3, "broken": 1}, {"applies": 4, "broken": 1}]
