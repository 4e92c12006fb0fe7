"""What the releases at d9729fa and 611198f wrote and offered still works."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import exid_rules
import exid_trainer
from exid_rules.syntax.diagnostics import SEVERITIES
from exid_trainer.demo import garden
from exid_trainer.pilots.arms import run_name
from tests.released import pinning
from tests.released.pinning import HERE, LOGS, RUNS

PROMISES = json.loads((HERE / "promises.json").read_text())


def missing(promised, found):
    return sorted(set(promised) - set(found))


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
    assert found["verdict"] in {"better", "worse", "no clear difference", "this log cannot tell"}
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


def test_each_setting_is_still_a_keyword_that_is_used_or_warned_of():
    rules = exid_rules.load(HERE / "inputs/named.rules")
    log = exid_rules.read_log(HERE / "inputs/named.csv", rules)
    given = PROMISES["settings"] | {"estimate": False}
    run = exid_trainer.train(rules, log, "rules", **given)
    kept, warnings = json.loads(json.dumps(run.record["settings"])), str(run.summary["warnings"])
    changed = [name for name, value in given.items() if kept.get(name) != value]
    assert [name for name in changed if f"`{name}`" not in warnings] == []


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
    asked = line
    if line.startswith("refine"):
        # A change has keys only if there is one, so these rules leave plenty to gain.
        Path("garden.rules").write_text(garden.watering_rules(), encoding="utf-8")
        Path("garden.csv").write_text(garden.watering_log(), encoding="utf-8")
        asked = line.replace("named.", "garden.")
    assert missing(PROMISES["json"][line], pinning.json_keys(asked)) == []
