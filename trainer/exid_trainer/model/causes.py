"""Tests `depends on`, `rises with` and `falls with` on the log."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import listing, percent
from exid_rules.logs.patterns import differ_by_unit
from exid_rules.semantics.program import Dependence, Direction
from exid_trainer.model.additive import Posterior
from exid_trainer.model.basis import Cause, Term, main_terms, products
from exid_trainer.model.line_checks import LineCheck, checked
from exid_trainer.model.mechanisms import Params
from exid_trainer.model.model_selection import FittedForm, Unknown, best_form
from exid_trainer.model.variables import Observed, decided

# A cause is added only on odds of about 400 to 1, and if held-out rows then fit better: by this
# many standard errors, and by enough to matter. A long real log shows traces of everything.
_LEAST_LOG_BAYES_FACTOR, _LEAST_ERRORS = 6.0, 1.0
_LEAST_GAIN_OF_PICKS, _LEAST_GAIN_OF_AMOUNTS, _LEAST_GAIN_OF_SPREAD = 0.01, 0.04, 0.008
_LEAST_GAIN_OF_CAPPED = 0.02
_MOST_TRIED, _MOST_ADDED = 2, 3
# In the unknown's variance.
_LEAST_NOISE = 0.01
# A direction is contradicted at this many standard errors: on average, or in this share of rows.
_AGAINST, _LEAST_SHARE_AGAINST = 3.0, 0.25


def _suspects(observed: Observed, form: FittedForm, names: Iterable[str]) -> list[str]:
    """Those of these causes for which the residuals hold strong evidence, the strongest first."""
    factors: dict[str, float] = {}
    is_practice = form.unknown.name in decided(observed.schema)
    known = {*form.unknown.causes, *(decided(observed.schema) if is_practice else ())}
    for name in (name for name in names if name not in known):
        new = observed.cause(name, logged=form.shift is not None)
        for head in form.heads:
            mixed = (
                t for t in products([*head.whole.candidates, new]) if any(c is new for c, _ in t)
            )
            best = head.whole.bayes_factors([*main_terms(new), *mixed]).max()
            factors[name] = factors.get(name, 0) + max(best, 0)
    ranked = sorted(factors, key=lambda name: -factors[name])
    return [name for name in ranked if factors[name] > _LEAST_LOG_BAYES_FACTOR][:_MOST_TRIED]


def is_clearly_better(observed: Observed, new: FittedForm, old: FittedForm) -> bool:
    if (new.options is None) != (old.options is None):
        # One of them has become exact, and the two kinds of loss do not compare.
        return new.options is None
    gains = old.losses - new.losses
    least = _LEAST_GAIN_OF_PICKS * old.losses.mean()
    if old.unknown.cap:
        least = _LEAST_GAIN_OF_CAPPED
    elif old.options is None:
        spread = np.nanstd(observed[old.unknown.name])
        least = max(_LEAST_GAIN_OF_AMOUNTS * old.losses.mean(), _LEAST_GAIN_OF_SPREAD * spread)
    return bool(gains.mean() > max(least, _LEAST_ERRORS * gains.std() / np.sqrt(len(gains))))


def _grown(
    observed: Observed,
    form: FittedForm,
    params: Params,
    suspects: Callable[[FittedForm], list[str]],
) -> FittedForm:
    for _ in range(_MOST_ADDED):
        unknown = form.unknown
        tried = [
            best_form(observed, replace(unknown, causes=(*unknown.causes, name)), params)
            for name in suspects(form)
        ]
        if not (better := [each for each in tried if is_clearly_better(observed, each, form)]):
            break
        form = min(better, key=lambda each: each.losses.mean())
    return form


def with_earlier_actions(observed: Observed, form: FittedForm, params: Params) -> FittedForm:
    """An earlier action also tells of the states that it answered, and those cause nothing. So it
    counts only if it predicts beside them."""

    def suspects(form: FittedForm) -> list[str]:
        lags = _suspects(observed, form, observed.lags) if _has_noise(form) else []
        return [name for name in lags if _outdoes_earlier_states(observed, form, name)]

    return _grown(observed, form, params, suspects)


def _has_noise(form: FittedForm) -> bool:
    """What a close fit leaves is its own misfit, which follows each path and is no trait."""
    return any(each.family == "bernoulli" or each.whole.noise > _LEAST_NOISE for each in form.heads)


def may_have_levels(observed: Observed, form: FittedForm) -> bool:
    if not _has_noise(form) or observed.codes(form.unknown.name):
        return False
    scores = ((np.multiply(*head.whole.residuals), head.rows) for head in form.heads)
    return any(differ_by_unit(own, observed.units[rows]) for own, rows in scores)


def _outdoes_earlier_states(observed: Observed, form: FittedForm, lag: str) -> bool:
    steps, source = 0, lag
    while source in observed.lags:
        steps, source = steps + 1, observed.lags[source]
    earlier = {}
    for name in (each for each in observed.seen_by_practice if each in observed.features):
        values = observed[name]
        for _ in range(steps):
            values = observed.before(values)
        earlier[f"{name}, earlier"] = values
    terms: list[Term] = [((Cause.of(name, values), "line"),) for name, values in earlier.items()]
    evidence = 0.0
    for head in form.heads:
        inputs = head.inputs.changed({name: values[head.rows] for name, values in earlier.items()})
        fuller = Posterior(head.target._replace(inputs=inputs), [*head.whole.variances, *terms][1:])
        evidence += max(0, fuller.bayes_factors([*main_terms(observed.cause(lag))]).max())
    return evidence > _LEAST_LOG_BAYES_FACTOR


def with_causes_left_out(observed: Observed, form: FittedForm, params: Params) -> FittedForm:
    return _grown(observed, form, params, lambda f: _suspects(observed, f, observed.known_before))


def check_dependence(
    observed: Observed, line: Dependence, first: FittedForm, form: FittedForm
) -> LineCheck:
    """`first` is the line's own form, and `form` also has any cause that the line left out."""
    if form is first:
        return checked(
            observed, line.span, "holds", "nothing else that is recorded predicts it clearly better"
        )
    names = form.unknown.causes[len(first.unknown.causes) :]
    added = listing("`episode`" if name in observed.lasting else f"`{name}`" for name in names)
    share = percent(max(0, 1 - form.losses.mean() / first.losses.mean()))
    gain = "predicts it better" if form.unknown.cap else f"cuts the held-out error by {share}"
    detail = f"it also depends on {added}, which {gain}, and is added"
    return checked(observed, line.span, "contradicted", detail, first.losses - form.losses)


def check_practice(observed: Observed, params: Params) -> LineCheck:
    """Of `action depends on`, as if each component were an unknown. A cause that the line left
    out joins `seen_by_practice`."""
    line, causes, found = observed.program.practice, tuple(observed.seen_by_practice), []
    assert line
    if {*observed.known_before} <= {*causes, *decided(observed.schema)}:
        return checked(observed, line.span, "untested", "it leaves no state out")
    for name in decided(observed.schema):
        first = best_form(observed, Unknown(name, causes), params)
        result = check_dependence(
            observed, line, first, form := with_causes_left_out(observed, first, params)
        )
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
