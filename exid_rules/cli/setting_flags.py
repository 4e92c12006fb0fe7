"""The trainer's settings as flags, and a help page in two lengths."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import click

from exid_rules.cli.options import CommandT
from exid_rules.core.errors import ExidError
from exid_trainer.config.fields import Derived, Setting
from exid_trainer.config.settings import DECLARED, SECTIONS

_WANTS_ALL = "help-all"


def shown(value: Any) -> str:
    """A default, as it would be typed."""
    if isinstance(value, Derived):
        return value.words
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _widths(text: str) -> tuple[int, ...]:
    return tuple(int(width) for width in text.split(",") if width.strip())


def _check(setting: Setting, _: click.Context, parameter: click.Parameter, value: Any) -> Any:
    name = str(parameter.name)
    try:
        return None if value is None else setting.checked(name, value)
    except ExidError as error:
        raise click.BadParameter(str(error)) from error


def _flag(name: str, is_switch: bool) -> str:
    word = name.replace("_", "-")
    return f"--{word}/--no-{word}" if is_switch else f"--{word}"


def _option(name: str, setting: Setting) -> Callable[[Any], Any]:
    default = setting.default
    shape: dict[str, Any] = {"type": int if isinstance(default, Derived) else type(default)}
    if isinstance(default, tuple):
        shape = {"type": _widths, "metavar": "N,N"}
    elif isinstance(default, str) and setting.allowed:
        shape = {"type": click.Choice(setting.allowed)}
    numeric = (
        f"; {shown(setting.numeric)} for numeric actions" if setting.numeric is not None else ""
    )
    help = f"{setting.help}  [default: {shown(default)}{numeric}]"
    flags = _flag(name, isinstance(default, bool)), *setting.other_flags
    return click.option(
        *flags, name, default=None, callback=partial(_check, setting), help=help, **shape
    )


def settings(*names: str) -> Callable[[CommandT], CommandT]:
    """A flag for each of these settings, or for all. One that is not given arrives as None."""
    return flags_for({name: DECLARED[name] for name in names or DECLARED})


def flags_for(declared: Mapping[str, Setting]) -> Callable[[CommandT], CommandT]:
    def decorate(command: CommandT) -> CommandT:
        for name, setting in reversed([*declared.items()]):
            command = _option(name, setting)(command)
        return command

    return decorate


def take_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """Remove the settings from a command's arguments, and return those that were given."""
    taken = {name: arguments.pop(name, None) for name in DECLARED}
    return {name: value for name, value in taken.items() if value is not None}


def _print_all(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        context.meta[_WANTS_ALL] = True
        click.echo(context.get_help())
        context.exit()


class BriefHelp(click.Command):
    """`--help` lists the `everyday` flags. `--help-all` lists all, with settings by learner."""

    def __init__(self, *arguments: Any, everyday: Collection[str], **others: Any) -> None:
        super().__init__(*arguments, **others)
        self.everyday = {*everyday, "help_all"}
        self.params.append(
            click.Option(
                ["--help-all"],
                is_flag=True,
                is_eager=True,
                expose_value=False,
                callback=_print_all,
                help="Show every flag: for reading logs, and for each method.",
            )
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {p.name: row for p in self.params if (row := p.get_help_record(ctx))}
        parts: dict[str, Collection[Any]] = {"Options": self.everyday}
        if ctx.meta.get(_WANTS_ALL):
            parts = {"Options": rows.keys() - DECLARED.keys(), **SECTIONS}
        for title, names in parts.items():
            with formatter.section(title):
                formatter.write_dl([row for name, row in rows.items() if name in names])
