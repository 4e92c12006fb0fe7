"""For each rule of a file: the cases that it covers, what it changes, and what that gains."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.core.errors import counted, listing, percent
from exid_rules.core.privacy import FEWEST_OWNERS
from exid_rules.logs.log import Log
from exid_rules.runtime.policy import Policy, served
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.evaluation.rollouts import Moment, Players
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.evaluation.wording import number

# Of the logged actions in a rule's cases, those with a smaller share are not named.
_WORTH_NAMING = 0.05


def evidence_for(rules: RuleSet, log: Log, simulation: Simulation | None) -> list[dict[str, Any]]:
    """In reading order, and last, as rule 0, the cases that no rule decides. `log` is of today's
    practice, and so is the practice in `simulation`."""
    space, count = rules.space, len(rules.program.rules)
    deciding = rules.evaluator.trace(log.states).decision.rule
    actions, defers = served(Policy(rules), log.states)
    differs, owners = (
        (actions != log.actions).reshape(len(log), -1).any(axis=1) & ~defers,
        log.owners,
    )
    shares, gains = _in_use(rules, simulation) if simulation else (None, None)

    def evidence(rule: int) -> dict[str, Any]:
        rows, is_advice = (
            deciding == rule,
            rule and not rules.program.rules[rule - 1].advice.is_usual,
        )
        found: dict[str, Any] = {
            "rule": rule,
            "logged": int(rows.sum()),
            "share": None if shares is None else float(shares[rule]),
            "gain": float(gains[rule]) if is_advice and gains is not None else None,
        } | dict.fromkeys(("changed", "today", "advised"))
        if is_advice and len(np.unique(owners[rows])) >= FEWEST_OWNERS:
            today, advised = (
                (each[rows] if space.is_numeric else space.encode(each[rows])).mean(0, float)
                for each in (log.actions, actions)
            )
            found["changed"] = float(differs[rows].mean())
            found["today"] = dict(zip(space.names, today.tolist(), strict=True))
            if space.is_numeric:
                found["advised"] = dict(zip(space.names, advised.tolist(), strict=True))
        return found

    rest = evidence(0)
    return [
        *map(evidence, range(1, count + 1)),
        *([rest] if rest["logged"] or rest["share"] else []),
    ]


def _in_use(rules: RuleSet, simulation: Simulation) -> tuple[NDArray[Any], NDArray[Any]]:
    """By rule, in the model: its share of the decisions, and what an episode would lose if its
    cases were left to the practice. So player `k` leaves those of rule `k`."""
    policy, count = Policy(rules), len(rules.program.rules) + 1
    uses = np.zeros(count)

    def choose(states: Floats, _: Ints) -> tuple[NDArray[Any], Mask]:
        shape, flat = states.shape[:3], states.reshape(-1, states.shape[3])
        actions, defers = served(policy, flat)
        is_left = rules.evaluator.trace(flat).decision.rule.reshape(shape) == np.c_[:count]
        return actions.reshape(*shape, *actions.shape[1:]), defers.reshape(shape) | is_left

    def watch(_: int, __: Ints, moment: Moment) -> None:
        deciding = rules.evaluator.trace(moment.states[:, 0][moment.going[:, 0]]).decision.rule
        uses[:] += np.bincount(deciding, minlength=count)

    totals = simulation.totals(Players(count, choose, simulation.practice), None, watch=watch)
    return uses / uses.sum(), (totals[0] - totals).mean(
        axis=1
    ) * simulation.objective.stretches_per_episode


def in_words(evidence: Mapping[str, Any], per: str) -> Iterator[str]:
    logged, share = counted(evidence["logged"], "logged case"), evidence["share"]
    cases = logged if share is None else f"{percent(share)} of the decisions in use, and {logged}"
    if not evidence["rule"]:
        yield f"The rest is left to the usual practice: {cases}."
        return
    gain = evidence["gain"]
    yield f"Covers {cases}." + ("" if gain is None else f" Gains {number(gain, '+')} per {per}.")
    if evidence["today"]:
        yield f"{today_in_words(evidence)}."


def today_in_words(evidence: Mapping[str, Any], names: Mapping[str, str] | None = None) -> str:
    """`names` are what to call the actions."""
    today, advised, names = evidence["today"], evidence["advised"], names or {}
    if advised:
        moves = (
            f"{names.get(name, name)} from {number(today[name])} to {number(advised[name])}"
            for name in today
        )
        return f"In those logged cases, it takes the average {listing(moves)}"
    common = sorted((n for n in today if today[n] >= _WORTH_NAMING), key=lambda n: -today[n])
    shares = ", ".join(f"{names.get(name, name)} {percent(today[name])}" for name in common)
    return f"It changes {percent(evidence['changed'])} of those. Today: {shares or 'no one action'}"
