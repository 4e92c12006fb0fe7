"""What the editor shows on a rule file's text: marks, notes beside lines, and completions."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeVar

from exid_rules.authoring.lint.check import check
from exid_rules.authoring.lsp.symbols import Symbols, takes_keywords
from exid_rules.core.errors import ExidError, counted, percent
from exid_rules.logs.log import Decisions, Log
from exid_rules.logs.reader import read_decisions, read_log
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.program import Program
from exid_rules.syntax import nodes
from exid_rules.syntax.allowances import unsilenced
from exid_rules.syntax.diagnostics import Diagnostic, RulesError
from exid_rules.syntax.text import Source, Span
from exid_rules.syntax.tokens import CONTEXTUAL, RESERVED
from exid_trainer.evaluation.wording import number
from exid_trainer.report.briefing import EFFECT_WORDS, fitted_value
from exid_trainer.report.tallies import limit_tallies, rule_tallies
from exid_trainer.workbench.provenance import world_of
from exid_trainer.workbench.reading import options_for
from exid_trainer.workbench.rule_file import compiled
from exid_trainer.workbench.workspace import Workspace, stamp

KeptT = TypeVar("KeptT")

_KEYWORDS = sorted(kind.strip("_").lower() for kind in CONTEXTUAL | RESERVED)
_SECONDS_PER_QUESTION = 0.5
_kept: dict[str, tuple[object, Any]] = {}


class NoGoal(ExidError):
    """Neither a line nor a column says what a decision earned."""


@dataclass(frozen=True)
class Note:
    """Stands beside the line on which `span` starts."""

    span: Span
    text: str
    tone: Literal["plain", "good", "warning", "error"] = "plain"
    detail: str = ""


def compile_text(text: str, name: str) -> tuple[RuleSet | None, tuple[Diagnostic, ...]]:
    try:
        rules = compiled(text, name)
    except RulesError as error:
        return None, unsilenced(Source(text, name), error.diagnostics)
    return rules, rules.diagnostics


def lints(rules: RuleSet) -> tuple[Diagnostic, ...]:
    """A result is named for its role on the Data screen, whether or not any line reads it."""
    results = {each.name.span for each in rules.program.syntax.of_kind(nodes.Outcome)}
    found = check(rules.program.source, seconds=_SECONDS_PER_QUESTION)
    return tuple(x for x in found if not (x.code == "unused-name" and x.span in results))


def completions(text: str, offset: int) -> list[dict[str, str]]:
    source = Source(text)
    symbols = Symbols(source, None).fitting(min(max(offset, 0), len(source.text)))
    found = [{"label": s.name, "detail": s.kind, "info": s.description} for s in symbols]
    return found + [{"label": word} for word in _KEYWORDS if takes_keywords(symbols)]


def remembered(
    purpose: str,
    workspace: Workspace,
    name: str,
    program: Program,
    work: Callable[[], KeptT],
    *also: object,
) -> KeptT:
    """The last result for this purpose on this log, if only advice has changed since."""
    key = (path := workspace.path(name)), stamp(path), world_of(program), also
    if (kept := _kept.get(purpose)) is None or kept[0] != key:
        kept = _kept[purpose] = key, work()
    return kept[1]


def decisions_in(workspace: Workspace, name: str, program: Program) -> Decisions:
    def read() -> Decisions:
        options = options_for(workspace, program.source.text)
        return read_decisions(workspace.path(name), program, options)

    return remembered("decisions", workspace, name, program, read)


def decisions_if_any(workspace: Workspace, program: Program) -> Decisions | None:
    """For what can do without a log. Why it cannot be read is said elsewhere."""
    with suppress(ExidError):
        return decisions_in(workspace, name, program) if (name := workspace.log) else None
    return None


def transitions_in(workspace: Workspace, name: str, rules: RuleSet) -> Log:
    def read() -> Log:
        options = options_for(workspace, rules.program.source.text)
        try:
            return read_log(workspace.path(name), rules, **asdict(options))
        except ExidError as error:
            if rules.program.reward or "no column `reward`" not in str(error):
                raise
            raise NoGoal("there is no goal yet. Say what it is on the Questions screen") from None

    return remembered("transitions", workspace, name, rules.program, read)


def coverage_notes(rules: RuleSet, log: Decisions | None) -> tuple[str, list[Note]]:
    """A sentence on the whole file, and a note on each rule and limit."""
    if log is None:
        return "Add a log to see how many of its rows each rule decides.", []
    decision, count = rules.evaluator.trace(log.states).decision, len(log.states)
    rows, agreed = (each[1:] for each in rule_tallies(rules, decision, log.actions))
    notes = [
        Note(rule.span, _rule_note(n, same), "plain" if n else "warning")
        for rule, n, same in zip(rules.program.rules, rows, agreed, strict=True)
    ]
    limits = limit_tallies(rules, log.states, decision, log.actions)
    for limit, tally in limits.items():
        broken = f"broken in {tally['broken']:,}" if tally["broken"] else "never broken"
        text = f"applies to {counted(tally['applies'], 'row')} · {broken}"
        notes.append(Note(limit.span, text, "warning" if tally["broken"] else "plain"))
    if not rules.program.rules:
        return "There is no advice yet, and none is needed. Any goes at the end of the file.", notes
    summary = f"Your rules decide {sum(rows):,} of {counted(count, 'logged row')}"
    if sum(rows):
        summary += f", and the log agrees with them in {percent(sum(agreed) / sum(rows))} of those"
    return f"{summary}.", notes


def _rule_note(rows: int, agreed: int) -> str:
    return (
        f"{counted(rows, 'row')} · log agrees {percent(agreed / rows)}"
        if rows
        else "no logged rows"
    )


def carried(notes: Iterable[Note], old: Source, new: Source) -> list[Note]:
    """Those on lines that an edit left alone, in their new places. Fresh ones will soon follow."""
    starts, at = {}, 0
    for line in new.text.split("\n"):
        starts[line], at = at, at + len(line) + 1
    lines = ((note, old[old.line_span(old.line(note.span.start))]) for note in notes)
    return [
        replace(n, span=Span(starts[line], starts[line])) for n, line in lines if line in starts
    ]


def _effect_spans(program: Program) -> list[Span]:
    return sorted(line.span for line in program.effects)


def effects_awaited(program: Program) -> list[Note]:
    return [Note(span, "checking against the log…") for span in _effect_spans(program)]


def goal_notes(program: Program, log: Log) -> list[Note]:
    average = number(float(log.rewards.mean(dtype=float)))
    said = f"the goal: today a decision earns {average} on average"
    return [Note(program.reward.span, said)] if program.reward else []


def effect_notes(workspace: Workspace, name: str, rules: RuleSet) -> list[Note]:
    """Whether the log bears each effect out, and what it makes of each fitted `param`."""
    if not (spans := _effect_spans(program := rules.program)):
        return []
    from exid_trainer.model.effect_checks import examine_effects

    def judge() -> dict[str, Any]:
        return examine_effects(rules, transitions_in(workspace, name, rules))

    found = remembered("effects", workspace, name, program, judge)
    # Lines may have moved since, but they keep their order.
    notes = [_effect_note(span, each) for span, each in _matched(program, spans, found["effects"])]
    return notes + [
        Note(param.span, f"the log says {fitted_value(found['params'][param.name])}")
        for param in program.params
        if param.name in found["params"]
    ]


def _matched(
    program: Program, spans: list[Span], checks: list[dict[str, Any]]
) -> Iterable[tuple[Span, dict[str, Any]]]:
    left = sorted(checks, key=lambda each: each["line"])
    for span in spans:
        if left and left[0]["text"] == program.source.excerpt(span):
            yield span, left.pop(0)


def _effect_note(span: Span, found: dict[str, Any]) -> Note:
    tones: dict[str, Any] = {"holds": "good", "contradicted": "error", "untested": "plain"}
    examples = f" (see rows {', '.join(map(str, found['rows']))})" if found["rows"] else ""
    detail = found["detail"] + (examples if found["status"] == "contradicted" else "")
    return Note(span, EFFECT_WORDS[found["status"]], tones[found["status"]], detail)
