"""How strong an unrecorded cause would have to be to erase a gain.

After Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis, "Long Story Short": the bias is at most
S · √(R²ʏ · R²ᴅ / (1 − R²ᴅ)), where S is the standard error of a single row.
"""

import numpy as np
from scipy.special import ndtri

from exid_rules.core.arrays import Doubles
from exid_trainer.evaluation.gains import LEVEL, Interval
from exid_trainer.model.variables import REWARD, Observed, decided, visible


def sensitivity(gain: Interval, observed: Observed, rows: int) -> dict[str, float]:
    """`erased_at` is the robustness value. `strongest_state` is the share, equal in decisions and
    results, that would do as much harm as leaving out the recorded state that matters most."""
    error = (gain.high - gain.value) / ndtri((1 + LEVEL) / 2)
    ratio = gain.value**2 / (error**2 * rows) if error else 1e6
    return {"erased_at": _equal_share(ratio), "strongest_state": _equal_share(_strongest(observed))}


def _equal_share(ratio: float) -> float:
    """The R² for which R⁴ / (1 − R²) is this."""
    return float((np.sqrt(ratio**2 + 4 * ratio) - ratio) / 2)


def _strongest(observed: Observed) -> float:
    names = [each.name for each in visible(observed.schema) if each in observed.schema.features]
    blocks = [observed.inputs.lines([observed.cause(name)]).T.astype(float) for name in names]
    actions = observed.inputs.lines([*map(observed.cause, decided(observed.schema))]).T
    constant = np.ones((observed.inputs.count, 1))
    in_decisions = _partial_shares(actions.astype(float), constant, blocks)
    results = observed[REWARD][:, None].astype(float)
    in_results = _partial_shares(results, np.c_[constant, actions], blocks)
    return float((in_results * in_decisions / (1 - in_decisions).clip(1e-6)).max(initial=0))


def _partial_shares(targets: Doubles, given: Doubles, blocks: list[Doubles]) -> Doubles:
    """Each block's partial R², in a linear regression on all of them."""
    design, targets = np.hstack([given, *blocks]), targets - targets.mean(axis=0)
    gram, pull = design.T @ design, design.T @ targets
    owners = np.repeat(np.arange(-1, len(blocks)), [each.shape[1] for each in (given, *blocks)])

    def left(without: int) -> float:
        kept = owners != without
        fit = np.linalg.lstsq(gram[kept][:, kept], pull[kept], rcond=1e-10)[0]
        return max(float(np.square(targets).sum() - (fit * pull[kept]).sum()), 1e-12)

    return (1 - left(len(blocks)) / np.array([left(at) for at in range(len(blocks))])).clip(0)
