"""Flags that several commands share."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from exid_rules.semantics.reading_lines import DATES

CommandT = TypeVar("CommandT", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)


def _together(*options: Callable[[Any], Any]) -> Callable[[CommandT], CommandT]:
    def decorate(command: CommandT) -> CommandT:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _remember_json(context: click.Context, _: click.Parameter, value: bool) -> bool:
    context.meta["json"] = value
    return value


def _keyword_arguments(
    _: click.Context, __: click.Parameter, pairs: Sequence[str]
) -> dict[str, Any]:
    arguments = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
        try:
            arguments[key] = json.loads(
                {"True": "true", "False": "false", "None": "null"}.get(text, text)
            )
        except ValueError:
            arguments[key] = text
    return arguments


def comma_separated(groups: Sequence[str]) -> list[str]:
    return [item.strip() for group in groups for item in group.split(",") if item.strip()]


def share(text: str) -> float:
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 <= value <= 1:
        raise ValueError("a share runs from 0 to 1, or from 0% to 100%")
    return value


as_json = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print the result as JSON."
)
seed = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Seeds all that is drawn.",
)


def _one_sheet(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> str | None:
    if len(names) > 1:
        raise click.BadParameter("a log is one sheet. Save each as a file, and give the files")
    return names[0] if names else None


output_folder = partial(click.option, "-o", "--output", "folder", metavar="DIR", type=PATH)
overwrite = click.option(
    "--overwrite", "--force", is_flag=True, help="Replace what is already there."
)
spellings = _together(
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, if the table cannot show it.",
    ),
    click.option(
        "--sheet",
        metavar="NAME",
        multiple=True,
        callback=_one_sheet,
        help="Of a workbook, if several could be meant.",
    ),
    click.option(
        "--dates",
        type=click.Choice(DATES),
        help="For stamps such as 03/04/2025, if the table cannot show how they read.",
    ),
    click.option("--encoding", metavar="NAME", help="Of a text file, such as cp1250."),
    click.option("--timezone", metavar="ZONE", help="Of the timestamps, such as Europe/London."),
    click.option(
        "--bad-rows",
        metavar="FILE",
        help="Leave out the rows that cannot be read, and list each here with its cause.",
    ),
)
state_columns = _together(
    click.option(
        "--action", metavar="COLUMN", help="The action's column, if a state remembers it."
    ),
    spellings,
)
max_cost = click.option(
    "--max-cost", type=float, help="The most reward that the whole pilot may lose."
)
known_environment = click.option(
    "--env",
    metavar="ID",
    help="A benchmark environment, whose declarations the rules may leave out.",
)
simulator = _together(
    click.option("--env", metavar="ID", help="A Gymnasium id, or package.module:Name-v0."),
    click.option(
        "--env-arg",
        "env_arguments",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_keyword_arguments,
        help="An argument for the environment. VALUE is JSON, or else text.",
    ),
)
log_columns = _together(
    click.option("--action", metavar="COLUMN", help="The action's column.  [default: action]"),
    click.option("--reward", metavar="COLUMN", help="The reward's column.  [default: reward]"),
    click.option("--cost", metavar="COLUMN", help="A column to minimise, in place of a reward."),
    click.option("--episode", metavar="COLUMN", help="The episode's column.  [default: episode]"),
    click.option("--step", metavar="COLUMN", help="The column that counts time.  [default: step]"),
    click.option(
        "--last-row",
        type=click.Choice(["cut-off", "terminal"]),
        default="cut-off",
        show_default=True,
        help="What it means when an episode stops with no flag.",
    ),
    click.option("--drop-missing", is_flag=True, help="Leave out rows with a missing value."),
    spellings,
)


def was_given(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source is not click.core.ParameterSource.DEFAULT


def remembered(policy: object, columns: dict[str, Any]) -> dict[str, Any]:
    """The flags of `log_columns` that were given, over those that a run's log was read with."""
    given = {name: value for name, value in columns.items() if was_given(name)}
    from exid_rules.runtime.folder import remembered_options

    return {n: v for n, v in remembered_options(policy, given).items() if n in columns}


def time_limit(default: float) -> Callable[[CommandT], CommandT]:
    return click.option(
        "--time-limit",
        "seconds",
        metavar="SECONDS",
        type=click.FloatRange(min=0, max=86_400, min_open=True),
        default=default,
        show_default=True,
        help="For each question put to the solver.",
    )
