import json

import numpy as np
import pytest
import torch

import exid_rules
from exid_rules.runtime.inputs import network_scaling
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.states import as_states
from exid_trainer.nn.convolutions import Encoder
from exid_trainer.nn.perceptron import Perceptron
from tests.support import catch
from tests.support.exported import session_of
from tests.support.logs import quickly


@pytest.mark.parametrize(
    "shape", ["7 by 7 by 2: category", "31 by 2: pixels stack 2", "70 by 85: pixels"]
)
def test_torch_autograd_numpy_and_onnx_agree_on_a_network(shape):
    rules = exid_rules.parse(f"observation {shape}\nactions a, b\nstate x = row of 1")
    rng, schema = np.random.default_rng(0), rules.schema
    pictures = rng.integers(0, 3, (5, *schema.picture.shape)) ** 7
    scaling = network_scaling(schema, states := as_states(schema, pictures))
    network = Perceptron.new((scaling.width, 8, 2), "relu", rng, "cpu", Encoder.of(scaling.picture))
    inputs = torch.from_numpy(scaling(states))
    scores = network.track(inputs)
    network.backward(2 * scores)
    free = network.parameters.clone().requires_grad_()
    Perceptron(network.sizes, "relu", free, network.encoder)(inputs).square().sum().backward()
    torch.testing.assert_close(network.gradient, free.grad)
    assert network.gradient[:100].any()

    policy = Policy(rules, network.to_network(scaling), 0.01)
    np.testing.assert_allclose(policy.network(states), scores, atol=1e-5)
    assert Perceptron.from_network(policy.network, "cpu")(inputs).equal(scores)
    cells = pictures.reshape(5, -1).astype(np.float32)
    chances = session_of(policy).run(["probabilities"], {"states": cells})[0]
    np.testing.assert_allclose(chances, policy.probabilities(pictures), atol=1e-4)


def test_a_clone_learns_from_the_picture_what_no_state_names(cli, write):
    write("expert.rules", catch.RULES)
    write("blank.rules", "observation 5 by 5: pixels stack 2\nactions left, stay, right\n")
    cli("collect", "expert.rules", "--env", catch.ENV, "--steps", 400, "-o", "log.npz")
    with np.load("log.npz") as log:
        assert (log["observations"].shape, log["observations"].dtype) == ((400, 5, 5, 1), np.uint8)
    flags = "--method", "bc", "--steps", 400, "--lr", 0.005, "--no-estimate"
    cli("train", "blank.rules", "log.npz", "-o", "run", *flags)
    assert exid_rules.load_policy("run").network.convolutions
    found = cli("evaluate", "run", "--env", catch.ENV, "--episodes", 10, "--json")
    assert json.loads(found.stdout)["mean_return"] > 4
    assert len(json.loads(cli("act", "run", "log.npz", "--json").stdout)) > 0
    cli("table", "expert.rules", "log.npz", "-o", "table.csv")


def small_log(path, rules, actions):
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 2, (60, 5, 5), np.uint8) * 255
    ends = np.arange(60) % 6 == 5
    np.savez(path, observations=frames, actions=actions, rewards=rng.random(60), terminals=ends)
    return exid_rules.read_log(path, rules)


def test_each_kind_of_learner_takes_pictures(tmp_path):
    named = exid_rules.parse(catch.RULES)
    numeric = exid_rules.parse("observation 5 by 5: pixels\naction push in [0, 2]")
    for rules, methods in (named, ["exid", "qrdqn", "lspi"]), (numeric, ["cql", "bcq"]):
        log = small_log(tmp_path / "log.npz", rules, np.arange(60) % 3)
        for name in methods:
            run = quickly(rules, log, name, steps=4, teacher_steps=4)
            assert len(run.act(log.states)) == len(log)
            assert bool(run.network.convolutions) == (name != "lspi")


def test_the_background_of_a_board_gets_no_channel():
    schema = exid_rules.parse("observation 3 by 3 by 2: category\nactions a, b").schema
    board = np.full((1, 3, 3, 2), 4)
    board[0, 0, :2, 0] = 1, 7
    scaling = network_scaling(schema, states := as_states(schema, board))
    assert scaling(states).reshape(-1, 9).sum(axis=1).tolist() == [1, 1, 9]
