"""The `exid-rules` command. Each subcommand is a thin file that imports its work when run."""

import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from exid_rules.core.errors import ExidError, first_line
from exid_rules.core.version import __version__

# The summaries stand here so that `--help` imports no command.
COMMANDS = {
    "open": "Open the workbench in a browser: from a spreadsheet to a decision.",
    "demo": "Run the whole job on a built-in, simulated example.",
    "init": "Print a starter rule file, from a log or a simulator.",
    "check": "Find mistakes, dead rules, overlaps and gaps.",
    "test": "Run the `expect` and `prove` lines.",
    "coverage": "Show what each rule decides, and what nothing does.",
    "table": "Write a log's decisions as the rules read them.",
    "diff": "Show where two rule files or two runs differ.",
    "fmt": "Lay rule files out.",
    "lsp": "Serve an editor.",
    "compile": "Check the rules, and distil them into a teacher.",
    "train": "Learn a policy from rules and a log.",
    "act": "Print the action for each state, and why.",
    "evaluate": "Estimate a policy from a log, or try it in a simulator.",
    "pilot": "Plan a trial that would settle the verdict.",
    "monitor": "Watch a pilot, or a policy in use.",
    "report": "Write one HTML page on a run.",
    "refine": "Propose better rules, with the evidence.",
    "export": "Write a policy as an ONNX graph.",
    "collect": "Make a simulated log, or cut a log down.",
    "rounds": "Learn from a simulator's pictures, in a model of it.",
    "bench": "Train and score a grid of logs, methods and seeds.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        # Syntax trees and formulas are many small objects, and no cycles: collecting is waste.
        gc.set_threshold(100_000)
        # A pipe on Windows would otherwise fail on the first name outside its code page.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        try:
            super().invoke(ctx)
            return sys.stdout.flush()
        except BrokenPipeError:
            raise
        except ExidError as error:
            failure = error
        except MemoryError:
            failure = ExidError("there is not enough memory. Try a smaller log")
        except OSError as error:
            # Such as a full disk behind standard output, whose unwritten rest must then be dropped.
            failure, sys.stdout = ExidError(first_line(error)), io.StringIO()
        from exid_rules.cli.output import print_failure

        print_failure(failure, as_json=ctx.meta.get("json", False))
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
