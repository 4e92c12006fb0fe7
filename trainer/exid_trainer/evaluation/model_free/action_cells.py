"""Groups numeric actions into cells, so that the estimators of named actions can value them."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2, vq

from exid_rules.core.arrays import Doubles, Floats
from exid_rules.semantics.schema import Schema

_CELLS_PER_COMPONENT, _MOST_CELLS, _ROWS_PER_CELL = 10, 24, 50
_WIDENING = 1.5


def in_cells(
    schema: Schema, logged: Floats, chosen: Floats, rng: np.random.Generator
) -> tuple[NDArray[np.int64], Doubles]:
    """Each logged action's cell, and (rows, cells) indicators of the chosen ones'.

    The last cell holds no logged row. It takes the actions that lie beyond the others.
    """
    scaled = schema.to_unit(logged)
    most = min(_CELLS_PER_COMPONENT * scaled.shape[1], _MOST_CELLS, len(scaled) // _ROWS_PER_CELL)
    if len(centres := np.unique(scaled, axis=0)) > max(2, most):
        with warnings.catch_warnings(action="ignore"):
            centres = kmeans2(scaled, max(2, most), minit="++", seed=rng)[0]
    cells, distances = vq(scaled, centres)
    radii = np.zeros(len(centres))
    np.maximum.at(radii, cells, distances)
    nearest, distances = vq(schema.to_unit(chosen), centres)
    nearest[distances > _WIDENING * radii[nearest] + 1e-3] = len(centres)
    return cells.astype(np.int64), np.eye(len(centres) + 1)[nearest]
