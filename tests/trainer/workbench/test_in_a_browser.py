"""The whole job, as a person would click and type, with the files changing between the steps."""

import io
import re
from urllib.parse import urljoin

import numpy as np
import openpyxl
import polars as pl
import pytest
from bs4 import BeautifulSoup
from selenium.webdriver import ActionChains, Keys

import exid_rules
from tests.support.browsing import workbench
from tests.trainer.workbench.folders import bakery

QUICK = "--steps", 150, "--teacher-steps", 50
# It would run as HTML, as a Vue template or property, or inside a JavaScript template string.
HOSTILE = "<img src=x onerror=document.title=7>{{document.title=7}}`${document.title=7}`"
HELD = "return Object.keys(localStorage).filter((key) => key.startsWith('exid-rules/'))"
LOSE_ALL_ANSWERS = """const own = fetch;
window.fetch = (...request) => own(...request).then(() => Promise.reject());"""
# The next answer to a change of text is lost, after the server has saved it.
LOSE_AN_ANSWER = """const own = fetch;
window.fetch = (address, how) => {
  if (!JSON.parse(address === "/text" ? how.body : "{}").text) return own(address, how);
  window.fetch = own;
  return own(address, how).then(() => Promise.reject());
};"""


def offers(path):
    """Calls pay with those over 50, and cost with the others. Who was called was left to chance."""
    rng, rows = np.random.default_rng(0), [f"age,remark {HOSTILE},Approach,Profit"]
    for age in rng.integers(20, 80, 600):
        contact = rng.choice(["call", "wait"])
        profit = (contact == "call") * (6 if age > 50 else -4) + rng.normal()
        rows.append(f"{age},{HOSTILE},{contact},{profit:.2f}")
    path.write_text("\n".join(rows))
    return path


def train(browser):
    browser.until(lambda: browser.one(".control .actions:last-child > button").click() or True)


def holds(path, words):
    return lambda: path.exists() and words in path.read_text("utf-8")


def change(path, old, new):
    """As another editor would."""
    (scratch := path.with_name(".scratch")).write_text(
        path.read_text("utf-8").replace(old, new), "utf-8"
    )
    scratch.replace(path)


def printed(browser, first=0):
    """Each name with its decision."""
    rows = BeautifulSoup(browser.fetched("Print them"), "html.parser").select("tr:has(td)")
    return [[cell.text for cell in row.select("td")[first : first + 2]] for row in rows]


def fits_a_phone(browser):
    size = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.until(
        lambda: browser.execute_script("return document.body.scrollWidth <= 390"), "a fit"
    )
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert not re.search(r"\s--[a-z]|pytest-", browser.text)


def test_from_an_empty_folder_to_a_card_a_days_decisions_and_a_pilot(browser, tmp_path):
    folder = tmp_path / "work"
    with workbench(folder, *QUICK) as address:
        browser.get(address)
        for step in data, questions, training, deciding, using, going_out_of_date, piloting:
            step(browser, folder)
            fits_a_phone(browser)
        fetched = "return performance.getEntriesByType('resource').map((each) => each.name)"
        hosts = {name.split("/")[2] for name in browser.execute_script(fetched)}
        assert hosts == {address.split("/")[2]}
    assert {path.suffix for path in tmp_path.iterdir() if path != folder} == {".csv"}


def data(browser, folder):
    (empty := folder.parent / "empty.csv").write_text("")
    browser.drop(empty)
    browser.sees("empty.csv: the file is empty")
    browser.drop(offers(folder.parent / "offers.csv"))
    browser.sees("Say which column holds the decision")
    assert f"remark {HOSTILE}" in browser.text
    assert "token" not in browser.current_url
    browser.choose("What Approach is", "The decision: a choice")
    browser.sees("It gives 600 decisions")
    browser.choose(f"What remark {HOSTILE} is", "Not used")
    browser.sees("That changed in offers.rules")
    browser.choose("What Profit is", "Result: less is better")
    browser.sees("+ reward = -profit")
    browser.choose("What Profit is", "Result: more is better")
    browser.sees("+ reward = profit")

    (staff := folder.parent / "staff.csv").write_text("Name,Hours\nAnn,20\nBob,35\n")
    browser.drop(staff)
    browser.sees("The log is still offers.csv")
    browser.press("Use as the log")
    browser.sees("seems to be for another log")
    browser.refresh()
    browser.press("Use as the log")
    browser.sees("It gives 600 decisions")
    browser.one('[aria-label="Remove staff.csv"]').click()
    browser.until((folder / "removed" / "staff.csv").exists, "the removal")


def questions(browser, folder):
    browser.press("Go on to the questions")
    browser.choose("Each unit of", "Deciding “call”")
    browser.choose("Is", "a cost")
    browser.press("Add to the goal")
    browser.sees("reward = profit - (action == call)")
    browser.press("They drew lots")
    browser.sees("action depends on nothing")
    browser.one("details:nth-of-type(2) summary").click()
    browser.choose("When", "age is over")
    browser.press("Add the limit")
    browser.sees("Give the number")
    browser.fill("This number", 77)
    browser.press("Add the limit")
    browser.sees("Never call if age is over 77")
    assert "never call if age > 77" in (folder / "offers.rules").read_text("utf-8")


def training(browser, folder):
    file = folder / "offers.rules"
    change(file, "never call", "if age > 30 -> call\nnever call")
    browser.press("Go on to training")
    train(browser)
    browser.press("Cancel")
    browser.sees("Training was cancelled")
    train(browser)
    browser.sees("so far")
    browser.refresh()
    browser.sees("Gains in profit - (action == call), per case")


def deciding(browser, folder):
    file, rows = folder / "offers.rules", pl.read_csv(folder / "offers.csv")
    browser.press("See the recommendation")
    browser.sees("Switch to this policy")
    gain = exid_rules.load_policy(next(folder.glob("runs/run-*"))).summary["estimate"]["gain"]
    assert browser.texts(".gain b") == [f"{gain:+.3g}"]
    assert gain == pytest.approx(2.3, abs=0.6)

    browser.one("[data-rule='1']").send_keys(Keys.ENTER)
    browser.sees("It is overruled in")
    number, advice, chosen, done, age = browser.texts(".cases tbody tr:first-child td")
    assert (advice, chosen) == ("call", "wait")
    assert rows.row(int(number) - 2)[::2] == (int(age), done)
    browser.press("Close")

    before = file.read_text("utf-8")
    browser.press("Suggest changes")
    browser.press("Reject")
    browser.sees("Rejected")
    change(file, "never call", "expect age = 75 -> call\nnever call")
    browser.refresh()
    browser.press("Undo")
    browser.press("Accept")
    browser.sees("Added to offers.rules")
    assert browser.texts(".suggestion.accepted pre")[0] in file.read_text("utf-8")
    browser.sees("Out of date: since this run, offers.rules has changed")
    button = browser.one(".adopting button:last-of-type")
    file.write_text(before, "utf-8")
    browser.until(lambda: "Out of date" not in browser.text, "the end of the warning")
    browser.sees("The earlier suggestions were for other advice")

    assert button.text == "Edit them first", "it was not drawn again under the pointer"
    button.click()
    browser.edit("# Replaced", "if age > 65 -> wait\n#")
    browser.until(lambda: "age is over 65" in "".join(browser.texts(".new")), "the edited rule")
    browser.until(lambda: float(browser.texts(".edited .gain b")[0]) < gain - 0.5, "a lower gain")
    browser.press("Undo my edits")
    browser.until(lambda: not browser.texts(".edited .verdict"), "the run's own rules")
    browser.press("Adopt the new rules")
    browser.sees("offers.rules holds these rules")
    browser.until(lambda: "Out of date" not in browser.text, "the end of the warning")


def using(browser, folder):
    browser.press("Use them")
    card = browser.fetched("Print the card").decode()
    assert ("never call" in card, "Out of date" in card) == (True, False)
    (today := folder.parent / "today.csv").write_text("Name,Years\nAnn,70\n")
    browser.drop(today)
    browser.sees("there is no column age.\nIts columns are")
    pl.DataFrame({"Name": ["Ann", HOSTILE, "=Cy"], "age": [70, 25, 60]}).write_csv(today)
    browser.drop(today)
    browser.sees("3 decisions")
    browser.refresh()
    browser.sees(HOSTILE)
    browser.fill("Search", "ann")
    browser.until(lambda: len(browser.texts(".listed tbody tr")) == 1, "the one case")
    name, decision, reason, *_ = browser.texts(".listed td")
    assert (name, decision, reason[:5]) == ("Ann", "call", "Rule ")
    sheet = openpyxl.load_workbook(io.BytesIO(browser.fetched("Download a workbook"))).active
    assert [cell.value for cell in sheet[4][:2]] == ["=Cy", "call"]
    assert printed(browser)[:2] == [["Ann", "call"], [HOSTILE, "wait"]]
    assert browser.title == "Use · exid-rules"


def going_out_of_date(browser, folder):
    """Each screen says so, also one that has been open all along."""
    file, log = folder / "offers.rules", folder / "offers.csv"
    texts = {path: path.read_bytes() for path in (file, log)}
    with browser.tab(urljoin(browser.current_url, "/case")) as swap:
        browser.sees("What would change it")
        browser.fill("age", 72)
        browser.until(holds(folder / "workbench.json", '"72"'), "the saving")
        browser.until(lambda: browser.texts(".answer .action") == ["call"], "the action")
        browser.press("Save as an expect line")
        browser.until(holds(file, "expect age = 72 -> call"), "the line")
        change(file, "expect age = 72 -> call", "never call if age > 70")
        browser.sees("Do not follow this")
        swap()
        browser.sees("Out of date: since this run, offers.rules has changed")
        browser.sees("the rules have changed since these were decided")
        assert "Out of date" in browser.fetched("Print the card").decode()
        file.write_bytes(texts[file])
        change(log, ",call,", ",wait,")
        for screen in "Train", "Decide":
            browser.press(screen)
            browser.sees("Out of date: since this run, offers.csv has changed")
    browser.get(browser.one("a[download]").get_attribute("href"))
    assert re.search(r"Run run-1, from offers.rules, trained on \d.*\s+Out of date", browser.text)
    assert f"exid-rules {exid_rules.__version__}" in browser.text
    log.write_bytes(texts[log])


def piloting(browser, folder):
    """The world has changed since the log, and now every call is a loss."""
    cases, record = folder.parent / "new.csv", folder / "pilots" / "run-1-record.csv"
    names = [f"Name {at}" for at in range(100)]
    pl.DataFrame({"episode": range(100), "Who": names, "age": [25, 75] * 50}).write_csv(cases)
    browser.get(address := urljoin(browser.current_url, "/pilot"))
    browser.press("Plan the pilot")
    browser.sees("the columns episode and age")
    browser.drop(cases)
    browser.sees("no decision and its result are filled in yet")
    assert {"Name 1", "Drawn for today's practice"} <= set(browser.texts(".listed td"))
    browser.drop(cases)
    browser.sees("none was added")
    rows = pl.read_csv(record)
    given = rows["Approach"].fill_null("decide as usual")
    assert printed(browser, 1) == [[*pair] for pair in zip(names, given, strict=True)]
    assert {*given} == {"call", "wait", "decide as usual"}
    rows = rows.with_columns(pl.col("Approach").fill_null("wait"))
    assert len(rows) == 100
    called, luck = (
        (rows["Approach"] == "call").to_numpy(),
        np.random.default_rng(0).normal(size=100),
    )
    with browser.tab(address) as swap:
        rows.with_columns(profit=9 * called + luck).write_csv(record)
        browser.sees("The pilot is over: switch")
        browser.refresh()
        rows.with_columns(profit=-9 * called + luck).write_csv(record)
        browser.sees("The pilot is over: stay as you are")
        swap()
        browser.sees("The pilot is over: stay as you are. The results are below")
        browser.until(lambda: "over: switch" not in browser.text, "the end of the old verdict")
    browser.until(holds(folder / "runs/run-1/report.html", "over: stay"), "the report")
    browser.press("Use")
    browser.sees("The recommendation is not to switch")
    browser.press("Train")
    browser.sees("✕ Stay\nfrom its pilot")


def test_nothing_typed_is_lost(browser, tmp_path):
    (folder := tmp_path / "work").mkdir()
    bakery().write_csv(folder / "shop.csv")
    file = folder / "shop.rules"
    with workbench(folder, *QUICK) as address:
        browser.get(address)
        browser.press("Go on to the questions")
        browser.press("Add rules of your own")
        for step in marking, losing_messages, sharing, clearing:
            step(browser, file)
            browser.until(lambda: not browser.execute_script(HELD), "the last answer")
            browser.until(lambda: browser.typed == file.read_text("utf-8"), "the same text")
        fits_a_phone(browser)

        # This limit leaves no action, which only the solver sees.
        browser.add("never order_units > 12 - stock\n")
        browser.until(holds(file, "12 - stock\n"), "the saving")
        browser.press("Train")
        train(browser)
        browser.sees("the limits leave no action")
        browser.press("Rules")
        browser.one(".mark.error")

    browser.add("# while it was away")
    browser.sees("This browser holds your typing")
    browser.get("about:blank")
    change(file, "12 - stock", "900 - stock")
    with workbench(folder, *QUICK) as address:
        browser.get(address)
        browser.press("Train")
        browser.sees("The last training failed")
        browser.press("Rules")
        browser.until(holds(file, "900 - stock\n# while it was away"), "the held typing")
        # The editor is no trap for the keyboard.
        browser.type_at_end(Keys.ESCAPE, Keys.TAB)
        assert browser.switch_to.active_element.text == "Earlier versions"


def marking(browser, file):
    browser.add(f"# {HOSTILE}\nif ")
    browser.type_at_end("sto")
    browser.until(lambda: browser.texts(".cm-completionLabel")[:1] == ["stock"], "the completion")
    change(file, "# Drafted", "# 🙂 Drafted")
    browser.add("k < 20 -> order_units = 20\n")
    browser.until(lambda: "🙂" in browser.typed, "the outside edit")
    browser.until(lambda: browser.texts(".mark.error") == ["stok"], "the mark")
    browser.sees("Did you mean stock?")
    browser.press("Questions")
    browser.press("Show the line")
    browser.until(lambda: "if stok" in "".join(browser.texts(".cm-activeLine")), "the line")
    change(file, "stok", "stock")
    browser.sees("the goal: today a decision earns")
    browser.add("never order_units > 10 if stock < 5\nnext(stock) = stock + order_units\n")
    low = bakery().filter(pl.col("Stock") < 20)
    browser.sees("✕ the log contradicts it")
    browser.until(lambda: browser.texts(".mark.warning"), "the limit's warning")
    assert any(each.startswith(f"{len(low)} rows") for each in browser.texts(".beside"))
    browser.edit("stock + order_units", "stock + order_units - sold")
    browser.sees("✓ the log bears it out")
    assert {"if", "->"} <= set(browser.texts(".is-keyword"))
    assert browser.one(".map img").get_property("naturalWidth")


def losing_messages(browser, file):
    before = browser.typed
    browser.execute_script(LOSE_AN_ANSWER)
    browser.type_at_end("# one line")
    browser.until(holds(file, "# one line"), "the saving")
    browser.paste(long := f"\n#{'-' * 998}" * 1100)
    browser.until(lambda: file.stat().st_size > 1_100_000, "the long text")
    browser.edit(long, "")
    browser.until(lambda: file.read_text("utf-8") == f"{before}# one line", "the short text")


def sharing(browser, file):
    """Two tabs edit different lines, and then one line while one of them cannot be heard."""
    with browser.tab(browser.current_url) as swap:
        browser.edit("if stock < 20", "if stock < 21")
        swap()
        browser.type_at_end(" more")
        browser.until(holds(file, "# one line more"), "the saving")
        browser.until(lambda: "stock < 21" in browser.typed, "the other tab's edit")
        browser.execute_script("window.own = fetch; window.fetch = () => Promise.reject()")
        browser.edit("21 ->", "22 ->")
        swap()
        # This tab closes with an edit that is saved, though it never hears so.
        browser.execute_script(LOSE_ALL_ANSWERS)
        browser.edit("21 ->", "23 ->")
        browser.until(holds(file, "stock < 23 ->"), "the saving")
        swap()
    browser.refresh()
    browser.sees("were changed elsewhere")
    assert browser.one("aside").value_of_css_property("opacity") == "0.45"
    assert [each[:13] for each in browser.texts(".conflict pre")] == [
        "if stock < 22",
        "if stock < 23",
    ]
    browser.press("Keep mine")
    browser.until(holds(file, "stock < 22 ->"), "my text")


def clearing(browser, file):
    whole = file.read_text("utf-8")
    browser.refresh()
    browser.edit(whole[:1], "#")
    ActionChains(browser).key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL).perform()
    ActionChains(browser).send_keys(Keys.DELETE).perform()
    browser.until(lambda: file.read_text("utf-8") == "", "the empty file")
    browser.refresh()
    browser.press("Earlier versions")
    browser.press("Go back to this version")
    browser.until(lambda: file.read_text("utf-8") == whole, "the earlier text")
    browser.until(lambda: browser.typed == whole, "the editor's following")
    browser.type_at_end("\n")
