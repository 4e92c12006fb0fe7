"""Other values for the `param`s that advice reads, found by trying each across its range."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.numbers import rounded
from exid_rules.syntax import nodes as syntax
from exid_rules.syntax.diagnostics import RulesError

_TRIED_VALUES = 11


def movable_params(file: syntax.File) -> list[syntax.Param]:
    """Those with a range that advice reads, and no limit, ending, reward or computed state."""
    lets = {let.name.text: let.value for let in file.of_kind(syntax.Let)}

    def read_by(*kinds: type[syntax.Node]) -> set[str]:
        lines, seen = [node for node in file.statements if isinstance(node, kinds)], set[str]()
        while names := {name.text for name in syntax.names_in(*lines)} - seen:
            lines, seen = [lets[name] for name in names & lets.keys()], seen | names
        return seen

    fixed = read_by(syntax.Ban, syntax.Bound, syntax.Ends, syntax.Reward, syntax.State)
    free = read_by(syntax.Branch) - fixed
    return [p for p in file.of_kind(syntax.Param) if p.interval and p.name.text in free]


def tune(rules: RuleSet, merits: Callable[[Sequence[RuleSet]], Doubles]) -> RuleSet:
    """One `param` after another. `merits` is given the rules so far, then their variants."""
    for param in movable_params(rules.program.syntax):
        tried = [rules, *_variants(rules, param)]
        rules = tried[int(merits(tried).argmax())]
    return rules


def _variants(rules: RuleSet, param: syntax.Param) -> Iterator[RuleSet]:
    """The nearest come first, so that a tie moves it least."""
    assert param.interval
    low, high, own = param.interval.low.value, param.interval.high.value, param.value.value
    step = (high - low) / (_TRIED_VALUES + 1)
    values = {rounded(value, step) for value in np.linspace(low, high, _TRIED_VALUES).tolist()}
    for value in sorted(values - {own}, key=lambda each: abs(each - own)):
        # Another value may, for one, turn a range around.
        with suppress(RulesError):
            if low <= value <= high:
                yield rules.tuned({**rules.program.tuned, param.name.text: value})
