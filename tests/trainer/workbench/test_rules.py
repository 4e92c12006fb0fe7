"""The rule file in the workbench: its saving and versions, its marks, cases and suggestions."""

import json
from uuid import uuid4

import pytest

import exid_rules
from exid_rules.core.errors import ExidError
from exid_rules.runtime.policy import Policy
from exid_trainer.workbench import cases, marks
from exid_trainer.workbench.history import TYPED
from exid_trainer.workbench.overview import Overview
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.screens.phrasebook import PHRASES
from exid_trainer.workbench.suggestions import Suggestion, Suggestions
from tests.support.browsing import Visitor, workbench
from tests.trainer.workbench.folders import LOG, RULES, bakery, drop, work


def test_an_edit_that_is_sent_again_does_not_undo_a_later_one(workspace):
    path, edited = workspace.path("a.rules"), RULES.replace("x > 7", "x > 8")
    with workbench(workspace.root) as address:
        visitor = Visitor(address, workspace.root)
        headers = visitor.cookie | {"Content-Type": "application/json"}
        for edit, wanted in (first := uuid4(), edited), (first, RULES), (uuid4(), edited):
            path.write_text(RULES)
            typing = {"name": path.name, "base": RULES, "text": edited, "edit": str(edit)}
            assert visitor.ask("POST", "/text", headers, json.dumps(typing)).status == 200
            assert path.read_text() == wanted


def test_saving_keeps_line_ends_merges_an_outside_edit_and_never_settles_a_conflict(workspace):
    path, file = workspace.path("a.rules"), RuleFile.chosen_in(workspace)
    outside = RULES.replace("x > 7", "x > 8")
    path.write_bytes(b"\xef\xbb\xbf" + outside.replace("\n", "\r\n").encode())
    file.save(RULES + "# é\n", RULES, TYPED)
    assert path.read_bytes() == f"{outside}# é\n".replace("\n", "\r\n").encode()
    found = file.save(mine := RULES.replace("x > 7", "x > 6"), RULES, TYPED)
    assert [(each.mine[:8], each.theirs[:8]) for each in found.conflicts] == [
        ("if x > 6", "if x > 8")
    ]
    assert (file.read(), file.history.versions()[0].text) == (outside + "# é\n", mine)


def test_a_spell_of_typing_is_one_version_and_what_was_cleared_or_overwritten_is_kept(workspace):
    file, typed = RuleFile.chosen_in(workspace), RULES + "# a long thought"
    for end in range(len(RULES), len(typed)):
        file.save(typed[: end + 1], typed[:end], TYPED)
    file.save("", typed, TYPED)
    file.save("# again", "", TYPED)
    workspace.write("a.rules", "# from another editor")
    assert file.save("# again", "# again", TYPED).text == "# from another editor"
    texts = [each.text for each in file.history.versions()]
    assert texts == ["# from another editor", "# again", typed, RULES]


def test_each_rule_and_limit_has_its_counts_and_the_log_is_read_again_when_it_changes(workspace):
    rules = RuleFile.chosen_in(workspace).compiled()

    def notes():
        log = marks.decisions_in(workspace, "log.csv", rules.program)
        return [note.text for note in marks.coverage_notes(rules, log)[1]]

    wanted = ["3 rows · log agrees 66.7%", "1 row · log agrees 0.0%"]
    assert notes() == [*wanted, "applies to 1 row · broken in 1"]
    workspace.write("log.csv", LOG.replace("0,old,go", "0,old,stop"))
    assert notes()[::2] == ["3 rows · log agrees 100.0%", "applies to 1 row · never broken"]


@pytest.mark.parametrize(
    ("effect", "finding"),
    [
        ("next(stock) ~ stock + order_units - sold", "✓ the log bears it out"),
        ("next(stock) ~ stock + order_units - sold + 500", "✕ the log contradicts it"),
        ("waste rises with heat_c", "? the log cannot test it"),
    ],
)
def test_an_effect_is_borne_out_only_by_evidence(empty, effect, finding):
    drop(empty, "shop.csv", bakery().write_csv())
    Overview(empty).draft()
    (file := RuleFile.chosen_in(empty)).edit(lambda lines: lines.put(effect), TYPED)
    assert [n.text for n in marks.effect_notes(empty, "shop.csv", file.compiled())] == [finding]


def test_a_case_has_its_nearest_changes_and_becomes_a_line_once(workspace):
    file, typed = RuleFile.chosen_in(workspace), {"x": "8", "kind": "new"}
    rules = file.compiled()
    found = cases.answer(Policy(rules), cases.read_case(rules.schema, typed))
    assert (found.action, list(found.lines)) == ("go", [6])
    assert [change.values for change in found.changes] == [{"x": "7"}, {"kind": "old"}]
    line = "expect x = 8, kind = new -> go"
    assert [cases.save_example(file, typed) for _ in range(2)] == [(9, line)] * 2
    with pytest.raises(ExidError, match="with a point"):
        cases.read_case(rules.schema, typed | {"x": "1,5"})


def test_suggestions_go_in_and_out_in_any_order_and_last_until_the_advice_changes(workspace):
    evidence = {"rows": 1, "log_agreed_before": 0, "log_agrees": 1, "without_it": 0}
    changes = {"param edge = 2": "param", "if x > 9 -> stop": "overrules"}
    changes |= {"otherwise -> go": "extends"}
    Suggestions(
        rules="a.rules",
        log="log.csv",
        original=RULES,
        measure="return",
        before=0,
        after=1,
        notes=[],
        changes=[Suggestion(change=text, kind=kind, **evidence) for text, kind in changes.items()],
    ).save(workspace)

    def answer(*given):
        return Suggestions.kept_in(workspace).answer(workspace, *given)

    file = RuleFile.chosen_in(workspace)
    answer(2, "rejected")
    cases.save_example(file, {"x": "9.5", "kind": "new"})
    before = file.read()
    assert "no longer holds" in answer(1, "accepted")[0]
    assert file.read() == before
    assert answer(1, "accepted", True) == answer(0, "accepted") == []
    both = before.replace("if x <", "if x > 9 -> stop\nif x <", 1)
    both = both.replace("expect", "# No longer holds: expect")
    assert file.read() == both.replace("edge = 4", "edge = 2")
    answer(0, "rejected")
    found = Suggestions.kept_in(workspace)
    assert (file.read(), found.changes[2].answer, found.outdated(workspace)) == (
        both,
        "rejected",
        [],
    )
    workspace.write("a.rules", both.replace("x > 7", "x > 6"))
    with pytest.raises(ExidError, match=r"has changed\. Search again"):
        answer(1, "open")


def test_the_search_keeps_whole_states_whole_and_asks_before_it_retires_an_example(shared, empty):
    for name in "shop.csv", "shop.rules":
        drop(empty, name, (shared / "cases" / "workbench" / name).read_bytes())
    before = (file := RuleFile.chosen_in(empty)).read()
    work(empty, "refine")
    found = Suggestions.kept_in(empty)
    at = [each.kind for each in found.changes].index("overrules")
    assert "no longer holds" in found.answer(empty, at, "accepted")[0]
    assert file.read() == before


@pytest.mark.parametrize("phrase", PHRASES)
def test_each_phrase_is_a_line_of_the_language(phrase):
    states = "state stock in [0, 90]\nstate pain in [0, 9]\nstate weekday: integer in [0, 6]\n"
    states += "state holiday: flag\nstate fever: flag\noutcome sold\noutcome demand\n"
    is_choice = "refer" in phrase or "discharge" in phrase
    action = "actions refer, discharge" if is_choice else "action order in [0, 40]"
    rule = "otherwise -> order = 30" * phrase.startswith("expect")
    assert phrase in exid_rules.parse(f"{states}{action}\n{phrase}\n{rule}").program.source.text
