import json
import subprocess
import sys

import pytest

import exid_rules
from tests.support.paths import EXAMPLES
from tests.support.rules import HEADER
from tests.support.searching import WAYS, findings, lines_of, related_line

NUMERIC = "state x in [0, 100]\nstate y in [0, 1]\naction dose in [0, 20]\n"


@pytest.fixture(params=WAYS)
def _each_way(request):
    with request.param():
        yield


@pytest.mark.usefixtures("_each_way")
class TestFindings:
    def test_a_rule_that_only_several_together_hide(self):
        body = "if x < 0 -> left\nif y > 0.5 -> left\nif x >= 0 -> right\nif y < 0 -> left"
        (found,) = findings(body, "unreachable-rule")
        assert (found.line, related_line(found)) == (7, 4)
        assert "lines 4 and 6 come first" in found.message
        assert found.example["x"] < 0 > found.example["y"]

    def test_one_float32_value_keeps_a_rule_alive(self):
        body = "if x < 0.01 -> left\nif x {} 0.01 -> left\notherwise -> right"
        assert findings(body.format(">"), "unreachable-rule") == []
        assert lines_of(findings(body.format(">="), "unreachable-rule")) == [6]

    def test_no_float32_lies_between_neighbours(self):
        body = "if x <= 0.5 -> left\nif x >= 0.50000006 -> left\notherwise -> right"
        assert lines_of(findings(body, "unreachable-rule")) == [6]

    def test_an_else_if_points_at_the_arm_that_hides_it(self):
        (found,) = findings("if x < 0.5 -> left\nelse if x < 0 -> right", "unreachable-rule")
        assert (found.line, related_line(found)) == (5, 4)

    def test_a_rule_after_otherwise_is_reported_once(self):
        (found,) = findings("otherwise -> left\nif x < 0 -> right", "unreachable-rule")
        assert (found.line, related_line(found)) == (5, 4)

    def test_a_rule_that_a_limit_silences(self):
        body = "never left if x < 0\nif x < -0.5 -> left"
        (found,) = findings(body, "unreachable-rule", "forbidden-advice")
        assert (found.code, related_line(found)) == ("unreachable-rule", 4)

    @pytest.mark.parametrize(
        ("condition", "code", "column"),
        [
            ("y < 0 and x <= 1", "always-true", 14),
            ("y < 0 or x > 1", "always-false", 13),
            ("x < 0 and x > 0.5", "always-false", 4),
            ("x < 0.5 or x > 0", "always-true", 4),
            ("x + y > 2.5", "always-false", 4),
            ("x in [-2, 2]", "always-true", 4),
        ],
    )
    def test_a_test_that_never_varies(self, condition, code, column):
        (found,) = findings(f"if {condition} -> left", "always-true", "always-false")
        assert (found.code, found.column) == (code, column)
        assert ("up to rounding" in found.message) == ("+" in condition)

    def test_a_test_that_only_an_end_of_the_range_meets_varies(self):
        assert findings("if x >= 1 or y > -1 -> left", "always-true", "always-false") == []

    def test_an_overlap_needs_other_advice(self):
        body = "if x < 0 -> left\nif y < 0 -> left\nif x < 0.5 and y < -0.5 or y > 0 -> right"
        found = findings(body + "\notherwise -> left", "overlap")
        assert [(each.line, related_line(each)) for each in found] == [(6, 4), (6, 5)]

    def test_else_is_no_overlap(self):
        assert findings("if x < 0 -> left\nelse if y < 0 -> right", "overlap") == []

    def test_a_long_list_of_overlaps_says_that_it_is_cut(self):
        body = "".join(f"if x == 0.{n} -> left\n" for n in range(5)) + "if y > 0 -> right"
        found = findings(body, "overlap")
        assert lines_of(found) == [9, 9, 9]
        assert "More rules overlap" in found[0].help

    def test_numeric_advice_overlaps_where_the_amounts_differ(self):
        body = "if x > 50 -> dose = 20\nif y > 0.5 -> dose = {}"
        assert findings(body.format("x"), "overlap", header=NUMERIC) == []
        assert lines_of(findings(body.format("x / 3"), "overlap", header=NUMERIC)) == [5]

    def test_advice_that_a_limit_forbids(self):
        body = "never left if 0.5 < y < 0.5001\nif x < 0 -> left or right"
        (found,) = findings(body, "forbidden-advice")
        assert related_line(found) == 4
        assert 0.5 < found.example["y"] < 0.5001
        assert "the answer is `right`" in found.help

    def test_numeric_advice_that_is_clipped(self):
        body = "never dose > 5 if y > 0.9\nif x > 50 -> dose = 8\nif x > 10 -> dose = 4"
        found = findings(body + "\notherwise -> dose = -1", "forbidden-advice", header=NUMERIC)
        assert lines_of(found) == [5, 7]
        assert (related_line(found[0]), found[1].related) == (4, None)

    def test_an_action_that_only_a_dead_rule_or_a_forbidden_one_advises(self):
        for body in "if x > 2 -> left", "never left if x < 0\nif x < 0 -> left or right":
            (found,) = findings(body + "\notherwise -> right", "never-advised")
            assert "`left`" in found.message

    @pytest.mark.parametrize(
        ("body", "conditions"),
        [
            ("if x < 0 or x > 0.5 -> a", ["0 <= x <= 0.5"]),
            ("if x != 0.25 -> a", ["x == 0.25"]),
            ("if n < 3 or n > 3 or on -> a", ["n == 3 and not on"]),
            ("if meal in {tea, lunch} or n >= 2.5 -> a", ["n <= 2 and meal in {dinner, snack}"]),
            ("if meal == tea -> a", ["meal != tea"]),
            ("if x > -0.8 and n > 4 -> a", ["n <= 4", "x <= -0.8"]),
            ("if 2 * (x + 1) - n > 1 -> a", ["2 * (x + 1) - n <= 1"]),
            ("never a if on\notherwise -> a", ["on"]),
            ("if x < 0 -> a\nif x >= 0 -> b", []),
        ],
    )
    def test_gaps_are_printed_as_conditions(self, body, conditions):
        header = "state x in [-1, 1]\nstate n: integer in [0, 9]\nstate on: flag\nactions a, b\n"
        header += "state meal in {tea, lunch, dinner, snack}\n"
        found = findings(body, "uncovered", header=header)
        assert [each.message.split("`")[1] for each in found] == conditions

    def test_a_state_with_no_range_is_unbounded(self):
        header = "state x\nactions a, b\n"
        body = "if x < 1e30 -> a\nif x > 2e30 -> b\nif x < 5 -> b"
        found = findings(body, "unreachable-rule", "uncovered", "always-true", header=header)
        assert [each.code for each in found] == ["unreachable-rule", "uncovered"]
        assert "`1e30 <= x <= 2e30`," in found[1].message


def test_unused_names():
    body = "param p = 1\nparam q = 0\nlet a = x + p\nlet b = y < q\ntype t = {u, v}\nif b -> left"
    assert lines_of(findings(body, "unused-name")) == [4, 6, 8]
    assert lines_of(findings(body, "unused-state")) == [1]


def test_a_failed_example_does_not_hide_the_other_findings():
    body = "if x < 2 -> left\nexpect x = 0 -> right\nprove y > 0 -> right"
    assert {"always-true", "expect-failed", "prove-failed"} <= {f.code for f in findings(body)}


def test_the_solver_stops_at_its_time_limit_and_says_so():
    header = "".join(f"state {name}: integer in [2, 200]\n" for name in "wxyz") + "actions a\n"
    rule = "if x * x * x + y * y * y == z * z * z and w > x -> a"
    found = findings(rule, "undecided", "unreachable-rule", header=header, seconds=0.001)
    assert found
    assert all("could not decide" in each.message for each in found)


def test_a_huge_power_is_undecided_rather_than_multiplied_out():
    powers = "".join(f"let p{n + 1} = p{n} * p{n}\n" for n in range(40))
    found = findings(f"let p0 = x\n{powers}if p40 < -1 -> left", "undecided", "unreachable-rule")
    assert {each.code for each in found} == {"undecided"}
    assert "could not decide whether this rule ever decides" in {each.message for each in found}


@pytest.mark.parametrize(
    "rule",
    [
        "if y < 0 -> right  # allow: overlap",
        "# allow: overlap\n# because of the wind\nif y < 0 -> right",
        "if y < 0  # Allow: undecided, overlap (the wind)\n    -> right",
    ],
)
def test_a_comment_silences_one_finding(rule):
    body = f"if x < 0 -> left\n{rule}\nif y > 0.5 -> right"
    (found,) = findings(body, "overlap", "needless-allow")
    assert found.line == (HEADER + body).count("\n") + 1


def test_a_comment_that_silences_nothing_is_reported_and_errors_stay():
    body = (
        "if x < 0 -> left  # allow: overlap, overlpa\nexpect x = 0 -> left # allow: expect-failed"
    )
    found = findings(body, "needless-allow", "expect-failed")
    assert sorted(each.code for each in found) == ["expect-failed", *["needless-allow"] * 3]


def test_compiling_honours_the_comment_too():
    rule = "if x < 0 or y < 0 and x > 0.5 -> left"
    assert exid_rules.parse(HEADER + rule).diagnostics
    assert not exid_rules.parse(f"{HEADER}{rule}  # allow: and-or").diagnostics


def test_exit_status_and_json(cli, write):
    write("a.rules", HEADER + "if x < 2 -> left")
    found = json.loads(cli("check", "a.rules", "--json").stdout)["diagnostics"]
    (warning,) = (each for each in found if each["severity"] == "warning")
    assert [warning[key] for key in ("code", "line", "column")] == ["always-true", 4, 4]
    assert "1 warning" in cli("check", "a.rules", "--strict", status=1).stdout
    write("a.rules", HEADER + "if z < 2 -> left")
    (error,) = json.loads(cli("check", "a.rules", "--json", status=1).stdout)["diagnostics"]
    assert error["code"] == "unknown-name"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.rules")), ids=lambda path: path.stem)
def test_the_examples_are_clean(path, cli):
    assert "0 errors, 0 warnings" in cli("check", path, "--strict").stdout
    assert "FAILED" not in cli("test", path).stdout
    assert cli("fmt", path, "--check").stdout == ""


def test_the_authors_tools_load_no_torch(write):
    write("a.rules", HEADER + "if x < 0 -> left\n")
    script = """import sys
from exid_rules.cli import main
for command in "check", "fmt", "test", "coverage":
    try:
        main([command, "a.rules"])
    except SystemExit as end:
        assert not end.code
assert not {"torch", "gymnasium"} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_a_quotient_that_only_touches_its_threshold_is_decided():
    header = "state x in [0, 100]\nstate y in [1, 40]\nactions a, b\n"
    assert not findings(
        "if x / y < 1.5 -> a\nif x > 60 -> b", "undecided", "overlap", header=header
    )
