import numpy as np
import pytest

import exid_rules
from exid_trainer.data.dataset import Dataset
from exid_trainer.learners.cycles import circling_states, loosened_chances
from tests.support.logs import quickly

RING = exid_rules.parse("""state room: integer in [0, 4]
actions onward, door, jump
never door if room == 3
if room < 9 -> onward
if room >= 2 -> door
otherwise -> jump
""")


def ring_log(path, following, reward=0.0, laps=10):
    """A fifth room lies off the ring. There the log jumps, so it cannot judge the rules."""
    rooms = np.tile(np.arange(5 if len(following) == 5 else 4), laps)
    np.savez(
        path,
        observations=rooms,
        next_observations=np.resize(following, len(rooms)),
        actions=2 * (rooms == 4),
        rewards=0 * rooms + reward,
        terminals=0 * rooms,
    )
    return exid_rules.read_log(path, RING)


@pytest.mark.parametrize(
    ("following", "laps", "length"),
    [
        ([1, 2, 3, 0], 10, 4),
        ([1, 2, 3, 1], 10, 3),
        ([1, 2, 3, 3], 10, 0),
        ([1, 2, 3, 0, 2, 3, 0, 1], 10, 0),
        ([1, 2, 3, 0], 1, 0),
    ],
    ids=["whole", "after a tail", "at rest", "left to chance", "seldom seen"],
)
def test_only_a_sure_circle_counts(following, laps, length, tmp_path):
    log = ring_log(tmp_path / "log.npz", following, laps=laps)
    assert circling_states(Dataset(RING, log)) == length


@pytest.mark.parametrize(("elsewhere", "length"), [(1, 4), (-1, 0)])
def test_a_circle_that_earns_nothing_counts_unless_it_avoids_a_loss(elsewhere, length, tmp_path):
    log = ring_log(tmp_path / "log.npz", [1, 2, 3, 0, 0], np.tile([0, 0, 0, 0, elsewhere], 10))
    assert circling_states(Dataset(RING, log)) == length


def test_a_second_choice_is_an_allowed_later_rule_and_never_otherwise():
    chances = loosened_chances(RING, np.array([[0], [2], [3]], np.float32), 0.25)
    np.testing.assert_allclose(chances, [[1, 0, 0], [0.8, 0.2, 0], [1, 0, 0]])


def test_auto_loosens_only_rules_that_earn_nothing_and_only_if_allowed(tmp_path):
    def kept(reward, **settings):
        log = ring_log(tmp_path / "log.npz", [1, 2, 3, 0, 0], reward)
        run = quickly(RING, log, "auto", steps=20, **settings)
        return run.summary["choice"]["kept"], run

    name, run = kept(0)
    assert name == "loosened rules"
    np.testing.assert_allclose(run.probabilities([[2]]), [[5 / 6, 1 / 6, 0]], atol=0.03)
    assert name not in {kept(1)[0], kept(0, second_choice=0)[0]}
