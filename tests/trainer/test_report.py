import os
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

import exid_rules
from examples.tabular import WALK_RULES, slippery_walk
from exid_rules.runtime.policy import Policy
from exid_trainer.report.changes import changes_from
from exid_trainer.report.outcome import Outcome

HOSTILE = "<img src=x onerror=alert(1)> {{ 1 + 1 }}"
LIMIT = "never left if x > 4\n"


@pytest.fixture
def page(cli, write):
    np.savez(
        f"{HOSTILE} log.npz" if os.name == "posix" else "log.npz",
        **slippery_walk().simulate(np.full((6, 2), 0.5), 400, 0),
    )
    rules = write("walk.rules", f"{WALK_RULES}if x < 2 -> left\nif x > 2 -> right\n{LIMIT}")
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
    found = changes_from(Policy(rules), states, np.zeros(1000, int))
    assert (found["differs"], found["today"], found["policy"]) == (0.3, [1, 0], [0.7, 0.3])
    changed = {each["when"]: each["share"] for each in found["situations"] if each["differs"]}
    assert changed == {"3 <= x < 6": 0.3}


def test_a_change_that_is_only_noise_is_given_no_situations():
    rules = exid_rules.parse("state x in [0, 1]\naction dose in [0, 9]\notherwise -> dose = 4")
    rng = np.random.default_rng(0)
    states, done = rng.random((2, 300, 1), np.float32)
    found = changes_from(Policy(rules), states, done)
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
    assert Outcome({"verdict": verdict, "supported": bool(difference), **figures}).word == word
