"""`exid-rules evaluate`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import findings, options, output
from exid_rules.core.errors import counted
from exid_rules.logs.reader import read_log
from exid_rules.runtime.folder import load_policy
from exid_rules.runtime.policy import Policy
from exid_trainer.evaluation import wording


@click.command("evaluate")
@click.argument("path", metavar="POLICY", type=options.PATH)
@click.option(
    "--log",
    "log_paths",
    type=options.PATH,
    multiple=True,
    help="Estimate from this log, with no simulator.",
)
@click.option(
    "--against",
    "other_path",
    metavar="POLICY",
    type=options.PATH,
    help="For --log: compare with this.  [default: the logged practice]",
)
@click.option(
    "--gamma",
    "--discount",
    type=click.FloatRange(0, 1),
    help="For --log.  [default: the run's, or the rules', or 0.99]",
)
@options.simulator
@click.option(
    "--episodes",
    type=click.IntRange(min=1),
    default=100,
    show_default=True,
    help="How many to run.",
)
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    default=10_000,
    show_default=True,
    help="Stop an episode that runs this long.",
)
@options.seed
@options.as_json
@options.log_columns
def command(
    path: Path,
    log_paths: tuple[Path, ...],
    other_path: Path | None,
    gamma: float | None,
    env: str | None,
    env_arguments: dict[str, Any],
    episodes: int,
    max_steps: int,
    seed: int,
    as_json: bool,
    **columns: Any,
) -> None:
    """Estimate what a policy would gain from a log, or measure it in a simulator.

    POLICY is a run folder, a compiled folder or a rule file. Without --log, the simulator is --env,
    or else the one on the rules' `environment` line.
    """
    if log_paths and any(map(options.was_given, ["episodes", "max_steps", "env_arguments"])):
        raise click.UsageError(
            "--episodes, --max-steps and --env-arg are for a simulator, not --log"
        )
    if not log_paths and any(map(options.was_given, ["gamma", "other_path", *columns])):
        raise click.UsageError("--against, --gamma and the columns' flags go with --log")
    policy = load_policy(path, env=env)
    output.print_diagnostics(policy.rules.diagnostics)
    if log_paths:
        log = read_log(log_paths, policy.rules, **options.remembered(policy, columns))
        from exid_trainer.evaluation.estimate import estimate

        other = load_policy(other_path, env=env) if other_path else None
        found = estimate(policy, log, gamma=gamma, seed=seed, against=other).as_json()
        output.print_warnings([*log.warnings, *found["warnings"]])
        (output.print_json if as_json else _print_estimate)(found)
    else:
        _simulate(policy, env, env_arguments, episodes, max_steps, seed, as_json)


def _print_estimate(estimate: dict[str, Any]) -> None:
    click.echo(click.wrap_text(estimate["sentence"], 100) + "\n")
    output.print_table(list(findings.verdict_lines(estimate)), "<<")
    period, units = ("case", "cases") if estimate["per"] == "case" else ("step", "episodes")
    if replay := estimate["replay"]:
        click.echo(f"\nReplayed through the logged history, on average over a {period}:")
        output.print_table(findings.replay_rows(replay, estimate["against"]), "<>><<")
    named = {wording.TITLES[name]: each for name, each in estimate["estimators"].items()}
    rows = [
        (name, *wording.columns(each), f"{each['effective_sample_size']:,.0f}")
        for name, each in named.items()
        if not each["reason"]
    ]
    click.echo("\n" + click.wrap_text(wording.method_line(estimate), 100))
    if rows:
        header = "", "policy", "incumbent", "difference", f"effective {units}"
        output.print_table([header, *rows], "<>>>>")
    for name, each in named.items():
        if each["reason"]:
            click.echo(f"{name}: not used, since {each['reason']}")


def _simulate(
    policy: Policy,
    env: str | None,
    env_arguments: dict[str, Any],
    episodes: int,
    max_steps: int,
    seed: int,
    as_json: bool,
) -> None:
    from exid_trainer.environments.factory import declared_environment, make_environment
    from exid_trainer.environments.returns import evaluate

    env = env or declared_environment(policy.rules.schema)
    with (
        redirect_stdout(sys.stderr),
        make_environment(env, env_arguments) as simulator,
        output.progress_bar() as progress,
    ):
        result = evaluate(
            policy, simulator, episodes, seed=seed, max_steps=max_steps, progress=progress
        )
    if result.stopped_early:
        stopped = counted(result.stopped_early, "episode")
        output.print_warnings([f"{stopped} had not ended after `--max-steps {max_steps}`"])
    if as_json:
        fields = ("mean_return", "standard_error", "returns", "stopped_early")
        output.print_json({"environment": env} | {name: getattr(result, name) for name in fields})
    else:
        error = f" (standard error {result.standard_error:.3g})" if episodes > 1 else ""
        count = counted(episodes, "episode")
        click.echo(f"Mean return {result.mean_return:.5g}{error} over {count} of {env}")
