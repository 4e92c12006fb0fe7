"""`exid-rules refine`"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output, setting_flags
from exid_rules.core.errors import counted, percent, printable
from exid_rules.core.files import check_new_file, replace_file
from exid_rules.logs.reader import read_logs
from exid_rules.runtime.ruleset import load


@click.command("refine")
@click.argument("rules_path", metavar="RULES", type=options.PATH)
@click.argument("log_paths", metavar="LOG...", type=options.PATH, nargs=-1, required=True)
@click.option(
    "-o", "--output", "path", metavar="FILE", type=options.PATH, help="For the new rules."
)
@options.overwrite
@click.option(
    "--most-rules", type=click.IntRange(0, 20), default=5, show_default=True, help="To add."
)
@options.seed
@options.known_environment
@options.as_json
@options.log_columns
@setting_flags.settings("steps", "teacher_steps", "gamma", "pessimism")
def command(
    rules_path: Path,
    log_paths: tuple[Path, ...],
    path: Path | None,
    overwrite: bool,
    most_rules: int,
    seed: int,
    env: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Propose better values for `param`s and a few new rules, with the evidence for each.

    It prints a diff. It never moves a limit, and writes a file only with -o.
    """
    settings, rules = setting_flags.take_settings(rest), load(rules_path, env=env)
    output.print_diagnostics(rules.diagnostics)
    if path:
        check_new_file(path, overwrite)
    logs = read_logs(log_paths, rules, **rest)
    output.print_warnings([warning for log in logs for warning in log.warnings])
    with output.progress_bar() as progress:
        from exid_trainer.pipeline.refine import refine

        found = refine(rules, logs, most_rules=most_rules, seed=seed, progress=progress, **settings)
    if path:
        replace_file(path, found.text.encode())
    if as_json:
        output.print_json(asdict(found))
        return
    lines = ["No change does clearly better than the rules as they are."]
    if found.changes:
        lines = [
            *found.diff.split("\n"),
            "",
            f"{found.measure}: {found.before:.4g} before, {found.after:.4g} after",
        ]
    for change in found.changes:
        rows = counted(change["rows"], "logged row")
        before, after = percent(change["log_agreed_before"]), percent(change["log_agrees"])
        lines += ["", change["change"], f"    without it: {change['without_it']:.4g}"]
        lines += [f"    changes the advice in {rows}; the log agreed in {before}, and now {after}"]
    lines += ["", *(f"note: {note}" for note in found.notes)]
    lines += [f"Wrote {path}" if path else "`-o FILE` writes the refined rules."]
    click.echo("\n".join(map(printable, lines)))
