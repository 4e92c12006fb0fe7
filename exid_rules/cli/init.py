"""`exid-rules init`"""

import sys
from contextlib import closing, redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from exid_rules.authoring.init.draft import draft_from_log
from exid_rules.authoring.init.starter import Draft, starter_text
from exid_rules.cli import options, output
from exid_rules.logs.log import LogOptions
from exid_rules.runtime.ruleset import parse
from exid_rules.semantics.environments import KNOWN_ENVIRONMENTS


@click.command("init")
@click.argument("path", metavar="[LOG]", type=options.PATH, required=False)
@options.simulator
@options.as_json
@options.log_columns
def command(
    path: Path | None, env: str | None, env_arguments: dict[str, Any], as_json: bool, **columns: Any
) -> None:
    """Print a starter rule file for a log or an environment, ready to compile."""
    if path and not env:
        draft = draft_from_log(path, LogOptions(**columns))
    elif env and not path:
        draft = draft_from(env, env_arguments)
    else:
        raise click.UsageError("give a LOG or --env, but not both")
    text = starter_text(draft)
    parse(text, name="the proposed file")
    if as_json:
        understood = {"columns": list(map(asdict, draft.account)), "left_out": dict(draft.left_out)}
        effects = list(map(asdict, draft.effects))
        output.print_json({"text": text, "notes": draft.notes, "effects": effects} | understood)
    else:
        click.echo(text.encode(), nl=False)


def draft_from(env: str, arguments: dict[str, Any]) -> Draft:
    name = env.rpartition(":")[2]
    if known := KNOWN_ENVIRONMENTS.get(env):
        return Draft(replace(known, environment=name), [])
    from exid_trainer.environments.declarations import draft_from_environment
    from exid_trainer.environments.factory import make_environment

    with redirect_stdout(sys.stderr), closing(make_environment(env, arguments)) as simulator:
        return draft_from_environment(simulator, name)
