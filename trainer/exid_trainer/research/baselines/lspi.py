"""Least-squares policy iteration (Lagoudakis and Parr, 2003), on fixed random ReLU features."""

import torch
from torch import Tensor

from exid_rules.runtime.policy import Policy
from exid_trainer.learners.base import Learner
from exid_trainer.learners.problem import Batch
from exid_trainer.nn.loop import diverged
from exid_trainer.nn.perceptron import Perceptron


def evaluated(now: Tensor, then: Tensor, chosen: Tensor, logged: Batch, ridge: float) -> Tensor:
    """(features, actions): the w with (Φᵀ(Φ − γΦ′) + ridge · I) w = Φᵀr, with Φ′ at `chosen`.

    Φ has one block of features for each action, so the system is built block by block.
    """
    (_, width), count = now.shape, logged.taken.shape[1]
    system, totals = now.new_zeros(count, width, count, width), now.new_zeros(count, width)
    for action in range(count):
        rows = logged.actions[:, 0] == action
        own, following = now[rows], then[rows] * logged.discounts[rows]
        totals[action] = own.T @ logged.rewards[rows, 0].double()
        system[action, :, action] = own.T @ own
        for other in chosen[rows].unique().tolist():
            part = chosen[rows] == other
            system[action, :, other] -= own[part].T @ following[part]
    matrix = system.view(count * width, -1)
    matrix.diagonal().add_(ridge)
    return torch.linalg.solve_ex(matrix, totals.view(-1))[0].view(count, width).T


class LSPI(Learner):
    def learn(self, stage: str = "training") -> Policy:
        problem, settings, logged = self.problem, self.settings.lspi, self.problem.transitions
        context = problem.context
        sizes = problem.scaling.width, settings.lspi_features, logged.taken.shape[1]
        network = Perceptron.new(sizes, "relu", context.rng("features"), context.device)
        (weight, bias), head = network.layers
        now, then = (
            torch.nn.functional.pad((inputs @ weight + bias).relu(), (0, 1), value=1).double()
            for inputs in (logged.inputs, logged.next_inputs)
        )
        chosen = logged.next_barred.argmax(1)
        for step in range(1, settings.lspi_iterations + 1):
            solution = evaluated(now, then, chosen, logged, settings.lspi_ridge)
            if not solution.float().isfinite().all():
                raise diverged("policy iteration", step)
            previous, chosen = chosen, (then @ solution + logged.next_barred).argmax(1)
            self.metrics.append(
                {"step": step, "changed": (chosen != previous).double().mean().item()}
            )
            context.progress("policy iteration", step, settings.lspi_iterations)
            if not self.metrics[-1]["changed"]:
                break
        head[0].copy_(solution[:-1])
        head[1].copy_(solution[-1])
        return self.policy_of(network)
