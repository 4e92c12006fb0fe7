"""`exid-rules train`"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import findings, options, output, setting_flags
from exid_rules.core.errors import counted, percent
from exid_rules.logs.reader import read_logs
from exid_rules.runtime.destination import READABLE, REPORT, check_destination, reserved
from exid_rules.runtime.folder import Run, load_policy, load_run
from exid_trainer.config.methods import DEFAULT_METHOD, METHODS
from exid_trainer.config.settings import PRESETS

_METHOD_LIST = "\b\nMethods:\n" + "\n".join(f"  {n:9}{m.description}" for n, m in METHODS.items())
_EVERYDAY = (
    *("folder", "overwrite", "resume", "method", "earlier_path", "seed", "as_json"),
    *("action", "reward", "episode", "gamma", "holdout"),
)


@click.command("train", cls=setting_flags.BriefHelp, everyday=_EVERYDAY, epilog=_METHOD_LIST)
@click.argument("rules_path", metavar="RULES", type=options.PATH)
@click.argument("log_paths", metavar="LOG...", type=options.PATH, nargs=-1, required=True)
@options.output_folder(required=True, help="The run folder.")
@options.overwrite
@click.option("--resume", is_flag=True, help="Go on with a run that was interrupted.")
@click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    metavar="METHOD",
    help=f"See below.  [default: {DEFAULT_METHOD}; with --preset paper, exid]",
)
@click.option(
    "--from", "earlier_path", metavar="RUN", type=options.PATH, help="An earlier policy to improve."
)
@click.option(
    "--preset",
    type=click.Choice(PRESETS),
    default="default",
    help="`paper` gives the published settings.",
)
@options.seed
@options.known_environment
@options.as_json
@options.log_columns
@setting_flags.settings()
def command(
    rules_path: Path,
    log_paths: tuple[Path, ...],
    folder: Path,
    overwrite: bool,
    resume: bool,
    method: str | None,
    earlier_path: Path | None,
    preset: str,
    seed: int,
    env: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Learn a policy from rules and a log, offline.

    RULES is a rule file or a compiled folder. Each LOG is a table (CSV, Excel, Parquet or JSON
    Lines), an .npz or HDF5 file, or a Minari dataset.
    """
    settings = setting_flags.take_settings(rest)
    source = load_policy(rules_path, env=env)
    output.print_diagnostics(source.rules.diagnostics)
    check_destination(folder, overwrite=True)
    with reserved(folder):
        check_destination(folder, overwrite or resume)
    earlier = load_run(earlier_path) if earlier_path else None
    logs = read_logs(log_paths, source.rules, **options.remembered(earlier, rest))
    is_teacher = isinstance(source, Run) and source.record.get("method") == "teacher"
    from exid_trainer.pipeline.resume import train_into
    from exid_trainer.pipeline.train import Training

    teacher = source if is_teacher else None
    training = Training.of(source.rules, logs, method, seed, preset, teacher, earlier, settings)
    try:
        with output.progress_bar() as progress:
            run = train_into(folder, training, progress, overwrite=overwrite, resume=resume)
    except KeyboardInterrupt:
        click.echo("\nThe same command with `--resume` goes on from here.", err=True)
        raise
    output.print_warnings(run.summary["warnings"])
    if as_json:
        output.print_json(run.summary)
        return
    if estimate := run.summary["estimate"]:
        click.echo(click.wrap_text(estimate["sentence"], 100) + "\n")
    lines = [*_summary_lines(run.summary), ("Saved", f"in {folder}, with {REPORT}")]
    output.print_table(lines, "<<")


def _summary_lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    is_single = summary["episodes"] == summary["transitions"] == summary["terminated"]
    rows, kind = counted(summary["rows"], "row"), "case" if is_single else "transition"
    within = (
        ", with one decision each"
        if is_single
        else f" in {counted(summary['episodes'], 'episode')}"
    )
    yield "Read", f"{rows}: {counted(summary['transitions'], kind)}{within}"
    for reason, count in summary["left_out"].items():
        yield "", f"{counted(count, 'row')} left out: {reason}"
    if summary["trusts_row_order"] and summary["episodes"] < summary["transitions"]:
        yield "", "rows were taken to run from oldest to newest; if not, give `--step`"
    by_rules = summary["ended_by_rules"]
    ended = f"{counted(summary['terminated'], 'terminal transition')}"
    if not is_single:
        yield "", ended + (f", {by_rules:,} of them by `ends if` alone" if by_rules else "")
    if broke := summary["broke_limits"]:
        yield "", f"{counted(broke, kind)} broke a limit: learned from, never imitated"
    covered = percent(summary["covered"] / summary["transitions"])
    yield "Rules", f"cover {covered} of the {kind}s"
    if summary["log_follows_rules"] is not None:
        yield "", f"the log follows them in {percent(summary['log_follows_rules'])} of those"
        follows = percent(summary["policy_follows_rules"])
        yield "", f"the policy follows them in {follows} of those"
    if summary.get("teacher_agreement") is not None:
        agreement = percent(summary["teacher_agreement"])
        yield "Teacher", f"agrees with the rules on {agreement} of fresh covered states"
    if summary.get("teacher_updates") is not None:
        checks = counted(summary["teacher_checks"], "check")
        heading = "Teacher" if summary.get("teacher_agreement") is None else ""
        yield heading, f"was updated {counted(summary['teacher_updates'], 'time')} in {checks}"
    # A contest's steps are those of one of its candidates, which may not be the one kept.
    has_steps = summary["steps"] and not summary.get("choice")
    trained = f", {counted(summary['steps'], 'step')}" if has_steps else ""
    if summary["steps"] and not is_single:
        horizon = counted(summary["horizon"], "step")
        trained += f", discount {summary['gamma']:g}: it looks about {horizon} ahead"
    yield "Policy", summary["method"] + ("+D" if summary["fallback"] else "") + trained
    if choice := summary.get("choice"):
        tuned = ", ".join(f"{name} = {value:g}" for name, value in choice["tuned"].items())
        yield "Kept", choice["kept"] + (f": {tuned}" if tuned else "")
        yield "", choice["why"]
        if values := [f"{n} {v:.4g}" for n, v in choice["in_model"].items() if v is not None]:
            per = "case" if is_single else "episode"
            yield "", f"reward per {per} in the model: {'; '.join(values)}"
    yield from findings.effect_lines(summary)
    if estimate := summary["estimate"]:
        yield from findings.verdict_lines(estimate)
        yield from (("", note) for note in estimate["warnings"])
    if readable := summary.get("readable"):
        count = f"{READABLE} has {counted(readable['rules'], 'rule')}"
        yield "In rules", f"{count}, and is {'' if readable['is_policy'] else 'not '}the policy"
        if "sentence" in readable and not readable["is_policy"]:
            yield "", f"for that file: {readable['sentence']}"
