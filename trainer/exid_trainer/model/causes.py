"""Tests `depends on`, `rises with` and `falls with` on the log."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import listing, percent
from exid_rules.semantics.program import Dependence, Direction
from exid_trainer.model.basis import main_terms, products
from exid_trainer.model.line_checks import LineCheck, checked
from exid_trainer.model.mechanisms import Params
from exid_trainer.model.model_selection import FittedForm, Unknown, best_form
from exid_trainer.model.variables import Observed, decided

# A cause is added only on odds of about 400 to 1, and if held-out rows then fit better: by this
# many standard errors, and by enough to matter. A long real log shows traces of everything.
_LEAST_LOG_BAYES_FACTOR, _LEAST_ERRORS = 6.0, 1.0
_LEAST_GAIN_OF_PICKS, _LEAST_GAIN_OF_AMOUNTS, _LEAST_GAIN_OF_SPREAD = 0.01, 0.04, 0.008
_MOST_TRIED, _MOST_ADDED = 2, 3
# A direction is contradicted at this many standard errors: on average, or in this share of rows.
_AGAINST, _LEAST_SHARE_AGAINST = 3.0, 0.25


def _suspects(observed: Observed, form: FittedForm) -> list[str]:
    """The causes left out for which the residuals hold strong evidence, the strongest first."""
    factors: dict[str, float] = {}
    is_practice = form.unknown.name in decided(observed.schema)
    known = {*form.unknown.causes, *(decided(observed.schema) if is_practice else ())}
    for name in (name for name in observed.known_before if name not in known):
        new = observed.cause(name, logged=form.shift is not None)
        for head in form.heads:
            mixed = (
                t for t in products([*head.whole.candidates, new]) if any(c is new for c, _ in t)
            )
            best = head.whole.bayes_factors([*main_terms(new), *mixed]).max()
            factors[name] = factors.get(name, 0) + max(best, 0)
    ranked = sorted(factors, key=lambda name: -factors[name])
    return [name for name in ranked if factors[name] > _LEAST_LOG_BAYES_FACTOR][:_MOST_TRIED]


def _is_clearly_better(observed: Observed, new: FittedForm, old: FittedForm) -> bool:
    if (new.options is None) != (old.options is None):
        # One of them has become exact, and the two kinds of loss do not compare.
        return new.options is None
    gains = old.losses - new.losses
    least = _LEAST_GAIN_OF_PICKS * old.losses.mean()
    if old.options is None:
        spread = np.nanstd(observed[old.unknown.name])
        least = max(_LEAST_GAIN_OF_AMOUNTS * old.losses.mean(), _LEAST_GAIN_OF_SPREAD * spread)
    return bool(gains.mean() > max(least, _LEAST_ERRORS * gains.std() / np.sqrt(len(gains))))


def check_dependence(
    observed: Observed, line: Dependence, form: FittedForm, params: Params
) -> tuple[FittedForm, LineCheck]:
    """Also gives the form, with any cause that the line left out."""
    first = form
    for _ in range(_MOST_ADDED):
        unknown = form.unknown
        tried = [
            best_form(observed, replace(unknown, causes=(*unknown.causes, name)), params)
            for name in _suspects(observed, form)
        ]
        if not (better := [each for each in tried if _is_clearly_better(observed, each, form)]):
            break
        form = min(better, key=lambda each: each.losses.mean())
    if form is first:
        detail = "nothing else that is recorded predicts it clearly better"
        return form, checked(observed, line.span, "holds", detail)
    added = listing(f"`{name}`" for name in form.unknown.causes[len(first.unknown.causes) :])
    gain = percent(max(0, 1 - form.losses.mean() / first.losses.mean()))
    detail = f"it also depends on {added}, which cuts the held-out error by {gain}, and is added"
    against = first.losses - form.losses
    return form, checked(observed, line.span, "contradicted", detail, against)


def check_practice(observed: Observed, params: Params) -> LineCheck:
    """Of `action depends on`, as if each component were an unknown. A cause that the line left
    out joins `seen_by_practice`."""
    line, causes, found = observed.program.practice, tuple(observed.seen_by_practice), []
    assert line
    if {*observed.known_before} <= {*causes, *decided(observed.schema)}:
        return checked(observed, line.span, "untested", "it leaves no state out")
    for name in decided(observed.schema):
        form = best_form(observed, Unknown(name, causes), params)
        form, result = check_dependence(observed, line, form, params)
        observed.seen_by_practice += form.unknown.causes[len(causes) :]
        found += [result] if result.status == "contradicted" else []
    # A log can refute the line, but never bear it out.
    why = "no other state predicts the action, but no log shows what went unrecorded"
    return found[0] if found else checked(observed, line.span, "untested", why)


def _slopes(observed: Observed, form: FittedForm, name: str) -> Iterable[tuple[float, Doubles]]:
    """For each head, the effect of a step up in a cause, in standard errors: on average, and at
    each of some logged rows."""
    for head in form.heads:
        cause = next(cause for cause in head.causes if cause.name == name)
        posterior = head.whole
        moves, lengths = posterior.steps(cause, observed.rng, mixed=False)
        if not len(moves):
            continue
        own = (name == form.base.source) * lengths / posterior.unit
        moves, own = np.vstack([moves.mean(axis=0), moves]), np.r_[own.mean(), own]
        errors = np.sqrt(((moves @ posterior.covariance) * moves).sum(axis=1).clip(0)) + 1e-6
        scores = (moves @ posterior.weights + own) / errors
        yield float(scores[0]), scores[1:]


def check_direction(
    observed: Observed, line: Direction, form: FittedForm, is_randomised: bool
) -> LineCheck:
    sign, opposed, shown = 1 if line.rises else -1, [], []
    if form.unknown.rough:
        return checked(observed, line.span, "untested", "the `~` line's formula sets the direction")
    for name in line.causes:
        slopes = list(_slopes(observed, form, name))
        if any(
            sign * mean < -_AGAINST or np.mean(sign * each < -_AGAINST) > _LEAST_SHARE_AGAINST
            for mean, each in slopes
        ):
            opposed.append(f"`{name}`")
        shown.append(any(sign * mean > 2 for mean, _ in slopes))
    if opposed:
        detail = f"this log shows the opposite for {listing(opposed)}. "
        is_decided = any(f"`{name}`" in opposed for name in decided(observed.schema))
        if is_decided and is_randomised:
            detail += "The decisions were drawn at random, so the line is wrong, and is not used"
        else:
            detail += "The line stands, and something unrecorded probably swayed the decisions"
        return replace(checked(observed, line.span, "contradicted", detail), confounded=is_decided)
    if all(shown):
        return checked(observed, line.span, "holds", "the log shows that direction")
    return checked(observed, line.span, "untested", "the log shows no clear direction either way")
