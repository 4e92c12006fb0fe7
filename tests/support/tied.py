"""Programs with ties, lists and `...`, and their meaning by brute force. None uses the product."""

from itertools import product
from typing import NamedTuple

import numpy as np

NAMES = "a", "b", "c"
# A declaration, the values that it allows, and its step. A fine grid stands for any number.
DOMAINS = [
    (": integer in [0, 6]", np.arange(7.0), 1),
    (" in [-1, 5] step 0.5", np.arange(-1, 5.5, 0.5), 0.5),
    (" in {0.5, 1.99, 2.49, 4}", np.array([0.5, 1.99, 2.49, 4]), None),
    (" in [0, 4]", np.linspace(0, 4, 41), 0),
]
STATES = [(x, store) for x in range(7) for store in (2, 5, 8)]


class Tied(NamedTuple):
    domains: list
    ties: list
    """Each has weights, a sign, the `k` of `k + x / 2`, and the store to which it is held."""
    rules: list
    """Each has the `x` that it needs, the `k` of `k + x` by component, and whether it is open."""

    @classmethod
    def drawn(cls, seed):
        rng, count = np.random.default_rng(seed), 2 + (seed % 3 == 2)
        ties = [
            (rng.choice([1, 1, 1, 2, -1], count), "<>"[at != 1], rng.integers(4), store)
            for at, store in enumerate([None, 5, 8][: rng.integers(1, 4)])
        ]
        rules = [
            (
                x,
                {at: rng.integers(-9, 9) / 4 for at in rng.choice(count, rng.integers(1, 4))},
                rng.random() < 0.6,
            )
            for x in rng.integers(6, size=4)
        ]
        return cls([DOMAINS[at] for at in rng.integers(4, size=count)], ties, rules)

    @property
    def text(self):
        lines = ["state x in [0, 6]", "state store in {2, 5, 8}", "never a > 3.2 if store == 2"]
        lines += [f"action {n}{domain[0]}" for n, domain in zip(NAMES, self.domains, strict=False)]
        for weights, sign, k, store in self.ties:
            total = " + ".join(f"{w} * {name}" for w, name in zip(weights, NAMES, strict=False))
            lines.append(
                f"never {total} {sign} {k} + x / 2" + (f" if store == {store}" if store else "")
            )
        for least, amounts, is_open in self.rules:
            advice = ", ".join(f"{NAMES[at]} = {k} + x" for at, k in amounts.items())
            lines.append(f"if x >= {least} -> {advice}{', ...' if is_open else ''}")
        return "\n".join(lines)

    def keeps(self, points, x, store):
        kept = points[:, 0] <= (3.2 + 1e-6 if store == 2 else np.inf)
        for weights, sign, k, only in self.ties:
            excess = (points @ weights - k - x / 2) * (1 if sign == ">" else -1)
            kept &= (excess <= 1e-5) | (only not in {None, store})
        for column, (_, values, step) in zip(points.T, self.domains, strict=True):
            kept &= np.abs(column[:, None] - values).min(axis=1) <= (0.0501 if step == 0 else 1e-6)
        return kept

    def allowed(self, x, store):
        points = np.array([*product(*(values for _, values, _ in self.domains))])
        return points[self.keeps(points, x, store)]

    def advice(self, x):
        """On its steps, and before the limits."""
        advice = np.full(len(self.domains), np.nan)
        for least, amounts, is_open in self.rules:
            for at, k in amounts.items() if x >= least else ():
                _, values, step = self.domains[at]
                value = values[np.abs(values - k - x).argmin()] if step is None else k + x
                if np.isnan(advice[at]):
                    advice[at] = np.rint(value / step) * step if step else value
            if x >= least and not is_open:
                break
        return advice

    def distances(self, points, target):
        widths = [np.ptp(values) for _, values, _ in self.domains]
        return (((points - target) / widths) ** 2).sum(axis=-1)
