"""A run that is stopped at any moment loses nothing."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import exid_rules
from exid_rules.runtime.destination import reserved
from exid_rules.runtime.folder import files_of
from exid_trainer.config.methods import METHODS
from exid_trainer.nn import checkpoints
from exid_trainer.pipeline.resume import train_into
from exid_trainer.pipeline.train import Training
from tests.support.logs import DRIFT, QUICK, drift_log, one_step_log

NAMED = DRIFT + "never right if x > 5\nif x < 0.5 -> right\nif x > 0.5 -> left"
NUMERIC = "state x in [-1, 1]\naction dose in [0, 1]\nif x > 0 -> dose = x"
SETTINGS = QUICK | {"steps": 40, "teacher_steps": 20, "model_steps": 20, "plan_rounds": 4}
SETTINGS |= {"gamma": 0.5, "synthetic_threshold": 0}
CASES = [(NAMED, name) for name in METHODS if name not in {"rules", "lspi"}]
CASES += [(NUMERIC, name) for name in ("bc", "bcq", "cql-se", "exid", "model")]


def log_for(rules):
    if rules.schema.actions:
        return drift_log("log.npz", rules, toward_home=0.8)
    x, dose = np.random.default_rng(0).random((2, 300))
    return one_step_log("log.npz", rules, x, dose, -np.abs(x - dose))


@pytest.mark.parametrize(("text", "method"), CASES, ids=[f"{m}-{len(t)}" for t, m in CASES])
def test_a_run_broken_again_and_again_ends_as_an_unbroken_one(text, method, write, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    rules = exid_rules.parse(text)
    training = Training.of(rules, log_for(rules), method, 0, "default", None, None, SETTINGS)
    stops, reports, run = set(), [], None

    def progress(stage, done, total):
        # The world is fitted afresh, and what is judged in it is judged again.
        reports.extend([(stage, done)] * (stage not in {"modelling", "judging", "tuning"}))
        if 2 * done > total and stage not in stops:
            stops.add(stage)
            raise KeyboardInterrupt

    while run is None:
        with suppress(KeyboardInterrupt):
            run = train_into(Path("run"), training, progress, overwrite=False, resume=True)
    assert stops
    assert len(reports) - len(set(reports)) <= len(stops), "only the broken step is done again"
    assert files_of(run) == files_of(training.run(None, checkpoints.Checkpoints()))
    assert sorted(os.listdir()) == ["log.npz", "run"]


TRAIN = ["train", "a.rules", "log.npz", "--method", "exid", "--no-estimate", "--teacher-steps", 20]


@pytest.fixture
def inputs(write, monkeypatch):
    log_for(exid_rules.load(write("a.rules", NAMED)))
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_process_is_resumed_and_shuts_others_out_while_it_lives(stop, cli, write):
    log_for(exid_rules.load(write("a.rules", NAMED)))
    train = [*map(str, TRAIN), "--steps", "60", "-o"]
    # It waits after its first checkpoint, so that the test does not race it.
    program = (
        "import signal, time, exid_rules.cli, exid_trainer.nn.checkpoints as c\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "keep, c.SECONDS_BETWEEN = c.Checkpoints._write, 0\n"
        "c.Checkpoints._write = lambda *given: (keep(*given), time.sleep(99))\n"
        "exid_rules.cli.main()"
    )
    command = [sys.executable, "-c", program, *train, "run"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        while not Path("run/checkpoint.safetensors").exists() and child.poll() is None:
            time.sleep(0.05)
        assert "another run is writing" in cli(*train, "run", "--resume", status=1).stderr
        child.send_signal(stop)
        assert "Traceback" not in child.stderr.read()
    assert "unfinished" in cli("act", "run", "log.npz", status=1).stderr
    assert "--resume" in cli(*train, "run", status=1).stderr
    cli(*train, "run", "--resume")
    cli(*train, "whole")
    assert Path("run/manifest.json").read_bytes() == Path("whole/manifest.json").read_bytes()


@pytest.mark.parametrize("writes", [30, 52], ids=["in a checkpoint", "in the last save"])
def test_a_full_disk_keeps_the_old_run_and_the_last_checkpoint(writes, cli, inputs, monkeypatch):
    cli(*TRAIN, "--steps", 5, "-o", "run")
    old, calls = Path("run/manifest.json").read_bytes(), count()

    def fsync(_):
        if next(calls) >= writes:
            raise OSError(28, "No space left on device")

    train = [*TRAIN, "--steps", 30, "-o"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in cli(*train, "run", "--overwrite", status=1).stderr
    assert Path("run/manifest.json").read_bytes() == old
    assert "distilling" not in cli(*train, "run", "--resume").stderr
    cli(*train, "whole")
    assert Path("run/manifest.json").read_bytes() == Path("whole/manifest.json").read_bytes()


@pytest.mark.parametrize("finished", [False, True])
def test_resuming_with_other_inputs_is_refused(finished, cli, write, inputs, monkeypatch):
    train = [*TRAIN, "--steps", 5, "-o", "run", "--resume"]
    with monkeypatch.context() as patch:
        if not finished:
            patch.setattr("exid_trainer.pipeline.resume.write_folder", lambda *_: None)
        cli(*train)
    assert "`--seed 0`" in cli(*train, "--seed", 1, status=1).stderr
    write("a.rules", NAMED.replace("0.5", "0.6"))
    assert "other rules" in cli(*train, status=1).stderr
    drift_log("log.npz", exid_rules.load(write("a.rules", NAMED)), seed=1)
    assert "another log" in cli(*train, status=1).stderr
    log_for(exid_rules.load("a.rules"))
    if not finished:
        data = Path("run/checkpoint.safetensors").read_bytes()
        for damaged in data[:-9], data[:-900] + b"\1" * 900:
            write("run/checkpoint.safetensors", damaged)
            assert "damaged" in cli(*train, status=1).stderr
        write("run/checkpoint.safetensors", data)
    assert "training" not in cli(*train).stderr


def test_a_swap_that_was_killed_half_way_is_undone(cli, inputs):
    cli(*TRAIN, "--steps", 5, "-o", "run")
    Path("run").rename(".run.exid-old")
    with reserved("run"):
        assert exid_rules.load_policy("run").network


def test_a_run_that_diverges_says_so_and_leaves_nothing(cli, inputs):
    flags = "--steps", 200, "--reward-size", 1e36, "-o", "run"
    assert "diverged" in cli(*TRAIN, *flags, status=1).stderr
    assert not Path("run").exists()
