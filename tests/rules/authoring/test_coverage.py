import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import exid_rules
from exid_rules.runtime.gate_fit import fit_gate

HEADER = "state x in [0, 10]\nstate y in [0, 10]\nactions a, b\n"
RULES = HEADER + "never b if x < 1\nif x < 4 {\n  if y < 5 -> a\n  otherwise -> b\n}\n"
# Rows on a grid over y <= 2, one of them out of range. All take `a`, but for two at x = 0.
ROWS = [(x / 2, y / 2, "a") for x in range(21) for y in range(5)]
ROWS += [(0, 1, "b"), (0, 1.5, "b"), (-3, 1, "a")]


@pytest.fixture(autouse=True)
def _files(write):
    write("a.rules", RULES)
    write("log.csv", "x,y,action\n" + "".join(f"{x},{y},{a}\n" for x, y, a in ROWS))


@pytest.fixture
def report(cli):
    return lambda *arguments: json.loads(cli("coverage", *arguments, "--json").stdout)


def test_each_rule_has_its_share_rows_and_agreement(report):
    result = report("a.rules", "log.csv")
    first, second = result["rules"]
    assert result["exact"]
    assert [first["share"], second["share"]] == pytest.approx([0.2, 0.15])
    assert (first["rows"], first["out_of_range"], second["rows"]) == (43, 1, 0)
    assert (first["agreement"], second["agreement"]) == (pytest.approx(41 / 43), None)
    assert result["uncovered"]["rows"] == len(ROWS) - 43


def test_the_range_is_split_four_ways(report):
    split = report("a.rules", "log.csv")["split"]
    assert split["rules_and_log"] + split["rules_only"] == pytest.approx(0.35, abs=0.01)
    assert sum(split.values()) == pytest.approx(1)


def test_near_the_log_means_what_it_does_to_a_policy(report, cli):
    split, rules = report("a.rules", "log.csv")["split"], exid_rules.parse(RULES)
    gate = fit_gate(rules.schema, np.float32([row[:2] for row in ROWS]), np.random.default_rng(1))
    near = gate.is_familiar(rules.sample(20_000)).mean()
    assert split["rules_and_log"] + split["log_only"] == pytest.approx(near, abs=0.02)


def test_it_shows_how_the_log_was_understood(report, cli):
    columns = report("a.rules", "log.csv")["log"]["columns"]
    assert [(each["column"], each["role"], each["type"]) for each in columns] == [
        ("x", "state", "number"),
        ("y", "state", "number"),
        ("action", "action", "names"),
    ]
    assert columns[0]["range"] in cli("coverage", "a.rules", "log.csv").stdout


def test_what_training_would_read_is_shown_too_if_the_log_has_it(report, write):
    write("b.rules", RULES + "outcome sold\n")
    rows = "".join(f"{x},{y},{a},{at},1\n" for at, (x, y, a) in enumerate(ROWS))
    write("whole.csv", "x,y,action,sold,reward\n" + rows)
    roles = [
        {each["role"] for each in report("b.rules", log)["log"]["columns"]}
        for log in ("log.csv", "whole.csv")
    ]
    assert roles == [{"state", "action"}, {"state", "action", "outcome", "reward"}]


def test_what_neither_knows_is_a_condition_that_a_rule_can_use(report):
    regions = report("a.rules", "log.csv")["neither"]
    assert [region["condition"] for region in regions] == [
        "x >= 4 and y >= 2.5",
        "x < 1 and y >= 5",
    ]
    rules = exid_rules.parse(f"{RULES}if {regions[0]['condition']} -> a")
    assert (rules.decide(rules.sample(5000)).line == 9).mean() == pytest.approx(0.45, abs=0.03)


def test_rows_that_break_a_limit_are_listed(report, cli):
    broken = report("a.rules", "log.csv")["broken_limits"]
    assert broken == [{"row": row, "action": "b", "lines": [4]} for row in (107, 108)]
    assert "row 107: `b`, against line 4" in cli("coverage", "a.rules", "log.csv").stdout


def test_a_tiny_rule_is_not_shown_as_nothing(report, write):
    write("a.rules", HEADER + "if 5 < x + y < 5.00001 -> a\nif x + y > 30 -> b")
    tiny, dead = report("a.rules")["rules"]
    assert dead["share"] == 0 < tiny["share"] < 1e-4


def test_numeric_actions_an_archive_and_ranges_from_the_log(report, write):
    write(
        "a.rules", "state x\naction dose in [0, 9]\nnever dose > 5 if x > 1\nif x > 0 -> dose = 2"
    )
    np.savez("log.npz", observations=[[-2], [1], [2], [2]], actions=[9, 2, 2, 6])
    result = report("a.rules", "log.npz", "--plot", "plot.svg")
    assert result["rules"][0]["share"] == pytest.approx(0.5)
    assert result["rules"][0]["agreement"] == pytest.approx(2 / 3)
    assert result["broken_limits"] == [{"row": 3, "action": "dose = 6", "lines": [3]}]


def test_the_tree(report):
    assert report("a.rules", "--tree")["tree"] == [
        "├─ if x < 4",
        "│  ├─ if y < 5 -> a",
        "│  └─ otherwise -> b",
        "└─ uncovered",
    ]


def test_the_plot_shows_the_regions_on_the_chosen_axes(cli):
    def is_grey(features, row, column):
        cli("coverage", "a.rules", "--plot", "plot.png", "--features", features)
        image = imread("plot.png")
        top, left = int(row * len(image)), int(column * image.shape[1])
        # Most of a patch, since a gap's hatching is tinted.
        return np.median(np.ptp(image[top : top + 20, left : left + 20, :3], axis=2)) < 0.01

    assert is_grey("x,y", 0.8, 0.7)
    assert not is_grey("y,x", 0.75, 0.7)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--plot", "log.csv"], 2, ".png"),
        (["--plot", "p.png", "--features", "x,yy"], 1, "Did you mean `y`"),
        (["--plot", "p.png", "--at", "y=tall"], 1, "not a number"),
        (["--plot", "nowhere/p.png"], 1, "nowhere/p.png: No such file"),
    ],
)
def test_a_bad_plot_is_refused(cli, flags, status, message):
    assert message in cli("coverage", "a.rules", *flags, status=status).stderr
    assert not Path("p.png").exists()
