"""Fixed features of a state, for the linear estimator and the model of the logging policy."""

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics.pairwise import euclidean_distances

from exid_rules.core.arrays import Doubles, Floats

_CENTRES = 256
_WIDTH = 1.5
_LEAST_VARIANCE = 1e-9


def basis(inputs: Floats, rows: Doubles, most: int, rng: np.random.Generator) -> Doubles:
    """A constant, then the leading principal components of the inputs and of Gaussian bumps.

    `rows` counts the log's rows at each point. With few points, the features tell them all apart.
    """
    points = centres = inputs.astype(float)
    if len(points) > _CENTRES:
        centres, _ = kmeans_plusplus(
            points, _CENTRES, sample_weight=rows, random_state=rng.integers(2**31), n_local_trials=1
        )
    squares = euclidean_distances(points, centres, squared=True)
    between = np.sort(euclidean_distances(centres, squared=True), axis=1)[:, :2]
    bumps = np.exp(-squares / (2 * _WIDTH**2 * (np.median(between[:, -1]) or 1)))
    if len(points) < most:
        bumps = np.hstack([bumps, np.eye(len(points))])
    raw = np.hstack([points / np.sqrt(points.shape[1]), bumps])
    raw -= np.average(raw, axis=0, weights=rows)
    variances, axes = np.linalg.eigh((raw.T * rows) @ raw / rows.sum())
    leading = np.flatnonzero(variances > _LEAST_VARIANCE)[::-1][: most - 1]
    return np.hstack([np.ones((len(points), 1)), raw @ axes[:, leading]])
