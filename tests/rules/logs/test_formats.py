"""Every format gives the same log."""

from datetime import datetime

import gymnasium
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
from gymnasium import spaces

import exid_rules
from exid_rules import ExidError, read_log
from exid_trainer.environments.bridge import Bridge
from tests.support import formats
from tests.support.formats import ARRAYS, COLUMNS, FRAME, ROWS, WRITERS
from tests.support.simulators import SPACES, Showing

RULES = exid_rules.parse(formats.RULES)


def check(log):
    assert log.states.tolist() == ARRAYS["observations"][:4].tolist()
    assert log.next_states.tolist() == ARRAYS["observations"][[1, 2, 2, 4]].tolist()
    assert log.actions.tolist() == [0, 1, 1, 0]
    assert log.rewards.tolist() == [-0.25, 1, 2.5, 3]
    assert log.terminated.tolist() == [False, False, True, False]
    assert log.episodes.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_read_by_read_log_act_and_init(name, cli, write):
    WRITERS[name](name)
    check(read_log(name, RULES))
    lines = cli("act", write("a.rules", formats.RULES), name).stdout.splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == ["", "", "buy", "buy", ""]
    assert len(exid_rules.parse(cli("init", name).stdout).feature_names) == 2


FRAMES = {
    "pandas": FRAME,
    "nullable": FRAME.convert_dtypes(),
    "arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "categories": FRAME.astype("category"),
    "objects": FRAME.astype(object),
    "indexed": FRAME.set_index("episode"),
    "filtered": FRAME.set_axis([9, 4, 7, 1, 3]),
    "polars": pl.DataFrame(COLUMNS, strict=False),
    "lazy": pl.LazyFrame(COLUMNS, strict=False).cast({"meal": pl.Categorical}),
    "table": pyarrow.table(FRAME),
    "mapping": COLUMNS,
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_is_read(name):
    check(read_log(FRAMES[name], RULES))


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA])
@pytest.mark.parametrize("column", ["heat", "meal"])
def test_a_blank_in_a_frame_is_named_with_its_row(column, blank):
    frame = FRAME.astype({column: object})
    frame.loc[3, column] = blank
    with pytest.raises(ExidError, match=f"row 3.*{column}"):
        read_log(frame, RULES)


def test_a_number_among_text_with_decimal_commas_keeps_its_value(write):
    rows = [list(row) for row in ROWS]
    rows[2][1], rows[4][1] = "0,125", " 1.234,5"
    formats.workbook("log.xlsx", log=rows)
    check(read_log("log.xlsx", RULES))
    rows[2][1], rows[4][1], rows[1][4] = 0.125, "1,234", "NA"
    formats.workbook("log.xlsx", log=rows)
    with pytest.raises(ExidError, match=r"row 5.*--decimal"):
        read_log("log.xlsx", RULES)


def test_a_workbook_names_its_own_rows_and_asks_which_sheet(write):
    wrong = [["March"], *ROWS[:2], [], [7, "#DIV/0!", *ROWS[2][2:]]]
    formats.workbook("log.xlsx", March=wrong, April=ROWS)
    with pytest.raises(ExidError, match=r"`March` or `April`.*--sheet"):
        read_log("log.xlsx", RULES)
    with pytest.raises(ExidError, match=r"row 5.*heat"):
        read_log("log.xlsx", RULES, sheet="march")
    check(read_log("log.xlsx", RULES, sheet="April"))


def test_an_array_of_json_objects_is_a_table(write):
    check(read_log(write("log.json", FRAME.to_json(orient="records", indent=1)), RULES))


def test_a_header_may_wrap_over_two_lines(write):
    text = FRAME.rename(columns={"heat": "heat\n(kW)"}).to_csv()
    rules = exid_rules.parse(formats.RULES.replace("5000]", '5000] from "heat (kW)"'))
    check(read_log(write("log.csv", text), rules))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.jsonl", '{"heat": 1}\n[1]', "row 2: each line must be one JSON object"),
        ("log.json", '[\n{"heat": 1}, 2]', "row 2: each entry must be one JSON object"),
        ("log.json", '[{"heat": 1}', "not one JSON array"),
        *((f"log.{end}", "a,b", "not a whole") for end in ("xlsx", "xls", "ods", "parquet", "h5")),
    ],
)
def test_a_file_that_is_not_what_it_says_is_refused(name, content, message, write):
    with pytest.raises(ExidError, match=f"{name}.*{message}"):
        read_log(write(name, content), RULES)


def test_hdf5_is_not_followed_into_another_file(write):
    formats.hdf5("other.h5", ARRAYS)
    formats.hdf5("log.h5", ARRAYS | {"rewards": h5py.ExternalLink("other.h5", "rewards")})
    with pytest.raises(ExidError, match="`rewards` is a link"):
        read_log("log.h5", RULES)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_minari_is_aligned_and_in_numeric_order(data_format, store):
    env = gymnasium.make("CartPole-v1", max_episode_steps=15)
    episodes = list(formats.minari_dataset("pole/random-v0", env, 12, data_format))
    rules = exid_rules.parse("if angle < 0 -> left", env="CartPole-v1")
    for given in "pole/random-v0", store / "pole/random-v0":
        log = read_log(given, rules)
        for ours, theirs in [
            (log.states, [each.observations[:-1] for each in episodes]),
            (log.next_states, [each.observations[1:] for each in episodes]),
            (log.actions, [each.actions for each in episodes]),
            (log.terminated, [each.terminations for each in episodes]),
        ]:
            assert np.array_equal(ours, np.concatenate(theirs))
    assert 0 < log.terminated.sum() < log.episodes[-1] + 1 == 12


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.parametrize("name", SPACES)
def test_minari_reads_each_kind_of_space(name, data_format, store):
    space, observation, text, state = SPACES[name]
    formats.minari_dataset("held-v0", Showing(space, observation), 2, data_format)
    log = read_log("held-v0", exid_rules.parse(f"{text}\nactions down = -1, stay = 0, up = 1"))
    assert log.states.tolist() == [state] * 6
    assert (log.actions - 1).tolist() == log.rewards.tolist()


_LEVEL = spaces.Discrete(9)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.parametrize(
    ("space", "observation", "text", "state"),
    [
        (
            spaces.Dict({"1": _LEVEL, "2": _LEVEL}),
            {"1": 4, "2": 7},
            'state b in [0, 9] from "2"\nstate a in [0, 9] from "1"',
            [7, 4],
        ),
        (
            spaces.Tuple([_LEVEL, spaces.Dict([("z", _LEVEL), ("a", _LEVEL)])]),
            (1, {"z": 2, "a": 3}),
            "state a in [0, 9]\nstate b in [0, 9]\nstate c in [0, 9]",
            [1, 2, 3],
        ),
    ],
)
def test_minari_gives_the_simulators_columns(space, observation, text, state, data_format, store):
    formats.minari_dataset("held-v0", env := Showing(space, observation), 1, data_format)
    rules = exid_rules.parse(f"{text}\nactions down = -1, stay = 0, up = 1")
    assert read_log("held-v0", rules).states[0].tolist() == state
    assert Bridge(env, rules.schema).state(observation).tolist() == [state]


@pytest.mark.parametrize("data_format", ["arrow", "parquet"])
def test_minari_keeps_a_grids_shape(data_format, store):
    env = gymnasium.make("minigrid:MiniGrid-Empty-5x5-v0", max_steps=5)
    env = gymnasium.wrappers.FilterObservation(env, ["image", "direction"])
    (episode,) = formats.minari_dataset("grid-v0", env, 1, data_format)
    log = read_log("grid-v0", exid_rules.parse("observation 98\nactions a, b, c, d, e, f, g"))
    assert np.array_equal(log.states, episode.observations["image"][:-1, ..., :2].reshape(-1, 98))


@pytest.mark.parametrize("name", formats.WORKBOOKS)
def test_a_workbooks_merges_percentages_and_dates(name, write):
    rows = [
        ["Report for May", None, None, None, None],
        ["Pump", "When", "Readings", "Decision", None],
        [None, None, "charge", "action", "reward"],
        *(
            ["A" if day == 1 else None, datetime(2025, 5, day, 6), day / 10, "a", True]
            for day in (1, 2, 3)
        ),
        *(
            ["B" if day == 1 else None, datetime(2025, 5, day, 7), 0.57, "a", False]
            for day in (1, 2)
        ),
    ]
    merges = [(0, 0, 0, 4), (1, 2, 0, 0), (1, 2, 1, 1), (1, 1, 3, 4), (3, 5, 0, 0), (6, 7, 0, 0)]
    formats.WORKBOOKS[name](name, rows, merges, {2: "0%"})
    text = 'episode from "Pump"\ntime from "When"\nactions a\nstate h = hour(time) in [0, 24]\n'
    for top in 100, 1:
        log = read_log(name, exid_rules.parse(f"{text}state charge in [0, {top}]"))
        assert log.states == pytest.approx(np.array([[6, 0.1], [6, 0.2], [7, 0.57]]) * [1, top])
        assert (log.episodes.tolist(), log.rewards.tolist()) == ([0, 0, 1], [1, 1, 0])


def test_stamps_with_an_offset_that_has_no_name(write):
    stamps = pd.to_datetime(["2025-01-01 08:00+05:30", "2025-01-01 09:00+05:30"])
    frame = pd.DataFrame({"t": stamps, "action": "a", "reward": 1})
    frame.to_parquet("log.parquet")
    text = 'time from "t" every 1 h\nstate h = hour(time) in [0, 24]\nactions a'
    for given in "log.parquet", frame, pyarrow.table(frame):
        assert read_log(given, exid_rules.parse(text)).states.tolist() == [[8]]
        assert read_log(given, exid_rules.parse(text), timezone="UTC").states.tolist() == [[2.5]]
    indexed = frame.drop(columns="t").set_axis(stamps)
    assert len(read_log(indexed, exid_rules.parse(text.replace('"t"', '""')))) == 1


def test_a_formula_that_was_never_worked_out_is_not_taken_for_missing(cli, write):
    formats.workbook("log.xlsx", log=[*ROWS[:2], [7, "=1+1", *ROWS[2][2:]]])
    rules = write("a.rules", formats.RULES.replace("5000]", "5000] optional"))
    assert "row 3: `heat` is the formula" in cli("act", rules, "log.xlsx", status=1).stderr
    assert "one sheet" in cli("act", rules, "log.xlsx", *["--sheet", "log"] * 2, status=2).stderr
