"""`exid-rules test`"""

import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from exid_rules.analysis.prover import SECONDS_PER_QUESTION
from exid_rules.authoring.claims.results import EXAMPLES, Results, run_tests
from exid_rules.cli import options, output
from exid_rules.core.errors import listing, percent
from exid_rules.runtime.ruleset import read_source
from exid_rules.runtime.sampler import require_ranges
from exid_rules.semantics.checker import check_source

# Adding up the shares of cells can fall this far short of a floor that is met exactly.
_SLACK = 1e-6


@click.command("test")
@click.argument("path", metavar="RULES", type=options.PATH)
@click.option(
    "--min-coverage",
    "floor",
    metavar="SHARE",
    type=options.share,
    help="Fail if the rules cover less of the range than this, such as 0.8 or 80%.",
)
@click.option("--strict", is_flag=True, help="Fail on a claim that is neither proved nor refuted.")
@click.option(
    "--examples",
    type=click.IntRange(min=1),
    default=EXAMPLES,
    show_default=True,
    help="How many Hypothesis tries on each such claim.",
)
@options.known_environment
@options.time_limit(SECONDS_PER_QUESTION)
@options.as_json
def command(
    path: Path,
    floor: float | None,
    strict: bool,
    examples: int,
    env: str | None,
    seconds: float,
    as_json: bool,
) -> None:
    """Run a rule file's `expect` and `prove` lines."""
    program = check_source(read_source(path), env)
    results = run_tests(program, seconds, examples)
    if floor is not None and results.coverage is None:
        require_ranges(program)
    outcomes = Counter(case.outcome for case in results.cases)
    is_short = floor is not None and (results.coverage or 0) < floor - _SLACK * (floor < 1)
    is_broken = any(strict or found.severity == "error" for found in results.errors)
    failed = bool(outcomes["failed"] or (strict and outcomes["unproved"]) or is_short or is_broken)
    unreached = [program.line(rule.span) for rule in results.unreached]
    if as_json:
        output.print_json(
            {
                "passed": not failed,
                "cases": list(map(asdict, results.cases)),
                "coverage": results.coverage,
                "unreached_lines": unreached,
                "diagnostics": [found.as_json() for found in results.errors],
            }
        )
    else:
        _print(results, unreached, floor if is_short else None)
    sys.exit(int(failed))


def _print(results: Results, unreached: list[int], missed_floor: float | None) -> None:
    output.print_diagnostics(results.errors, err=False)
    rows: list[tuple[str, str, str]] = []
    for case in results.cases:
        outcome = "FAILED" if case.outcome == "failed" else case.outcome
        rows += [(f"line {case.line}", outcome, case.text)]
        if case.detail:
            rows.append(("", "", f"  {case.detail}"))
    output.print_table(rows, "<<<")
    counts = Counter(case.outcome for case in results.cases)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    click.echo(f"\n{tally}." if tally else "There is no `expect` or `prove` line.")
    if results.coverage is not None:
        short = f", under the floor of {missed_floor * 100:g}%: FAILED" if missed_floor else ""
        click.echo(f"The rules cover {percent(results.coverage)} of the range{short}.")
    if unreached:
        which = "rule on line" if len(unreached) == 1 else "rules on lines"
        click.echo(f"No `expect` line reaches the {which} {listing(unreached)}.")
