"""What the releases at d9729fa and 611198f wrote and offered still works."""

import json
import re
import shutil
from base64 import b64decode
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import exid_rules
import exid_trainer
from exid_rules.syntax.diagnostics import SEVERITIES
from exid_trainer.config.settings import DECLARED
from exid_trainer.demo import garden
from exid_trainer.pilots.arms import run_name
from tests.released import pinning
from tests.released.pinning import HERE, LOGS, RUNS
from tests.support.paths import ROOT

CHANGELOG = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
PROMISES = json.loads((HERE / "promises.json").read_text())


def missing(promised, found):
    """What has gone with no row in the changelog. A flag is named with its command, or alone."""
    gone = sorted(set(promised) - set(found))
    return [each for each in gone if not any(f"`{name}`" in CHANGELOG for name in names_of(each))]


def names_of(promise):
    if flag := re.match(r"\w+ --(?:no-)?(\S+)", promise):
        return [flag[0], f"--{flag[1]}"]
    return [promise, promise.rpartition(".")[2]]


@pytest.fixture(params=RUNS)
def stored(request, write):
    """The run is copied to `old`. Gives the name of its inputs, and what it did at the release."""
    pinning.copy_inputs()
    shutil.copytree(HERE / "runs" / request.param, "old")
    with np.load(HERE / "runs" / f"{request.param}.npz") as given:
        return RUNS[request.param][0], dict(given)


def test_a_stored_run_acts_as_it_did(stored):
    inputs, given = stored
    policy = exid_rules.load_policy("old")
    np.testing.assert_allclose(policy.act(given["states"]), given["actions"], atol=1e-5)
    if inputs == "numeric":
        printed = np.float32(pinning.acted("old", inputs))
        np.testing.assert_allclose(printed, np.float32(given["printed"]), atol=1e-3)
        return
    chances = policy.probabilities(given["states"])
    np.testing.assert_allclose(chances, given["probabilities"], atol=1e-4)
    if "printed" in given:
        assert pinning.acted("old", inputs) == given["printed"].tolist()


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_never_defers_and_keeps_its_name_when_saved_again(name, tmp_path):
    stored = exid_rules.load_policy(HERE / "runs" / name)
    stored.save(tmp_path / "again")
    for policy in stored, exid_rules.load_policy(tmp_path / "again"):
        with np.load(HERE / "runs" / f"{name}.npz") as given:
            assert not policy.explain(given["states"]).defers.any()
        assert not policy.may_defer
        assert run_name(policy) == json.loads((HERE / "run_names.json").read_text())[name]


def test_a_stored_run_exports_to_a_graph_that_acts_as_it_did(stored, cli):
    inputs, given = stored
    if inputs == "records":
        # A log's states end in a flag for the optional one, where the graph takes NaN.
        given["states"][given["states"][:, -1] == 1, 1] = np.nan
    cli("export", "old", "--onnx", "old.onnx")
    session = onnxruntime.InferenceSession("old.onnx")
    width = session.get_inputs()[0].shape[1]
    actions, valid, *chances = session.run(None, {"states": given["states"][:, :width]})
    assert valid.all()
    np.testing.assert_allclose(actions, given["actions"], atol=1e-4)
    if "probabilities" in given:
        np.testing.assert_allclose(chances[0], given["probabilities"], atol=1e-3)


def test_a_stored_run_is_reported_on_and_trained_from(stored, cli):
    inputs, _ = stored
    is_compiled = "logs" not in exid_rules.load_policy("old").record
    cli("report", "old", "-o", "old.html", *["--log", LOGS[inputs]] * is_compiled)
    assert "</html>" in Path("old.html").read_text(encoding="utf-8")
    flags = "--method", "bc", "--steps", 5, "--hidden", 8, "--no-estimate", "--from", "old"
    cli("train", f"{inputs}.rules", *LOGS[inputs].split(), "-o", "new", *flags)
    old, new = map(exid_rules.load_policy, ("old", "new"))
    assert new.record["earlier_logs"] == old.record.get("logs", [])


@pytest.mark.parametrize("stored", ["named", "numeric", "grid", "records-model"], indirect=True)
def test_a_stored_run_is_judged_on_a_log_and_knows_it_for_its_own(stored, cli):
    printed = cli("evaluate", "old", "--log", *LOGS[stored[0]].split(), "--json").stdout
    found = json.loads(printed)
    (entry,) = exid_rules.load_policy("old").record["logs"]
    held_out = sum(end - start for start, end in entry["held_out"])
    assert found["transitions"] == (
        held_out or exid_rules.load_policy("old").summary["transitions"]
    )
    assert any("trained on this log" in warning for warning in found["warnings"])


@pytest.mark.parametrize("stored", ["teacher"], indirect=True)
def test_a_stored_teacher_is_used_as_it_is(stored, cli):
    cli("train", "old", "named.csv", "-o", "new", "--method", "teacher", "--no-estimate")
    assert (exid_rules.load_policy("new").act(stored[1]["states"]) == stored[1]["actions"]).all()


def test_the_stored_runs_hold_every_part_of_a_policy():
    policies = [exid_rules.load_policy(HERE / "runs" / name) for name in RUNS]
    assert any(each.shortlist for each in policies)
    assert any(each.fallback and each.advice_weights is not None for each in policies)
    assert any(each.network is None for each in policies)


def test_commands_flags_and_methods_remain():
    assert missing(PROMISES["flags"], pinning.flags()) == []


def test_python_names_and_arguments_remain():
    assert missing(PROMISES["python"], pinning.python_names()) == []


def test_diagnostic_codes_remain():
    assert missing(PROMISES["codes"], SEVERITIES) == []


def test_each_setting_is_still_a_keyword_that_is_used():
    rules = exid_rules.load(HERE / "inputs/named.rules")
    log = exid_rules.read_log(HERE / "inputs/named.csv", rules)
    flags = {name: f"train --{name.replace('_', '-')}" for name in PROMISES["settings"]}
    assert missing(flags.values(), [flags[name] for name in flags.keys() & DECLARED]) == []
    given = {name: PROMISES["settings"][name] for name in flags.keys() & DECLARED}
    run = exid_trainer.train(rules, log, "rules", **given | {"estimate": False})
    kept = json.loads(json.dumps(run.record["settings"]))
    assert [name for name, value in given.items() if kept[name] != value] == ["estimate"]


def test_a_pilot_goes_on_from_its_stored_plan_and_record(cli):
    shutil.copytree(HERE / "pilot", ".", dirs_exist_ok=True)
    then = json.loads(Path("run/monitor.json").read_text())
    assert "The pilot is over: switch" in report_of(cli, "run")
    now = json.loads(cli("monitor", "run", "record.csv", "--json").stdout)
    assert (now["recommendation"], now["units"]) == ("switch", then["units"])
    assert now["gain"] == pytest.approx(then["gain"], rel=0.1)
    before = Path("record.csv").read_bytes()
    printed = cli("act", "run", "later.csv", *pinning.PILOTING.split()).stdout
    arms = [line.split(",")[:3] for line in printed.splitlines()]
    assert arms == [line.split(",")[:3] for line in Path("arms.csv").read_text().splitlines()]
    added = Path("record.csv").read_bytes().removeprefix(before)
    assert len(added.splitlines()) == len(arms) - 1


def report_of(cli, run):
    cli("report", run, "-o", "page.html")
    return Path("page.html").read_text(encoding="utf-8")


def test_stored_arrays_move_out_of_the_manifest_and_keep_their_values(cli):
    stored = json.loads((HERE / "rounds/manifest.json").read_text())["frames"]["cells"]
    exid_rules.load_policy(HERE / "rounds").save("again")
    assert stored not in Path("again/manifest.json").read_text()
    assert exid_rules.load_policy("again").record["frames"]["cells"].tobytes() == b64decode(stored)
    assert "svg+xml" in report_of(cli, "again")
    rounds = exid_rules.load_policy("again").summary["rounds"]
    assert [row["model"] for row in rounds] == [None, "video", "video"]
    stored = json.loads((HERE / "runs/auto-2/manifest.json").read_text())["watch"]["forecasts"]
    exid_rules.load_policy(HERE / "runs/auto-2").save("auto")
    law = exid_rules.load_policy("auto").record["watch"]["forecasts"]["laws"][0]
    assert law["mean"]["mean"].tobytes() == b64decode(stored["laws"][0]["mean"]["mean"]["float32"])


def test_a_stored_run_can_gain_no_line_so_a_question_is_a_warning_also_when_saved_again(write):
    exid_rules.load_policy(HERE / "pilot/run").save("again")
    log = write("log.csv", "spend,action,reward\n-9999,wait,0\n3,wait,0")
    with pytest.raises(exid_rules.ExidError, match="-9999"):
        exid_rules.read_log(log, exid_rules.load("again/rules.rules"))
    assert "-9999" in exid_rules.read_log(log, exid_rules.load_policy("again").rules).warnings[0]


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("released")):
        pinning.copy_inputs()
    return folder


@pytest.mark.parametrize("line", PROMISES["json"], ids=lambda line: "-".join(line.split()[:2]))
def test_json_keys_remain(line, workplace, monkeypatch):
    monkeypatch.chdir(workplace)
    if " run" in line and not line.startswith("train") and not Path("run").exists():
        pinning.run(next(each for each in PROMISES["json"] if "-o run" in each))
    elif "-o run" in line:
        shutil.rmtree("run", ignore_errors=True)
    asked = re.sub(r" --(search-rounds|ppo-rounds|rollout-steps) \d+", "", line)
    if line.startswith("refine"):
        # A change has keys only if there is one, so these rules leave plenty to gain.
        Path("garden.rules").write_text(garden.watering_rules(), encoding="utf-8")
        Path("garden.csv").write_text(garden.watering_log(), encoding="utf-8")
        asked = line.replace("named.", "garden.")
    assert missing(PROMISES["json"][line], pinning.json_keys(asked)) == []
