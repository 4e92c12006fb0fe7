"""Where a log may not mean what it was taken to: warnings, and questions for a line to settle."""

from collections.abc import Iterator

import numpy as np

from exid_rules.backends.windows import SAY_IF_REPEATS_COUNT
from exid_rules.core.arrays import Doubles, Ints
from exid_rules.core.decimals import widened
from exid_rules.core.errors import ExidError, counted, listing, quoted
from exid_rules.logs.assemble.order import RowOrder
from exid_rules.logs.log import NAME_THE_ZONE
from exid_rules.logs.parse.roles import NAMED
from exid_rules.logs.parse.rows import Rows, Typed
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Schema
from exid_rules.syntax import nodes as syntax

# What loggers write for no reading.
_NINES = [float("9" * count + end) for count in range(3, 10) for end in ("", ".9", ".99", ".999")]
_OF_EITHER_SIGN = [*_NINES, 6999, 7777, 7999, 8888, 32767, 2**31 - 1, 9.96921e36]
SENTINELS = np.array(
    [sign * size for size in _OF_EITHER_SIGN for sign in (-1, 1)]
    + [-99, -99.9, -99.99, -888, -998, -999.25, -9998, -32768, 65535, -(2**31), 2**32 - 1]
)
# With none declared, only the marks below this are doubted, since a price may well be 999.
_NO_RANGE = -100, np.inf
# A silence this many times the usual step is unlikely to be one step.
_LONG_SILENCE = 10
_FEW_REPEATS = 0.01
# In standard errors. True propensities pass all but about one time in 30,000.
_MOST_ERRORS = 4.5
# A smaller miss than this, though real, does little to an estimate.
_LEAST_MISS = 0.03
# Off every round number. On one, rounding would part 0.2 from 1 - 0.8, and so the rows by action.
_EDGES = np.array([0.2, 0.4, 0.6, 0.8]) + np.pi / 100


def settle(rows: Rows, program: Program) -> None:
    """Refuses the first of the questions that the file leaves open."""
    if rows.questions and not program.reading.is_lenient:
        raise ExidError(f"{rows.origin.name}: {rows.questions[0]}")
    rows.warnings += rows.questions
    rows.questions.clear()


def of_ranges(rows: Rows) -> Iterator[str]:
    for role, column in ((r, c) for r in NAMED for c in rows.columns.get(r, ())):
        extent = column.feature.range or (
            _NO_RANGE if role in {"column", "state", "outcome"} else None
        )
        if extent is None or column.feature.kind == "flag":
            continue
        yield from _of_list(rows, column) if column.feature.values else ()
        # A little room, for values that differ from an end only as float32 does.
        (low, high), name = extent, f"`{column.feature.column}`"
        room, values = 1e-6 * max(map(abs, column.feature.range or [0])), column.values
        if not len(places := np.flatnonzero((values < low - room) | (values > high + room))):
            continue
        marks = places[np.isin(values[places], SENTINELS.astype(values.dtype))]
        others = np.delete(values, marks)
        least, most = column.feature.range or (0, 0)
        ends = np.fmin.reduce(others, initial=least), np.fmax.reduce(others, initial=most)
        # A count that runs past its range passes through 999 too, but does not leap there.
        leaps = np.maximum(ends[0] - values[marks], values[marks] - ends[1])
        is_mark = leaps > np.minimum(ends[1] - ends[0], np.abs(values[marks])) / 2
        if len(marks := marks[is_mark]):
            mark = f"{widened(values[marks])[0]:.15g}"
            rows.questions.append(
                f"{name} is {mark} in {counted(len(marks), 'row')}, such as "
                f"{rows.origin.place(int(marks[0]))}, far from its other values. If that means no "
                f'reading, add the line `missing "{mark}"`. If not, give a range that holds it'
            )
        elif column.feature.range and 2 * len(places) > np.count_nonzero(values == values):
            runs = quoted(f"{np.nanmin(values):g} to {np.nanmax(values):g}")
            yield (
                f"{name} is outside its range, [{low:g}, {high:g}], in most rows: it runs from "
                f"{runs}. Check the units"
            )


def _of_list(rows: Rows, column: Typed) -> Iterator[str]:
    listed, values = column.feature.values, column.values
    if len(
        others := np.flatnonzero(
            ~np.isin(np.float32(values), np.array(listed, np.float32)) & (values == values)
        )
    ):
        yield (
            f"`{column.feature.column}` is not {listing(map(shortest, listed), 'or')} in "
            f"{counted(len(others), 'row')}, such as {rows.origin.place(int(others[0]))}. "
            "Those are read as they are"
        )


def of_numbering(program: Program, rows: Rows) -> Iterator[str]:
    """Names with no codes count from 0, and people count from 1.

    Raises where a number shows that they did: to leave its rows out would misread all the rest.
    """
    coded = [c for role in NAMED for c in rows.columns.get(role, ())]
    for column in (each for each in (*coded, *rows.glanced) if _never_zero(each)):
        labels, name = column.feature.categories, column.feature.column
        if not _has_no_codes(program, [label.name for label in labels]):
            continue
        line = ", ".join(f"{label.name} = {label.code + 1}" for label in labels)
        remedy = f"If the log counts from 1, declare the names as `{line}`"
        if (past := column.values == len(labels)).any() and any(column is each for each in coded):
            cause = f"`{name}` is {len(labels)}, which is not declared, and it is never 0. {remedy}"
            raise rows.origin.error(int(past.argmax()), cause)
        as_it_is = ", ".join(f"{label.name} = {label.code}" for label in labels)
        said = (
            f"`{name}` holds numbers and never 0, so 1 could be `{labels[0].name}` or "
            f"`{labels[1].name}`. {remedy}, and if from 0, as `{as_it_is}`"
        )
        # A run's own log has shown how it counts, and a glanced column gives no value.
        if program.reading.is_stored or not any(column is each for each in coded):
            yield f"{said}. It is read as counting from 0"
        else:
            rows.questions.append(said)


def _never_zero(column: Typed) -> bool:
    if not column.holds_codes or len(column.feature.categories) < 2:
        return False
    return bool((column.values > 0).any() and not (column.values <= 0).any())


def _has_no_codes(program: Program, names: list[str]) -> bool:
    return any(
        [label.name.text for label in node.items] == names
        and not any(label.code for label in node.items)
        for node in syntax.walk(*program.syntax.statements)
        if isinstance(node, syntax.Labels)
    )


def of_time(rows: Rows, sequence: RowOrder, reads_clock: bool) -> Iterator[str]:
    if not (times := rows.times):
        return
    if count := len(sequence.outages):
        yield f"the record has gaps in time ({count:,}), and no transition crosses one"
    if reads_clock and times.is_in_utc:
        rows.questions.append(
            f"`{times.column}` is in UTC, and the rules read the local clock. {NAME_THE_ZONE}. "
            'For UTC\'s own clock, write `zone "UTC"`'
        )


def of_repeats(rows: Rows, program: Program, repeated: Ints, is_vital: bool = False) -> None:
    """For equal rows that could each count. A few in a long log are slips, and change little."""
    matter = is_vital or len(repeated) > _FEW_REPEATS * len(rows)
    if len(repeated) and matter and not program.reading.drops_repeats:
        rows.questions.append(
            f"{counted(len(repeated), 'row')} repeating an earlier one in every cell, such as "
            f"{rows.origin.place(int(repeated[0]))}. {SAY_IF_REPEATS_COUNT}"
        )


def of_silences(schema: Schema, rows: Rows, order: Ints, steps: Ints) -> Iterator[str]:
    """`steps` are the places in `order` of the rows that lead to the next."""
    if not rows.times or schema.every:
        return
    steps = steps[steps + 1 < len(order)]
    gaps = rows.times.minutes[order[steps + 1]] - rows.times.minutes[order[steps]]
    if len(ties := np.flatnonzero(gaps == 0)):
        first = rows.origin.place(order[steps[ties[0]] + 1])
        yield (
            f"the time does not move on in {counted(len(ties), 'step')}, as on {first}. If "
            'such rows are of different units, add a line such as `episode from "Unit"`'
        )
    if schema.gap or not (gaps > 0).any():
        return
    usual = np.quantile(gaps[gaps > 0], 0.5, method="lower")
    if len(long := np.flatnonzero(gaps > _LONG_SILENCE * usual)):
        longest = listing(
            f"{duration(gaps[at])} after {rows.origin.place(order[steps[at]])}"
            for at in long[np.argsort(-gaps[long], kind="stable")[:3]]
        )
        yield (
            f"rows are usually {duration(usual)} apart, but {counted(len(long), 'long gap')} in "
            f"time would each count as one step: {longest}. To end an episode at such a "
            f"silence, add `gap {duration(_LONG_SILENCE * usual)}` to the `time` line"
        )


def duration(minutes: float, exact: bool = False) -> str:
    """As a rule file writes it."""
    for unit, length in ("d", 1440), ("h", 60), ("min", 1):
        if minutes >= length and (minutes % length == 0 or (minutes >= 3 * length and not exact)):
            return f"{minutes / length:.0f} {unit}"
    return f"{minutes * 60:g} s"


def misfit(name: str, chances: Doubles, actions: Ints, schema: Schema) -> str | None:
    """A warning, if these cannot be the chances of the actions that were logged."""
    known = ~np.isnan(chances)
    chances, actions = chances[known], actions[known]
    if not len(chances) or not ((chances == 0).any() or _miscalibrated(chances, actions, schema)):
        return None
    return (
        f"`{name}` does not fit the logged actions, so it is not used. It must hold the chance of "
        "the action that was taken. If it is the chance of treatment, put 1 minus that on the "
        "rows that were not treated"
    )


def _miscalibrated(chances: Doubles, actions: Ints, schema: Schema) -> bool:
    if len(schema.actions) == 2:
        # Each row then gives the chance of the second action, which must come true that often.
        second = np.where(actions == 1, chances, 1 - chances)
        bins = np.digitize(second, _EDGES)
        miss, spread = (np.bincount(bins, w) for w in (actions - second, second * (1 - second)))
        least = np.maximum(_MOST_ERRORS * np.sqrt(spread) + 2, _LEAST_MISS * np.bincount(bins))
        return bool((np.abs(miss) > least).any())
    # An action's inverse-propensity weights average 1, or less where it is not always possible.
    count = len(chances)
    means, squares = (np.bincount(actions, chances**-power) / count for power in (1.0, 2.0))
    errors = np.sqrt(np.maximum(squares - means**2, means) / count)
    return bool((means - 1 > np.maximum(_MOST_ERRORS * errors, _LEAST_MISS * len(means))).any())
