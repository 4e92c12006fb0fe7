import json
import sys

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings

import exid_rules
from exid_rules import Policy
from tests.support.exported import assert_same_in_onnx
from tests.support.logs import quickly, random_log
from tests.support.paths import EXAMPLES
from tests.support.programs import edge_values, programs
from tests.support.rules import unverified

EDGES = [(x, y, on, 3 + 4 * on) for x in edge_values() for y in edge_values() for on in (0, 1)]


@pytest.mark.parametrize("numeric", [False, True])
def test_generated_programs_decide_alike_on_thresholds_and_their_neighbours(numeric):
    @settings(max_examples=60)
    @given(programs(numeric=numeric))
    def check(program):
        assert_same_in_onnx(Policy(unverified(program.render()[0])), EDGES[::7])

    check()


@pytest.mark.parametrize("settings", [{}, {"preset": "paper", "steps": 30, "fallback": True}])
def test_a_run_acts_alike_on_ten_thousand_states(settings, tmp_path):
    text = (EXAMPLES / "mountaincar.rules").read_text(encoding="utf-8")
    rules = exid_rules.parse(f"{text}\nnever left if position > 0.45")
    run = quickly(rules, random_log(tmp_path / "log.npz", rules), **settings)
    states = rules.sample(10_000, seed=5)
    for column, thresholds in enumerate(np.float32([[-0.5, 0.45], [-0.01, 0.01]])):
        near = [thresholds, np.nextafter(thresholds, 9), np.nextafter(thresholds, -9)]
        states[column::3, column] = np.resize(near, len(states[column::3]))
    assert assert_same_in_onnx(run, states).all()


GUARDED = """state x in [1, 2]
state n: integer in [0, 3]
state on: flag
state meal in {lunch = 2, supper = 5}
actions a, b
never a if min(1, 1 / x) < 0
never b if x < -5
otherwise -> a
"""


def test_a_row_that_python_refuses_is_invalid_and_has_no_action():
    good, rows = [1, 0, 0, 2], []
    for place, value in [(0, np.nan), (0, np.inf), (0, 0), (0, -9), (1, 0.5), (2, 2), (3, 3)]:
        rows.append([*good[:place], value, *good[place + 1 :]])
    valid = assert_same_in_onnx(Policy(exid_rules.parse(GUARDED)), [good, *rows])
    assert valid.tolist() == [True] + [False] * 7


def test_a_missing_optional_state_binds_its_limit(tmp_path):
    rules = exid_rules.parse(
        "state x in [0, 9] optional\nstate y in [0, 1]\naction dose in [0, 4]\n"
        "never dose > 1 if x > 5\nif y > 0.5 -> dose = 3\nif x < 2 -> dose = x"
    )
    states = [[np.nan, 1], [1, 1], [np.nan, 0], [1, 0], [1, np.nan]]
    assert assert_same_in_onnx(Policy(rules), states).tolist() == [True, True, False, True, False]
    assert Policy(rules).explain(states[:4]).defers.tolist() == [False, False, True, False]
    assert Policy(rules).act(states[:2]).tolist() == [[1], [3]]


def test_the_command_names_its_columns_and_replaces_nothing_unasked(cli, write):
    write("a.rules", GUARDED)
    cli("export", "a.rules", "--onnx", "a.onnx")
    names = onnxruntime.InferenceSession("a.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(names["states"]) == ["x", "n", "on", "meal"]
    assert json.loads(names["actions"]) == {"a": 0, "b": 1}
    assert "already there" in cli("export", "a.rules", "--onnx", "a.onnx", status=1).stderr


def test_a_missing_extra_names_its_install_command(cli, write, monkeypatch):
    write("a.rules", GUARDED)
    monkeypatch.setitem(sys.modules, "exid_rules.runtime.onnx_export", None)
    assert "exid-rules[onnx]" in cli("export", "a.rules", "--onnx", "a.onnx", status=1).stderr
