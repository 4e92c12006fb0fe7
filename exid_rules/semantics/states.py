"""The one door through which states come in: as an array, or as named columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats, Mask, Reals
from exid_rules.core.decimals import widened
from exid_rules.core.errors import ExidError, StateError, closest, listing
from exid_rules.core.limits import LARGEST_WHOLE
from exid_rules.semantics.numbers import LARGEST_REAL, shortest
from exid_rules.semantics.pictures import Bytes, check_bytes
from exid_rules.semantics.schema import Feature, Label, Schema, fold
from exid_rules.syntax.diagnostics import Example

# Spreadsheets write true and false in their own language.
TRUTH_WORDS = dict.fromkeys(
    ["true", "yes", "t", "y", "on", "wahr", "vrai", "verdadero"], 1.0
) | dict.fromkeys(["false", "no", "f", "n", "off", "falsch", "faux", "falso"], 0.0)
MISSING_WORDS = frozenset(
    {
        "",
        "na",
        "n/a",
        "n.a.",
        "#n/a",
        "#na",
        "#nv",
        "nan",
        "nat",
        "null",
        "none",
        "<na>",
        "\\n",
        "?",
        ".",
    }
    | {"missing", "no data", "no_data", "(blank)", "(null)", "<null>", "–", "—", "−"}
    | {"-" * count for count in range(1, 7)}
)


def as_states(schema: Schema, states: Any) -> Floats:
    """`exact_states` in float32, for a network or a model."""
    return exact_states(schema, states).astype(np.float32, copy=False)


def exact_states(schema: Schema, states: Any) -> Reals:
    """An (n, features) array in which every value is one that its feature can have.

    It holds doubles, unless it was given in float32 or is a picture.
    """
    if hasattr(states, "keys") or hasattr(states, "columns"):
        values = from_columns(schema, states)
    else:
        values = _from_array(schema, states)
    if schema.absence_flags:
        values = with_absence_flags(schema, values)
    if schema.picture:
        cells = schema.picture.size
        check_bytes(values[:, :cells], [index for index in schema.named_entries if index < cells])
    check_values(schema.features if schema.picture else schema.entries, values)
    return values.astype(np.float32, copy=False) if schema.picture else values


def readings(schema: Schema, frames: Bytes) -> dict[str, Floats]:
    """By name, the states that (n, rows, columns, layers) frames show: cells, and what is seen."""
    return {
        f.name: f.sighting.of(frames)
        if f.sighting
        else frames.reshape(len(frames), -1)[:, f.index].astype(np.float32)
        for f in schema.features
        if not (f.has_formula or f.absence_of)
    }


def with_picture(schema: Schema, stacks: NDArray[Any], unpictured: Reals) -> Floats:
    """Whole states, from their frames and from the states of `schema.unpictured`."""
    assert schema.picture
    places = schema.named_entries[: unpictured.shape[1] - 1]
    states = np.empty((len(stacks), max(schema.picture.size - 1, *places, 0) + 1), np.float32)
    states[:, : schema.picture.size] = stacks.reshape(len(stacks), schema.picture.size)
    states[:, places] = unpictured[:, 1:]
    return states


def _from_pictures(schema: Schema, pictures: NDArray[Any]) -> Floats:
    assert schema.picture
    stacks = schema.picture.frames_in(pictures)
    if stacks.shape[1] < schema.picture.stack or schema.has_formula_states:
        raise ExidError(
            "these rules need more than the latest frame, so give each frame to "
            "`exid_rules.Memory`, and its answer to the policy"
        )
    named, found = schema.unpictured, readings(schema, stacks[:, -1])
    unpictured = np.zeros((len(stacks), named.given_size), np.float32)
    for feature in (each for each in named.features if not each.absence_of):
        unpictured[:, feature.index] = found[feature.name]
    return with_picture(schema, stacks, unpictured)


def with_absence_flags(schema: Schema, values: NDArray[Any]) -> NDArray[Any]:
    """An optional state that is NaN, or flagged, gets its flag and a fixed value in its place."""
    states = np.pad(values, ((0, 0), (0, schema.size - values.shape[1])))
    for feature in schema.features:
        if flag := schema.absence_flags.get(feature.name):
            absent = np.isnan(states[:, feature.index]) | (states[:, flag.index] == 1)
            states[absent, feature.index], states[absent, flag.index] = feature.extent[0], 1
    return states


def check_values(
    features: Iterable[Feature], values: NDArray[Any], allow_missing: bool = False
) -> None:
    """Raise `StateError` for the first bad value. This comes before rounding, which hides some."""
    # One pass clears nearly every array: NaN, infinity and huge values spoil the sum of squares.
    with np.errstate(all="ignore"):
        flat = values.ravel("K")
        all_finite = flat.dot(flat) <= LARGEST_REAL
    errors = []
    for feature in features:
        if all_finite and feature.kind in {"real", "category"} and not feature.categories:
            continue
        column = values[:, feature.index]
        bad = _impossible(feature, column)
        if not all_finite:
            with np.errstate(over="ignore"):
                bad |= ~np.isfinite(column.astype(np.float32, copy=False))
        if (allow_missing or feature.forgets) and bad.any():
            bad &= ~np.isnan(column)
        if np.count_nonzero(bad):
            row = int(bad.argmax())
            errors.append(StateError(row, complaint(feature, float(column[row]))))
    if errors:
        raise min(errors, key=lambda error: error.row)


def impossible(feature: Feature, column: NDArray[Any]) -> Mask:
    """The values that the feature cannot have, apart from missing ones."""
    if feature.kind == "real" or (feature.kind == "category" and not feature.categories):
        is_safe = column.min(initial=0) >= -LARGEST_REAL and column.max(initial=0) <= LARGEST_REAL
        return np.zeros(len(column), bool) if is_safe else np.abs(column) > LARGEST_REAL
    return _impossible(feature, column) & (column == column)


def _impossible(feature: Feature, column: NDArray[Any]) -> Mask:
    bad: Mask
    if feature.categories:
        codes = [label.code for label in feature.categories]
        bad = ~np.equal.outer(codes, column).any(axis=0)
    elif feature.kind == "flag":
        bad = column != (column == 1)
    elif feature.kind == "integer":
        bad = (column != np.floor(column)) | (np.abs(column) > LARGEST_WHOLE)
    else:
        bad = np.zeros(len(column), bool)
    return bad


def complaint(feature: Feature, value: float | str) -> str:
    """Why `feature` cannot have this value."""
    name = f"`{feature.column}`"
    if value != value:
        return f"{name} is missing"
    shown = repr(value[:40]) if isinstance(value, str) else f"{value:.10g}"
    if isinstance(value, str) and value.startswith("="):
        return f"{name} is the formula {shown}. Open and save the file in Excel, to give it a value"
    if feature.categories:
        spellings = [label.text for label in feature.categories]
        meant = closest(value, spellings) if isinstance(value, str) else None
        coded = (f"{label.text} ({label.code})" for label in feature.categories)
        as_text = isinstance(value, str) and has_numbers_as_labels(feature)
        choices = listing(spellings if as_text else coded, "or")
        advice = f"Did you mean {meant!r}?" if meant else f"It can be {choices}"
        return f"{name} is {shown}, which is not declared. {advice}"
    if feature.kind == "flag":
        return f"{name} is {shown}, but a flag is true or false (1 or 0)"
    if isinstance(value, str):
        return f"{name} is {shown}, which is not a number"
    if feature.kind == "integer" and np.isfinite(value):
        if abs(value) > LARGEST_WHOLE:
            return (
                f"{name} is {shown}, but a whole number is at most {LARGEST_WHOLE:,}. Without "
                "`: integer` on its line, it keeps 15 digits"
            )
        return f"{name} is {shown}, but it must be a whole number"
    return f"{name} is {shown}, which is not a finite number within ±3e38"


def as_float(text: str) -> float | None:
    try:
        return None if "_" in text else float(text.replace("−", "-"))
    except ValueError:
        return None


def read_word(feature: Feature, text: str) -> float | None:
    """The value that a cell's text stands for: NaN if it is missing, None if it has no meaning."""
    word = fold(text)
    if feature.categories:
        code = _code_of(feature.categories, word)
        if code is not None:
            return code
    elif feature.kind == "flag" and word in TRUTH_WORDS:
        return TRUTH_WORDS[word]
    if word in MISSING_WORDS:
        return np.nan
    # Where labels are themselves numbers, another number is more likely a slip than a code.
    return None if has_numbers_as_labels(feature) else as_float(word)


def has_numbers_as_labels(feature: Feature) -> bool:
    return any(as_float(label.text) not in {None, label.code} for label in feature.categories)


def _code_of(labels: Sequence[Label], word: str) -> int | None:
    number = as_float(word)
    for label in labels:
        if word in {fold(label.text), fold(label.name)}:
            return label.code
        if number is not None and number == as_float(label.text):
            return label.code
    truths = {TRUTH_WORDS.get(fold(label.text)): label.code for label in labels}
    # `off, on` may be logged as false and true.
    if word in {"false", "true"} and len(labels) == 2 and truths.keys() == {0, 1}:
        return truths[TRUTH_WORDS[word]]
    return None


def spellings_of(feature: Feature, schema: Schema) -> list[str]:
    """The columns that may hold a feature, best first."""
    return [feature.column, *([f"obs_{feature.index}"] if schema.is_partly_named else [])]


def _from_array(schema: Schema, states: Any) -> NDArray[Any]:
    try:
        values = np.asarray(states)
        if values.dtype != np.float32:
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ExidError(f"the states must be numbers, with categories as codes: {error}") from error
    if values.ndim != 2 or values.shape[1] not in {schema.size, schema.given_size}:
        if schema.picture and (schema.reads_frames or values.ndim > 2):
            return _from_pictures(schema, values)
        names = listing(feature.name for feature in schema.entries)
        raise ExidError(
            f"the states have shape {values.shape}, but must have shape (n, {schema.size}): "
            f"one row per state, holding {names}"
        )
    return values


def from_columns(schema: Schema, table: Any) -> NDArray[np.float64]:
    keys: dict[str, list[Any]] = {}
    for key in table.columns if hasattr(table, "columns") else table:
        keys.setdefault(fold(str(key)), []).append(key)
    columns: list[NDArray[np.float64]] = []
    for feature in schema.entries:
        spellings = map(fold, [*spellings_of(feature, schema), feature.name])
        found = next((keys[spelling] for spelling in spellings if spelling in keys), [])
        if columns and not found and feature.absence_of:
            columns.append(np.zeros(len(columns[0])))
            continue
        if not found and feature.has_formula:
            raise ExidError(f"the states lack `{feature.name}`, which `exid_rules.Memory` computes")
        if len(found) != 1:
            count = "more than one column" if found else "no column"
            raise ExidError(f"the states have {count} `{feature.column}`, among {listing(keys)}")
        columns.append(_column(feature, np.atleast_1d(np.asarray(table[found[0]]))))
    if any(column.shape != columns[0].shape[:1] for column in columns):
        shapes = listing(column.shape for column in columns)
        raise ExidError(f"the states' columns must be flat and of one length, not {shapes}")
    return np.stack(columns, axis=1)


def _column(feature: Feature, cells: NDArray[Any]) -> NDArray[np.float64]:
    if cells.dtype.kind in "biuf" and (cells.dtype.kind != "b" or not feature.categories):
        return widened(cells)
    texts = cells.astype(str)
    if cells.dtype == object:
        # None is an absent cell, even where a category is called `none`.
        texts[np.equal(cells, np.array(None))] = ""
    words, places = np.unique(texts, return_inverse=True)
    values = [read_word(feature, word) for word in words]
    if None in values:
        row = int(np.array([value is None for value in values])[places].argmax())
        raise StateError(row, complaint(feature, str(texts.flat[row])))
    return np.array(values, np.float64)[places]


def outside_range(feature: Feature, states: Reals) -> Mask:
    if feature.range is None:
        return np.zeros(len(states), bool)
    values, (low, high) = states[:, feature.index].astype(np.float32), feature.extent
    if feature.values:
        return ~np.isin(values, np.array(feature.values, np.float32)) & (values == values)
    return (values < low) | (values > high)


def show_value(feature: Feature, value: float) -> str:
    if feature.kind == "flag":
        return "true" if value else "false"
    names = {label.code: label.name for label in feature.categories}
    return names.get(int(value), shortest(value)) if names else _as_written(value)


def _as_written(value: float) -> str:
    """A double that is a short decimal keeps the digits that a float32 would lose."""
    short, long = shortest(value), f"{value:.14g}"
    is_lost = float(value) == float(long) and float(value) not in {
        float(short),
        float(np.float32(value)),
    }
    return long if is_lost else short


def as_example(features: Iterable[Feature], state: Reals) -> Example:
    """One state as JSON holds it."""

    def plain(feature: Feature, value: float) -> float | bool | str:
        if feature.categories:
            return show_value(feature, value)
        convert = {"flag": bool, "integer": int}.get(feature.kind, float)
        return convert(float(_as_written(value)))

    return {feature.name: plain(feature, state[feature.index]) for feature in features}


def show_state(features: Iterable[Feature], state: Reals) -> str:
    """One state as an `expect` line would give it."""
    return ", ".join(f"{f.name} = {show_value(f, state[f.index])}" for f in features)
