import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

from examples.tabular import WALK_RULES, slippery_walk

HOSTILE = "# <script>document.title = 'ran'</script> <img src=x onerror=alert(1)> {{ 1 + 1 }}"


@pytest.fixture
def page(cli, write):
    np.savez(
        "<b>log.npz" if os.name == "posix" else "log.npz",
        **slippery_walk().simulate(np.full((6, 2), 0.5), 400, 0),
    )
    rules = write("walk.rules", f"{WALK_RULES}{HOSTILE}\nif x < 2 -> left\nif x > 2 -> right\n")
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
    assert soup.body.find("h1").text == "Better than the logged behaviour"
    first, second = ([cell.text for cell in row("td")] for row in soup.select("tr.rule"))
    assert first[1] == "if x < 2 -> left"
    assert (first[5], second[5]) == ("100.0%", "0.0%")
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


@pytest.fixture
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("it needs chromium and chromedriver on PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update"]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


def test_in_a_browser_it_fits_a_laptop_and_paper_and_users_text_stays_text(page, browser):
    browser.get(page.as_uri())
    assert browser.title == "Policy report: walk.rules"
    assert HOSTILE in browser.execute_script("return document.body.innerText")
    assert browser.execute_script("return [...document.images].map(i => i.naturalWidth > 0)") == [
        True,
        True,
    ]
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    for width in 1280, 720:
        browser.set_window_size(width, 800)
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert browser.print_page().startswith("JVBERi")
