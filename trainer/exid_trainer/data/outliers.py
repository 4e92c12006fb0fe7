"""Finds a single row that could decide a verdict by itself."""

import numpy as np

from exid_trainer.data.dataset import Dataset

_FEWEST_ROWS = 30


def outlier_in(dataset: Dataset) -> int | None:
    """The row whose recorded result strays further than all the others' together, in squares.

    One that comes with an ending is no slip: a crash or a goal is meant to stand out.
    """
    log = dataset.log
    results = log.outcomes.T if dataset.rules.program.reward else [log.rewards.astype(float)]
    for values in (each for each in results if np.isfinite(each).sum() >= _FEWEST_ROWS):
        squares = np.nan_to_num(np.square(values - np.nanmedian(values)))
        row = int(squares.argmax())
        is_ending = dataset.terminated[row] and dataset.has_several_steps
        if squares[row] > squares.sum() - squares[row] > 0 and not is_ending:
            return row
    return None
