"""Rules that end in `...`, and so leave their other components to the later rules.

Each gains those components as expressions of its own, so that to the back ends the first rule that
matches still decides all.
"""

from collections.abc import Callable
from dataclasses import replace

from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t

_NEVER = t.AnyOf(())


def _mapped(tree: p.Tree, change: Callable[[p.Arm, p.Rule], p.Rule | p.Tree]) -> p.Tree:
    def body(arm: p.Arm) -> p.Rule | p.Tree:
        return change(arm, arm.body) if isinstance(arm.body, p.Rule) else _mapped(arm.body, change)

    return tuple(tuple(replace(arm, body=body(arm)) for arm in branch) for branch in tree)


def deciding(tree: p.Tree, component: int) -> p.Tree:
    """The tree in which no rule matches that leaves this component to later ones."""
    return _mapped(
        tree,
        lambda arm, rule: (
            ((p.Arm(_NEVER, rule, arm.span),),) if component in rule.advice.passed else rule
        ),
    )


def with_later_advice(tree: p.Tree) -> p.Tree:
    passed = {at for rule in p.rules_in(tree) for at in rule.advice.passed}
    later = {at: _first_match(tree, at) for at in passed}

    def completed(_: p.Arm, rule: p.Rule) -> p.Rule:
        own = {at: found for at in rule.advice.passed if (found := later[at])}
        settings = (*rule.advice.settings, *((at, value) for at, (value, _) in own.items()))
        where = {at: condition for at, (_, condition) in own.items()}
        return replace(rule, advice=replace(rule.advice, settings=settings, only_if=where))

    return _mapped(tree, completed) if later else tree


def _first_match(tree: p.Tree, component: int) -> tuple[t.Number, t.Condition] | None:
    """The component's value, and where it has one. It is the same whichever rule passed it on."""
    leaves = p.leaves_in(deciding(tree, component))
    cases = [
        (t.Shared(path), dict(rule.advice.settings).get(component))
        for path, rule in leaves
        if component not in rule.advice.passed
    ]

    def chosen(part: Callable[[t.Number], t.Number]) -> t.Number:
        return t.Shared(t.Choose(tuple((c, part(n) if n else t.ZERO) for c, n in cases), t.ZERO))

    if not any(node for _, node in cases):
        return None
    value = chosen(lambda node: node)
    if any(isinstance(node, t.Band) for _, node in cases):
        low, high = chosen(lambda n: t.ends_of(n)[0]), chosen(lambda n: t.ends_of(n)[1])
        value = t.Band(value, low=low, high=high)
    return value, t.Shared(t.Compare("==", chosen(lambda _: t.ONE), t.ONE))
