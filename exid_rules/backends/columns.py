"""Expressions on named columns, as effects, rewards, measures and endings read them.

NaN is unknown, and conditions follow Kleene's logic: `unknown and false` is false.
"""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.batch import NAN, Batch, Params, Truth, either
from exid_rules.semantics import terms as t
from exid_rules.semantics.terms import params_in, reads

__all__ = ["Columns", "evaluate", "params_in", "reads"]


class Columns(Batch):
    """Shares each `let` between calls. `columns` may gain entries in between, but not change.

    Arithmetic has the precision of the columns. An optional state is missing where it is NaN, or
    where its column `NAME is missing` is 1.
    """

    def __init__(
        self,
        columns: Mapping[str, NDArray[Any]],
        params: Params | None = None,
        real: Any = np.float32,
    ) -> None:
        # A unit's own part of a `param` is a column.
        every: Any = ChainMap(params or {}, columns)  # type: ignore[arg-type]
        super().__init__(len(next(iter(columns.values()))), every, real)
        self.columns = columns

    def evaluate(self, node: t.Node) -> NDArray[Any]:
        """One float for each row: 0 or 1 for a condition, and NaN where there is no value."""
        number = t.counted(cast(t.Condition, node)) if node.is_condition else cast(t.Number, node)
        with np.errstate(all="ignore"):
            values = self.tidy(number)
        if not np.ndim(values):
            values = np.full(self.count, values)
        return np.where(np.isinf(values), NAN, values)

    def column(self, node: t.Variable | t.Recalled) -> Any:
        if (name := node.name) not in self._known:
            values = self.columns[name]
            if isinstance(node, t.Variable) and node.feature.optional:
                flag = f"{node.feature.name} is missing"
                flag = f"next({flag})" if isinstance(node, t.Next) else flag
                values = np.where(self.columns.get(flag, 0) == 1, NAN, values)
            self._known[name] = values if values.dtype.kind == "f" else values.astype(self.real)
        return self._known[name]

    def _junction(self, parts: tuple[t.Condition, ...], needs_all: bool) -> Truth:
        settled, unknown = np.zeros(self.count, bool), None
        for holds, bad in map(self.truth, parts):
            settles = ~holds if needs_all else holds
            settled = settled | (settles if bad is None else settles & ~bad)
            unknown = either(unknown, bad)
        return ~settled if needs_all else settled, None if unknown is None else unknown & ~settled


def evaluate(
    node: t.Node, columns: Mapping[str, NDArray[Any]], params: Params | None = None
) -> NDArray[Any]:
    """A `param` that is not given keeps its declared value."""
    return Columns(columns, params).evaluate(node)
