"""What a policy would do otherwise than the log did, overall and in a few kinds of situation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from exid_rules.core.arrays import Doubles, Ints, Mask, Reals
from exid_rules.core.privacy import FEWEST_OWNERS
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.actions import Actions
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.schema import Schema

# A situation is told by this many tests at most, or nobody would read it.
_MOST_TESTS = 2
# Its figures are means of at least this many rows, and this share: they give no row away.
_FEWEST_ROWS, _LEAST_SHARE = 20, 0.05
# A split must explain this share of the variance of the change, and more than luck would.
_LEAST_EXPLAINED, _LUCK = 0.02, 15
_MOST_FEATURES = 50


def changes_from(policy: Policy, states: Reals, done: Actions, owners: Ints) -> dict[str, Any]:
    """`today` and `policy` hold each action's share, or each component's mean.

    A case that the policy leaves to the usual practice is no change.
    """
    space, explained = policy.rules.space, policy.unbudgeted.explain(states)
    chosen = space.of_codes(explained.actions).copy()
    chosen[explained.defers] = done[explained.defers]
    differs = ~space.agree(done, chosen)
    today, own = (each if space.is_numeric else space.encode(each) for each in (done, chosen))

    def figures(rows: Mask) -> dict[str, Any]:
        return {
            "share": float(rows.mean()),
            "differs": float(differs[rows].mean()),
            "today": today[rows].mean(axis=0, dtype=float).tolist(),
            "policy": own[rows].mean(axis=0, dtype=float).tolist(),
        }

    change, every = (space.encode(chosen) - space.encode(done)).astype(float), differs | True
    tests = list(_tests(policy.rules.schema, states))
    found = [each for each in _situations(tests, change, every, []) if each[0]]
    found = [each for each in found if len(np.unique(owners[each[1]])) >= FEWEST_OWNERS]
    situations = [{"when": _joined(words)} | figures(rows) for words, rows in found]
    return figures(every) | {"situations": situations}


def _joined(words: list[str]) -> str:
    """Two tests of one state are one range."""
    match sorted(each.split() for each in words):
        case [[name, "<", high], [same, ">=", low]] if name == same:
            return f"{low} <= {name} < {high}"
    return " and ".join(words)


def _tests(schema: Schema, states: Reals) -> Iterator[tuple[str, str, Mask]]:
    """Each as a rule would write it, its opposite, and the rows that meet it."""
    named = [f for f in schema.features if not f.absence_of and f.name not in schema.absence_flags]
    for feature in named[:_MOST_FEATURES]:
        name, values = feature.name, states[:, feature.index]
        if feature.kind == "flag":
            yield name, f"not {name}", values == 1
        elif feature.categories:
            for label in feature.categories:
                yield f"{name} == {label.name}", f"{name} != {label.name}", values == label.code
        else:
            deciles = np.quantile(values.astype(float), np.linspace(0.1, 0.9, 9))
            digits = 1 - int(np.floor(np.log10(np.ptp(deciles) or 1)))
            for edge in np.unique(deciles.round(digits if feature.kind == "real" else 0)):
                shown = shortest(edge + 0.0)
                yield f"{name} < {shown}", f"{name} >= {shown}", values < float(edge)


def _situations(
    tests: list[tuple[str, str, Mask]], change: Doubles, rows: Mask, words: list[str]
) -> Iterator[tuple[list[str], Mask]]:
    """The leaves of a regression tree on the change."""
    fewest, count = max(_FEWEST_ROWS, _LEAST_SHARE * len(rows)), rows.sum()
    centred = change[rows] - change[rows].mean(axis=0)

    def explained(test: tuple[str, str, Mask]) -> float:
        met = test[2][rows]
        if min(size := met.sum(), count - size) < fewest:
            return 0
        return float(((met @ centred) ** 2).sum() * count / (size * (count - size)))

    best = max(tests, key=explained, default=None)
    if best is None or explained(best) <= max(_LEAST_EXPLAINED, _LUCK / count) * (centred**2).sum():
        yield words, rows
        return
    for text, side in (best[0], best[2]), (best[1], ~best[2]):
        # `x < 5 and x < 3` is only `x < 3`.
        kept = [each for each in words if "!=" in text or each.split()[:2] != text.split()[:2]]
        if len(words) + 1 < _MOST_TESTS:
            yield from _situations(tests, change, rows & side, [*kept, text])
        else:
            yield [*kept, text], rows & side
