import numpy as np
import pytest
import torch

from exid_rules.runtime.scaler import Scaling
from exid_trainer.nn.loop import Adam
from exid_trainer.nn.perceptron import Perceptron

CPU = torch.device("cpu")
UNSCALED = Scaling(
    np.arange(3), np.zeros(3, "f"), np.ones(3, "f"), np.zeros(0, int), np.zeros(0, "f")
)
INPUTS = torch.tensor(np.random.default_rng(1).normal(size=(20, 3)), dtype=torch.float32)


@pytest.fixture(params=["relu", "selu"])
def network(request):
    return Perceptron.new([3, 8, 5, 2], request.param, np.random.default_rng(0), CPU)


def test_the_written_backward_pass_equals_autograd(network):
    leaves = [part.clone().requires_grad_() for layer in network.layers for part in layer]
    values = INPUTS
    for index in 0, 2, 4:
        values = values @ leaves[index] + leaves[index + 1]
        values = getattr(torch, network.activation)(values) if index < 4 else values
    expected = torch.autograd.grad(values.sin().sum(), leaves)
    network.backward(network.track(INPUTS).cos())
    torch.testing.assert_close(network.gradient, torch.cat([g.ravel() for g in expected]))


def test_the_optimiser_takes_torchs_own_adam_steps(network):
    twin, descent = network.parameters.clone(), Adam([network])
    adam = torch.optim.Adam([twin], lr=0.01)
    for _ in range(3):
        network.backward(network.track(INPUTS).cos())
        twin.grad = network.gradient.clone()
        descent.step(0.01)
        adam.step()
    torch.testing.assert_close(network.parameters, twin)


def test_the_mean_of_heads_is_a_network(network):
    expected = network(INPUTS).mean(1, keepdim=True)
    torch.testing.assert_close(network.mean_of_heads(2)(INPUTS), expected)


def test_numpy_gives_the_same_scores_and_the_weights_come_back(network):
    exported = network.to_network(UNSCALED)
    np.testing.assert_allclose(exported(INPUTS.numpy()), network(INPUTS).numpy(), atol=1e-6)
    assert torch.equal(Perceptron.from_network(exported, CPU).parameters, network.parameters)


def test_dropout_keeps_the_mean_of_one_hidden_layer_and_varies():
    network = Perceptron.new([3, 16, 2], "relu", np.random.default_rng(0), CPU)
    passes = network.with_dropout(INPUTS, 0.5, 4000, np.random.default_rng(0))
    torch.testing.assert_close(passes.mean(dim=0), network(INPUTS), atol=0.05, rtol=0)
    assert passes.var(dim=0).min() > 0
