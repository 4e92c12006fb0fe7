"""The exported SQL, run in two databases beside `act`."""

import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, assume, given, settings

import exid_rules
from exid_rules import ExidError, Policy
from exid_rules.semantics.states import exact_states
from tests.support.programs import COLOURS, programs
from tests.support.rules import unverified

VALUES = -3, -1, -0.5, 0, 0.01, 0.1, 0.2, 0.3, 1, 2.5
ROWS = [(x, y) for x in (*VALUES, None) for y in VALUES]
STATES = {
    "x": [x for x, _ in ROWS],
    "y": [y for _, y in ROWS],
    "on": [at % 7 < 3 for at in range(len(ROWS))],
    "colour": [[*COLOURS][at % 3] for at in range(len(ROWS))],
}
TYPES = {pl.Float64: "DOUBLE", pl.Int64: "INTEGER", pl.Boolean: "BOOLEAN", pl.String: "VARCHAR"}


def databases(columns):
    frame = pl.DataFrame(columns, strict=False)
    names = ('"{}" {}'.format(n.replace('"', '""'), TYPES[k]) for n, k in frame.schema.items())
    create = f"CREATE TABLE cases ({', '.join(names)})"
    found = [sqlite3.connect(":memory:"), duckdb.connect(config={"threads": 1})]
    for each in found:
        each.execute(create)
        each.executemany(f"INSERT INTO cases VALUES ({', '.join('?' * frame.width)})", frame.rows())
    return found


def answers(policy, databases):
    query = f"SELECT {exid_rules.sql_case(policy)} FROM cases ORDER BY rowid"
    return [each.execute(query).fetchall() for each in databases]


def assert_as_act(policy, columns, databases):
    """Where `act` would stop with an error, the answer is NULL."""
    frame, rules = pl.DataFrame(columns, strict=False), policy.rules
    sound = rules.evaluator.trace(exact_states(rules.schema, frame)).sound
    wanted = np.full((len(frame), len(rules.space.variables)), None)
    if sound.any():
        names = [each.name for each in rules.space.variables]
        wanted[sound] = exid_rules.act_on(policy, frame.filter(sound))[names].rows()
    for found in answers(policy, databases):
        if rules.space.is_numeric:
            np.testing.assert_allclose(np.array(found, float), wanted.astype(float), 1e-5, 1e-6)
        else:
            assert [*map(list, found)] == wanted.tolist()
    return wanted


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("numeric", [False, True])
def test_generated_programs_decide_as_act_does_with_missing_values_and_limits(numeric):
    opened, seen = databases(STATES), set()

    @settings(max_examples=25, phases=[Phase.generate])
    @given(programs(numeric=numeric))
    def check(program):
        text = program.text.replace("x in [-3, 3]", "x in [-3, 3] optional")
        # A bound may not read what can be missing, so there `x` is a name for `y`.
        try:
            rules = unverified(text)
        except exid_rules.RulesError:
            rules = unverified(text.replace("state x in [-3, 3] optional", "let x = -y"))
        # DuckDB takes seconds to plan a longer one.
        assume(len(exid_rules.sql_case(Policy(rules))) < 30_000)
        wanted = assert_as_act(Policy(rules), STATES, opened)
        seen.update((bool(program.limits), each is None) for each in wanted[-10:, 0])

    check()
    assert len(seen) == 4


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "advice",
    [
        "round(10 * y) / 10 + floor(y + 0.7) + round(y)",
        "mod(y, 0.25) + mod(y, -2) + clip(y, -1, 0.2)",
        "sqrt(y) + y ^ 2",
        "log(y) + exp(y) + y ^ -1",
        "ramp(y) + price(colour) + twice",
    ],
)
def test_functions_tables_and_steps(advice):
    rules = exid_rules.parse(
        "state y in [-3, 3]\nstate colour in {red, green, blue}\nstate twice = 2 * y in [-6, 6]\n"
        "action dose in [-9, 30] step 0.25\ncurve ramp = {0: 1, 2: 5}\n"
        "table price = {red: 1, green: 2, blue: 4}\nnever dose > 2.1 + y if colour == red\n"
        f"otherwise -> dose = {advice}"
    )
    columns = STATES | {"twice": [2.0 * y for y in STATES["y"]]}
    assert len({*assert_as_act(Policy(rules), columns, databases(STATES)).ravel()}) > 4


def test_users_text_stays_text_and_a_row_that_act_refuses_is_null(cli, write):
    column, label = "Größe'); DROP TABLE cases; --", "O'Neil -- Ä"
    write(
        "a.rules",
        f'state size in [0, 9] from "{column}" with "Low" = 1\n'
        f'state shop in {{first from "{label}", second}}\nactions a, b\n'
        "if size < 2 and shop == first -> a\notherwise -> b",
    )
    cli("export", "a.rules", "--sql", "a.sql")
    policy = exid_rules.load_policy("a.rules")
    assert Path("a.sql").read_text(encoding="utf-8") == exid_rules.sql_case(policy)
    cells = {column: ["1", "low", "5", "", None, "1"], "shop": [label] * 5 + ["third"]}
    for found in answers(policy, databases(cells)):
        assert [each for (each,) in found] == ["a", "a", "b", None, None, None]
    lacking = databases({"shop": [label]})[:1]
    assert answers(policy, lacking) == [[(None,)]]


def test_rules_that_would_be_too_long_are_refused():
    lets = "".join(f"let a{n + 1} = max(a{n}, 1 - a{n})\n" for n in range(30))
    rules = unverified(f"state a0 in [0, 1]\nactions a, b\n{lets}if a30 > 0.7 -> a")
    with pytest.raises(ExidError, match="too many formulas"):
        exid_rules.sql_case(Policy(rules))
