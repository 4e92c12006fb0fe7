"""A policy that is rules as one `CASE` expression, which is NULL where `act` gives no action."""

from collections.abc import Callable
from typing import Any

from exid_rules.backends.sql_terms import (
    Sql,
    SqlTerms,
    case,
    extreme,
    identifier,
    joined,
    literal,
    nearest_whole,
    sql,
    stairs_of,
)
from exid_rules.backends.sql_ties import untied
from exid_rules.core.decimals import widened
from exid_rules.core.errors import ExidError, listing, printable
from exid_rules.runtime.budgets import refuse_budgets
from exid_rules.runtime.destination import READABLE
from exid_rules.runtime.folder import Run
from exid_rules.runtime.policy import Policy
from exid_rules.semantics import terms as t
from exid_rules.semantics.listed import STEP_ROUNDING, Stairs
from exid_rules.semantics.program import Advice, Program, leaves_in
from exid_rules.semantics.ties import Region

# The share of a bound that working it out in doubles may have added.
_NOISE = 1e-14


def sql_case(policy: Policy) -> str:
    """For several components of an action, one named expression each, with commas between."""
    if not isinstance(policy, Policy):
        raise TypeError("`policy` is what `exid_rules.load_policy` returns")
    refuse_budgets(policy.rules.program, "an SQL expression")
    if not policy.is_rules:
        has_file = isinstance(policy, Run) and policy.readable
        raise ExidError(
            "this policy is not a list of rules, so it cannot be written in SQL. Export "
            + (
                f"the run's {READABLE}, which has a verdict of its own"
                if has_file
                else "a rule file"
            )
            + ", or a look-up table with `--table`"
        )
    program = policy.acting.rules.program
    if program.schema.picture:
        raise ExidError("rules that read a picture cannot be written in SQL")
    terms = SqlTerms(program)
    limits = _Amounts(program, terms) if program.space.is_numeric else _Names(program, terms)
    leaves, variables = [*leaves_in(program.tree)], program.space.variables

    def first_match(answer: Callable[[Advice, int], Sql], at: int) -> list[tuple[Any, Any]]:
        return [pair for path, rule in leaves for pair in terms.when(path, answer(rule.advice, at))]

    columns = [
        (first_match(limits.answer, at), limits.answer(Advice(), at))
        for at in range(len(variables))
    ]
    if isinstance(limits, _Amounts) and program.ties:
        asked = [case(first_match(limits.asked, at), "NULL") for at in range(len(variables))]
        columns = limits.untied([case(*column) for column in columns], asked)
    stops = [f"({terms.truth(node)}) IS NULL" for node in limits.conditions if not t.is_total(node)]
    stops += limits.stuck()
    refusals = [*filter(None, map(terms.is_refused, [*terms.read.values()]))]
    texts = []
    for (whens, otherwise), variable in zip(columns, variables, strict=True):
        pairs = [*((each, "NULL") for each in (*refusals, *stops)), *whens] or [("FALSE", "NULL")]
        lines = "".join(f"\n  WHEN {condition} THEN {value}" for condition, value in pairs)
        alias = f" AS {identifier(variable.column)}" if columns[1:] else ""
        texts.append(str(Sql(f"CASE{lines}\n  ELSE {otherwise}\nEND{alias}")))
    notes = ["NULL leaves the case to the usual practice, or marks a row that cannot be decided."]
    if computed := [name for name, feature in terms.read.items() if feature.has_formula]:
        notes.append(f"The table must also supply, by name, the computed {listing(computed)}.")
    return "".join(f"-- {printable(note)}\n" for note in notes) + ",\n".join(texts) + "\n"


class _Names:
    def __init__(self, program: Program, terms: SqlTerms) -> None:
        self.names = [literal(name) for name in program.space.names]
        self.conditions = [ban.condition for ban in program.bans]
        self.bans = [
            [terms.truth(ban.condition) for ban in program.bans if at in ban.actions]
            for at in range(len(self.names))
        ]

    def _all_barred(self, but: int | None = None) -> list[Sql]:
        others = [bans for at, bans in enumerate(self.bans) if at != but]
        return [joined("AND", (joined("OR", bans) for bans in others))] if all(others) else []

    def stuck(self) -> list[Any]:
        return self._all_barred()

    def answer(self, advice: Advice, _: int) -> Sql:
        """The first that is allowed. With none, the only action that the limits leave, if any."""
        pairs: list[tuple[Any, str]] = []
        for at in advice.actions:
            if not self.bans[at]:
                return case(pairs, self.names[at])
            pairs.append((f"NOT ({joined('OR', self.bans[at])})", self.names[at]))
        for at, name in enumerate(self.names):
            pairs += [(condition, name) for condition in self._all_barred(at)]
        return case(pairs)


class _Amounts:
    def __init__(self, program: Program, terms: SqlTerms) -> None:
        self.program, self.terms, self.parts = program, terms, program.schema.components
        self.conditions = [limit.condition for limit in program.limits]
        self.lows, self.highs = (
            [self._edges(at, is_upper) for at in range(len(self.parts))]
            for is_upper in (False, True)
        )

    def _edges(self, at: int, is_upper: bool) -> list[Sql]:
        """The range's end, then each bound, which is that end again where it does not apply."""
        space: Any = self.program.space
        part, end = self.parts[at], sql(widened(space.high if is_upper else space.low)[at])
        edges, way = [end], 1 if is_upper else -1
        for bound in self.program.bounds:
            if (bound.component, bound.is_upper) == (at, is_upper):
                value = self.terms.number(bound.value)
                if part.values:
                    value = stairs_of(value, Stairs.onto(part.values, -way))
                elif step := part.stride:
                    steps, slack = value * (way / step), STEP_ROUNDING if part.step else _NOISE
                    value = Sql(f"FLOOR({steps + abs(steps) * slack})") * (way * step)
                edges.append(case([(self.terms.truth(bound.condition), value)], end))
        return edges

    def stuck(self) -> list[Any]:
        """A bound with no value fails every comparison, and so counts too."""
        partial = (tie for tie in self.program.ties if not t.is_total(tie.value))
        return [
            f"({self.terms.truth(tie.condition)} AND {self.terms.number(tie.value)} IS NULL)"
            for tie in partial
        ] + [
            f"NOT COALESCE({joined('AND', (low <= high for low in lows for high in highs))}, FALSE)"
            for lows, highs in zip(self.lows, self.highs, strict=True)
            if lows[1:] or highs[1:]
        ]

    def answer(self, advice: Advice, at: int) -> Sql:
        settings = dict(advice.settings)
        low, high = extreme(">=", *self.lows[at]), extreme("<=", *self.highs[at])
        if advice.is_usual:
            ends = zip(self.lows, self.highs, strict=True)
            if not self.program.bounds and any(lows != highs for lows, highs in ends):
                return Sql("NULL")
            are_fixed = (
                extreme("<=", *highs) <= extreme(">=", *lows)
                for lows, highs in zip(self.lows, self.highs, strict=True)
            )
            return case([(joined("AND", are_fixed), low)])
        value = self._middle(at, low, high)
        if at in settings:
            asked = self.asked(advice, at)
            value = Sql(f"COALESCE({asked}, {value})") if at in advice.only_if else asked
        faults = [f"{self.terms.number(n)} IS NULL" for n in settings.values() if not t.is_total(n)]
        pairs = [*((fault, "NULL") for fault in faults), (value < low, low), (high < value, high)]
        return case(pairs, value)

    def _middle(self, at: int, low: Sql, high: Sql) -> Sql:
        part = self.parts[at]
        value = (low + high + (step := part.stride)) * 0.5
        if part.values:
            return stairs_of(value, Stairs.onto(part.values))
        return Sql(f"FLOOR({value * (1 / step) + STEP_ROUNDING})") * step if step else value

    def asked(self, advice: Advice, at: int) -> Sql:
        """On its step, and before the limits. It is NULL where the advice does not set it."""
        if (node := dict(advice.settings).get(at)) is None:
            return Sql("NULL")
        part, value = self.parts[at], self.terms.number(node)
        if part.values:
            value = stairs_of(value, Stairs.onto(part.values))
        elif (step := part.stride) and not (node.is_whole and step == 1):
            steps = value / step if step != 1 else value
            value = nearest_whole(steps, abs(steps) * (STEP_ROUNDING / 2)) * step
        only_if = advice.only_if.get(at)
        return case([(self.terms.truth(only_if), value)]) if only_if else value

    def untied(self, values: list[Sql], asked: list[Sql]) -> list[tuple[list[Any], Sql]]:
        """Each component's cases and its `ELSE`. Where the ties leave nothing, none has a value."""
        ties = self.program.tying
        assert ties
        rooms = [[sql(most)] for most in ties.unbound]
        for tie in self.program.ties:
            own, value = rooms[ties.lines.index(tie.weights)], self.terms.number(tie.value)
            value = value + self.terms.slack(tie.value) if tie.value.is_rounded else value
            own.append(case([(self.terms.truth(tie.condition), value)], own[0]))
        region = Region(
            [extreme(">=", *self.lows[at]) for at in ties.tied],
            [extreme("<=", *self.highs[at]) for at in ties.tied],
            [extreme("<=", *each) for each in rooms],
        )
        tied = [values[at] for at in ties.tied], [asked[at] for at in ties.tied]
        moved = {at: untied(ties, *tied, region, place) for place, at in enumerate(ties.tied)}
        lacking = [(f"{moved[ties.tied[0]]} IS NULL", "NULL")]
        return [([], moved[at]) if at in moved else (lacking, v) for at, v in enumerate(values)]
