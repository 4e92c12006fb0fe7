"""Builds the syntax tree as the parser reduces: one method for each rule of the grammar."""

from dataclasses import replace
from typing import Any

from lark import Token, Transformer, v_args

from exid_rules.syntax import nodes as s
from exid_rules.syntax.text import Span
from exid_rules.syntax.tokens import plain, span_of

_Part = Token | s.Node | None
_Body = s.Choice | s.Settings | s.Block
_Answer = s.Choice | s.Settings | s.Coverage
_Variable = s.Name | s.Call
_Origin = tuple[s.Text | None, s.Number | None, list[s.Trait]]
_Source = tuple[s.Text | None, tuple[s.Trait, ...]]


def _over(*parts: _Part) -> Span:
    spans = [span_of(p) if isinstance(p, Token) else p.span for p in parts if p is not None]
    return Span(min(spans).start, max(spans).end)


def _run(parts: tuple[Any, ...]) -> tuple[Span, tuple[s.Expression, ...], tuple[str, ...]]:
    return _over(parts[0], parts[-1]), parts[::2], tuple(map(plain, parts[1::2]))


@v_args(inline=True)
class Builder(Transformer[Token, tuple[s.Node, ...]]):
    def start(self, statements: tuple[s.Node, ...]) -> tuple[s.Node, ...]:
        return statements

    def statements(self, *statements: s.Node) -> tuple[s.Node, ...]:
        return statements

    def state(
        self,
        keyword: Token,
        name: s.Name,
        kind: s.Name | None,
        formula: s.Expression | None,
        domain: s.Interval | s.Labels | None,
        traits: list[s.Trait],
        origin: _Origin,
    ) -> s.State:
        column, position, more = origin
        span = _over(keyword, name, kind, formula, domain, column, position, *traits, *more)
        return s.State(span, name, kind, domain, column, position, formula, (*traits, *more))

    def origin(self, *parts: Any) -> _Origin:
        column = next((part for part in parts if isinstance(part, s.Text)), None)
        position = next((part for part in parts if isinstance(part, s.Number)), None)
        return column, position, parts[-1] if parts else []

    def traits(self, *traits: s.Trait) -> list[s.Trait]:
        return list(traits)

    def trait(self, word: Token, *parts: s.Node | Token) -> s.Trait:
        nodes = tuple(part for part in parts if isinstance(part, s.Node))
        words = " ".join(part for part in (word, *parts) if isinstance(part, Token))
        return s.Trait(_over(word, *parts), words, nodes)

    def order(self, part: s.Name, _: Token, first: Token) -> s.Trait:
        return s.Trait(_over(part, first), f"{part.text}-first", ())

    def words(self, *pairs: tuple[s.Text, s.Number]) -> s.Trait:
        parts = tuple(part for pair in pairs for part in pair)
        return s.Trait(_over(*parts), "with", parts)

    def word(self, text: s.Text, value: s.Number) -> tuple[s.Text, s.Number]:
        return text, value

    def source(self, *parts: s.Node) -> _Source:
        column = next((part for part in parts if isinstance(part, s.Text)), None)
        return column, tuple(part for part in parts if isinstance(part, s.Trait))

    def spellings(self, *items: s.Text) -> s.Spellings:
        return s.Spellings(_over(*items), items)

    def spelling(self, keyword: Token, *traits: s.Trait) -> s.Spelling:
        return s.Spelling(_over(keyword, *traits), traits)

    def blanks(self, keyword: Token, *words: s.Text) -> s.Blanks:
        return s.Blanks(_over(keyword, *words), words)

    def skip(self, keyword: Token, condition: s.Expression) -> s.Skip:
        return s.Skip(_over(keyword, condition), condition)

    def start_value(self, word: Token) -> s.Truth:
        return self.truth(word)

    def outcome(self, keyword: Token, *parts: Any) -> s.Outcome:
        name, kind, domain, hidden, (column, traits), formula = parts
        span = _over(keyword, name, kind, domain, hidden, column, formula, *traits)
        return s.Outcome(span, name, kind, domain, column, formula, traits, hidden is not None)

    def column(
        self,
        keyword: Token,
        name: s.Name,
        kind: s.Name | None,
        domain: s.Interval | s.Labels | None,
        traits: list[s.Trait],
        origin: _Origin,
    ) -> s.Column:
        like = self.state(keyword, name, kind, None, domain, traits, origin)
        return s.Column(like.span, like)

    def decision(self, keyword: Token, condition: s.Expression) -> s.Decision:
        return s.Decision(_over(keyword, condition), condition)

    def taken(self, keyword: Token, formula: s.Expression) -> s.Taken:
        return s.Taken(_over(keyword, formula), self.name(keyword), formula)

    def filtered(self, value: s.Expression, condition: s.Expression) -> s.Filtered:
        return s.Filtered(_over(value, condition), value, condition)

    def reach(self, way: s.Name, amount: Token, unit: s.Name) -> s.Reach:
        return s.Reach(_over(way, unit), way.text, self.number(amount), unit.text)

    def delay(self, amount: Token, unit: s.Name) -> s.Delay:
        return s.Delay(_over(amount, unit), self.number(amount), unit.text)

    def reward(self, keyword: Token, value: s.Expression) -> s.Reward:
        return s.Reward(_over(keyword, value), value)

    def role(self, word: Token, *parts: s.Node) -> s.Role:
        named = (self.spellings(part) if isinstance(part, s.Text) else part for part in parts)
        columns = tuple(part for part in named if isinstance(part, s.Spellings))
        traits = tuple(part for part in parts if isinstance(part, s.Trait))
        return s.Role(_over(word, *parts), str(word), columns, traits)

    def missing(self, subject: s.Expression, negation: Token | None, word: Token) -> s.Missing:
        return s.Missing(_over(subject, word), subject, negation is not None)

    def type(self, keyword: Token, name: s.Name, labels: s.Labels) -> s.Type:
        return s.Type(_over(keyword, labels), name, labels)

    def observation(
        self,
        keyword: Token,
        size: s.Number,
        sides: tuple[s.Number, ...],
        kind: s.Name | None,
        stack: s.Number | None,
    ) -> s.Observation:
        return s.Observation(_over(keyword, size, *sides, kind, stack), size, kind, sides, stack)

    def sides(self, *sides: s.Number) -> tuple[s.Number, ...]:
        return sides

    def seen(self, keyword: Token, name: s.Name, sighting: s.Sighting) -> s.State:
        return s.State(_over(keyword, sighting), name, None, None, None, None, sighting=sighting)

    def sighting(self, measure: s.Name, values: s.Extent | s.Name, *places: s.Place) -> s.Sighting:
        return s.Sighting(_over(measure, values, *places), measure, values, places)

    def place(self, word: s.Name, extent: s.Extent) -> s.Place:
        return s.Place(_over(word, extent), word, extent)

    def extent(self, first: s.Number, last: s.Number | None) -> s.Extent:
        return s.Extent(_over(first, last), first, last)

    def actions(self, keyword: Token, *labels: s.Label) -> s.Actions:
        return s.Actions(_over(keyword, *labels), s.Labels(_over(*labels), labels))

    def action(self, keyword: Token, *parts: Any) -> s.Action:
        name, kind, formula, interval, _, step, (column, traits) = parts
        span = _over(keyword, interval, step, column, *traits)
        return s.Action(span, name, kind, formula, interval, step, column, traits)

    def environment(self, keyword: Token, id: s.Text) -> s.Environment:
        return s.Environment(_over(keyword, id), id)

    def discount(self, keyword: Token, value: s.Number, per: s.Trait | None) -> s.Discount:
        return s.Discount(_over(keyword, value, per), value, per)

    def per(self, word: Token, amount: s.Number | None, unit: s.Name) -> s.Trait:
        return self.trait(word, amount or s.Number(unit.span, "1"), unit)

    def let(self, keyword: Token, name: s.Name, value: s.Expression) -> s.Let:
        return s.Let(_over(keyword, value), name, value)

    def param(self, keyword: Token, name: s.Name, value: s.Number, *rest: Any) -> s.Param:
        interval, _, per = rest
        return s.Param(_over(keyword, value, interval, per), name, value, interval, per)

    def labels(self, *parts: Any) -> s.Labels:
        return s.Labels(_over(*parts), parts[1:-1])

    def label(self, name: s.Name, code: s.Number | None, text: s.Text | None) -> s.Label:
        return s.Label(_over(name, code, text), name, code, text)

    def interval(self, opener: Token, low: s.Number, high: s.Number, closer: Token) -> s.Interval:
        return s.Interval(_over(opener, closer), low, high)

    def numbers(self, *parts: Any) -> s.Numbers:
        rising = sorted(parts[1:-1], key=lambda item: item.value)
        return s.Numbers(_over(*parts), rising[0], rising[-1], parts[1:-1])

    def signed(self, sign: Token | None, digits: Token) -> s.Number:
        return s.Number(_over(sign, digits), (plain(sign) if sign else "") + plain(digits))

    def branch(self, *arms: s.Arm | None) -> s.Branch:
        return s.Branch(_over(*arms), tuple(filter(None, arms)))

    def arm(self, keyword: Token, condition: s.Expression, body: _Body) -> s.Arm:
        return s.Arm(_over(keyword, body), condition, body)

    def else_if(self, keyword: Token, arm: s.Arm) -> s.Arm:
        return replace(arm, span=_over(keyword, arm))

    def last_arm(self, keyword: Token, body: _Body) -> s.Arm:
        return s.Arm(_over(keyword, body), None, body)

    def otherwise(self, keyword: Token, body: _Body) -> s.Branch:
        return self.branch(self.last_arm(keyword, body))

    def block(self, opener: Token, statements: tuple[s.Node, ...], closer: Token) -> s.Block:
        return s.Block(_over(opener, closer), statements)

    def choice(self, *names: s.Name) -> s.Choice:
        return s.Choice(_over(*names), names)

    def settings(self, *parts: Any) -> s.Settings:
        return s.Settings(_over(*parts), parts[:-1], parts[-1] is not None)

    def setting(self, name: s.Name, value: s.Expression | s.Range) -> s.Setting:
        return s.Setting(_over(name, value), name, value)

    def ban(
        self, keyword: Token, actions: s.Choice, _: Token | None, condition: s.Expression | None
    ) -> s.Ban:
        span = _over(keyword, actions, condition)
        return s.Ban(span, keyword.type == "MUST", actions, condition)

    def bound(
        self,
        keyword: Token,
        subject: s.Expression,
        operator: Token,
        value: s.Expression,
        _: Token | None,
        condition: s.Expression | None,
    ) -> s.Bound:
        span = _over(keyword, value, condition)
        return s.Bound(span, subject, plain(operator), value, condition)

    def table(self, keyword: Token, name: s.Name, *parts: Any) -> s.Table:
        return s.Table(_over(keyword, parts[-1]), name, keyword.type == "CURVE", parts[1:-1])

    def entry(self, key: s.Name | s.Number, value: s.Expression) -> s.Entry:
        return s.Entry(_over(key, value), key, value)

    def equation(self, target: _Variable, value: s.Expression, *rest: Any) -> s.Equation:
        return s.Equation(_over(target, value, *rest), target, True, value, rest[1])

    def rough_equation(self, *parts: Any) -> s.Equation:
        return replace(self.equation(*parts), exact=False)

    def fitted(
        self, keyword: Token, target: _Variable, value: s.Expression, *traits: Any
    ) -> s.Fitted:
        return s.Fitted(_over(keyword, value, *traits), target, value, traits)

    def dependence(self, target: _Variable, *causes: _Variable) -> s.Dependence:
        return s.Dependence(_over(target, *causes), target, causes)

    def direction(self, target: _Variable, way: Token, *causes: _Variable) -> s.Direction:
        return s.Direction(_over(target, *causes), target, way.type == "RISES", causes)

    def measure(self, keyword: Token, name: s.Name, value: s.Expression, *per: Any) -> s.Measure:
        return s.Measure(_over(keyword, value, *per), name, value, per[1])

    def promise(
        self, keyword: Token, subject: s.Expression, operator: Token, bound: s.Expression
    ) -> s.Promise:
        return s.Promise(_over(keyword, bound), subject, plain(operator), bound)

    def budget(
        self, keyword: Token, cost: s.Expression, operator: Token, most: s.Expression, per: s.Trait
    ) -> s.Budget:
        return s.Budget(_over(keyword, per), cost, plain(operator), most, per)

    def conditional(self, *parts: Any) -> s.Conditional:
        *cases, last = (part for part in parts if not isinstance(part, Token))
        return s.Conditional(_over(parts[0], parts[-1]), tuple(cases[::2]), (*cases[1::2], last))

    def ends(self, keyword: Token, _: Token, condition: s.Expression) -> s.Ends:
        return s.Ends(_over(keyword, condition), condition)

    def expect(self, keyword: Token, state: s.Settings, answer: _Answer) -> s.Expect:
        return s.Expect(_over(keyword, answer), state, answer)

    def prove(self, keyword: Token, condition: s.Expression, answer: _Answer) -> s.Prove:
        return s.Prove(_over(keyword, answer), condition, answer)

    def coverage(self, word: Token) -> s.Coverage:
        return s.Coverage(span_of(word), word.type == "COVERED")

    def expression(self, *operands: s.Expression) -> s.Junction:
        return s.Junction(_over(*operands), "or", operands)

    def conjunction(self, *operands: s.Expression) -> s.Junction:
        return s.Junction(_over(*operands), "and", operands)

    def prefix(self, operator: Token, operand: s.Expression) -> s.Prefix:
        return s.Prefix(_over(operator, operand), plain(operator), operand)

    def comparison(self, *parts: Any) -> s.Comparison:
        return s.Comparison(*_run(parts))

    def membership(
        self, subject: s.Expression, negation: Token | None, among: s.Range | s.Members
    ) -> s.Membership:
        return s.Membership(_over(subject, among), subject, negation is not None, among)

    def sum(self, *parts: Any) -> s.Arithmetic:
        return s.Arithmetic(*_run(parts))

    product = sum

    def number(self, digits: Token) -> s.Number:
        return self.signed(None, digits)

    def truth(self, word: Token) -> s.Truth:
        return s.Truth(span_of(word), word.type == "TRUE")

    def group(self, opener: Token, inner: s.Expression, closer: Token) -> s.Group:
        return s.Group(_over(opener, closer), inner)

    def call(self, function: s.Name, *parts: Any) -> s.Call:
        return s.Call(_over(function, parts[-1]), function, parts[1:-1])

    def range(self, opener: Token, low: s.Expression, high: s.Expression, closer: Token) -> s.Range:
        return s.Range(_over(opener, closer), low, high)

    def members(self, *parts: Any) -> s.Members:
        return s.Members(_over(*parts), parts[1:-1])

    def name(self, word: Token) -> s.Name:
        return s.Name(span_of(word), plain(word))

    def text(self, quoted: Token) -> s.Text:
        return s.Text(span_of(quoted), quoted[1:-1])
