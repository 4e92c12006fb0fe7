"""Chooses how a network sees states: which entries are scaled, and which are one-hot."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from exid_rules.core.arrays import Floats
from exid_rules.runtime.scaler import Scaling
from exid_rules.semantics.schema import Feature, Schema

# An unnamed entry of no declared kind counts as a category if it holds this few whole numbers.
_MOST_GUESSED_CODES = 12
# A feature that barely moves in the log must not blow up elsewhere in its range.
_LEAST_SCALE_OF_RANGE = 1 / 200
# One scale for all pixels, so that a thing looks the same wherever it is.
_PIXEL_SCALE = 64
_COARSE_SIDE = 21


def identity_scaling(schema: Schema) -> Scaling:
    return _scaling([(index, 0, 1) for index in range(schema.size)], [])


def network_scaling(schema: Schema, states: Floats) -> Scaling:
    """For a network that learns from the states. It keeps a picture whole, for the encoder."""
    if (picture := schema.picture) is None:
        return fit_scaling(schema, states)
    named = named_scaling(schema, states)
    # By frame and layer, then by row and column.
    entries = np.arange(picture.size).reshape(picture.shape).transpose(0, 3, 1, 2)
    planes = entries.reshape(-1, picture.rows * picture.columns)
    if picture.kind == "pixels":
        means = states[:, : picture.size].mean(axis=0, dtype=float)[cells := planes.ravel()]
        return Scaling(
            np.r_[cells, named.scaled],
            np.r_[means, named.shift].astype(np.float32),
            np.r_[np.full(len(cells), _PIXEL_SCALE), named.scale].astype(np.float32),
            named.indicated,
            named.codes,
            np.array([0, len(planes), picture.rows, picture.columns]),
        )
    channels = [(plane, code) for plane in planes for code in _things_in(states[:, plane])]
    codes = np.repeat([code for _, code in channels], planes.shape[1])
    return replace(
        named,
        indicated=np.concatenate([*(plane for plane, _ in channels), named.indicated]),
        codes=np.r_[codes, named.codes].astype(np.float32),
        picture=np.array([len(named.scaled), len(channels), picture.rows, picture.columns]),
    )


def _things_in(cells: Floats) -> Floats:
    """Their codes, less the background's. Its channel would be nearly all ones, and drown them."""
    codes, counts = np.unique(cells, return_counts=True)
    return np.delete(codes, counts.argmax()) if len(codes) > 1 else codes


def named_scaling(schema: Schema, states: Floats) -> Scaling:
    """Of the entries that the rules name, and no others."""
    return _fitted(schema, sorted(schema.features, key=lambda each: each.index), states)


def fit_scaling(schema: Schema, states: Floats) -> Scaling:
    """An unnamed entry that never varies in `states` is left out: nothing can be learned of it.

    Pixels are left out too, unless nothing is named: the distance between two frames says little
    of how alike two situations are. Then a coarse grid of them stands for the frame."""
    if not (schema.picture and schema.picture.kind == "pixels"):
        return _fitted(schema, schema.entries, states)
    if schema.features:
        return named_scaling(schema, states)
    down, across = (-(-side // _COARSE_SIDE) for side in schema.picture.frame[:2])
    cells = schema.picture.newest(np.arange(schema.size)[None])[0, ::down, ::across].ravel()
    means = states[:, cells].mean(axis=0, dtype=float)
    return _scaling([(c, mean, _PIXEL_SCALE) for c, mean in zip(cells, means, strict=True)], [])


def _fitted(schema: Schema, entries: Sequence[Feature], states: Floats) -> Scaling:
    named = {feature.index for feature in schema.features}
    scaled: list[tuple[int, float, float]] = []
    indicated: list[tuple[int, float]] = []
    for feature in entries:
        values = states[:, feature.index].astype(np.float64)
        if feature.categories:
            indicated += [(feature.index, label.code) for label in feature.categories]
        elif feature.kind == "flag":
            scaled.append((feature.index, 0, 1))
        elif feature.index in named:
            low, high = feature.extent
            spread = values.std() or (high - low) / 2 or 1
            scaled.append(
                (feature.index, values.mean(), max(spread, (high - low) * _LEAST_SCALE_OF_RANGE))
            )
        elif len(codes := np.unique(values)) > 1:
            looks_coded = len(codes) <= _MOST_GUESSED_CODES and not (codes % 1).any()
            if feature.kind == "category" or (schema.unnamed_kind is None and looks_coded):
                indicated += [(feature.index, code) for code in codes]
            else:
                scaled.append((feature.index, values.mean(), values.std()))
    return _scaling(scaled, indicated)


def _scaling(scaled: list[tuple[int, float, float]], indicated: list[tuple[int, float]]) -> Scaling:
    entries, shift, scale = np.array(scaled).reshape(-1, 3).T
    owners, codes = np.array(indicated).reshape(-1, 2).T
    return Scaling(
        entries.astype(np.int64),
        shift.astype(np.float32),
        scale.clip(np.finfo(np.float32).tiny, np.finfo(np.float32).max).astype(np.float32),
        owners.astype(np.int64),
        codes.astype(np.float32),
    )
