"""What the Questions screen asks in plain words, and the lines that its answers write."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from exid_rules.authoring.init.starter import identifier
from exid_rules.authoring.rewrite.goal import weights_in, with_weights
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError, listing
from exid_rules.exports.sentences import Sentences
from exid_rules.logs.log import LogOptions
from exid_rules.runtime.ruleset import parse
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature, fold
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import RulesError
from exid_rules.syntax.text import Span
from exid_trainer.workbench.column_roles import TAKEN, what_is_missing, with_named_goal
from exid_trainer.workbench.log_files import surveyed
from exid_trainer.workbench.reading import spelling_in, with_choice
from exid_trainer.workbench.rule_file import RuleFile, compiled
from exid_trainer.workbench.workspace import Workspace

PERIODS = {"d": "days", "weeks": "weeks", "cases": "cases"}
_BAND = re.compile(r"\((\S+) <= next\((\w+)\) <= (\S+)\)")


Change = Callable[[Lines], Lines]


class Written(NamedTuple):
    """An answer that the file holds."""

    words: str
    line: str
    undo: Change

    @classmethod
    def of(cls, words: str, line: str) -> "Written":
        return cls(words, line, lambda lines: _without_line(lines, line))


class Subjects:
    """What a question can be about, each as an expression with its words."""

    def __init__(self, program: Program, columns: Iterable[str] = ()) -> None:
        """`columns` are the log's, as it spells them."""
        self.program, self.schema, spelled = program, program.schema, {fold(c): c for c in columns}
        read = *self.schema.recorded, *self.schema.outcomes, *program.space.variables
        headings = {f.name: spelled[fold(f.column)] for f in read if fold(f.column) in spelled}
        self.words = Sentences(program, headings)
        self.lines = Lines(program.source.text, program.syntax)

    def _values(self, features: Sequence[Feature]) -> dict[str, str]:
        found: dict[str, str] = {}
        for each in features:
            heading = self.words.heading(each.name)
            found |= {
                f"({each.name} == {c.name})": f"{heading} is {c.text}" for c in each.categories
            }
            found |= {} if each.categories else {each.name: heading}
        return found

    @property
    def features(self) -> list[Feature]:
        return [each for each in self.schema.features if not each.absence_of]

    @property
    def states(self) -> dict[str, str]:
        return {each.name: self.words.heading(each.name) for each in self.features}

    @property
    def amounts(self) -> dict[str, str]:
        """The states that are numbers."""
        return self._values([each for each in self.features if each.kind in {"real", "integer"}])

    @property
    def results(self) -> dict[str, str]:
        unrecorded = {
            n.name.text for n in self.program.syntax.of_kind(s.Outcome) if n.is_unrecorded
        }
        return self._values([each for each in self.schema.outcomes if each.name not in unrecorded])

    @property
    def measured(self) -> dict[str, str]:
        """The results that are numbers, and have a column."""
        plain = {
            f.name
            for f in self.schema.outcomes
            if f.kind in {"real", "integer"} and not f.has_formula
        }
        return {name: words for name, words in self.results.items() if name in plain}

    @property
    def causes(self) -> dict[str, str]:
        """What the people deciding may have gone by."""
        word, column = (
            ("group", self.schema.group) if self.schema.group else ("episode", self.schema.episode)
        )
        return self.states | ({word: f"Which {column} it was"} if column else {})

    @property
    def forbiddable(self) -> dict[str, str]:
        """One that ends in a sign still needs its number."""
        if not self.schema.components:
            return dict(self.words.action_names)
        sides = {">": "over", "<": "under"}
        return {
            f"{n} {sign}": f"{words} {side}"
            for n, words in self.decisions.items()
            for sign, side in sides.items()
        }

    @property
    def decisions(self) -> dict[str, str]:
        names = self.words.action_names
        if self.schema.components:
            return dict(names)
        return {f"(action == {name})": f"Deciding “{text}”" for name, text in names.items()}

    @property
    def countable(self) -> dict[str, str]:
        return self.results | self.decisions | self.amounts

    @property
    def conditions(self) -> dict[str, str]:
        """One that ends in a sign still needs its number."""
        found: dict[str, str] = {}
        for each in self.features:
            name, heading = each.name, self.words.heading(each.name)
            if each.kind == "flag":
                found |= {name: f"{heading} is yes", f"not {name}": f"{heading} is no"}
            elif each.categories:
                found |= {term[1:-1]: words for term, words in self._values([each]).items()}
            else:
                found |= {f"{name} >": f"{heading} is over", f"{name} <": f"{heading} is under"}
        return found

    @property
    def ceilings(self) -> dict[str, str]:
        """What a result may have been unable to pass."""
        decided = self.decisions if self.schema.components else {}
        sums = {
            f"{state} + {part}": f"{first} plus {second}"
            for state, first in self.amounts.items()
            for part, second in decided.items()
        }
        return self.amounts | decided | sums

    def term_in_words(self, term: str) -> str:
        if band := _BAND.fullmatch(term):
            return f"The next {self.words.heading(band[2])} is from {band[1]} to {band[3]}"
        return self.countable.get(term, term)

    def effect_in_words(self, line: str) -> str:
        """The kinds of line that `init` suggests. Any other stays as it is."""
        if not (found := re.fullmatch(r"next\((\w+)\) (=|~|depends on) (.*)", line)):
            return line
        names, heading = self.countable | self.states, self.words.heading(found[1])
        said = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), found[3])
        if found[2] == "depends on":
            return f"the next {heading} " + (
                "is pure chance" if said == "nothing" else f"depends only on {said}"
            )
        if found[3] == found[1]:
            return f"{heading} stays as it is"
        return f"the next {heading} is {'about ' if found[2] == '~' else ''}{said}"


def subjects_of(workspace: Workspace, file: RuleFile) -> Subjects:
    """A goal that is a bare column is shown as the line that the first answer would make of it."""
    if missing := what_is_missing(lines := file.lines()):
        raise ExidError(f"{missing} That is on the Data screen")
    columns = _columns(workspace, lines)
    return Subjects(compiled(with_named_goal(lines, columns).text, file.name).program, columns)


def _columns(workspace: Workspace, lines: Lines) -> list[str]:
    with suppress(ExidError):
        path = workspace.path(workspace.chosen_log())
        return (
            [*survey.places] if (survey := surveyed(path, LogOptions(**spelling_in(lines)))) else []
        )
    return []


def answer(file: RuleFile, change: Change) -> None:
    """An answer that would give the file a mistake is refused."""

    def checked(lines: Lines) -> Lines:
        changed = change(with_named_goal(lines, _columns(file.workspace, lines)))
        try:
            parse(changed.text, name=file.name)
        except RulesError as error:
            first = next(each for each in error.diagnostics if each.severity == "error")
            raise ExidError(f"that was not added: {first.message}. {first.help}") from None
        return changed

    file.edit(checked, "a question was answered")


def lines_to_show(answers: Sequence[Written]) -> list[str | None]:
    """The goal's terms share one line, which stands only under the last of them."""
    lines = [each.line for each in answers]
    return [None if line in lines[at + 1 :] else line for at, line in enumerate(lines)]


def with_term(lines: Lines, term: str, sign: str, worth: float | None) -> Lines:
    if not worth or worth < 0:
        raise ExidError("give its worth, as a number above 0")
    return with_weights(lines, weights_in(lines) | {term: worth if sign == "+" else -worth})


def goal_in(subjects: Subjects) -> list[Written]:
    def written(term: str, weight: float) -> Written:
        each = "each time" if term.startswith("(") else "for each unit"
        worth = f"{'a gain' if weight > 0 else 'a cost'} of {shortest(abs(weight))} {each}"
        return Written(
            f"{subjects.term_in_words(term)}: {worth}",
            subjects.lines.said(subjects.lines.of(s.Reward)[0]),
            lambda lines: with_weights(lines, weights_in(lines) | {term: 0}),
        )

    return [written(*each) for each in weights_in(subjects.lines).items()]


def band_term(state: str, low: float | None, high: float | None) -> str:
    if low is None or high is None or low >= high:
        raise ExidError("give both ends of the range, the lower one first")
    return f"({shortest(low)} <= next({state}) <= {shortest(high)})"


def _practice(lines: Lines) -> list[s.Dependence]:
    return [each for each in lines.of(s.Dependence) if lines.said(each.target) == "action"]


def looked_at(lines: Lines) -> list[str] | None:
    """None if the file does not say. `nothing` stands for drawing lots."""
    return next(([*map(lines.said, each.causes)] for each in _practice(lines)), None)


def with_looked_at(lines: Lines, causes: Sequence[str]) -> Lines:
    return lines.put(f"action depends on {', '.join(causes)}", _practice(lines))


def practice_in(subjects: Subjects) -> list[Written]:
    lines = subjects.lines
    causes = [subjects.causes.get(name, name) for name in looked_at(lines) or ()]
    words = "they drew lots" if causes == ["nothing"] else f"they looked only at {listing(causes)}"
    return [Written.of(words, lines.said(each)) for each in _practice(lines)]


def _new_name(lines: Lines, wish: str) -> str:
    return identifier(wish, {*TAKEN, *map(fold, lines.names)}, "value")


def _number(value: float | None, what: str) -> str:
    if value is None:
        raise ExidError(f"give {what}")
    return shortest(value)


def with_cap(lines: Lines, result: str, ceiling: str) -> Lines:
    wanted = _new_name(lines, f"{result}_uncapped")
    is_whole = any(o.name.text == result and o.kind for o in lines.of(s.Outcome))
    lines = lines.put(f"outcome {wanted}{': integer' if is_whole else ''} unrecorded")
    return lines.put(f"{result} = min({wanted}, {ceiling})")


def _is_cap(node: s.Node, lines: Lines) -> bool:
    unrecorded = {each.name.text for each in lines.of(s.Outcome) if each.is_unrecorded}
    is_shown = isinstance(node, s.Equation) and isinstance(node.value, s.Call)
    return is_shown and any(name.text in unrecorded for name in s.names_in(node))


def caps_in(subjects: Subjects) -> list[Written]:
    lines, found = subjects.lines, []
    for each in (each for each in lines.of(s.Equation) if _is_cap(each, lines)):
        ceilings = (subjects.ceilings.get(lines.said(part)) for part in s.walk(each.value))
        result, ceiling = (
            subjects.words.heading(lines.said(each.target)),
            next(filter(None, ceilings), "a limit"),
        )
        found.append(Written.of(f"{result} could not pass {ceiling}", lines.said(each)))
    return found


def with_effect(lines: Lines, line: str) -> Lines:
    """In place of what else was said of the same thing."""
    target = re.split(r" (?:=|~|depends on) ", line)[0]
    said: list[s.Equation | s.Dependence] = [*lines.of(s.Equation), *lines.of(s.Dependence)]
    return lines.put(line, [each for each in said if lines.said(each.target) == target])


def effects_in(subjects: Subjects) -> list[Written]:
    lines = subjects.lines
    said = (
        n for n in lines.file.statements if isinstance(n, s.Equation | s.Dependence | s.Direction)
    )
    effects = (lines.said(n) for n in said if not (n in _practice(lines) or _is_cap(n, lines)))
    return [Written.of(subjects.effect_in_words(line), line) for line in effects]


def with_limit(
    lines: Lines, forbidden: str, value: float | None, less: str, when: str, at: float | None
) -> Lines:
    """`forbidden` is a named action, or a component with a sign. `less` and `when` may be empty."""
    if forbidden.endswith(("<", ">")):
        forbidden += f" {_number(value, 'the amount')}" + (f" - {less}" if less else "")
    if when.endswith(("<", ">")):
        when += f" {_number(at, 'the number at which it applies')}"
    return _required(lines, less).put(f"never {forbidden}" + (f" if {when}" if when else ""))


def _required(lines: Lines, name: str) -> Lines:
    """A bound may not read a state that can be missing, so rows that lack it are left out."""
    for state in (each for each in lines.of(s.State) if each.name.text == name):
        if state.trait("optional"):
            traits = (each for each in state.traits if each.word in {"optional", "carry"})
            edits = ((Span(each.span.start - 1, each.span.end), "") for each in traits)
            return with_choice(lines.edited(*edits), "drop_missing", True)
    return lines


def with_average(lines: Lines, term: str, sign: str, value: float | None) -> Lines:
    known = (each.name.text for each in lines.of(s.Measure) if lines.said(each.value) == term)
    if (name := next(known, None)) is None:
        lines = lines.put(f"measure {(name := _new_name(lines, f'average_{term}'))} = {term}")
    return lines.put(f"keep {name} {sign} {_number(value, 'the figure that was promised')}")


def budget_line(term: str, most: float | None, count: float | None, unit: str) -> str:
    period = _number(count, "the length of the period")
    return f"budget {term} <= {_number(most, 'the size of the budget')} per {period} {unit}"


def promises_in(subjects: Subjects) -> list[Written]:
    lines, limits = subjects.lines, iter(subjects.words.limits)
    measures = {
        each.name.text: lines.said(each.value) for each in lines.of(s.Measure) if not each.per
    }

    def in_words(node: s.Node) -> str:
        if isinstance(node, s.Promise):
            name, side = lines.said(node.subject), "most" if "<" in node.operator else "least"
            subject = (
                f"On average, {subjects.term_in_words(measures[name])}"
                if name in measures
                else name
            )
            return f"{subject} stays at {side} {lines.said(node.bound)}"
        if isinstance(node, s.Budget):
            count, unit = ["1", *map(lines.said, node.per.parts)][-2:]
            period = f"{count} {PERIODS.get(unit, unit)}".removesuffix("s" if count == "1" else "")
            spent = subjects.term_in_words(lines.said(node.cost))
            return f"{spent}: at most {lines.said(node.most)} in every {period}"
        when, then = next(limits)
        return then + (f" if {' and '.join(when)}" if when else "")

    kinds = s.Ban | s.Bound | s.Promise | s.Budget
    return [
        Written.of(in_words(n), lines.said(n))
        for n in lines.file.statements
        if isinstance(n, kinds)
    ]


def _without_line(lines: Lines, line: str) -> Lines:
    """A measure or an unrecorded outcome that only this line read goes with it."""
    gone = [each for each in lines.file.statements if lines.said(each) == line]
    names, lines = {name.text for name in s.names_in(*gone)}, lines.without(*gone)
    helpers: list[s.Measure | s.Outcome] = [
        *lines.of(s.Measure),
        *(o for o in lines.of(s.Outcome) if o.is_unrecorded),
    ]
    ours = (n for n in helpers if re.match(r"average_|.*_uncapped", n.name.text))
    return lines.without(
        *(n for n in ours if n.name.text in names and lines.mentioning(n.name.text) == [n])
    )
