"""`assign`: each state's arm and action, and the record of them."""

import hashlib
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from exid_rules.core.arrays import Doubles, Mask
from exid_rules.core.errors import ExidError, StateError
from exid_rules.core.files import PathLike
from exid_rules.logs.log import LogOptions, Situations
from exid_rules.logs.reader import read_situations
from exid_rules.runtime.folder import Run, remembered_options
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.reasons import actions_with_reasons
from exid_rules.runtime.weights import arrays_of
from exid_rules.tables.answers import beside, given_of
from exid_trainer.pilots.design import Design
from exid_trainer.pilots.plan import Plan
from exid_trainer.pilots.record import append_decisions

POLICY, USUAL = "policy", "usual"
Answers = dict[str, list[Any]]


def run_name(policy: Policy) -> str:
    """The same for the same rules and weights. It starts with a letter, to stay text in a sheet."""
    digest = hashlib.sha256(policy.rules.program.source.text.replace("\r\n", "\n").encode())
    for _, array in sorted(arrays_of(policy).items()):
        digest.update(array.tobytes())
    return f"r{digest.hexdigest()[:11]}"


def watch_of(policy: Policy) -> dict[str, Any]:
    """What training left for `monitor`. Nothing, for a rule file or a run of the first release."""
    return dict(policy.record.get("watch") or {}) if isinstance(policy, Run) else {}


def yardstick_for(policy: Policy, plan: Plan | None) -> Design | None:
    if plan and plan.run != run_name(policy):
        raise ExidError("the pilot's plan was made for another run. Run `pilot` again")
    stored = plan.yardstick if plan else watch_of(policy).get("yardstick")
    return Design(**stored) if stored else None


def uniforms(salt: str, keys: Iterable[object]) -> Doubles:
    """A draw from 0 to 1 that depends on nothing but the salt and the key."""
    digests = (hashlib.sha256(f"{salt}\n{key!r}".encode()).digest() for key in keys)
    return np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])


def _names(found: Situations, *roles: str) -> list[tuple[str, ...]]:
    """For each row. A spreadsheet's `7.0` is the same unit as `7`."""
    columns = [cells for role in roles for cells in found.places.get(role, {}).values()]
    return [
        tuple(re.sub(r"^(\d+)[.,]0+$", r"\1", cells[row]) for cells in columns)
        for row in range(len(found.states))
    ]


def _units(found: Situations, yardstick: Design | None) -> tuple[list[Any], list[str] | None]:
    """What each row's arm is drawn for, and the name of its block if that is one."""
    name, roles = found.origin.name, found.places.keys()
    if yardstick is None or yardstick.unit != "block":
        if not roles & {"group", "episode"}:
            hint = ", or for blocks of time run `pilot` first" * (yardstick is None)
            raise ExidError(
                f"{name}: an arm is drawn for each episode, and no column says which each row is "
                f"in. Add `episode`, or name the column with `--episode`{hint}"
            )
        return _names(found, "group" if "group" in roles else "episode"), None
    if found.minutes is not None and yardstick.step_minutes:
        ticks = found.minutes / yardstick.step_minutes
    elif found.steps is not None:
        ticks = found.steps
    else:
        raise ExidError(
            f"{name}: this pilot alternates blocks of time, and no column says when each row is. "
            "Add `step`, or name the column with `--step`"
        )
    counts = np.floor(ticks / yardstick.block_steps + 1e-9).astype(np.int64).tolist()
    return [*zip(_names(found, "group", "episode"), counts, strict=True)], [*map(str, counts)]


def assign(
    policy: Policy,
    states: Any,
    *,
    share: float = 1,
    record: PathLike | None = None,
    explore: float = 0,
    plan: Plan | None = None,
    **reading: Any,
) -> Answers:
    """The columns that `act --pilot` prints. `states` is a table: a path or a frame.

    `reading` takes the options of `read_log`.
    """
    if not isinstance(policy, Policy):
        raise TypeError("assign takes what `exid_rules.load_policy` returns")

    def warn(messages: Sequence[str]) -> None:
        for message in messages:
            warnings.warn(message, stacklevel=2)

    options = LogOptions(**remembered_options(policy, reading))
    return assigned(policy, states, options, share, record, explore, plan, warn=warn)


def assigned(
    policy: Policy,
    states: Any,
    options: LogOptions,
    share: float,
    record: PathLike | None,
    explore: float,
    plan: Plan | None,
    *,
    warn: Callable[[Sequence[str]], None],
    keep: Sequence[str] = (),
    defer: bool = False,
    skips_known: bool = False,
) -> Answers:
    for name, value in ("share", share), ("explore", explore):
        if not 0 <= value <= 1:
            raise ExidError(f"`{name}` must be a number from 0 to 1, not {value!r}")
    if explore and record is None:
        raise ExidError("a variation teaches nothing unless it is recorded. Give `--record`")
    if record is not None and policy.rules.schema.has_events:
        raise ExidError(
            "a record cannot stand for a log of events. Leave out `--record`, and copy each "
            "decision's `arm` to its row in your own log"
        )
    if plan and share < 1 and not np.isclose(share, plan.share):
        warn([f"the pilot was planned for a share of {plan.share:g}, not {share:g}"])
    found = read_situations(states, policy.rules.program, options, keep, warn)
    yardstick, name, count = yardstick_for(policy, plan), run_name(policy), len(found.states)
    is_policy, blocks = np.ones(count, bool), None
    if share < 1 and count:
        units, blocks = _units(found, yardstick)
        is_policy = uniforms(name, units) < share
    try:
        answers = actions_with_reasons(policy, found.states, defer)
    except StateError as error:
        raise found.origin.located(error) from None
    explored, chances = np.zeros(count, bool), np.ones(count)
    # Where it defers, people choose, and nobody knows with what chance.
    actions = answers[policy.rules.space.variables[0].name]
    is_given = is_policy & np.array([cell is not None for cell in actions], bool)
    if explore and count:
        explored, chances = _explore(policy, found, answers, is_given, explore)
    for row in np.flatnonzero(~is_policy):
        for column, cells in answers.items():
            cells[row] = "the usual practice decides" if column == "why" else None
    arms: Answers = {"arm": np.where(is_policy, POLICY, USUAL).tolist()}
    if record is not None:
        notes = arms | {
            "chance": np.where(is_policy, share, 1 - share).round(12).tolist(),
            **({"block": blocks} if blocks else {}),
            "explored": explored.astype(int).tolist(),
            "action_chance": [
                c if p else None for c, p in zip(chances.round(6).tolist(), is_given, strict=True)
            ],
            "run": [name] * count,
        }
        about = policy.rules.program, options, yardstick, found
        warn(append_decisions(record, *about, answers, notes, skips_known))
    flags: Answers = {"explored": explored.astype(int).tolist()} if explore else {}
    return beside(given_of(policy, found), arms | answers | flags, found.origin.name)


def _explore(
    policy: Policy, found: Situations, answers: Answers, is_given: Mask, rate: float
) -> tuple[Mask, Doubles]:
    """Changes `answers`. A plain pilot is spared the wait for SciPy."""
    from exid_trainer.pilots.exploration import doubts, vary
    from exid_trainer.pilots.forecasts import from_json

    rules, watch, actions = policy.rules, watch_of(policy), policy.choices(found.states)
    forecasts = from_json(watch["forecasts"]) if watch else []
    options, weights = doubts(rules, forecasts, found.states, actions)
    before = rules.space.cells(actions)
    keys = zip(
        _names(found, "group", "episode", "step", "time"), found.states.tolist(), strict=True
    )
    draws = uniforms(f"explore {run_name(policy)}", keys)
    weights = weights * is_given
    varied = vary(options, weights, actions, rate, watch.get("usual_doubt"), draws)
    after = rules.space.cells(varied.actions)
    for row in np.flatnonzero(varied.explored):
        usual = ", ".join(f"{name} = {cells[row]}" for name, cells in before.items())
        answers["why"][row] = f"explores, in place of {usual} ({answers['why'][row]})"
        for name, cells in after.items():
            answers[name][row] = cells[row]
        if "probability" in answers:
            answers["probability"][row] = round(float(varied.chances[row]), 3)
    return varied.explored, varied.chances
