"""Drafts the lines for a table of events. What is a decision is a guess, and is called one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from exid_rules.authoring.init.odd_words import with_words
from exid_rules.authoring.init.outline import LongTable, Outline
from exid_rules.authoring.init.starter import Draft, identifier, round_range
from exid_rules.core.arrays import Doubles, Ints
from exid_rules.core.errors import ExidError, counted, listing
from exid_rules.core.limits import LARGEST_WHOLE
from exid_rules.logs.assemble.ambiguities import duration
from exid_rules.semantics.printer import show_labels, show_range
from exid_rules.semantics.schema import Component, Feature, Label, Schema, fold

_MOST_KINDS, _MOST_LISTED, _MOST_STATES = 500, 30, 4
# A kind prompts the action if this share of its rows, and of the best prompt's, lead to it.
_LEAST_SHARE = 0.2
# Kinds whose medians are within this factor are taken for one measurement.
_ALIKE = 2
_ROUND_MINUTES = np.array([1, 5, 15, 60, 240, 720, 1440, 4320, 10080, 43200, 525600])
# The action's window holds this share of the delays, and ranges this share of values, bar slips.
_MOST_DELAYS, _MOST_VALUES = 0.9, 0.999


class _Kinds:
    def __init__(self, table: LongTable, name: Path) -> None:
        self.table, self.count = table, len(table.kinds)
        if not 2 <= self.count <= _MOST_KINDS or any('"' in w or "\n" in w for w in table.kinds):
            where = f"`{table.kind}`" if table.kind else "its columns"
            raise ExidError(
                f"{name}: it looks like a log of events, but the {self.count:,} kinds in {where} "
                "cannot be declared. If it has one row for each decision, name the "
                "action's column with `--action`"
            )
        self.rows = np.bincount(table.places)
        filled = [np.bincount(table.places, ~np.isnan(each)) for each in table.values.T]
        self.homes = np.argmax(filled, axis=0)
        """The column that holds each kind's values."""
        self.values = [self._values(at) for at in range(self.count)]
        self.varies = np.array([len(each) > 0 and np.ptp(each) > 0 for each in self.values])
        taken = {"time", "action", "reading", "given", "given_lately", "reward"}
        self.kind = table.kind and identifier(table.kind, taken, "column")
        self.columns = [identifier(name, taken, "column") for name in table.columns]
        self.are_codes = all(w.removeprefix("-").isdecimal() and w.isascii() for w in table.kinds)
        self.are_codes = self.are_codes and max(abs(int(w)) for w in table.kinds) <= LARGEST_WHOLE
        self.taken, self.names = taken, table.kinds
        if not self.kind:
            self.names = [self.value(at) for at in range(self.count)]
        elif not self.are_codes:
            spelled = set(map(fold, table.kinds))
            self.names = []
            for word in table.kinds:
                self.names.append(identifier(word, taken | spelled - {fold(word)}, "kind"))
                taken.add(fold(self.names[-1]))

    def _values(self, kind: int) -> Doubles:
        values = self.table.values[self.table.places == kind, self.homes[kind]]
        return values[np.abs(values) < LARGEST_WHOLE**2]

    def value(self, kind: int) -> str:
        return self.columns[self.homes[kind]]

    def test(self, kinds: Ints) -> str:
        names = [self.names[at] for at in kinds]
        if not self.kind:
            return " or ".join(f"{name} is not missing" for name in names)
        return self.kind + (f" in {{{', '.join(names)}}}" if names[1:] else f" == {names[0]}")

    def extent(self, kinds: Ints, from_zero: bool = False, times: int = 1) -> tuple[float, float]:
        values = np.concatenate([self.values[at] for at in kinds])
        if not len(values):
            return 0, 1
        low = np.quantile(values, 1 - _MOST_VALUES, method="lower")
        high = np.quantile(values, _MOST_VALUES, method="higher")
        low, high = (min(low, 0), max(high, 0)) if from_zero else (low, high)
        return round_range(times * float(low), times * float(high))

    def declarations(self) -> list[str]:
        def origin(name: str, column: str) -> str:
            return f' from "{" ".join(column.split())}"' if name != fold(column) else ""

        labels = [
            Label(name, code, name if name == fold(word) else word)
            for code, (name, word) in enumerate(zip(self.names, self.table.kinds, strict=True))
        ]
        domain = ": integer" if self.are_codes else f" in {{{show_labels(labels)}}}"
        kind, column = self.kind, self.table.kind
        return [
            *([f"column {kind}{domain}{origin(kind, column)}"] if kind and column else []),
            *(
                f"column {name} optional{origin(name, column)}{with_words(odd)}"
                for name, (column, odd) in zip(
                    self.columns, self.table.columns.items(), strict=True
                )
            ),
        ]

    def listed(self) -> list[str]:
        lines = [f"The kinds of row, by `{self.table.kind}`:"]
        for at in np.argsort(-self.rows, kind="stable")[:_MOST_LISTED]:
            values = self.values[at]
            held = f", from {values.min():g} to {values.max():g}" if self.varies[at] else ""
            lines.append(f"  {self.names[at]}: {counted(int(self.rows[at]), 'row')}{held}")
        return lines + (
            [f"  and {self.count - _MOST_LISTED} more"] if self.count > _MOST_LISTED else []
        )


def _guess(kinds: _Kinds, named: int | None, prompt: int | None) -> tuple[int, Ints, float]:
    """The action's kind, the kinds that prompt it, and how soon it follows them.

    An action comes soon after what prompts it, and what comes after the action comes later.
    """
    table = kinds.table
    before, after, gaps = table.places[:-1], table.places[1:], table.gaps[1:]
    pairs = np.isfinite(gaps) & (before != after)
    is_soon = pairs & (gaps <= (np.median(gaps[np.isfinite(gaps)]) if pairs.any() else 0))
    follows = np.zeros((kinds.count, kinds.count))
    np.add.at(follows, (before[pairs], after[pairs]), np.where(is_soon[pairs], 1, 0.01))
    follows *= np.where(kinds.varies, 1, 0.01)[:, None]
    action = (
        int((follows.sum(axis=0) * np.where(kinds.varies, 1, 0.1)).argmax())
        if named is None
        else named
    )
    leads = follows[:, action] + 1e-9 * kinds.rows * (np.arange(kinds.count) != action)
    best = int(leads.argmax()) if prompt is None else prompt
    medians = np.array([np.median(v) if len(v) else np.nan for v in kinds.values])
    is_alike = (medians * _ALIKE >= medians[best]) & (medians <= medians[best] * _ALIKE)
    is_alike &= kinds.homes == kinds.homes[best]
    is_prompt = is_alike & (leads >= _LEAST_SHARE * np.maximum(kinds.rows, leads[best]))
    prompts = np.union1d(np.flatnonzero(is_prompt & (prompt is None)), [best])
    delays = gaps[pairs & np.isin(before, prompts) & (after == action)]
    return action, prompts, _rounded_up(np.quantile(delays, _MOST_DELAYS) if len(delays) else 0, 60)


def _rounded_up(minutes: float, least: float) -> float:
    return float(
        np.take(_ROUND_MINUTES, _ROUND_MINUTES.searchsorted(max(minutes, least)), mode="clip")
    )


def draft_from_events(
    path: Path, outline: Outline, table: LongTable, named: str | None, prompt: str | None = None
) -> Draft:
    """`named` is the kind of row that holds the action, and `prompt` the kind that calls for it."""
    kinds, folded = _Kinds(table, path), list(map(fold, table.kinds))
    if named and fold(named) not in folded:
        raise ExidError(
            f"{path}: `{named}` is no column, nor one of the kinds in `{table.kind}`: "
            f"{listing(table.kinds, most=_MOST_LISTED)}"
        )
    action, prompts, soon = _guess(
        kinds, *(folded.index(fold(n)) if n else None for n in (named, prompt))
    )
    acted, value = np.array([action]), kinds.value(action)
    past = duration(_rounded_up(4 * soon, 1440), exact=True)

    def amount(window: str) -> str:
        test = kinds.test(acted)
        return (
            f"sum({value} where {test}, {window})"
            if kinds.varies[action]
            else f"count({test}, {window})"
        )

    def extent(times: int) -> tuple[float, float]:
        return kinds.extent(acted, True, times) if kinds.varies[action] else (0, times)

    reading = Feature("reading", "real", 0, "reading", kinds.extent(prompts))
    lines = [
        *kinds.declarations(),
        f"decision when {kinds.test(prompts)}",
        "",
        f"state reading = {kinds.value(prompts[0])}{show_range(kinds.extent(prompts))}",
        f"state given_lately = {amount(f'last {past}')}{show_range(extent(4))}",
    ]
    others = [at for at in np.argsort(-kinds.rows, kind="stable") if at not in {action, *prompts}]
    outcomes = []
    for at in others[:_MOST_STATES]:
        name, test = (
            identifier(f"last_{kinds.names[at]}", kinds.taken, "last"),
            kinds.test(at[None]),
        )
        later = identifier(f"then_{kinds.names[at]}", kinds.taken, "then")
        if kinds.varies[at]:
            outcomes.append(f"outcome {later} = sum({kinds.value(at)} where {test}, next {past})")
            ends = show_range(kinds.extent(at[None]))
            latest = f"latest({kinds.value(at)} where {test}, last {past})"
            lines.append(f"state {name} = {latest}{ends} optional")
        else:
            outcomes.append(f"outcome {later}: flag = count({test}, next {past}) > 0")
            lines.append(f"state {name}: flag = count({test}, last {past}) > 0")
    lines.append(
        f"action given = {amount(f'next {duration(soon, exact=True)}')}{show_range(extent(1))}"
    )
    rare = kinds.test(
        np.array([next((at for at in others if not kinds.varies[at]), [*others, action][0])])
    )
    notes = [
        *outline.notes,
        *kinds.listed(),
        "The log has no reward. Say what follows a decision, and what it is worth:",
        f"outcome trouble: flag = count({rare}, next {past}) > 0",
        "reward = -10 * trouble - max(0, next(reading) - 25)",
    ]
    heading = [
        f"Proposed from {path.name}, which has one row for each event.",
        "Which rows are decisions, and which the action, is a guess from the order of the rows.",
        "`init --action KIND` names the action, and `exid-rules table` shows the decisions.",
    ]
    schema = Schema((reading,), 1, components=(Component("given", False, extent(1)),))
    draft = Draft(schema, heading, notes, [*outline.lines], [*outline.account], outline.rows)
    draft = replace(draft, declarations=lines, offered=outcomes, reading=[*outline.reading])
    return replace(draft, left_out=outline.left_out)
