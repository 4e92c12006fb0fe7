"""`exid-rules evaluate`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output
from exid_rules.errors import counted
from exid_rules.policy.folder import load_policy


@click.command("evaluate")
@click.argument("path", metavar="POLICY", type=options.PATH)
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
def command(
    path: Path,
    env: str | None,
    env_arguments: dict[str, Any],
    episodes: int,
    max_steps: int,
    seed: int,
    as_json: bool,
) -> None:
    """Measure a policy's return in a simulator.

    POLICY is a run folder, a compiled folder or a rule file. The simulator is --env, or else the
    one on the rules' `environment` line.
    """
    from exid_trainer.environments.making import declared_environment, make_environment
    from exid_trainer.evaluation.simulator import evaluate

    policy = load_policy(path, env=env)
    output.print_diagnostics(policy.rules.diagnostics)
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
