"""`assign`: each state's arm and action, and the record of them."""

import hashlib
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Mask
from exid_rules.core.errors import ExidError, counted
from exid_rules.core.files import PathLike
from exid_rules.logs.formats.ledger import Entry
from exid_rules.logs.log import DECISION_ID, POLICY, USUAL, LogOptions, Origin, Place, Situations
from exid_rules.logs.parse.roles import action_features
from exid_rules.logs.reader import read_decisions, read_situations
from exid_rules.runtime.folder import Run, record_of, remembered_options
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.reasons import gain_cells
from exid_rules.runtime.weights import arrays_of
from exid_rules.semantics.program import Program
from exid_rules.tables.answers import beside, given_of, reasons_for
from exid_trainer.pilots.design import Design
from exid_trainer.pilots.plan import Plan
from exid_trainer.pilots.record import Record, opened
from exid_trainer.pilots.spending import Allowance, allowance

Answers = dict[str, list[Any]]
_BLOCKS_AND_PERIODS = (
    "the policy has only its share of each period's budget, even in a period that is all its own. "
    "If the pilot's blocks are as long as that, write the budget `per ... cases`"
)


def run_name(policy: Policy) -> str:
    """The same for the same rules and weights. It starts with a letter, to stay text in a sheet."""
    text = "".join(each.program.source.text for each in (policy.rules, policy.learned) if each)
    digest = hashlib.sha256(text.replace("\r\n", "\n").encode())
    for _, array in sorted(arrays_of(policy).items()):
        digest.update(array.tobytes())
    return f"r{digest.hexdigest()[:11]}"


def watch_of(policy: Policy) -> dict[str, Any]:
    """What training left for `monitor`. Nothing, for a rule file or a run of the first release."""
    return dict(record_of(policy).get("watch") or {})


def design_for(policy: Policy, plan: Plan | None) -> Design | None:
    if plan and plan.run != run_name(policy):
        raise ExidError("the pilot's plan was made for another run. Run `pilot` again")
    stored = plan.yardstick if plan else watch_of(policy).get("yardstick")
    return Design(**stored) if stored else None


def uniforms(salt: str, keys: Iterable[object]) -> Doubles:
    """A draw from 0 to 1 that depends on nothing but the salt and the key."""
    digests = (hashlib.sha256(f"{salt}\n{key!r}".encode()).digest() for key in keys)
    return np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])


def _names(policy: Policy, found: Situations, *roles: str) -> list[tuple[str, ...]]:
    """For each row. A rule file or an older run may be in a pilot that drew for `007` as it is."""
    if isinstance(policy, Run) and not policy.rules.program.reading.is_lenient:
        roles = tuple(role for role in roles if role in found.places)
        return [tuple(getattr(place, role) for role in roles) for place in found.whereabouts]
    columns = [cells for role in roles for cells in found.places.get(role, {}).values()]
    return [
        tuple(re.sub(r"^(\d+)[.,]0+$", r"\1", cells[row]) for cells in columns)
        for row in range(len(found.states))
    ]


def _blocks(found: Situations, design: Design | None) -> list[int] | None:
    """Each row's block of time, if arms are drawn for those."""
    name = found.origin.name
    if design is None or design.unit != "block":
        if not found.places.keys() & {"group", "episode"}:
            hint = "" if design else ", or for blocks of time run `pilot` first"
            raise ExidError(
                f"{name}: an arm is drawn for each episode, and no column says which each row is "
                f"in. Add `episode`, or name the column with `--episode`{hint}"
            )
        return None
    if found.minutes is not None and design.step_minutes:
        ticks = found.minutes / design.step_minutes
    elif found.steps is not None:
        ticks = found.steps
    else:
        raise ExidError(
            f"{name}: this pilot alternates blocks of time, and no column says when each row is. "
            "Add `step`, or name the column with `--step`"
        )
    return np.floor(ticks / design.block_steps + 1e-9).astype(np.int64).tolist()


class _Arms(NamedTuple):
    is_policy: Mask
    chances: Doubles
    blocks: list[int] | None


def _unit(place: Place, block: object) -> object:
    return (place.group, place.episode, str(block)) if block else place.group or place.episode


def _drawn(
    policy: Policy, found: Situations, design: Design | None, share: float, record: Record | None
) -> _Arms:
    """A unit keeps the arm that the ledger has for it, whatever its spelling or the share."""
    if share == 1 or not (count := len(found.states)):
        return _Arms(np.ones(len(found.states), bool), np.ones(len(found.states)), None)
    run, blocks = run_name(policy), _blocks(found, design)
    keys: Iterable[object] = _names(
        policy, found, "group" if "group" in found.places else "episode"
    )
    if blocks:
        keys = zip(_names(policy, found, "group", "episode"), blocks, strict=True)
    is_policy, chances = uniforms(run, keys) < share, np.ones(count)
    given = {
        _unit(entry.place, entry.cells.get("block")): (entry.cells["arm"] == POLICY, chance)
        for entry in reversed(record.ledger.entries if record and share else [])
        if entry.cells["run"] == run and 0 < (chance := entry.cells["chance"] or 0) < 1
    }
    shares = {arm: round(share if arm else 1 - share, 12) for arm in (True, False)}
    units = [_unit(p, blocks and str(blocks[row])) for row, p in enumerate(found.whereabouts)]
    for row, (unit, arm) in enumerate(zip(units, is_policy.tolist(), strict=True)):
        is_policy[row], chances[row] = given.setdefault(unit, (arm, shares[arm]))
    if record and (held := {unit for unit in units if given[unit][1] != shares[given[unit][0]]}):
        name = design.unit if design else "episode"
        record.warnings.append(f"{counted(len(held), name)} kept the arm drawn at an earlier share")
    return _Arms(is_policy, chances, blocks)


def assign(
    policy: Policy,
    states: Any,
    *,
    share: float = 1,
    record: PathLike | None = None,
    explore: float = 0,
    plan: Plan | None = None,
    keep: Sequence[str] = (),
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
    names = [keep] if isinstance(keep, str) else keep
    return assigned(policy, states, options, share, record, explore, plan, warn=warn, keep=names)


def assigned(
    policy: Policy,
    states: Any,
    options: LogOptions,
    share: float,
    path: PathLike | None,
    explore: float,
    plan: Plan | None,
    *,
    warn: Callable[[Sequence[str]], None],
    keep: Sequence[str] = (),
    defer: bool = False,
) -> Answers:
    for name, value in ("share", share), ("explore", explore):
        if not 0 <= value <= 1:
            raise ExidError(f"`{name}` must be a number from 0 to 1, not {value!r}")
    if explore and path is None:
        raise ExidError("a variation teaches nothing unless it is recorded. Give `--record`")
    if plan and share < 1 and not np.isclose(share, plan.share):
        warn([f"the pilot was planned for a share of {plan.share:g}, not {share:g}"])
    program, design = policy.rules.program, design_for(policy, plan)
    found = read_situations(states, program, options, keep, warn)
    count, names = len(found.states), [each.name for each in policy.rules.space.variables]
    with nullcontext() if path is None else opened(path, program, options) as record:
        is_policy, chances, blocks = _drawn(policy, found, design, share, record)
        allowed = None
        if program.budgets:
            allowed = allowance(program, found, is_policy, share, record, run_name(policy))
            warn(
                [_BLOCKS_AND_PERIODS]
                if blocks and any(b.period.is_calendar for b in program.budgets)
                else []
            )
        answers = reasons_for(policy, found, defer, *allowed or ())
        explored, action_chances = np.zeros(count, bool), np.ones(count)
        if explore and len(rows_open := allowed.rows if allowed else np.arange(count)):
            varied = _explore(policy, found, answers, is_policy, explore, allowed)
            explored[rows_open], action_chances[rows_open] = varied
        for row in np.flatnonzero(~is_policy).tolist():
            _answer(answers, row, {"why": "the usual practice decides"})
        arms, flags = np.where(is_policy, POLICY, USUAL).tolist(), explored.astype(int).tolist()
        printed: Answers = {"arm": arms} | answers | ({"explored": flags} if explore else {})
        if record:
            # Where no action is given, people choose, and nobody knows with what chance.
            pairs = zip(action_chances.round(6).tolist(), answers[names[0]], strict=True)
            own: Answers = {name: answers[name] for name in names} | {
                "arm": arms,
                "chance": chances.tolist(),
                **({"block": [*map(str, blocks)]} if blocks else {}),
                "explored": flags,
                "action_chance": [None if cell is None else chance for chance, cell in pairs],
                "run": [run_name(policy)] * count,
            }
            rows = np.flatnonzero(~_past(states, program, options, found)).tolist()
            printed[DECISION_ID] = [None] * count
            for row, (entry, is_new) in zip(
                rows, record.add(found, rows, design, own), strict=True
            ):
                if not is_new and (program.budgets or entry.cells["run"] == own["run"][row]):
                    _recall(printed, row, entry, record, bool(explored[row]))
                printed[DECISION_ID][row] = entry.id
            warn(record.warnings)
    return beside(given_of(policy, found), printed, found.origin.name)


def _answer(answers: Answers, row: int, cells: dict[str, Any]) -> None:
    for name, column in answers.items():
        column[row] = cells.get(name)


def _recall(printed: Answers, row: int, entry: Entry, record: Record, is_explored: bool) -> None:
    """A retry with other flags, or under a budget, gets the answer that was first given."""
    cells, schema = entry.cells, record.program.schema
    was_explored = str(cells.get("explored")) == "1"
    if record.program.budgets or (cells["arm"], was_explored) != (printed["arm"][row], is_explored):
        names: dict[Any, str] = {label.text: label.name for label in schema.actions}
        first = {
            f.name: cells.get(f.column) for f in action_features(schema, record.options.action)
        }
        first = {name: names.get(cell, cell) for name, cell in first.items()}
        notes = {"arm": cells["arm"], "explored": int(was_explored), "why": "as first recorded"}
        _answer(printed, row, first | notes)


def _past(states: Any, program: Program, options: LogOptions, found: Situations) -> Mask:
    """The decisions that a history shows to have been made already."""

    def rows_of(origin: Origin) -> list[tuple[str, int]]:
        return [(origin.file(at), row) for at, row in enumerate(origin.rows.tolist())]

    if program.budgets or not (program.schema.has_events and len(found.states)):
        return found.is_past
    made = set[tuple[str, int]]()
    with suppress(ExidError):
        lenient = replace(options, drop_missing=True)
        made = {*rows_of(read_decisions(states, program, lenient).origin)}
    return np.array([row in made for row in rows_of(found.origin)])


def _explore(
    policy: Policy,
    found: Situations,
    answers: Answers,
    is_policy: Mask,
    rate: float,
    allowed: Allowance | None,
) -> tuple[Mask, Doubles]:
    """Changes `answers`, on the rows that are `allowed`. A plain pilot is spared SciPy's wait."""
    from exid_trainer.pilots.exploration import variations, vary, vary_within
    from exid_trainer.pilots.forecasts import from_json

    space, watch = policy.rules.space, watch_of(policy)
    rows = allowed.rows if allowed else np.arange(len(found.states))
    states, forecasts = found.states[rows], from_json(watch["forecasts"]) if watch else []
    allotted = space.of_codes(policy.explain(states, allowed.purses).actions) if allowed else None
    open_to = variations(policy, forecasts, states, allotted)
    is_blank = np.array([cell is None for cell in answers[space.variables[0].name]])
    # `--unsupported defer` asks for a person, which a variation is not.
    is_open = is_policy[rows] & (is_blank[rows] == open_to.defers)
    keys = zip(_names(policy, found, *Place._fields), found.states.tolist(), strict=True)
    draws = uniforms(f"explore {run_name(policy)}", keys)[rows]
    how = open_to, rate * is_open, watch.get("usual_doubt"), draws
    varied = (
        vary_within(policy.rules.program, states, allowed.purses, *how) if allowed else vary(*how)
    )
    after = space.cells(varied.actions)
    changed = after | gain_cells(policy, policy.gains(states, varied.actions))
    for at, row in zip(np.flatnonzero(varied.explored), rows[varied.explored], strict=True):
        usual = ", ".join(f"{name} = {answers[name][row]}" for name in after)
        usual = "the usual practice" if is_blank[row] else usual
        answers["why"][row] = f"explores, in place of {usual} ({answers['why'][row]})"
        for name, cells in changed.items():
            answers[name][row] = cells[at]
        if "probability" in answers:
            answers["probability"][row] = round(float(varied.chances[at]), 3)
    return varied.explored, varied.chances
