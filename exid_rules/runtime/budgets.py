"""A file's budgets at serving time: what actions cost, what is left, and who gets it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.columns import Columns
from exid_rules.core.arrays import Doubles, Ints, Mask, Reals
from exid_rules.core.decimals import widened
from exid_rules.core.errors import ExidError, StateError, listing
from exid_rules.runtime.allocation import Purse, allocate
from exid_rules.semantics import terms as t
from exid_rules.semantics.actions import Actions, Decision
from exid_rules.semantics.program import Budget, Program

Named = Mapping[str, NDArray[Any]]
# Of a numeric action. It takes in every whole number from 0 to 32.
_MOST_OPTIONS = 33


class Options(NamedTuple):
    """What `allocate` chooses among."""

    actions: Actions
    """(cases, options), or (cases, options, components), as a `Log` holds them."""
    gains: Doubles
    costs: Doubles
    """(budgets, cases, options)."""
    ranks: Ints | None


class Spent(NamedTuple):
    """Decisions that have been made."""

    costs: Doubles
    """(budgets, decisions)."""
    wall: Doubles | None
    """Their minutes since 1970, on the local clock."""


def named(program: Program, budget: Budget) -> str:
    return f"the budget on line {program.line(budget.span)} of {program.source.name}"


def refuse_budgets(program: Program, what: str) -> None:
    for budget in program.budgets:
        raise ExidError(
            f"{what} decides each case by itself, so it cannot hold {named(program, budget)}. "
            "Use `act` or `act_on`, or remove that line"
        )


def state_columns(program: Program, states: Reals) -> Named:
    return {each.name: widened(states[:, each.index]) for each in program.schema.features}


def costs_of(program: Program, states: Named, actions: Named) -> Doubles:
    """(budgets, cases), and NaN where a cost has no value."""
    own = {name: widened(values) for name, values in actions.items()}
    columns = Columns({**states, **own}, real=np.float64)
    return np.array([columns.evaluate(budget.cost) for budget in program.budgets])


def costs_of_each(program: Program, states: Reals, actions: Actions) -> Doubles:
    """(budgets, cases, options)."""
    columns, each = state_columns(program, states), actions.swapaxes(0, 1)
    return np.stack([costs_of(program, columns, program.space.columns(a)) for a in each], axis=2)


def alternatives(
    program: Program, states: Reals, decision: Decision, own: Actions
) -> tuple[Actions, Doubles, Mask]:
    """Each case's options, their costs, and which are open. Numbers vary only where a cost does."""
    space, read = program.space, program.read_by(*(each.cost for each in program.budgets))
    actions, is_open = space.alternatives(
        decision, own, read, _MOST_OPTIONS, _knots(program, states)
    )
    costs = costs_of_each(program, states, actions)
    for at, row, _ in np.argwhere(np.isnan(costs) & is_open)[:1]:
        cause = f"the cost in {named(program, program.budgets[at])} has no value here"
        raise StateError(int(row), cause)
    return actions, costs, is_open


def _knots(program: Program, states: Reals) -> list[tuple[str, NDArray[Any]]]:
    """Values of components that a grid would miss, such as `old` in `abs(price - old)`."""
    columns = Columns(state_columns(program, states), real=np.float64)
    nodes = t.nodes_in(*(budget.cost for budget in program.budgets))
    pairs = (
        n.children for n in nodes if isinstance(n, t.Compare | t.Fold) and len(n.children) == 2
    )
    return [
        (part.name, columns.evaluate(other))
        for pair in (pairs if program.space.is_numeric and program.schema.features else ())
        for part, other in (pair, pair[::-1])
        if isinstance(part, t.Variable) and other.known < part.known == t.Known.WITH_ACTION
    ]


def purses_for(
    program: Program,
    count: int,
    wall: Doubles | None = None,
    spent: Spent | None = None,
    share: float = 1,
) -> list[Purse]:
    """For `count` cases at these times. They have this `share` of each calendar period's budget."""
    spent, purses = spent or Spent(np.zeros((len(program.budgets), 0)), np.zeros(0)), []
    for budget, costs in zip(program.budgets, spent.costs, strict=True):
        if not budget.period.is_calendar:
            room = budget.most * (count + len(costs)) / budget.period.length - costs.sum()
            purses.append(Purse(np.zeros(count, int), np.array([room])))
        elif wall is None or spent.wall is None:
            raise ExidError(
                f"{named(program, budget)} is for each {budget.period}, and these states have no "
                "times. Use `act_on`, or to leave the budget aside, `policy.unbudgeted`"
            )
        else:
            numbers = budget.period.numbers(np.r_[wall, spent.wall])
            found, periods = np.unique(numbers, return_inverse=True)
            gone = np.bincount(periods[count:], costs, len(found)).astype(float)
            purses.append(Purse(periods[:count], budget.most * share - gone))
        if np.isnan(purses[-1].room[purses[-1].periods]).any():
            raise ExidError(
                f"{named(program, budget)} cannot be held, since an earlier decision's cost has no "
                "value. Give the history with all that the cost reads"
            )
    return [purse._replace(room=np.nan_to_num(purse.room)) for purse in purses]


def chosen(program: Program, options: Options, purses: Sequence[Purse]) -> Ints:
    """Each case's option. Raises where the budgets cannot be held."""
    picks = allocate(options.gains, [*options.costs], purses, options.ranks)
    given = options.costs[:, np.arange(len(picks)), picks]
    for budget, purse, costs in zip(program.budgets, purses, given, strict=True):
        is_over = purse.left(costs)[purse.periods] < 0
        for row in np.flatnonzero(is_over & (costs > 0))[:1].tolist():
            period = purse.periods[row]
            forced = f"{costs[purse.periods == period].sum():.6g}"
            others = [program.line(each.span) for each in program.budgets if each is not budget]
            beside = f" beside the budget on line {listing(others)}" if others else ""
            whose = f"this {budget.period}'s" if budget.period.is_calendar else "the"
            raise StateError(
                row,
                f"{named(program, budget)} cannot be held{beside}: the cheapest actions that "
                f"the limits allow {whose} cases cost {forced}, and "
                f"{max(purse.room[period], 0):.6g} is left",
            )
    return picks
