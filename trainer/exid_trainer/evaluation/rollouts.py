"""Runs policies side by side in a `World`, from the same states and with the same luck.

In *replay*, each step has the luck of the logged row in its place. What the action cannot reach so
takes its logged value, and a policy that does what was done gets what was got.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.columns import evaluate
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.runtime.policy import Policy, served
from exid_rules.semantics.program import Measure
from exid_trainer.data.assignment import is_usual
from exid_trainer.evaluation.objective import Objective
from exid_trainer.evaluation.practice import Practice
from exid_trainer.model.world import CHARGE, Step, World

# Fresh luck goes on from one logged row to the next with this chance, which keeps dry spells.
PERSISTENCE = 0.98
_WORTH_SKIPPING = 0.75
# More rows in one step than this cost memory, and save no time.
_MOST_ROWS = 40_000
_LONGEST_VISIT = 40


class Players(NamedTuple):
    """`choose` takes (members, players, runs) states and each run's logged row. It gives actions,
    and where they are left to `practice`."""

    number: int
    choose: Callable[[Floats, Ints], tuple[NDArray[Any], Mask]]
    practice: Practice | None = None

    @classmethod
    def of(cls, policies: Sequence[Policy | None], practice: Practice) -> "Players":
        """None is the practice itself."""
        logged = practice.dataset.log.actions

        def choose(states: Floats, _: Ints) -> tuple[NDArray[Any], Mask]:
            shape = states.shape[:3]
            actions = np.zeros((*shape, *logged.shape[1:]), logged.dtype)
            defers = np.ones(shape, bool)
            for at, policy in enumerate(policies):
                if policy is not None:
                    own, left = served(policy, seen := states[:, at].reshape(-1, states.shape[3]))
                    if not practice.strays and left.any():
                        own[left], left = served(practice.imitation, seen[left])[0], left & False
                    actions[:, at] = own.reshape(actions[:, at].shape)
                    defers[:, at] = left.reshape(shape[0], -1)
            return actions, defers

        return cls(len(policies), choose, practice)


class Moment(NamedTuple):
    """One step of the runs that some player is still in. Arrays are (members, players, runs)."""

    runs: Ints
    rows: Ints
    is_logged: Mask
    """(runs,): whether the log has gone on to `rows` with no gap."""
    going: Mask
    states: Floats
    step: Step
    """Its arrays are flat."""


def walk(
    world: World,
    players: Players,
    starts: Ints,
    horizons: Ints,
    replay: bool,
    rng: np.random.Generator,
) -> Iterator[Moment]:
    dataset, log = world.observed.dataset, world.observed.dataset.log
    shape, streams = (world.members, players.number, len(starts)), world.streams

    def spread(array: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(array, (*shape[:2], *array.shape)).copy()

    runs: Any = np.arange(len(starts))
    rows: Any = starts.copy()
    is_logged: Any = np.ones(len(starts), bool)
    places: Any = rng.integers(len(world.own_rows), size=(streams.max() + 1, len(starts)))
    states, carried = spread(log.states[starts]), spread(world.carried[starts])
    going, on_path, usual = np.ones(shape, bool), np.full(shape, replay), is_usual(log)
    for time in range(1, int(horizons.max()) + 1):
        shape, replayed = going.shape, is_logged & replay
        donors, uniform = world.own_rows[places], rng.random(places.shape, np.float32)
        actions, defers = players.choose(states, rows)
        on_path &= usual[rows]
        actions[defers & on_path] = log.actions[rows[(defers & on_path).nonzero()[2]]]
        if players.practice and (off := defers & going & ~on_path).any():
            member, _, run = off.nonzero()
            at = streams[member], run
            lenders = np.where(replayed, rows, donors)[at]
            actions[off] = players.practice.act(states[off], lenders, uniform[at])

        luck = world.luck_of(donors.ravel(), rng).reshape(-1, *places.shape)[:, streams]
        if replayed.any():
            low, high = world.logged_luck[..., rows[replayed]]
            shares = rng.random((len(low), len(places), low.shape[2]), np.float32)
            luck[..., replayed] = low + (high - low) * shares[:, streams]
        luck = luck[:, :, None].repeat(shape[1], axis=2).reshape(len(luck), going.size)
        arrays = states, carried, actions, spread(np.where(replayed, rows, -1))
        flat: list[Any] = [each.reshape(going.size, *each.shape[3:]) for each in arrays]
        step = _step_of_going(world, going, flat, luck)

        # Rounding must not carry a run off the path that it keeps to.
        on_path &= (actions == log.actions[rows]).reshape(*shape, -1).all(axis=3)
        kept_to = rows[on_path.nonzero()[2]]
        flags = on_path.ravel()
        if dataset.knows_rewards:
            step.rewards[flags] = log.rewards[kept_to] - step.columns[CHARGE][flags]
        step.ended[flags] = dataset.terminated[kept_to]
        step.following[flags] = log.next_states[kept_to]
        yield Moment(runs, rows, is_logged, going, states, step)

        states, carried = step.following.reshape(states.shape), step.carried.reshape(carried.shape)
        going = going & ~step.ended.reshape(shape) & (time < horizons[runs])
        is_logged = is_logged & dataset.flows[rows]
        on_path &= is_logged
        rows, places = rows + is_logged, fresh_places(places, len(world.own_rows), rng)
        if not (kept := going.any(axis=(0, 1))).all():
            if not kept.any():
                return
            runs, rows, is_logged, places = (a[..., kept] for a in (runs, rows, is_logged, places))
            states, carried, going, on_path = (
                a[:, :, kept] for a in (states, carried, going, on_path)
            )


def reached(
    world: World, objective: Objective, players: Players, count: int, rng: np.random.Generator
) -> tuple[Floats, Doubles]:
    """A sample of the states that these players come to, with what is carried there."""
    steps = int(min(_LONGEST_VISIT, np.ceil(objective.horizons.mean())))
    starts = objective.any_starts(world, -(-2 * count // steps), rng)
    seen = [(world.observed.dataset.log.states[starts], world.carried[starts])]
    if steps > 1:
        for moment in walk(world, players, starts, np.full(len(starts), steps - 1), False, rng):
            goes_on = moment.going.ravel() & ~moment.step.ended
            seen.append((moment.step.following[goes_on], moment.step.carried[goes_on]))
    states, carried = map(np.concatenate, zip(*seen, strict=True))
    rows = np.resize(rng.permutation(len(states)), count)
    return states[rows], carried[rows]


def _step_of_going(world: World, going: Mask, flat: list[Any], luck: Floats) -> Step:
    """Once many runs have ended, only the rest are worked out. The others get any row's figures."""
    by_member = going.reshape(world.members, -1).copy()
    # A twin reads its original's row, so the two keep the same rows.
    for twin in np.flatnonzero(world.originals != np.arange(world.members)):
        by_member[twin] |= by_member[world.originals[twin]]
        by_member[world.originals[twin]] = by_member[twin]
    if (most := int(by_member.sum(axis=1).max())) > _WORTH_SKIPPING * by_member.shape[1]:
        return world.step(flat[0], flat[1], flat[2], luck, flat[3])
    first = np.argsort(~by_member, axis=1, kind="stable")[:, :most]
    rows = (first + np.arange(world.members)[:, None] * by_member.shape[1]).ravel()
    step = world.step(flat[0][rows], flat[1][rows], flat[2][rows], luck[:, rows], flat[3][rows])
    back = np.zeros(going.size, int)
    back[rows] = np.arange(len(rows))
    spread: Any = {name: values[back] for name, values in step.columns.items()}
    return Step._make([*(each[back] for each in step[:4]), spread])


def fresh_places(places: Ints, count: int, rng: np.random.Generator) -> Ints:
    """One step of a stationary bootstrap (Politis and Romano, 1994)."""
    jumps = rng.integers(count, size=places.shape)
    return np.where(rng.random(places.shape) < PERSISTENCE, (places + 1) % count, jumps)


@dataclass(frozen=True)
class Totals:
    """Each is (players, members, runs)."""

    rewards: Doubles
    discounted: Doubles
    steps: Doubles
    charges: Doubles
    """What the rewards were lowered by."""
    measures: dict[str, Doubles]
    by_stamp: Doubles
    """(players, stamps): the rewards, less what as many rows earn on average. With no shared
    stamps, there are none."""


def play(
    world: World,
    objective: Objective,
    players: Players,
    stretches: Ints,
    rng: np.random.Generator,
    replay: bool = True,
    watch: Callable[[int, Ints, Moment], None] = lambda *_: None,
    measures: Sequence[Measure] = (),
) -> Totals:
    """One run of each of these stretches. `watch` is shown each step, with its runs' stretches."""
    sums = np.zeros((4 + len(measures), world.members, players.number, len(stretches)))
    stamps = world.observed.dataset.stamps if replay else None
    stamped = np.zeros((0 if stamps is None else stamps.max() + 1, players.number + 1))
    size = max(1, _MOST_ROWS // (world.members * players.number))
    for first in range(0, len(stretches), size):
        own = stretches[first : first + size]
        moments = walk(world, players, objective.starts[own], objective.horizons[own], replay, rng)
        for time, moment in enumerate(moments):
            going, step = moment.going, moment.step
            params = world.params(going.size)
            values = [step.rewards, step.rewards * objective.gamma**time, np.ones(going.size)]
            values += [step.columns[CHARGE]]
            values += [np.nan_to_num(evaluate(m.value, step.columns, params)) for m in measures]
            sums[..., first + moment.runs] += np.reshape(values, (-1, *going.shape)) * going
            if stamps is not None:
                earned = (step.rewards.reshape(going.shape) * going).mean(axis=0)
                rows = np.c_[earned.T, np.ones(len(moment.rows))] * moment.is_logged[:, None]
                np.add.at(stamped, stamps[moment.rows], rows)
            watch(time, own[moment.runs], moment)
    rewards, discounted, lived, charges, *rest = sums.swapaxes(1, 2)
    by_measure = dict(zip((each.name for each in measures), rest, strict=True))
    *earned, counts = stamped.T
    by_stamp = earned - np.outer(np.sum(earned, axis=1), counts / (counts.sum() or 1))
    return Totals(rewards, discounted, lived, charges, by_measure, by_stamp)
