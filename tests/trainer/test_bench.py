import json
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import pytest

import exid_rules
import exid_trainer
from exid_trainer.environments.returns import returns_in_lockstep
from exid_trainer.research.grids.grid import read_grid
from exid_trainer.research.grids.scoreboard import normalised_mean
from tests.support.paths import ROOT
from tests.support.simulators import GUESS_RULES

SIMULATORS = "tests.support.simulators"
TASK = """
[tasks.{name}]
rules = "guess.rules"
logs = ["{name}.csv"]
env = "{env}"
env_args = {{ length = 20 }}
scale = [0, 40]
"""
TOP = """seeds = [0, 1]
episodes = 5
settings = { steps = 30, teacher_steps = 30, temperature = 1 }
[methods]
rules = {}
exid = { rule_weight = [0, 1] }
"""


@pytest.fixture
def grid(cli, write):
    def make(top=TOP, **tasks):
        write("guess.rules", GUESS_RULES)
        for name in tasks:
            flags = "--env", f"{SIMULATORS}:Guess-v0", "--steps", 60, "--epsilon", 0.5, "--force"
            cli("collect", "guess.rules", *flags, "-o", f"{name}.csv")
        return write(
            "grid.toml", top + "".join(TASK.format(name=n, env=e) for n, e in tasks.items())
        )

    return make


def bench(cli, *flags, status=0):
    result = cli("bench", "grid.toml", "--import", SIMULATORS, "--json", *flags, status=status)
    return {row["method"]: row for row in json.loads(result.stdout)["grids"][0]["methods"]}, result


def test_a_grid_gives_a_table_and_plots_and_resumes(cli, grid):
    grid('plots = ["returns", "rule_share", "q_gap"]\n' + TOP, guess="Guess-v0")
    rows, _ = bench(cli, "--jobs", 1)
    assert list(rows) == ["rules", "exid, rule_weight = 0", "exid, rule_weight = 1"]
    assert rows["rules"]["logs"]["guess"]["returns"] == {"0": 37, "1": 37}
    assert rows["rules"]["normalised"] == pytest.approx(
        dict.fromkeys(["mean", "low", "high"], 37 / 40)
    )
    assert "37.0 ± 0.0" in Path("results/grid.md").read_text(encoding="utf-8")
    assert len(list(Path("results").glob("grid-*.png"))) == 3

    lost, damaged, *kept = sorted(Path("results/cells").iterdir())
    lost.unlink()
    damaged.write_text("{")
    times = [path.stat().st_mtime_ns for path in kept]
    again, result = bench(cli, "--jobs", 1)
    assert "6 cells, 4 of them already done" in result.stderr
    assert (again, [path.stat().st_mtime_ns for path in kept]) == (rows, times)


def test_a_changed_input_makes_new_cells(grid, write):
    def keys():
        return {entry.cell.key for entry in read_grid(Path("grid.toml")).entries}

    grid(guess="Guess-v0")
    first = keys()
    write("guess.csv", Path("guess.csv").read_text() + "\n")
    second = keys()
    write("guess.rules", GUESS_RULES + "never up if clock > 5")
    assert len(first | second | keys()) == 18


def test_a_failed_cell_or_a_dead_process_does_not_stop_the_others(cli, grid):
    grid(
        "seeds = [0]\n[methods]\nrules = {}\n",
        crash="Crash-v0",
        absent="Absent-v0",
        fine="Guess-v0",
    )
    rows, _ = bench(cli, "--jobs", 1, status=1)
    logs = rows["rules"]["logs"]
    assert logs["crash"]["errors"] == {"0": "its process died"}
    assert "Absent" in logs["absent"]["errors"]["0"]
    assert (logs["fine"]["mean"], rows["rules"]["normalised"]) == (37, None)
    assert len(list(Path("results/cells").iterdir())) == 1


def wait_for(path):
    deadline = time.monotonic() + 200
    while not (path.exists() and (path.suffix != ".json" or path.read_text().endswith("}"))):
        assert time.monotonic() < deadline, f"{path} never came"
        time.sleep(0.1)


def test_dask_gives_the_local_numbers_though_a_worker_is_killed_and_outlives_a_crash(
    cli, grid, tmp_path
):
    """The workers start in an empty folder, so the grid's relative paths mean nothing to them.
    No nanny restarts them, so a crash that took the last one down would end the grid."""
    grid(held="Held-v0")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    contact, held = elsewhere / "scheduler.json", elsewhere / "held"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    with ExitStack() as stack:

        def start(*arguments, **variables):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *map(str, arguments), *loopback],
                cwd=elsewhere,
                env=os.environ | {"PYTHONPATH": str(ROOT), **variables},
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", 0, "--scheduler-file", contact)
        wait_for(contact)
        address = json.loads(contact.read_text())["address"]
        worker = "worker", address, "--nthreads", 1, "--no-nanny"
        victim = start(*worker, HOLD=str(held))
        start(*worker)
        from distributed import Client

        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=200)
        killer = threading.Thread(target=lambda: (wait_for(held), victim.kill()))
        killer.start()
        remote, _ = bench(cli, "--scheduler", address, "-o", "remote")
        killer.join()
        assert held.exists()
        assert victim.wait(10) != 0
        whole = Path("grid.toml").read_text()
        grid("seeds = [0]\n[methods]\nrules = {}\n", crash="Crash-v0", fine="Guess-v0")
        logs = bench(cli, "--scheduler", address, "-o", "remote", status=1)[0]["rules"]["logs"]
        assert (logs["crash"]["errors"], logs["fine"]["mean"]) == ({"0": "its process died"}, 37)
        Path("grid.toml").write_text(whole)
    local, _ = bench(cli, "--jobs", 1)
    assert remote == local
    assert len({*local["exid, rule_weight = 0"]["logs"]["held"]["returns"].values()}) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "there is no key `seed`. Did you mean `seeds`?"),
        ("[0, 1]\n", "3\n", "`seeds` must be a list"),
        ("rule_weight", "rule_wieght", "[methods.exid] on guess: there is no key `rule_wieght`"),
        ("[0, 1] }", "[0, -1] }", "`rule_weight` must be a number of at least 0"),
        ("rules = {}", "cqll = {}", 'method = "cql"'),
        ("rules = {}", 'rules = { keep = "x > 1" }', "there is no state or name `x`"),
        ("guess.csv", "gone.csv", "gone.csv: No such file"),
        ('"Guess-v0"', '"os:Guess-v0"', "cannot name code to import"),
        ("[methods]", "[methods", "this is not TOML"),
    ],
)
def test_a_mistake_in_a_grid_is_named_before_anything_runs(cli, grid, old, new, message):
    path = grid(guess="Guess-v0")
    path.write_text(path.read_text().replace(old, new))
    error = cli("bench", path, status=1).stderr
    assert "grid.toml" in error
    assert message in error
    assert not Path("results").exists()


def test_the_interval_resamples_seeds_within_each_log():
    """The first log's mean is 0, 1/2 or 1, with chances 1/4, 1/2 and 1/4. The second is fixed."""
    assert normalised_mean([[0, 1], [3, 3]]) == {"mean": 1.75, "low": 1.5, "high": 2}
    assert normalised_mean([[1], [3]]) == {"mean": 2, "low": None, "high": None}


def test_lockstep_gives_the_returns_of_one_episode_at_a_time():
    policy = exid_rules.load_policy(ROOT / "rules" / "cartpole.rules")
    envs = [gymnasium.make("CartPole-v1") for _ in range(3)]
    expected = exid_trainer.evaluate(policy, envs[0], 7, seed=5).returns
    assert tuple(returns_in_lockstep(policy, envs, 7, 5)) == expected


@pytest.mark.parametrize(
    "path", sorted((ROOT / "grids").glob("*.toml")), ids=lambda path: path.stem
)
def test_the_shipped_grids_are_valid_and_have_three_seeds(path, shared):
    assert {e.cell.seed for e in read_grid(path, shared / "bench" / "full").entries} == {0, 1, 2}
