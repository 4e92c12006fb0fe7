"""`exid-rules collect`"""

import statistics
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from exid_rules.authoring.init.starter import starter_text
from exid_rules.cli import options, output
from exid_rules.cli.init import draft_from
from exid_rules.core.errors import counted
from exid_rules.logs.reader import read_log
from exid_rules.logs.subsets import Cut
from exid_rules.logs.writer import check_log_destination, transitions_of, write_log
from exid_rules.runtime.folder import load_policy
from exid_rules.runtime.ruleset import RuleSet, load, parse

_NOISY_EPSILON = 0.2


@click.command("collect")
@click.argument("policy_path", metavar="[POLICY]", type=options.PATH, required=False)
@click.option(
    "-o",
    "--output",
    "path",
    metavar="FILE",
    type=options.PATH,
    required=True,
    help="A .csv or .npz.",
)
@click.option(
    "--kind",
    type=click.Choice(["replay", "expert", "noisy"]),
    help="A DQN's own learning, its best checkpoint, or that with random actions.",
)
@click.option("--log", "log_path", type=options.PATH, help="Cut this log, rather than make one.")
@click.option(
    "--rules", "rules_path", type=options.PATH, help="The names and limits, for --kind and --log."
)
@options.simulator
@click.option(
    "--steps",
    type=click.IntRange(1, 10**7),
    default=100_000,
    show_default=True,
    help="Rows to record.",
)
@click.option(
    "--train-steps",
    type=click.IntRange(1, 10**7),
    help="How long the DQN learns.  [default: 100000, or for replay, --steps]",
)
@click.option(
    "--epsilon",
    type=options.share,
    metavar="SHARE",
    help="Of random actions.  [default: 0; noisy: 0.2]",
)
@click.option("--keep", metavar="COND", help="Keep the rows whose state meets this condition.")
@click.option(
    "--fraction",
    type=options.share,
    metavar="SHARE",
    default="1",
    help="Then keep the first so much.",
)
@options.overwrite
@options.seed
@options.as_json
@options.log_columns
def command(
    policy_path: Path | None,
    path: Path,
    kind: str | None,
    log_path: Path | None,
    rules_path: Path | None,
    env: str | None,
    env_arguments: dict[str, Any],
    steps: int,
    train_steps: int | None,
    epsilon: float | None,
    keep: str | None,
    fraction: float,
    overwrite: bool,
    seed: int,
    as_json: bool,
    **columns: Any,
) -> None:
    """Make a simulated log, with true propensities, or cut a log down.

    It follows POLICY (a run folder, a compiled folder or a rule file), or with --kind, a DQN that
    learns in the simulator.
    """
    if [bool(policy_path), bool(kind), bool(log_path)].count(True) != 1:
        raise click.UsageError("give one of POLICY, --kind and --log")
    if bool(policy_path) == bool(rules_path or (env and not policy_path)):
        raise click.UsageError("POLICY has its own rules; --kind and --log need --rules or --env")
    if epsilon is not None and (log_path or kind == "replay"):
        raise click.UsageError("--epsilon goes with POLICY, or with an expert or noisy log")
    if train_steps and (not kind or (kind == "replay" and train_steps < steps)):
        raise click.UsageError("--train-steps goes with --kind, and for replay is at least --steps")
    policy = load_policy(policy_path, env=env) if policy_path else None
    rules = policy.rules if policy else _declarations(rules_path, env, env_arguments)
    cut = Cut(rules.schema, keep, fraction)
    check_log_destination(path, rules.schema, overwrite)
    returns: list[float] = []
    if log_path:
        log = read_log(log_path, rules, **columns)
        output.print_warnings(log.warnings)
        transitions = transitions_of(log)
    else:
        epsilon = (_NOISY_EPSILON if kind == "noisy" else 0.0) if epsilon is None else epsilon
        train_steps = train_steps or (steps if kind == "replay" else 100_000)
        from exid_trainer.environments.collection import Recipe, collect

        plan = Recipe(env, env_arguments, steps, train_steps, kind == "replay", epsilon, seed)
        with redirect_stdout(sys.stderr), output.progress_bar() as progress:
            transitions, returns = collect(policy or rules, plan, progress)
    rows = cut.rows(transitions["observations"])
    write_log(path, rules.schema, {key: values[rows] for key, values in transitions.items()})
    _report(path, len(rows), len(transitions["rewards"]), returns, as_json)


def _declarations(path: Path | None, env: str | None, arguments: dict[str, Any]) -> RuleSet:
    return load(path, env=env) if path else parse(starter_text(draft_from(str(env), arguments)))


def _report(path: Path, kept: int, made: int, returns: list[float], as_json: bool) -> None:
    mean = statistics.fmean(returns) if returns else None
    if as_json:
        output.print_json(
            {"rows": kept, "before_cut": made, "episodes": len(returns), "mean_return": mean}
        )
        return
    click.echo(f"Wrote {counted(kept, 'row')}{f' of {made:,}' if kept < made else ''} to {path}")
    if mean is not None:
        click.echo(
            f"Mean return {mean:.5g} over {counted(len(returns), 'whole simulated episode')}"
        )
