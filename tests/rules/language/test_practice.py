"""`action depends on`, and `-> usual`."""

import json

import pytest
from hypothesis import given, settings

import exid_rules
from exid_rules import strategies
from exid_rules.authoring.lsp.symbols import Symbols
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source
from tests.support.rules import HEADER, compiled, only_error

NUMERIC = "state x in [-1, 1]\nstate y in [-1, 1]\naction dose in [0, 5]\n"
KINDS = pytest.mark.parametrize(("header", "advice"), [(HEADER, "left"), (NUMERIC, "dose = 1")])


@pytest.mark.parametrize(
    ("body", "causes", "on_unit"),
    [
        ("action depends on y, x, y", ("y", "x"), False),
        ("action depends on nothing", (), False),
        ("action depends on episode", (), True),
        ('group from "site"\naction depends on x, group', ("x",), True),
        ("state nothing: flag\naction depends on nothing", ("nothing",), False),
        ('state group: flag from "g"\naction depends on group', ("group",), False),
    ],
)
@pytest.mark.parametrize("header", [HEADER, NUMERIC])
def test_the_file_says_how_past_decisions_were_made(header, body, causes, on_unit):
    program = compiled(body, header).program
    assert (program.practice.causes, program.practice.on_unit) == (causes, on_unit)
    assert (program.dependences, program.effects) == ((), [program.practice])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("outcome cured\naction depends on cured", "only after the decision"),
        ("action depends on next(x)", "only after the decision"),
        ("action depends on action", "cause of itself"),
        ("action depends on dose", "cause of itself"),
        ("action depends on group", "no `group` line"),
        ("action depends on x, nothing", "stands alone"),
        ("let sum = x + y\naction depends on sum", "worked out from"),
        ("let episode = x + y\naction depends on episode", "worked out from"),
        ("action depends on episod", "Did you mean `episode`"),
        ("dose depends on x", "write `action depends on`"),
        ("action rises with x", "write `action depends on`"),
        ("action depends on x\naction depends on y", "already has"),
        ("never usual if x > 0", "not an action"),
        ("state usual: flag\nif x > 0 -> usual", "is a state here"),
    ],
)
def test_a_mistake_is_named(body, words):
    error = only_error(body, NUMERIC)
    assert words in f"{error.message} {error.help}"


@KINDS
def test_usual_shadows_later_rules_and_covers_nothing(header, advice):
    decision = compiled(f"if x > 0 -> usual\nif y > 0 -> {advice}", header).decide(
        [[1, 1], [-1, 1], [-1, -1]]
    )
    assert decision.covered.tolist() == [False, True, False]
    assert decision.usual.tolist() == [True, False, False]
    assert decision.line.tolist() == [4, 5, 0]


def test_usual_stands_alone_and_a_declared_action_wins_over_it():
    assert only_error("if x > 0 -> left or usual").code == "bad-advice"
    rules = exid_rules.parse("state x\nactions usual, extra\notherwise -> usual")
    assert rules.decide([[0]]).actions.tolist() == [[True, False]]


@KINDS
def test_the_tools_take_usual_for_a_decision_that_advises_nothing(header, advice, cli, write):
    claims = "expect x = 0.5 -> usual\nprove x * x > 0.3 and x > 0 -> usual\n"
    write("a.rules", f"{header}if x < 0 -> {advice}\notherwise -> usual\n{claims}")
    found = json.loads(cli("check", "a.rules", "--json").stdout)["diagnostics"]
    assert {each["code"] for each in found} <= {"unused-state", "never-advised"}
    cli("test", "a.rules", "--min-coverage", 1)
    report = json.loads(cli("coverage", "a.rules", "--json", "--plot", "a.png").stdout)
    assert [rule["share"] for rule in report["rules"]] == pytest.approx([0.5, 0.5], abs=0.01)
    write("gap.rules", f"{header}if x < 0 -> {advice}\n")
    cli("diff", "a.rules", "gap.rules")
    write("full.rules", f"{header}otherwise -> {advice}\nprove x > 0 -> usual\n")
    assert "old: usual (line 5)" in cli("diff", "a.rules", "full.rules", status=1).stdout
    cli("test", "full.rules", status=1)


def test_lints_name_usual_as_the_advice_that_comes_first(cli, write):
    write("a.rules", f"{HEADER}if x > 0 -> usual\nif y > 0 -> left\nif x > 0.5 -> right\n")
    printed = cli("check", "a.rules", "--notes").output
    assert "line 4 comes first with `usual` where this rule would give `left`" in printed
    assert "this rule can never decide" in printed


@KINDS
@pytest.mark.parametrize("covered", [True, False])
def test_strategies_count_usual_as_uncovered(header, advice, covered):
    rules = compiled(f"if x < 0 -> {advice}\notherwise -> usual", header)

    @settings(max_examples=10)
    @given((strategies.covered_states if covered else strategies.uncovered_states)(rules))
    def check(state):
        assert rules.decide([state]).covered[0] == covered

    check()


def test_an_editor_formats_offers_and_explains_the_new_words():
    text = f"{HEADER}if x > 0 -> usual\naction depends on x, episode\n"
    assert formatted(Source(text.replace("-> ", "->").replace(", e", ",e"))) == text
    symbols = Symbols(Source(text), None)

    def offered(word):
        return [symbol.name for symbol in symbols.fitting(text.index(word))]

    assert offered("usual") == ["left", "right", "usual"]
    assert offered("episode") == ["x", "y", "episode", "group", "nothing"]
    assert "decide today" in symbols.at(text.index("usual"))[0].description
    assert symbols.at(text.index("x, episode"))[0].span.start == text.index("x in")
