"""Draws the decision tree as text."""

from collections.abc import Iterator

from exid_rules.semantics import program as p
from exid_rules.syntax import nodes as s
from exid_rules.syntax.text import Span


def tree_lines(program: p.Program) -> list[tuple[str, int | None]]:
    """Each line's text, and its rule's number if it is a leaf. Number 0 is the uncovered rest."""
    arms = (node for node in s.walk(*program.syntax.statements) if isinstance(node, s.Arm))
    heads = {arm.span: Span(arm.span.start, arm.body.span.start) for arm in arms}

    def descend(tree: p.Tree, stem: str) -> Iterator[tuple[str, int | None]]:
        arms = [arm for branch in tree for arm in branch]
        for arm in arms:
            fork, below = ("└─ ", "   ") if stem and arm is arms[-1] else ("├─ ", "│  ")
            if isinstance(arm.body, p.Rule):
                yield stem + fork + program.source.excerpt(arm.span), arm.body.number
            else:
                yield stem + fork + program.source.excerpt(heads[arm.span]), None
                yield from descend(arm.body, stem + below)

    return [*descend(program.tree, ""), ("└─ uncovered", 0)]
