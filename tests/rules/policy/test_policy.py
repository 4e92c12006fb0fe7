import json
import os
import subprocess
import sys

import numpy as np
import pytest

import exid_rules
from exid_rules import ExidError, Policy, Run, load_policy
from exid_rules.runtime.network import Network
from exid_rules.runtime.scaler import Scaling

RULES = exid_rules.parse("""state x in [0, 9]
actions sell = -1, hold = 0, buy = 5
never buy if x > 6
if x < 2 -> hold or buy
""")
STATES = np.float32([[1], [4], [8]])


def scoring(*slopes):
    """Scores of slope × (x - 1) / 2."""
    scaling = Scaling(
        np.array([0]), np.float32([1]), np.float32([2]), np.zeros(0, int), np.float32([])
    )
    return Network(scaling, ((np.float32([slopes]), np.zeros(3, np.float32)),), "relu")


RUN = Run(RULES, scoring(0, 1, 2), 0.5, {"summary": {"a": 1}}, [{"step": 1, "loss": 0.5}])


def test_the_rules_alone_share_the_chances_evenly():
    policy = Policy(RULES)
    np.testing.assert_allclose(
        policy.probabilities(STATES), [[0, 0.5, 0.5], [1 / 3] * 3, [0.5, 0.5, 0]]
    )
    assert policy.explain(STATES).defers.tolist() == [False, True, True]
    assert Policy(RULES, may_defer=False).act(STATES).tolist() == [0, -1, -1]


def test_chances_are_a_softmax_over_the_allowed_actions():
    weights = np.array([[1, 1, 1], [1, np.e**3, np.e**6], [1, np.e**7, 0]])
    np.testing.assert_allclose(
        RUN.probabilities(STATES), weights / weights.sum(axis=1, keepdims=True)
    )
    assert Policy(RULES, RUN.network, 0).probabilities(STATES)[1:].tolist() == [
        [0, 0, 1],
        [0, 1, 0],
    ]


def test_draws_follow_the_chances_and_the_seed():
    states = np.full((30_000, 1), 1.5)
    drawn = RUN.act(states, rng=np.random.default_rng(0))
    shares = [(drawn == code).mean() for code in (-1, 0, 5)]
    assert shares == pytest.approx(RUN.probabilities(states[:1])[0], abs=0.01)
    assert (drawn == RUN.act(states, rng=np.random.default_rng(0))).all()


def test_a_limit_holds_however_far_out_the_state_is():
    states = np.geomspace(6.001, 3e38, 500)[:, None]
    assert not RUN.probabilities(states)[:, 2].any()
    assert 5 not in RUN.act(states, rng=np.random.default_rng(0))


def test_numeric_rules_fill_in_what_they_leave_unset_within_the_limits():
    text = "state x\naction d in [0, 8]\naction n: integer in [0, 4]\nnever n > 2 if x > 0\n"
    policy = Policy(exid_rules.parse(text + "if x > 5 -> d = x"))
    assert policy.act([[6]]).tolist() == [[6, 1]]
    assert Policy(policy.rules, may_defer=False).act([[-1], [6]]).tolist() == [[4, 2], [6, 1]]
    drawn = policy.act(np.full((200, 1), 6), rng=np.random.default_rng(0))
    assert (set(drawn[:, 0]), set(drawn[:, 1])) == ({6}, {0, 1, 2})


def test_a_saved_run_acts_the_same_in_a_fresh_process_with_no_torch(tmp_path):
    RUN.save(tmp_path / "deep" / "run")
    script = (
        "import exid_rules, sys; p = exid_rules.load_policy(sys.argv[1]);"
        "print(p.probabilities([[1], [4], [8]]).tolist(), p.summary, p.metrics,"
        "[m for m in ('torch', 'gymnasium', 'polars', 'z3', 'chardet', 'scipy') "
        "if m in sys.modules])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "deep" / "run"], text=True
    )
    assert printed.strip() == f"{RUN.probabilities(STATES).tolist()} {RUN.summary} {RUN.metrics} []"


def test_a_run_keeps_the_declarations_that_its_file_left_out(tmp_path):
    rules = exid_rules.parse("state spin\nif spin > 0 -> right", env="CartPole-v1")
    rules = rules.with_ranges_from(np.float32([[0, 0, 0, -4], [0, 0, 0, 2]]))
    Run(rules).save(tmp_path / "run")
    assert load_policy(tmp_path / "run").rules.schema == rules.schema


def test_a_run_is_replaced_only_when_asked(tmp_path):
    RUN.save(tmp_path / "run")
    with pytest.raises(ExidError, match="a run is already there"):
        Run(RULES).save(tmp_path / "run")
    Run(RULES).save(tmp_path / "run", overwrite=True)
    assert load_policy(tmp_path / "run").network is None
    assert os.listdir(tmp_path) == ["run"]


def test_a_users_files_are_never_replaced(tmp_path):
    RUN.save(tmp_path / "run")
    (tmp_path / "run" / "notes.txt").write_text("mine")
    with pytest.raises(ExidError, match=r"holds notes\.txt, which no whole run"):
        RUN.save(tmp_path / "run", overwrite=True)
    with pytest.raises(ExidError, match="this is a file"):
        RUN.save(tmp_path / "run" / "notes.txt" / "run", overwrite=True)


def test_a_failed_write_leaves_the_old_run_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    RUN.save(tmp_path / "run")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ExidError, match="No space left"):
        Run(RULES).save(tmp_path / "run", overwrite=True)
    assert os.listdir(tmp_path) == ["run"]
    assert load_policy(tmp_path / "run").network is not None


def edited(**change):
    return lambda data: json.dumps(json.loads(data) | change).encode()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda data: data[:-4], "has changed since the run was saved"),
        (
            "rules.rules",
            lambda data: data.replace(b"6", b"7"),
            "has changed since the run was saved",
        ),
        ("manifest.json", lambda data: data[:50], "damaged"),
        ("manifest.json", lambda _: b"[]", "damaged"),
        ("manifest.json", edited(policy={"layers": 3}), "damaged"),
        ("manifest.json", edited(format_version=99), "format 99.*Upgrade"),
    ],
)
def test_a_damaged_run_gets_a_clear_message(name, damage, message, tmp_path):
    RUN.save(tmp_path / "run")
    path = tmp_path / "run" / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ExidError, match=message):
        load_policy(tmp_path / "run")


def test_a_folder_that_is_no_run_is_named(tmp_path):
    with pytest.raises(ExidError, match="not a run folder"):
        load_policy(tmp_path)
