"""`exid-rules coverage`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from exid_rules.authoring.coverage.shares import measure_coverage
from exid_rules.authoring.diagrams.tree import tree_lines
from exid_rules.cli import findings, options, output
from exid_rules.core.errors import ExidError, counted, listing, percent, printable
from exid_rules.logs.assemble.account import as_table
from exid_rules.logs.log import Decisions, LogOptions
from exid_rules.logs.reader import read_decisions, read_steps, with_results
from exid_rules.runtime.ruleset import RuleSet, load

_MOST_ROWS = 10


def _pairs(_: click.Context, __: click.Parameter, groups: tuple[str, ...]) -> dict[str, str]:
    pairs = [item.partition("=") for item in options.comma_separated(groups)]
    if not all(equals for _, equals, _ in pairs):
        raise click.BadParameter("write NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in pairs}


@click.command("coverage")
@click.argument("rules_path", metavar="RULES", type=options.PATH)
@click.argument("log_paths", metavar="[LOG]...", type=options.PATH, nargs=-1)
@click.option("--tree", is_flag=True, help="Lay the rules out as their decision tree.")
@click.option(
    "--plot", type=options.PATH, metavar="FILE", help="Draw the regions in a .png, .svg or .pdf."
)
@click.option("--features", metavar="X,Y", help="The plot's axes.  [default: the first two read]")
@click.option(
    "--at",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_pairs,
    help="Hold another state here in the plot.  [default: its median]",
)
@options.known_environment
@options.as_json
@options.log_columns
def command(
    rules_path: Path,
    log_paths: tuple[Path, ...],
    tree: bool,
    plot: Path | None,
    features: str | None,
    at: dict[str, str],
    env: str | None,
    as_json: bool,
    **columns: Any,
) -> None:
    """Show what each rule decides, and where neither the rules nor a log know anything.

    With a LOG, it also checks each effect: whether it holds, how closely, and where it does not.
    """
    axes = options.comma_separated([features or ""])
    if plot and plot.suffix.lower() not in {".png", ".svg", ".pdf"}:
        raise click.UsageError("--plot takes a file that ends in .png, .svg or .pdf")
    if len(axes) > 2 or ((axes or at) and not plot):
        raise click.UsageError("--features takes two states, and it and --at go with --plot")
    rules = load(rules_path, env=env)
    output.print_diagnostics(rules.diagnostics)
    how = LogOptions(**columns)
    reading = log_paths, rules.program, how
    log = with_results(read_decisions(*reading), *reading) if log_paths else None
    output.print_warnings(log.warnings if log else ())
    effects = _effects(rules, log_paths, how, log) if log else {}
    rules = rules.with_ranges_from(log.states) if log else rules
    report = measure_coverage(rules, log) | effects
    if plot:
        from exid_rules.authoring.diagrams.plot import plot_regions

        plot_regions(plot, rules, log, axes, at)
    if as_json:
        output.print_json(
            report | ({"tree": [t for t, _ in tree_lines(rules.program)]} if tree else {})
        )
        return
    _print_rules(rules, report, tree)
    if log:
        _print_log(report, log)
    if report.get("effects"):
        _print_effects(report)
    if plot:
        click.echo(f"\nThe plot is in {plot}")


def _effects(
    rules: RuleSet, paths: tuple[Path, ...], how: LogOptions, read: Decisions
) -> dict[str, Any]:
    """Effects need outcomes and next states. A log without them still has its coverage."""
    if not rules.program.effects:
        return {"effects": [], "params": {}}
    from exid_trainer.model.effect_checks import examine_effects

    try:
        log = read_steps(paths, rules.program, how)
        found = examine_effects(rules, log)
    except ExidError as error:
        output.print_warnings([f"the effects were not checked: {error}"])
        return {"effects": None, "params": None}
    fresh = [warning for warning in log.warnings if warning not in read.warnings]
    output.print_warnings([*fresh, *found.pop("warnings")])
    return found


def _print_effects(report: dict[str, Any]) -> None:
    click.echo("\nWhat the log says of the effects:")
    wrap = partial(click.wrap_text, width=100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    for each in report["effects"]:
        click.echo(f"   line {each['line']}, {each['status']}: {printable(each['text'])}")
        worst = f". Furthest off: row {listing(each['rows'])}" if each["rows"] else ""
        click.echo(wrap(printable(each["detail"] + worst)))
    click.echo()
    output.print_table(list(findings.effect_lines(report)), "<<")


def _print_rules(rules: RuleSet, report: dict[str, Any], as_tree: bool) -> None:
    has_log, numbered = "log" in report, [report["uncovered"], *report["rules"]]
    heads = [
        "line",
        "of range",
        *(["logged rows", "log agrees", "out of range"] if has_log else []),
    ]

    def cells(number: int | None) -> list[str]:
        if number is None:
            return [""] * len(heads)
        row = numbered[number]
        logged = (
            [f"{row['rows']:,}", percent(row["agreement"]), f"{row['out_of_range']:,}"]
            if has_log
            else []
        )
        return [row.get("line", ""), percent(row["share"]), *logged]

    flat = [
        *((row["text"], number) for number, row in enumerate(report["rules"], 1)),
        ("uncovered", 0),
    ]
    rows = [
        [*cells(number), text] for text, number in (tree_lines(rules.program) if as_tree else flat)
    ]
    output.print_table([[*heads, "rule"], *rows], ">" * len(heads) + "<")
    about = "" if report["exact"] else "about "
    click.echo(f"\nThe rules cover {about}{percent(report['coverage'])} of the range.")


def _print_log(report: dict[str, Any], read: Decisions) -> None:
    log, broken = report["log"], report["broken_limits"]
    covered = log["rows"] - report["uncovered"]["rows"]
    agreement = f", and the log agrees in {percent(log['agreement'])} of those" if covered else ""
    click.echo(f"They decide {covered:,} of {counted(log['rows'], 'logged row')}{agreement}.")
    click.echo("\nHow the log was understood:")
    output.print_table([(" ", *row) for row in as_table(list(read.account))], "<" * 7)
    for reason, count in log["left_out"].items():
        click.echo(f"{counted(count, 'row')} left out: {reason}.")
    click.echo("\nWho knows about the range (the log, where a policy would call a state near it):")
    split = [
        (" ", percent(share), name.replace("_", " ")) for name, share in report["split"].items()
    ]
    output.print_table(split, "<><")
    if report["neither"]:
        click.echo("\nThe largest regions that neither knows, which need a rule most:")
        regions = [(" ", percent(r["share"]), r["condition"]) for r in report["neither"]]
        output.print_table(regions, "<><")
    if broken:
        click.echo(f"\n{counted(len(broken), 'logged row')} broke a limit:")
        for each in broken[:_MOST_ROWS]:
            click.echo(
                f"   row {each['row']}: `{each['action']}`, against line {listing(each['lines'])}"
            )
        if len(broken) > _MOST_ROWS:
            click.echo(f"   and {len(broken) - _MOST_ROWS:,} more; `--json` has them all")
