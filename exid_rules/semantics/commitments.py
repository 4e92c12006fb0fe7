"""Checks the lines that bind a policy across cases: promises about measures, and budgets."""

from collections.abc import Iterator

from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.durations import period_of
from exid_rules.semantics.expressions import Expressions
from exid_rules.semantics.scopes import EFFECT, FORMULA
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Related


class Commitments:
    def __init__(self, file: s.File, expressions: Expressions) -> None:
        self.file, self.expressions, self.report = file, expressions, expressions.report
        self.measures = tuple(map(self._measure, file.of_kind(s.Measure)))
        self.promises = tuple(self._promises())
        self.budgets = tuple(filter(None, map(self._budget, file.of_kind(s.Budget))))

    def _measure(self, node: s.Measure) -> p.Measure:
        if node.per and node.per.text != "episode":
            message = f"a measure is not counted per `{node.per.text}`"
            help = "Write `per episode` for a total, or nothing for a mean over steps."
            self.report.add("bad-declaration", node.per.span, message, help)
        with self.expressions.within(EFFECT):
            value = self.expressions.number(node.value) or t.NO_VALUE
        return p.Measure(node.name.text, value, node.span, bool(node.per))

    def _fixed(self, node: s.Expression) -> float | None:
        with self.expressions.within(FORMULA):
            value = self.expressions.number(node)
        if value and not isinstance(value, t.Constant):
            message = f"{self.expressions.quoted(node)} is not a fixed number"
            self.report.add("wrong-kind", node.span, message, "Write a number, or a `param`.")
        return float(value.exact) if isinstance(value, t.Constant) else None

    def _promises(self) -> Iterator[p.Promise]:
        made: dict[tuple[str, bool], p.Promise] = {}
        for line in filter(None, map(self._promise, self.file.of_kind(s.Promise))):
            name, way = line.measure.name, 1 if line.is_upper else -1
            if (other := made.setdefault((name, line.is_upper), line)) is not line:
                message, related = (
                    f"`{name}` already has such a promise",
                    Related(other.span, "here"),
                )
                self.report.add("bad-promise", line.span, message, "Keep one of them.", related)
            elif (
                end := made.get((name, not line.is_upper))
            ) and way * end.bound > way * line.bound:
                message, related = (
                    f"no `{name}` keeps both promises",
                    Related(end.span, "the other"),
                )
                self.report.add(
                    "bad-promise", line.span, message, "Check each one's sign.", related
                )
            else:
                yield line

    def _promise(self, node: s.Promise) -> p.Promise | None:
        if node.operator not in {"<=", ">="}:
            message = f"a promise uses `<=` or `>=`, not `{node.operator}`"
            self.report.add("bad-promise", node.span, message, "It reads `keep short <= 0.05`.")
        measure, bound = self._promised(node.subject), self._fixed(node.bound)
        if measure is None or bound is None:
            return None
        if t.is_count(measure.value) and not measure.per_episode and not 0 <= bound <= 1:
            message = f"`{measure.name}` is a share of the steps, from 0 to 1"
            help = "Write 5% as `0.05`, or for a count, end the `measure` line with `per episode`."
            self.report.add("bad-promise", node.bound.span, message, help)
        return p.Promise(measure, node.operator[0] == "<", bound, node.span)

    def _promised(self, node: s.Expression) -> p.Measure | None:
        named, known = {measure.name: measure for measure in self.measures}, self.expressions
        if isinstance(node, s.Name) and (node.text in named or node.text in known.unread):
            return named.get(node.text)
        if isinstance(node, s.Name) and named and known.is_undefined(node):
            known.unknown(node, "measure", named)
            return None
        help = f"Add `measure NAME = {self.report.source.excerpt(node.span, 60)}`, and keep that."
        self.report.add("bad-promise", node.span, f"{known.quoted(node)} is not a measure", help)
        return None

    def _budget(self, node: s.Budget) -> p.Budget | None:
        if node.operator != "<=":
            message = f"a budget uses `<=`, not `{node.operator}`"
            help = "It is the most that may be spent. For a least, write a `keep` line."
            self.report.add("bad-budget", node.span, message, help)
        cost, most = self._cost(node.cost), self._fixed(node.most)
        if most is not None and most < 0:
            self.report.add(
                "bad-budget", node.most.span, "a budget is at least 0", "Check its sign."
            )
        period = period_of(node.per, self.report)
        if period and period.is_calendar and not self.expressions.schema.time:
            help = 'Add a line such as `time from "Timestamp"`, or write `per 100 cases`.'
            self.report.add("missing-declaration", node.per.span, "this needs a time column", help)
        return (
            p.Budget(cost, most, period, node.span)
            if cost and period and most is not None
            else None
        )

    def _cost(self, node: s.Expression) -> t.Number | None:
        with self.expressions.within(FORMULA):
            cost = self.expressions.number(node)
        if cost is None:
            return None
        text = self.expressions.quoted(node)
        if cost.known == t.Known.AFTERWARDS:
            help = "A cost reads states and the action. Promise a `measure` of it with `keep`."
            self.report.add(
                "leaking-column", node.span, f"{text} is known only after the decision", help
            )
        elif any(isinstance(part, t.Recalled | t.Raw) for part in t.nodes_in(cost)):
            help = "Give what it reads a `state` line of its own."
            self.report.add(
                "bad-budget", node.span, "a cost reads only states and the action", help
            )
        elif cost.known < t.Known.WITH_ACTION:
            space = self.expressions.space
            example = (
                space.names[0]
                if space.is_numeric
                else f"(action == {space.names[-1]})"
                if space.names
                else "cost(action)"
            )
            help = f"Say what an action costs, as in `budget {example} <= ...`."
            self.report.add("bad-budget", node.span, f"{text} does not depend on the action", help)
        else:
            return cost
        return None
