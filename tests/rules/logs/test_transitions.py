"""Which rows make transitions, whatever the format."""

import random

import numpy as np
import pytest

import exid_rules
from exid_rules import ExidError, read_log

RULES = exid_rules.parse("state x\nactions a = 0, b = 10, c = 20")


@pytest.fixture
def read(write):
    def read(header, *rows, **options):
        lines = [f"{header},action,reward", *(f"{row},10,1" for row in rows)]
        log = read_log(write("log.csv", "\n".join(lines)), RULES, **options)
        assert log.rows_read == len(rows) == len(log) + sum(log.left_out.values())
        return log

    return read


def moves(log):
    """Each transition as (x, next x), with None for an ending."""
    parts = zip(log.states[:, 0], log.next_states[:, 0], log.terminated, strict=True)
    return [(x, None if ended else following) for x, following, ended in parts]


def test_rows_after_the_last_flag_are_a_cut_off_episode(read):
    rows = "1,0", "2,1", "3,0", "4,0"
    log = read("x,terminated", *rows)
    assert (moves(log), log.episodes.tolist()) == ([(1, 2), (2, None), (3, 4)], [0, 0, 1])
    assert log.left_out == {"last in a cut-off episode, so with no next state": 1}
    assert moves(read("x,terminated", *rows, last_row="terminal"))[-1] == (4, None)


def test_a_time_limit_is_not_an_ending(read):
    assert moves(read("x,next_x,truncated", "1,2,1", "5,6,0")) == [(1, 2), (5, 6)]
    assert moves(read("x,truncated", "1,0", "2,1", "5,0", last_row="terminal")) == [
        (1, 2),
        (5, None),
    ]


def test_the_order_of_rows_does_not_matter_when_steps_are_given(read):
    rows = [f"{episode},{step},{10 * episode + step}" for episode in (2, 10) for step in range(4)]
    expected = [(x, x + 1) for x in (20, 21, 22, 100, 101, 102)]
    for order in rows, rows[::-1], random.Random(0).sample(rows, 8):
        assert moves(read("episode,step,x", *order)) == expected
    assert moves(read("step,x", "2,7", "1,6", "0,5")) == [(5, 6), (6, 7)]


def test_interleaved_episodes_are_pulled_apart(read):
    assert moves(read("episode,x", "p,1", "q,5", "p,2", "q,6")) == [(1, 2), (5, 6)]


def test_long_identifiers_stay_distinct(read):
    first, second = 2**60, 2**60 + 1
    rows = f"{first},1", f"{first},2", f"{second},5", f"{second},6"
    assert moves(read("episode,x", *rows)) == [(1, 2), (5, 6)]


def test_no_transition_crosses_a_gap(read):
    log = read("episode,step,x", "0,0,1", "0,1,2", "0,5,6", "0,6,7")
    assert moves(log) == [(1, 2), (6, 7)]
    assert log.left_out["before a gap in the steps, so with no next state"] == 1
    assert moves(read("episode,step,x,next_x", "0,0,1,2", "0,5,6,7")) == [(1, 2), (6, 7)]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("episode,x", ["0,1", "0,2", "0,", "0,4", "0,5"]),
        ("episode,x", ["0,1", "0,2", ",3", "0,4", "0,5"]),
        ("step,x", ["0,1", "1,2", ",3", "3,4", "4,5"]),
    ],
)
def test_no_transition_crosses_a_dropped_row(header, rows, read):
    assert moves(read(header, *rows, drop_missing=True)) == [(1, 2), (4, 5)]


def test_only_an_episodes_last_row_may_lack_its_next_state(read):
    assert moves(read("episode,x,next_x,terminated", "0,1,2,0", "0,2,,1", "1,5,,0")) == [
        (1, 2),
        (2, None),
    ]
    with pytest.raises(ExidError, match="row 2: `next_x` is missing"):
        read("episode,x,next_x", "0,1,", "0,2,3")


def test_steps_that_start_again_split_episodes(read):
    assert moves(read("step,x", "0,1", "1,2", "0,5", "1,6")) == [(1, 2), (5, 6)]


def test_warnings(read):
    first, second = read("x", "1", "2").warnings
    assert "it is one episode" in first
    assert "never shows `a` or `c`" in second


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (
            "episode,step,x",
            ["0,0,1", "0,1,2", "0,0,3"],
            "row 4: it has the same `episode` and `step` as row 2",
        ),
        ("episode,step,x", ["0,0,1", "0,5,2"], "no row makes a transition"),
        ("step,x", ["0,1", "0.5,2"], "row 3: `step` is 0.5"),
        ("x,propensity", ["0,1", "1,50"], "row 3: `propensity` is 50"),
    ],
)
def test_refusals(header, rows, message, read):
    with pytest.raises(ExidError, match=message):
        read(header, *rows)


ARRAYS = {
    "observations": np.float32([[1], [2], [3], [4], [5]]),
    "actions": np.array([0, 10, 20, 0, 0]),
    "rewards": np.arange(5.0),
    "terminals": np.array([0, 1, 0, 0, 0], bool),
    "timeouts": np.array([0, 0, 0, 1, 0], bool),
}


def test_an_archive_is_read_as_a_table_is(tmp_path):
    np.savez(tmp_path / "log.npz", **ARRAYS)
    log = read_log(tmp_path / "log.npz", RULES)
    assert (moves(log), log.actions.tolist()) == ([(1, 2), (2, None), (3, 4)], [0, 1, 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": None}, "there is no `rewards`"),
        ({"rewards": np.arange(4.0)}, r"`rewards` has shape \(4,\), but needs \(5,\)"),
        ({"observations": np.zeros((5, 2))}, r"`observations` has shape \(5, 2\)"),
        ({"observations": np.zeros(())}, r"`observations` has shape \(\)"),
        ({"actions": np.array([0, 1, 0, 0, 0])}, "row 1: `action` is 1, which is not declared"),
        ({"rewards": np.array([0, 0, np.nan, 0, 0])}, "row 2: `rewards` is missing"),
        ({"rewards": np.array(list("abcde"))}, "must hold numbers"),
        ({"rewards": np.array([{}] * 5, object)}, "plain arrays"),
    ],
)
def test_a_bad_archive_is_refused(change, message, tmp_path):
    np.savez(tmp_path / "log.npz", **{k: v for k, v in (ARRAYS | change).items() if v is not None})
    with pytest.raises(ExidError, match=message):
        read_log(tmp_path / "log.npz", RULES)


def test_a_file_that_is_no_archive_is_refused(write):
    with pytest.raises(ExidError, match=r"log\.npz: not a whole \.npz file"):
        read_log(write("log.npz", "x,action\n"), RULES)


def test_every_row_of_the_shared_logs_is_accounted_for(shared):
    for path in (shared / "bench" / "small").iterdir():
        rules = exid_rules.load(shared / "bench" / "rules" / f"{path.stem.split('-')[0]}.rules")
        log = read_log(path, rules)
        assert len(log) == log.rows_read > 5000
    rules = exid_rules.load(shared / "logs" / "insulin.rules")
    log = read_log(shared / "logs" / "insulin_decisions.csv", rules, action="dose_class")
    assert (log.rows_read, len(log), log.warnings) == (12_970, 12_970 - 472, ())
