"""From an empty folder to a verdict, as a person would click and type."""

import json

import numpy as np
import polars as pl
import pytest
from selenium.webdriver import ActionChains, Keys

import exid_rules
from tests.support.browsing import workbench

QUICK = "--steps", 150, "--teacher-steps", 50
RANDOMISED = "\naction depends on nothing\n"
# It would run as HTML, as a Vue template or property, or inside a JavaScript template string.
HOSTILE = "<img src=x onerror=document.title=7>{{document.title=7}}`${document.title=7}`"


def offers(path):
    """Calls pay with those over 50, and cost with the others. Who was called was left to chance."""
    rng, rows = np.random.default_rng(0), [f"age,remark {HOSTILE},Contact,Profit"]
    for age in rng.integers(20, 80, 600):
        contact = rng.choice(["call", "wait"])
        profit = (contact == "call") * (5 if age > 50 else -5) + rng.normal()
        rows.append(f"{age},{HOSTILE},{contact},{profit:.2f}")
    path.write_text("\n".join(rows))
    return path


def tanks(path):
    """The operators pour in far more than is drawn, and every litre in the tank costs."""
    rng, rows = np.random.default_rng(0), ["tank,level,pour,drawn,cost"]
    for tank in range(20):
        level = int(rng.integers(10, 30))
        for _ in range(12):
            pour, drawn = int(rng.integers(0, 9)), int(rng.integers(0, 4))
            rows.append(f"{tank},{level},{pour},{drawn},{level + pour}")
            level += pour - drawn
    path.write_text("\n".join(rows))
    return path


def train(browser):
    browser.until(lambda: browser.one(".control .actions:last-child > button").click() or True)


def holds(path, words):
    return lambda: path.exists() and words in path.read_text()


def test_named_actions(browser, tmp_path):
    folder = tmp_path / "work"
    file = folder / "offers.rules"
    with workbench(folder, *QUICK) as address:
        browser.get(address)
        browser.drop(offers(tmp_path / "offers.csv"))
        browser.sees("Say which column holds the decision")
        assert f"remark {HOSTILE}" in browser.text
        assert "token" not in browser.current_url
        browser.choose("What Contact is", "The decision: a choice")
        browser.choose(f"What remark {HOSTILE} is", "Not used")
        browser.until(lambda: browser.one(".next .q-checkbox").click() or True)
        browser.press("Draft the rule file")

        browser.type_at_end(f"# {HOSTILE}\nif ag")
        browser.until(lambda: browser.texts(".cm-completionLabel") == ["age"], "the completion")
        browser.type_at_end("f > 30 -> call\n")
        browser.until(lambda: browser.texts(".mark.error") == ["agf"], "the mark")
        browser.sees("Did you mean age?")
        browser.until(holds(file, "agf > 30 -> call"), "the saving")
        file.write_text(file.read_text().replace("agf", "age") + RANDOMISED)
        rows = [line.split(",") for line in (folder / "offers.csv").read_text().split("\n")[1:]]
        called = [row[2] == "call" for row in rows if int(row[0]) > 30]
        browser.sees(f"{len(called)} rows · log agrees {np.mean(called):.1%}")
        assert {"if", "->"} <= set(browser.texts(".is-keyword"))
        assert browser.one(".map img").get_property("naturalWidth")

        browser.press("Go on to training")
        train(browser)
        browser.press("Cancel")
        browser.sees("Training was cancelled")
        train(browser)
        browser.sees("so far")
        browser.refresh()
        browser.press("See the recommendation")
        browser.sees("Switch to this policy")
        run = exid_rules.load_policy(next(folder.glob("runs/run-*")))
        assert browser.texts(".gain b") == [f"{run.summary['estimate']['gain']:+.3g}"]
        assert run.summary["estimate"]["gain"] == pytest.approx(2.5, abs=0.6)

        browser.one("[data-rule='1']").send_keys(Keys.ENTER)
        browser.sees("It is overruled in")
        number, advice, chosen, done, age = browser.texts(".cases tbody tr:first-child td")
        assert (advice, chosen) == ("call", "wait")
        assert rows[int(number) - 2][::2] == [age, done]
        browser.press("Close")

        before = file.read_text()
        browser.press("Suggest changes")
        browser.press("Reject")
        browser.press("Undo")
        assert file.read_text() == before
        browser.press("Accept")
        browser.sees("Added to offers.rules")
        assert browser.texts(".suggestion.accepted pre")[0] in file.read_text()

        browser.press("Try a case")
        browser.one(".situation input").send_keys(Keys.CONTROL, "a", Keys.NULL, "75")
        browser.until(lambda: browser.texts(".answer .action") == ["call"], "the action")
        browser.sees("Follows line")
        browser.until(holds(folder / "workbench.json", '"75"'), "the saving")
        browser.press("Save as an expect line")
        browser.until(holds(file, "expect age = 75 -> call"), "the line")
        browser.press("Try it")
        # Just beside the threshold, a policy may rightly defer.
        others = ["wait"], ["as usual"]
        browser.until(lambda: browser.texts(".answer .action") in others, "the other action")
        assert 44 < int(browser.one(".situation input").get_property("value")) < 56
        assert browser.title == "Try a case · exid-rules"
        assert {path.name for path in tmp_path.iterdir()} == {"work", "offers.csv"}
        pilot(browser, folder)


def pilot(browser, folder):
    """The world has changed since the log, and now every call is a loss."""
    cases, record = folder.parent / "new.csv", next(folder.glob("runs/run-*")).name + "-record.csv"
    pl.DataFrame({"episode": range(100), "age": [25, 75] * 50}).write_csv(cases)
    browser.press("Pilot")
    browser.press("Plan the pilot")
    browser.sees("the columns episode and age")
    browser.drop(cases)
    browser.sees("no decision and its result are filled in yet")
    assert {"policy", "usual"} <= set(browser.texts(".decisions td"))
    browser.drop(cases)
    browser.sees("none was added")
    link = browser.one('.decisions a[href*="/decisions"]').get_attribute("href")
    fetching = "fetch(arguments[0]).then(r => r.text()).then(arguments[1])"
    assert len(browser.execute_async_script(fetching, link).splitlines()) == 101
    rows = pl.read_csv(folder / "pilots" / record).with_columns(pl.col("Contact").fill_null("wait"))
    assert len(rows) == 100
    profit = -9 * (rows["Contact"] == "call").to_numpy() + np.random.default_rng(0).normal(size=100)
    rows.with_columns(Profit=profit).write_csv(folder / "pilots" / record)
    browser.sees("The pilot is over: stay as you are")
    assert "The pilot is over" in next(folder.glob("runs/run-*/report.html")).read_text("utf-8")
    browser.press("Train")
    browser.sees("✕ Stay\nfrom its pilot")


def test_numeric_actions_a_failure_an_outside_edit_and_a_restart(browser, tmp_path):
    folder = tmp_path / "work"
    file = folder / "tanks.rules"
    with workbench(folder, *QUICK) as address:
        browser.get(address)
        (tmp_path / "notes.pdf").write_text("not a log")
        browser.drop(tmp_path / "notes.pdf")
        browser.sees("neither a log nor a rule file")
        browser.drop(tanks(tmp_path / "tanks.csv"))
        browser.choose("What tank is", "Which case or episode")
        browser.choose("What pour is", "The decision: an amount")
        browser.choose("What drawn is", "Another result")
        browser.press("Draft the rule file")
        browser.type_at_end("next(level) = level + pour\nnever pour > 12 - level\n")
        browser.until(holds(file, "12 - level\n"), "the saving")

        browser.press("Train")
        train(browser)
        browser.sees("the limits leave no action")

        browser.press("Rules")
        browser.one(".mark.error")
        # The edit and the keystroke come before the page has had a look at the file.
        outside = file.read_text().replace("never pour > 12 - level", "if level > 15 -> pour = 1")
        (folder / "next").write_text(outside)
        browser.type_at_end("# mine")
        browser.until(holds(file, "# mine"), "the saving")
        file.unlink()
        browser.sees("was changed elsewhere while you were editing")
        (folder / "next").rename(file)
        ActionChains(browser).send_keys(" too").perform()
        browser.until(holds(folder / "tanks.rules.unsaved", "# mine too"), "the keeping")
        assert file.read_text() == outside

    with workbench(folder, *QUICK) as address:
        browser.get(address)
        browser.press("Train")
        browser.sees("The last training failed")
        browser.press("Rules")
        browser.sees("# mine too")
        browser.press("Use the file's text")
        browser.sees("✕ the log contradicts it")
        file.write_text(outside.replace("= level + pour", "= level + pour - drawn") + RANDOMISED)
        browser.sees("✓ the log bears it out")
        # The editor is no trap for the keyboard.
        browser.type_at_end(Keys.ESCAPE, Keys.TAB)
        assert browser.switch_to.active_element.text == "What can I write?"

        browser.press("Train")
        train(browser)
        browser.sees("✓ Switch")
        browser.press("Run 1")
        browser.sees("The policy beside what was done, over time")
        for width in 800, 1280:
            browser.set_window_size(width, 900)
            assert browser.execute_script("return document.body.scrollWidth <= innerWidth")
        fetched = "return performance.getEntriesByType('resource').map((each) => each.name)"
        assert {name.split("/")[2] for name in browser.execute_script(fetched)} == {
            address.split("/")[2]
        }
        verdict = browser.one(".verdict").text
        browser.get(browser.one("a[download]").get_attribute("href"))
        assert browser.one(".verdict").text == verdict
    assert json.loads((folder / "workbench.json").read_text())["reading"]["cost"] == "cost"
