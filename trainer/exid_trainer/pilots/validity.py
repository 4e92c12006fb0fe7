"""The checks that a comparison of arms must pass before anybody acts on it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import stats

from exid_rules.core.arrays import Ints
from exid_rules.core.errors import counted, listing, percent
from exid_rules.logs.log import PILOT_COLUMNS, POLICY, USUAL, Origin
from exid_trainer.pilots.alarms import SHOWN, Alarm
from exid_trainer.pilots.interim import Standing
from exid_trainer.pilots.trial import Trial, shares_of

# At one look, how often chance alone may put the arms off their shares, or blanks in one of them.
_LOPSIDED, _UNEVEN = 0.001, 0.01
# Up to so many results are wild, if each is so many of the others' standard deviations from them.
_MOST_WILD, _WILD = 3, 6
_FEWEST_UNITS = 8


def checked(trial: Trial, standing: Standing) -> tuple[Standing, list[Alarm]]:
    """The standing, which goes on with the pilot while any of these alarms stands."""
    alarms = [*_in_both_arms(trial), *_incomplete(trial)]
    outliers = [*_outliers(trial, standing)]
    is_unsure = bool(alarms or outliers) or trial.varies_the_practice
    if trial.varies_the_practice:
        trial.warnings.append(
            "the gain includes variations in cases that the policy leaves to the practice, so it "
            "cannot say to switch. Train on the record to learn from them"
        )
    # A loss that one wild result makes may be real, so only a wild profit excuses the cost.
    wild = _wild(standing) if outliers else np.zeros(0, int)
    profits = wild[(standing.excess[wild] > 0) | ~standing.is_policy[wild]]
    is_harmful = _without(standing, profits).is_harmful if is_unsure else standing.is_harmful
    held = "stay" if is_harmful else "pilot" if alarms or outliers else None
    if is_unsure and not held and standing.recommendation == "switch":
        held = "pilot"
    return replace(standing, overruled=held if is_unsure else None), [*alarms, *outliers]


def _alarm(kind: str, message: str, origin: Origin, rows: Ints) -> Alarm:
    """With several files, the message says which the rows are in."""
    if origin.files is not None and len(rows):
        message += f", in {listing(dict.fromkeys(map(origin.file, rows[:SHOWN].tolist())))}"
    return Alarm(kind, message, tuple(sorted(origin.rows[rows[:SHOWN]].tolist())))


def _in_both_arms(trial: Trial) -> Iterator[Alarm]:
    is_mixed = trial.units_of(trial.is_compared) & ~trial.arms[0] & ~trial.arms[1]
    if count := int(is_mixed.sum()):
        units, owners = counted(count, trial.design.unit), trial.tally.owners
        trial.warnings.append(f"the arm changes within {units}, which cannot be compared")
        rows = np.flatnonzero(is_mixed[owners])
        message = f"{units} in both arms, and left out. Each must keep the arm that it was given"
        yield _alarm(
            "both arms", message, trial.log.origin, rows[owners[rows].argsort(kind="stable")]
        )


def _incomplete(trial: Trial) -> Iterator[Alarm]:
    """Rows that go missing more in one arm undo the randomisation, be they blank or gone."""
    log, owners, (is_policy, is_usual) = trial.log, trial.tally.owners, trial.arms
    assert log.notes is not None
    assert trial.share is not None
    block = PILOT_COLUMNS.index("block")
    used = np.flatnonzero((is_policy | is_usual)[owners])
    known = dict(
        zip(map(tuple, log.notes[used][:, [-1, block]].tolist()), owners[used], strict=True)
    )
    units, arms, blanks = (
        owners[used].tolist(),
        trial.in_use[used].tolist(),
        list[tuple[Origin, Ints]](),
    )
    for origin, notes, lacks_action in log.unfilled:
        arm, chance, run = (notes[:, PILOT_COLUMNS.index(n)] for n in ("arm", "chance", "run"))
        is_current = np.isclose(shares_of(arm, chance), trial.share, equal_nan=True)
        rows = np.flatnonzero(np.isin(run, trial.runs) & is_current)
        for key in map(tuple, notes[rows][:, [-1, block]].tolist()):
            units.append(known.setdefault(key, -len(units) - 1) if any(key) else -len(units) - 1)
        arms += (arm[rows] == POLICY).tolist()
        blanks.append((origin, rows))
        if len(asked := rows[lacks_action[rows]]):
            trial.warnings.append(
                f"{counted(len(asked), 'row')} with no action yet, such as "
                f"{origin.place(asked[0])}. Fill in what was done, on `{USUAL}` rows too"
            )
    places = np.unique(units, return_inverse=True)[1]
    sizes = np.bincount(places)
    is_own = np.bincount(places, arms, len(sizes)) > sizes / 2
    missing = np.bincount(places, np.arange(len(units)) >= len(used), len(sizes)) / sizes
    yield from _mismatch(trial, int(is_own.sum()), len(sizes))
    sides = missing[is_own], missing[~is_own]
    if min(map(len, sides)) and np.ptp(missing) and stats.mannwhitneyu(*sides).pvalue < _UNEVEN:
        own, usual = (float(side.mean()) for side in sides)
        message = (
            f"{percent(own)} of the policy's arm is not filled in, and {percent(usual)} of the "
            "usual one, so the gain may be biased. Fill in the actions and results"
        )
        worse = POLICY if own > usual else USUAL
        parts = zip(blanks, log.unfilled, strict=True)
        found = [(origin, rows[each.notes[rows, 0] == worse]) for (origin, rows), each in parts]
        yield _alarm("missing", message, *max(found, key=lambda part: len(part[1])))


def _mismatch(trial: Trial, own: int, units: int) -> Iterator[Alarm]:
    """A sample ratio mismatch. The rows named are the latest of the arm that has too few."""
    share = trial.share or 0
    share = trial.plan.share if trial.plan and np.isnan(share) else share
    if units and 0 < share < 1 and stats.binomtest(own, units, share).pvalue < _LOPSIDED:
        is_short = own < share * units
        message = (
            f"the policy has {percent(own / units)} of the {trial.design.unit}s, and was to have "
            f"{percent(share)}. Rows may be missing from the `{POLICY if is_short else USUAL}` arm"
        )
        rows = np.flatnonzero(trial.is_compared & (trial.in_use == is_short))[::-1]
        yield _alarm("shares", message, trial.log.origin, rows)


def _wild(standing: Standing) -> Ints:
    """The units whose results are far from all the rest of their arm's."""
    values = np.where(np.isfinite(standing.values), standing.values, standing.excess)
    if len(values) < _FEWEST_UNITS:
        return np.zeros(0, int)
    distances = np.zeros(len(values))
    for arm in (each for each in (standing.is_policy, ~standing.is_policy) if each.any()):
        distances[arm] = np.abs(values[arm] - np.median(values[arm if arm.sum() > 2 else ...]))
    ranks = (-distances).argsort(kind="stable")
    for count in range(_MOST_WILD, 0, -1):
        rest = distances[ranks[count:]]
        spread = np.sqrt(np.mean(rest**2))
        # A long tail thins out by degrees, and a slip of the hand stands apart from it.
        if distances[ranks[count - 1]] > max(_WILD * spread, 2 * rest[0]) > 0:
            return ranks[:count]
    return ranks[:0]


def _without(standing: Standing, units: Ints) -> Standing:
    values, excess, exposure = (
        a.copy() for a in (standing.values, standing.excess, standing.exposure)
    )
    values[units], excess[units], exposure[units] = np.nan, 0, 0
    planned = standing.planned_units and max(1, standing.planned_units - len(units))
    return replace(standing, values=values, excess=excess, exposure=exposure, planned_units=planned)


def _outliers(trial: Trial, standing: Standing) -> Iterator[Alarm]:
    if not len(wild := _wild(standing)):
        return
    log, usual = trial.log, np.median(trial.log.rewards)
    found = (trial.rows_of(np.array([unit])) for unit in wild)
    rows = np.array([own[np.abs(log.rewards[own] - usual).argmax()] for own in found])
    what = f"the result of {listing(map(log.origin.place, rows))} is far from every other"
    if _without(standing, wild).recommendation == standing.recommendation:
        trial.warnings.append(f"{what}. Check it")
    else:
        message = f"{what}, and the answer hangs on it. Correct it if it is a slip"
        yield Alarm("outlier", message, tuple(sorted(log.origin.rows[rows].tolist())))
