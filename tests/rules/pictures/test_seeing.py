import numpy as np
import pytest

import exid_rules
from exid_rules import ExidError, Memory, RulesError
from exid_rules.runtime.policy import Policy
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source
from tests.support.exported import session_of

SEEN = """observation 6 by 8 by 2: pixels
actions up, down, wait
state ball = row of 200 to 255 in rows 1 to 4, columns 2 to 7, layer 1
state side = column of 200 to 255 in rows 1 to 4, columns 2 to 7, layer 1
state dark = count of 0 to 99
if ball < 2.5 and side > 4 -> up
if ball is missing and dark > 18 -> down
"""
STACKED = """observation 2 by 3: pixels stack 3
actions stop, go
state spot = column of 9
state moved = spot - previous(spot) in [-2, 2] else 0
if moved > 0 -> go
"""
GRID = "MiniGrid-LavaGapS7-v0"


def random_frames(count=200):
    return np.random.default_rng(0).integers(0, 212, (count, 6, 8, 2), np.uint8)


def spots(*columns):
    frames = np.zeros((len(columns), 2, 3), np.uint8)
    frames[np.arange(len(columns)), 0, columns] = 9
    return frames


def test_what_is_seen_is_what_a_walk_over_the_cells_finds():
    rules, frames = exid_rules.parse(SEEN), random_frames()
    lines = rules.decide(frames).line
    for frame, line in zip(frames, lines, strict=True):
        cells = [(r, c) for r in range(1, 5) for c in range(2, 8) if frame[r, c, 1] >= 200]
        dark = (frame[..., 0] < 100).sum()
        wanted = [*(np.mean(cells, axis=0) if cells else [np.nan] * 2), dark]
        np.testing.assert_allclose(Memory(rules).observe(frame)[0, -3:], wanted, rtol=1e-6)
        assert line == (6 * (wanted[0] < 2.5 and wanted[1] > 4) if cells else 7 * (dark > 18))
    assert set(lines) == {0, 6, 7}


def test_an_exported_graph_sees_the_same_and_refuses_what_is_no_picture():
    policy, frames = Policy(exid_rules.parse(SEEN)), random_frames()
    cells = frames.reshape(len(frames), -1).astype(np.float32)
    cells[:3, 5] = 0.5, 256, -1
    _, valid, chances = session_of(policy).run(None, {"states": cells})
    assert valid.tolist() == [False] * 3 + policy.rules.decide(frames[3:]).covered.tolist()
    np.testing.assert_allclose(chances[valid], policy.probabilities(frames[valid]), atol=1e-6)


def test_a_known_grid_has_its_shape_with_no_change_to_the_file():
    old = exid_rules.parse("observation 98\nif front == lava -> left", env=GRID)
    assert (old.schema.picture.shape, old.schema.size) == ((1, 7, 7, 2), 98)
    new = exid_rules.parse("state far = column of goal\nif far < 5 -> forward", env=GRID)
    views = np.zeros((2, 7, 7, 3), np.uint8)
    views[0, 3, 2, 0] = 8
    assert new.decide(views).covered.tolist() == [True, False]


def test_the_new_words_are_still_free_as_names():
    text = "state to in [0, 1]\nstate of in [0, 1]\nactions by, stack\nif to > of -> by or stack"
    assert exid_rules.parse(text).decide([[1, 0]]).covered.all()


def test_the_formatter_lays_the_lines_out():
    untidy = SEEN.replace(", ", " ,").replace(" to ", "   to ").replace(": ", " :")
    assert formatted(Source(untidy)) == SEEN


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("observation 84 by 84", "bad-picture", "holds `pixels`"),
        ("observation 84: pixels", "bad-picture", "rows and columns"),
        ("observation 0 by 4: pixels", "bad-picture", "at least 1"),
        ("observation 210 by 160 by 3: pixels", "bad-picture", "100,800 entries"),
        ("observation 4 by 4: pixel", "unknown-name", "`pixels`"),
        ("observation 4 x 4: pixels", "syntax", "84 by 84"),
        ("observation 1\nstate b = row of 1", "missing-declaration", "no picture"),
        ("state b = row of 256", "bad-picture", "0 to 255"),
        ("state b = row of 1 in rows 2 to 4", "bad-picture", "0 to 3"),
        ("state b = row of 1 in rows 3 to 1", "empty-range", "`1 to 3`"),
        ("state b = row of 1 in rows 1, rows 2", "bad-picture", "one run"),
        ("state b = row of 1 in colums 1", "unknown-name", "`columns`"),
        ("state b = rwo of 1", "unknown-name", "`row`"),
        ("state b = row of ball", "unknown-name", "its number"),
        ("state b = row of 1 in [0, 3]", "syntax", "no kind or range"),
        ("state speed in [0, 1]", "bad-picture", "seen in it"),
    ],
)
def test_a_mistake_is_named_once(text, code, words):
    shape = "observation 4 by 4: pixels\n" * ("observation" not in text)
    with pytest.raises(RulesError) as caught:
        exid_rules.parse(f"actions stop, go\n{shape}{text}")
    [found] = caught.value.diagnostics
    assert found.code == code
    assert words in found.message + found.help


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frames: frames / 255, "whole numbers from 0 to 255"),
        (lambda frames: frames.transpose(0, 3, 1, 2), r"needs \(6, 8, 2\)"),
        (lambda frames: frames.transpose(0, 2, 1, 3), r"needs \(6, 8, 2\)"),
    ],
)
def test_a_picture_on_another_scale_or_turned_round_is_refused(change, words, tmp_path):
    rules, frames = exid_rules.parse(SEEN), change(random_frames(4))
    with pytest.raises(ExidError, match=words):
        rules.decide(frames)
    np.savez(tmp_path / "a.npz", observations=frames, actions=[0] * 4, rewards=[0] * 4)
    with pytest.raises(ExidError, match=f"a.npz.*{words}"):
        exid_rules.read_log(tmp_path / "a.npz", rules)


@pytest.mark.parametrize("gives_next", [False, True])
def test_a_log_in_any_order_is_stacked_as_memory_stacks_it(gives_next, tmp_path):
    rules, episodes = exid_rules.parse(STACKED), [spots(0, 1, 2, 0, 2), spots(2, 1, 1, 0, 1)]
    arrays = {
        "observations": np.vstack([each[:-1] for each in episodes]),
        "episode": np.repeat([0, 1], 4),
        "step": np.tile(np.arange(4), 2),
        **{key: np.zeros(8) for key in ("actions", "rewards", "terminals")},
    }
    if gives_next:
        arrays["next_observations"] = np.vstack([each[1:] for each in episodes])
    order = [2, 0, 7, 1, 4, 6, 3, 5]
    np.savez(tmp_path / "a.npz", **{key: values[order] for key, values in arrays.items()})
    log, count = exid_rules.read_log(tmp_path / "a.npz", rules), 3 + gives_next
    for at, frames in enumerate(episodes):
        memory = Memory(rules)
        served = np.vstack([memory.observe(frame) for frame in frames])
        assert (log.states[log.episodes == at, :-1] == served[:count]).all()
        assert (log.next_states[log.episodes == at, :-1] == served[1 : count + 1]).all()
    assert (log.states[1, :18] == spots(0, 0, 1).ravel()).all()
    assert log.states[:3, 19].tolist() == [0, 1, 1]


def test_one_frame_is_not_taken_for_a_stack():
    with pytest.raises(ExidError, match="Memory"):
        exid_rules.parse(STACKED).decide(spots(0, 1))
