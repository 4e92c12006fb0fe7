"""ExID for numeric actions: a_s is the actor's action, and a_t the teacher's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from exid_rules.runtime.network import Network
from exid_trainer.learners.beyond_log import far_covered_states
from exid_trainer.learners.exid import critic_knows_better
from exid_trainer.learners.numeric.actor import Batch, paired
from exid_trainer.learners.numeric.cql_actor import CQL
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.loop import Adam, Figures
from exid_trainer.nn.losses import Loss, distance_loss
from exid_trainer.nn.perceptron import Perceptron


def rule_loss(q: Tensor, weights: Tensor) -> Loss:
    """Σ weight · (Q(s, a_s) − Q(s, a_t))² where a_s is ahead. `q` is (n, 2), in that order."""
    gaps = (q[:, :1] - q[:, 1:]).clamp(min=0)
    slope = 2 * weights * gaps
    return Loss(lambda: (weights * gaps.square()).sum(), torch.cat([slope, -slope], 1))


class ExID(CQL):
    changing = ("teacher_descent", "taught", "checks", "updates")

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.first_teacher: Network = problem.teacher
        self.teacher = Perceptron.from_network(problem.teacher, problem.context.device)
        self.teacher_descent = Adam([self.teacher])
        self.checks = self.updates = 0
        # Synthetic states follow the logged ones in each table.
        states, self.logged = problem.log.states, len(problem.log)
        if self.settings.synthetic.synthetic_weight and problem.rules.program.rules:
            states = np.vstack([states, far_covered_states(problem, self.rng)[0]])
        decision, to_unit = problem.rules.decide_checked(states), problem.rules.schema.to_unit
        self.inputs, self.teacher_inputs, self.low, self.high, self.is_set = map(
            self.tensor,
            (
                problem.scaling(states),
                problem.teacher.scaling(states),
                to_unit(decision.low),
                to_unit(decision.high),
                ~np.isnan(decision.actions),
            ),
        )
        self.taught = self.teacher(self.teacher_inputs).clamp_(self.low, self.high)

    def _rows(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The batch's rows, then some synthetic ones. The weights make a mean over each kind."""
        covered = self.is_set[batch.rows].any(1, keepdim=True)
        weights, size = (
            covered / covered.sum().clamp(min=1),
            self.settings.synthetic.synthetic_batch_size,
        )
        if len(self.inputs) == self.logged:
            return batch.rows, weights
        drawn = self.tensor(self.rng.integers(self.logged, len(self.inputs), size))
        more = weights.new_full((size, 1), self.settings.synthetic.synthetic_weight / size)
        return torch.cat([batch.rows, drawn]), torch.cat([weights, more])

    def _both(self, rows: Tensor, outputs: Tensor) -> Tensor:
        """a_s and a_t. The actor's own value stands for a component that the rule leaves unset."""
        own = outputs.clamp(self.low[rows], self.high[rows])
        return torch.stack([own, torch.where(self.is_set[rows], self.taught[rows], own)])

    def step(self, batch: Batch, step: int) -> Figures:
        settings, count = self.settings.exid, len(batch.rows)
        after_warm_start = step - settings.warm_start
        rules_count = settings.rules_after_warm_start or after_warm_start <= 0
        is_check = (
            rules_count and after_warm_start > 0 and after_warm_start % settings.check_every == 0
        )
        weight = settings.rule_weight * (
            rules_count and not (is_check and self.check_teacher(batch))
        )

        rows, weights = self._rows(batch)
        outputs = self.actor.track(inputs := self.inputs[rows])
        both = self._both(rows, outputs)
        # A critic that is level between the two moves no actor, so the margin pulls it directly.
        pull = distance_loss(outputs, self.taught[rows], weights * self.is_set[rows] * len(rows))
        actor_loss = self.actor_loss(outputs[:count], both[0, :count], batch)
        self.actor.backward(actor_loss.plus(pull, weight * settings.rule_margin).gradient)

        logged = paired(batch.inputs, self.choices(batch, both[0, :count]))
        q = self.critic.track(torch.cat([logged, paired(inputs, both)]))
        cql_loss = self.critic_loss(q[: len(logged)].view(-1, count).T, batch)
        levelling = rule_loss(q[len(logged) :].view(2, -1).T, weights)
        parts = cql_loss.gradient.T.ravel(), weight * levelling.gradient.T.ravel()
        self.critic.backward(gradient := torch.cat(parts)[:, None])
        return {
            "loss": Loss(lambda: cql_loss.value() + weight * levelling.value(), gradient),
            "cql_loss": cql_loss,
            "rule_loss": levelling,
            "actor_loss": actor_loss,
            "teacher_updates": self.updates,
        }

    def check_teacher(self, batch: Batch) -> bool:
        """Whether the teacher was moved toward the actor."""
        self.checks += 1
        if not len(rows := batch.rows[self.is_set[batch.rows].any(1)]):
            return False
        both, settings = self._both(rows, self.actor(self.inputs[rows])), self.settings.exid
        passes = self.critic.with_dropout(
            paired(self.inputs[rows], both),
            settings.dropout,
            settings.dropout_passes,
            self.problem.context.rng(f"dropout {self.checks}"),
        )
        if not critic_knows_better(
            passes.view(len(passes), 2, -1).mT, *torch.eye(2, device=both.device)
        ):
            return False
        outputs = self.teacher.track(self.teacher_inputs[rows])
        self.teacher.backward(distance_loss(outputs, both[0], self.is_set[rows]).gradient)
        self.teacher_descent.step(settings.teacher_update_rate)
        self.taught = self.teacher(self.teacher_inputs).clamp_(self.low, self.high)
        self.updates += 1
        return True

    def summary(self) -> dict[str, Any]:
        return {"teacher_checks": self.checks, "teacher_updates": self.updates}
