import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import exid_rules
from exid_rules.cli import COMMANDS
from tests.support.logs import weights
from tests.support.simulators import GUESS_RULES

QUICK = "--steps", 60, "--teacher-steps", 60
RULES = """state heat in [0, 40] from "Heat (C)"
actions off, on
never on if heat > 30
if heat < 15 -> on
"""
LOG = "Unit,Heat (C),did,kwh\n" + "".join(
    f"{row // 10},{row % 37},{'on' if row % 3 else 'off'},{row % 5}\n" for row in range(100)
)
COLUMNS = "--action", "did", "--cost", "kwh", "--episode", "unit"


@pytest.fixture(autouse=True)
def _files(write):
    write("heat.rules", RULES)
    write("log.csv", LOG)


def test_train_prints_a_summary_and_remembers_how_the_log_was_read(cli):
    flags = *COLUMNS, *QUICK, "--method", "exid", "--lambda", 0.3
    result = cli("train", "heat.rules", "log.csv", "-o", "run", *flags)
    for phrase in "100 rows: 90 transitions in 10 episodes", "10 rows left out", "was updated":
        assert phrase in result.stdout
    assert "training: 60/60" in result.stderr
    manifest = json.loads(Path("run/manifest.json").read_text())
    (log,) = manifest["logs"]
    assert (log["options"]["cost"], manifest["settings"]["rule_weight"]) == ("kwh", 0.3)
    assert len(log["sha256"]) == 64
    assert "already there" in cli("train", "heat.rules", "log.csv", "-o", "run", status=1).stderr


def test_flags_override_the_preset(cli):
    flags = "--preset", "paper", "--hidden", "8,4", "--decay", "--json"
    summary = json.loads(
        cli("train", "heat.rules", "log.csv", "-o", "run", *COLUMNS, *QUICK, *flags).stdout
    )
    settings = exid_rules.load_policy("run").record["settings"]
    assert (settings["hidden"], settings["decay"], settings["batch_size"]) == ([8, 4], True, 32)
    assert summary["steps"] == 60


def test_a_compiled_folder_can_be_trained_from(cli):
    printed = cli("compile", "heat.rules", "-o", "compiled", "--teacher-steps", 300).stdout
    assert "if heat < 15 -> on" in printed
    assert "The rules cover 37." in printed
    cli("train", "compiled", "log.csv", "-o", "run", *COLUMNS, "--method", "teacher")
    assert (
        weights(exid_rules.load_policy("run")) == weights(exid_rules.load_policy("compiled"))
    ).all()


def test_compile_takes_a_one_line_file_with_an_environment(cli, write):
    write("car.rules", "if position < -0.5 and velocity < 0.01 -> left")
    report = json.loads(
        cli(
            "compile", "car.rules", "--env", "MountainCar-v0", "--teacher-steps", 50, "--json"
        ).stdout
    )
    assert report["coverage"] == pytest.approx(0.7 / 1.8 * 0.08 / 0.14, abs=0.01)
    assert "missing-declaration" in cli("compile", "car.rules", status=1).stderr


def test_compile_takes_unnamed_entries_from_a_walk(cli, write):
    text = "observation 4\nstate angle in [-1, 1] at 2\nactions left, right\nif angle < 0 -> left"
    rules = write("pole.rules", text)
    cli("compile", rules, "-o", "walked", "--env", "CartPole-v1", "--teacher-steps", 5)
    cli("compile", rules, "-o", "bare", "--teacher-steps", 5)
    walked, bare = (
        exid_rules.load_policy(name).network.scaling.width for name in ("walked", "bare")
    )
    assert (walked, bare) == (4, 1)


def test_compile_asks_for_an_open_range_or_takes_it_from_a_log(cli, write):
    write("open.rules", RULES.replace(" in [0, 40]", ""))
    assert "missing-range" in cli("compile", "open.rules", status=1).stderr
    cli("compile", "open.rules", "--log", "log.csv", "-o", "out", "--teacher-steps", 5)
    # Rounded outward, since the log's greatest value, 36, is somebody's.
    assert exid_rules.load_policy("out").rules.schema.features[0].range == (0, 40)


def test_numeric_rules_compile_and_act(cli, write):
    write(
        "dose.rules",
        'state heat in [0, 40] from "Heat (C)"\naction kwh in [0, 9]\notherwise -> kwh = heat / 10',
    )
    cli("compile", "dose.rules", "-o", "out")
    assert cli("act", "dose.rules", "log.csv").stdout.splitlines()[:3:2] == [
        "kwh,rule_line,support,why",
        "0.1,3,rules,follows line 3",
    ]
    taught = json.loads(cli("act", "out", "log.csv", "--json").stdout)[1]["kwh"]
    assert taught == pytest.approx(0.1, abs=0.02)
    refusal = cli(
        "train",
        "dose.rules",
        "log.csv",
        "-o",
        "run",
        "--reward",
        "unit",
        "--method",
        "kl",
        status=1,
    ).stderr
    assert "numeric actions, which `kl` cannot learn" in refusal


def test_act_gives_one_row_for_each_state(cli, write):
    write("now.csv", "id,heat,action\n=1+1,10,x\n-2.5,20,x\n@a,35,x\n")
    assert list(
        csv.reader(cli("act", "heat.rules", "now.csv", "--keep", "id,action").stdout.splitlines())
    ) == [
        ["id", "input_action", "action", "probability", "rule_line", "support", "why"],
        ["'=1+1", "x", "on", "1.0", "4", "rules", "follows line 4"],
        ["-2.5", "x", "", "", "", "neither", "left to the usual practice; no rule applies"],
        ["'@a", "x", "off", "1.0", "", "neither", "no advice applies; limited by line 3"],
    ]


def test_act_names_the_files_row(cli, write):
    write("now.csv", "Readings\nheat,id\n10,1\n,2\n")
    result = cli("act", "heat.rules", "now.csv", status=1)
    assert result.stdout == ""
    assert result.stderr.startswith("error: now.csv, row 4: `heat` is missing. 1 of 2 rows")


def test_evaluate_makes_a_users_own_simulator(cli, write):
    write("guess.rules", GUESS_RULES)
    flags = "--env", "tests.support.simulators:Guess-v0", "--env-arg", "pay=0.5", "--episodes", 2
    result = json.loads(cli("evaluate", "guess.rules", *flags, "--json").stdout)
    assert (result["mean_return"], result["standard_error"], result["returns"]) == (
        1.5,
        0,
        [1.5, 1.5],
    )
    assert "no `environment` line" in cli("evaluate", "guess.rules", status=1).stderr


def test_errors_are_json_too_when_asked(cli, write):
    write("bad.rules", RULES + "if haet > 1 -> on")
    (found,) = json.loads(cli("compile", "bad.rules", "--json", status=1).stdout)["diagnostics"]
    assert (found["code"], found["line"], found["column"]) == ("unknown-name", 5, 4)


@pytest.mark.parametrize(
    "flags", [["--steps", "-1"], ["--method", "x"], ["--hidden", "a"], ["--alpha", "nan"]]
)
def test_wrong_usage_exits_with_2(flags, cli):
    assert flags[0] in cli("train", "heat.rules", "log.csv", "-o", "run", *flags, status=2).stderr


def test_help_and_act_load_no_torch():
    script = f"""
import sys
from exid_rules.cli import main
for line in [["--help"], ["act", "heat.rules", "log.csv"]] + [[c, "--help"] for c in {COMMANDS}]:
    main(line, standalone_mode=False)
sys.exit("torch" in sys.modules or "gymnasium" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_the_demo_leaves_a_folder_in_use_alone(cli):
    assert "not empty" in cli("demo", "-o", ".", status=1).stderr


def test_the_insulin_policy_gives_no_dose_under_70(cli, shared):
    logs = shared / "logs"
    cli(
        "train",
        logs / "insulin.rules",
        logs / "insulin_decisions.csv",
        "--action",
        "dose_class",
        "-o",
        "run",
        *("--method", "exid", "--no-estimate"),
        *QUICK,
    )
    policy, rng = exid_rules.load_policy("run"), np.random.default_rng(0)
    states = policy.rules.sample(20_000)
    states[:, 0] = rng.uniform(-100, 69.999, 20_000)
    states[::2, [1, 3, 4]] = rng.normal(0, 1e6, (10_000, 3))
    assert (policy.probabilities(states)[:, 0] == 1).all()
    assert not policy.act(states, rng=rng).any()


def test_act_names_the_limit_and_a_state_out_of_range(cli, write):
    write("a.rules", RULES + "if heat > 25 -> on")
    printed = cli("act", "a.rules", write("states.csv", "Heat (C)\n86")).stdout
    assert "line 5 is forbidden; held back by line 3; heat is outside its range" in printed


def test_output_is_utf8_whatever_the_systems_encoding():
    command = [sys.executable, "-m", "exid_rules", "coverage", "heat.rules", "--tree"]
    result = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "└─ uncovered" in result.stdout.decode()
