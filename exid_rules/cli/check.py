"""`exid-rules check`"""

import sys
from collections import Counter
from pathlib import Path

import click

from exid_rules.analysis.prover import SECONDS_PER_QUESTION
from exid_rules.authoring.lint.check import check
from exid_rules.cli import options, output
from exid_rules.core.errors import counted
from exid_rules.runtime.ruleset import read_source


@click.command("check")
@click.argument("path", metavar="RULES", type=options.PATH)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--notes", is_flag=True, help="Show the notes too: overlaps, gaps and unused states.")
@options.known_environment
@options.time_limit(SECONDS_PER_QUESTION)
@options.as_json
def command(
    path: Path, strict: bool, notes: bool, env: str | None, seconds: float, as_json: bool
) -> None:
    """Find a rule file's mistakes, dead rules, overlaps and gaps.

    A comment such as `# allow: overlap`, on a finding's line or just above it, silences it.
    """
    found = check(read_source(path), env, seconds)
    counts = Counter(diagnostic.severity for diagnostic in found)
    if as_json:
        output.print_json({"diagnostics": [diagnostic.as_json() for diagnostic in found]})
    else:
        output.print_diagnostics([d for d in found if notes or d.severity != "info"], err=False)
        errors, warnings = counted(counts["error"], "error"), counted(counts["warning"], "warning")
        hint = " (`--notes` shows them)" if counts["info"] and not notes else ""
        click.echo(f"{path}: {errors}, {warnings}, {counted(counts['info'], 'note')}{hint}")
    sys.exit(int(bool(counts["error"] or (strict and counts["warning"]))))
