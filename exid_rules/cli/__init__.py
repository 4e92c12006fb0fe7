"""The `exid-rules` command. Each subcommand is a thin file that imports its work when run."""

import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from exid_rules import __version__
from exid_rules.cli.output import print_failure
from exid_rules.errors import ExidError

COMMANDS = (
    *("demo", "init", "check", "test", "coverage", "diff", "fmt", "lsp"),
    *("compile", "train", "act", "evaluate", "report", "refine", "collect", "bench"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Syntax trees and formulas are many small objects, and no cycles: collecting is waste.
        gc.set_threshold(100_000)
        # A pipe on Windows would otherwise fail on the first name outside its code page.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        try:
            return super().invoke(ctx)
        except ExidError as error:
            print_failure(error, as_json=ctx.meta.get("json", False))
            sys.exit(1)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="exid-rules")
def main() -> None:
    """Learn a decision policy from an expert's rules and a small log, offline.

    Exit status: 0 success, 1 the input is at fault or a check failed, 2 wrong usage.
    """
