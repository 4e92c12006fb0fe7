"""What a release promises, read off whichever exid-rules is installed.

Run with a release's Python, this writes run folders, a pilot and `promises.json` beside it,
where they are absent. The tests read the same things off today's code. What a release wrote is
never written again.
"""

import csv
import dataclasses
import inspect
import io
import json
import re
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import click
import numpy as np
import polars as pl
from click.testing import CliRunner

import exid_rules
import exid_trainer
from exid_rules import strategies
from exid_rules.cli import main
from exid_trainer.pilots.arms import run_name
from tests.support import catch

HERE = Path(__file__).parent
TINY = "--steps 150 --hidden 8 --teacher-steps 150 --teacher-hidden 8"
MODEL = "--model-steps 40 --model-hidden 8 --search-rounds 1 --ppo-rounds 1 --rollout-steps 5"
LOGS = {
    "named": "named.csv",
    "numeric": "numeric.csv",
    "grid": "grid.npz",
    "records": "records.csv --action Compressor",
}
# Each run's inputs, and the flags that it was trained with.
RUNS = {
    "named": ("named", "--method exid --fallback --holdout 0.3"),
    "paper": ("named", "--preset paper"),
    "shortlist": ("named", "--method bcq"),
    "rules-alone": ("named", "--method rules"),
    "auto": ("named", MODEL),
    "numeric": ("numeric", "--method exid"),
    "numeric-model": ("numeric", f"--method model {MODEL}"),
    "grid": ("grid", "--method cql"),
    "records": ("records", "--method exid"),
    "records-model": ("records", f"--method model {MODEL}"),
    "teacher": ("named", None),
    # Written by the release at 611198f, the last whose runs never defer.
    "auto-2": ("named", MODEL),
    "gaps-2": ("named", "--method rules"),
    "numeric-gaps-2": ("numeric", "--method rules"),
}
# In order, since some read what another wrote.
REPORTING = [
    "check named.rules",
    "test named.rules",
    "coverage named.rules named.csv",
    "diff named.rules changed.rules named.csv",
    "compile named.rules --teacher-steps 20",
    f"train named.rules named.csv -o run --method exid {TINY}",
    f"train named.rules named.csv -o auto {TINY} {MODEL}",
    "act run named.csv",
    "evaluate run --episodes 2",
    "evaluate run --log named.csv",
    "report run",
    "refine named.rules named.csv --steps 50 --teacher-steps 50 --most-rules 1",
    "collect run -o more.npz --steps 50",
    "bench grid.toml --jobs 1",
    "demo --steps 5 --teacher-steps 5",
    "act missing named.csv",
]
PILOTING = "--pilot 0.3 --record record.csv --keep episode"
CALLS = "state spend in [0, 100]\nactions wait, call\nends if true\nif spend > 50 -> call\n"
ROUNDS = "--budget 120 --rounds 2 --video-steps 2 --ppo-steps 1 --video-width 8 --video-depth 1"
# The keys inside these come from the data.
_OPEN_TABLES = {"left_out", "in_model"}


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def copy_inputs():
    shutil.copytree(HERE / "inputs", ".", dirs_exist_ok=True)
    Path("changed.rules").write_text(Path("named.rules").read_text().replace("> 0.01", "> 0.02"))


def keys_of(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, prefix)}
    if not isinstance(value, dict):
        return set()
    inner = (keys_of(value[key], f"{prefix}{key}.") for key in value.keys() - _OPEN_TABLES)
    return {prefix + key for key in value}.union(*inner)


def json_keys(line):
    result = run(f"{line} --json")
    assert result.stdout, result.output
    return sorted(keys_of(json.loads(result.stdout)))


def flags():
    """Each flag of each command, and each word that a flag takes."""
    context, found = click.Context(main), []
    for name in main.list_commands(context):
        found.append(name)
        for option in main.get_command(context, name).params:
            if isinstance(option, click.Option):
                takes = [""] if option.is_flag else [" VALUE"]
                takes += [f" {word}" for word in getattr(option.type, "choices", ())]
                spellings = option.opts + option.secondary_opts
                found += [f"{name} {flag}{value}" for flag in spellings for value in takes]
    return found


def _arguments(name, function):
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.VAR_KEYWORD:
            yield f"{name}(**)"
            continue
        yield f"{name}({each.name})"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name}({each.name} at {at})"
        if each.default is not each.empty:
            yield f"{name}({each.name}={each.default!r})"


def python_names():
    """Each public name and member, and each argument with its place and its default."""
    public = {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in (exid_rules, exid_trainer)
        for name in package.__all__
    }
    for name in ("states", "covered_states", "uncovered_states"):
        public[f"strategies.{name}"] = getattr(strategies, name)
    with chdir(HERE / "inputs"):
        rules = exid_rules.load("named.rules")
        instances = {exid_rules.RuleSet: rules}
    found = [*public, *_arguments("exid_rules.Memory", exid_rules.Memory)]
    for name, value in public.items():
        if not inspect.isclass(value):
            found += _arguments(name, value)
            continue
        members = set(dir(instances.get(value, value)))
        if dataclasses.is_dataclass(value):
            members |= {field.name for field in dataclasses.fields(value)}
        for member in sorted(each for each in members if not each.startswith("_")):
            found.append(f"{name}.{member}")
            if inspect.isfunction(method := getattr(value, member, None)):
                found += _arguments(f"{name}.{member}", method)
    return found


def acted(folder, inputs):
    """The actions that `act` prints for a whole table."""
    printed = run(f"act {folder} {LOGS[inputs]}").stdout
    column = "torque" if inputs == "numeric" and "torque" in printed.split("\n")[0] else "action"
    return [row[column] for row in csv.DictReader(io.StringIO(printed))]


def _pin_run(name, inputs, flags):
    if flags is None:
        line = f"compile {inputs}.rules -o {name} --teacher-steps 150 --teacher-hidden 8"
    else:
        line = f"train {inputs}.rules {LOGS[inputs]} -o {name} {TINY} {flags}"
    assert (result := run(line)).exit_code == 0, result.output
    shutil.copytree(name, HERE / "runs" / name, ignore=shutil.ignore_patterns("report.html"))
    policy, (path, *column) = exid_rules.load_policy(name), LOGS[inputs].split()
    logged = exid_rules.read_log(path, policy.rules, action=column[-1] if column else None).states
    states = np.vstack([logged[::10], policy.rules.sample(40, background=logged)])
    given = {"states": states, "actions": policy.act(states)}
    if inputs != "numeric":
        given["probabilities"] = policy.probabilities(states)
    if inputs != "grid":
        given["printed"] = np.array(acted(name, inputs))
    np.savez_compressed(HERE / "runs" / f"{name}.npz", **given)


def _pin_runs():
    path = HERE / "run_names.json"
    for name, (inputs, given) in RUNS.items():
        if not (HERE / "runs" / name).exists():
            _pin_run(name, inputs, given)
    names = {name: run_name(exid_rules.load_policy(HERE / "runs" / name)) for name in RUNS}
    names |= json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(names, indent=1) + "\n")


def _pin_pilot():
    """The loop of docs/pilots.md, with the arms that the next cases were then given."""
    rng = np.random.default_rng(0)

    def cases(first, count):
        spend = rng.integers(100, size=count)
        return pl.DataFrame({"episode": first + np.arange(count), "spend": spend})

    def lived(rows):
        rows = rows.with_columns(pl.col("action").fill_null("wait"))
        lift = np.where((rows["action"] == "call") & (rows["spend"] > 50), 30, 0)
        return rows.with_columns(
            reward=rows["spend"] / 2 + lift + rng.normal(0, 20, len(rows)).round()
        )

    Path("calls.rules").write_text(f"{CALLS}otherwise -> wait\n")
    lived(cases(0, 400).with_columns(action=pl.lit("wait"))).write_csv("log.csv")
    cases(400, 400).write_csv("new.csv")
    cases(800, 40).write_csv("later.csv")
    run("train calls.rules log.csv --method rules -o run")
    run("pilot run --log log.csv --gain 10")
    run(f"act run new.csv {PILOTING}")
    lived(pl.read_csv("record.csv")).write_csv("record.csv")
    run("monitor run record.csv")
    shutil.copytree("run", HERE / "pilot/run", ignore=shutil.ignore_patterns("report.html"))
    for name in "record.csv", "later.csv":
        shutil.copy(name, HERE / "pilot")
    (HERE / "pilot/arms.csv").write_text(run(f"act run later.csv {PILOTING}").stdout)


def _pin_rounds():
    Path("blank.rules").write_text("observation 5 by 5: pixels stack 2\nactions left, stay, right")
    run(f"rounds blank.rules --env {catch.ENV} -o rounds {ROUNDS}")
    shutil.copytree("rounds", HERE / "rounds", ignore=shutil.ignore_patterns("report.html"))


def _pin_promises(docs):
    shutil.rmtree("auto", ignore_errors=True)
    manual = "".join(page.read_text() for page in docs.glob("*.md"))
    documented = set(re.findall(r"\w+", "".join(re.findall(r"`[^`\n]+`", manual))))
    interface = set(re.findall(r"\w+", (docs / "python.md").read_text()))

    def is_promised(name):
        owner, member = name.split("(")[0].split(".")[-2:]
        return member in (documented if owner in {"Estimate", "Refinement"} else interface)

    promises = {
        "flags": flags(),
        "python": list(filter(is_promised, python_names())),
        "settings": exid_rules.load_policy(HERE / "runs/named").record["settings"],
        "codes": re.findall(r"(?m)^### (\S+)$", (docs / "diagnostics.md").read_text()),
        "json": {line: json_keys(line) for line in REPORTING},
    }
    (HERE / "promises.json").write_text(json.dumps(promises, indent=1) + "\n")


if __name__ == "__main__":
    docs = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        copy_inputs()
        _pin_runs()
        for name, pin in {"pilot": _pin_pilot, "rounds": _pin_rounds}.items():
            if not (HERE / name).exists():
                pin()
        if not (HERE / "promises.json").exists():
            _pin_promises(docs)
