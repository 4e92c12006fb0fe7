"""ExID: CQL with a loss for leaving the teacher, and a teacher that a surer critic corrects.

The steps are those of docs/training.md. a_s is the critic's best action and a_t the teacher's.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from exid_rules.runtime.network import Network
from exid_trainer.data.contradiction import contradictions
from exid_trainer.learners.beyond_log import BeyondLog
from exid_trainer.learners.cql import CQL
from exid_trainer.learners.guidance import Guidance, look_up
from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.nn.loop import Adam, Figures
from exid_trainer.nn.losses import Loss, cross_entropy
from exid_trainer.nn.perceptron import Perceptron


def disputes(led_q: Tensor, guidance: Guidance) -> Tensor:
    """a_s as a one-hot where it disagrees with the teacher, and 0 elsewhere."""
    return (
        torch.zeros_like(led_q).scatter_(1, led_q.argmax(1, keepdim=True), 1).mul_(guidance.rivals)
    )


def rule_loss(
    q: Tensor,
    guidance: Guidance,
    weights: Tensor,
    logged: int,
    average: str,
    standing: Tensor | float = 1,
) -> Loss:
    """Step 2: Σ weight · (Q(s, a_s) + margin − Q(s, a_t))², over the states where they disagree.

    The first `logged` rows weigh 1 if covered, and make a mean over the disputed or covered ones.
    `standing` lowers the rows of rules that the log contradicts.
    """
    led_q = q + guidance.leads
    best = disputes(led_q, guidance)
    signs = best.addcmul(guidance.taught, best.sum(1, keepdim=True), value=-1)
    gaps = (led_q * signs).sum(1, keepdim=True)
    weighted = gaps * weights * standing
    weighted[:logged].div_(
        (best if average == "disputed" else weights)[:logged].sum().clamp_(min=1)
    )
    return Loss(lambda: (weighted * gaps).sum(), signs.mul(weighted).mul_(2))


def critic_knows_better(passes: Tensor, best: Tensor, taught: Tensor) -> bool:
    """Step 3's test, on (T, n, actions) dropout passes: a_s is both higher and surer than a_t."""
    own, other = ((passes * action).sum(2) for action in (best, taught))
    return bool(own.mean() > other.mean() and own.var(dim=0).mean() < other.var(dim=0).mean())


class ExID(CQL):
    changing = ("teacher_descent", "dropout_rng", "weights", "beyond", "checks", "updates")

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.context = problem.context
        self.first_teacher: Network = problem.teacher
        self.teacher = Perceptron.from_network(problem.teacher, self.context.device)
        self.teacher_descent = Adam([self.teacher])
        self.dropout_rng = self.context.rng("dropout")
        self.checks = self.updates = 0
        # With no covered row there is no evidence that the rules hold anywhere: this is plain CQL.
        weight = self.settings.exid.rule_weight * self.settings.synthetic.synthetic_weight
        self.beyond = BeyondLog(problem) if weight and problem.decision.covered.any() else None
        # Synthetic states follow the logged ones in each table, so one pass serves both kinds.
        self.states = np.vstack(
            [problem.log.states, *([self.beyond.states] if self.beyond else [])]
        )
        self.decision = problem.rules.decide_checked(self.states)
        self.inputs = self.context.tensor(problem.scaling(self.states))
        standing = problem.rule_weights[self.decision.rule] * self.decision.covered
        self.standing = self.context.tensor(standing[:, None])
        self.weights = self.context.tensor(self.decision.covered[:, None] * 1.0)
        self.warnings += contradictions(problem, problem.rule_weights)
        self.guidance = look_up(problem.teacher, self.states, self.decision, self.context)

    def step(self, batch: Batch, step: int) -> Figures:
        settings, beyond, count = self.settings.exid, self.beyond, len(batch.rows)
        every, after_warm_start = settings.check_every, step - settings.warm_start
        rules_count = settings.rules_after_warm_start or after_warm_start <= 0
        if beyond and (step == 1 or step % every == 0):
            self.weights[len(self.problem.log) :] = beyond.review(self.critic)
        is_check = rules_count and after_warm_start > 0 and after_warm_start % every == 0
        corrected = is_check and self.check_teacher(batch)

        rows, inputs = batch.rows, batch.inputs
        if beyond and beyond.counts and rules_count:
            rows = torch.cat([rows, beyond.draw()])
            inputs = self.inputs.index_select(0, rows)
        q = self.critic.track(inputs)
        critic_loss = self.critic_loss(q[:count], batch)
        weights = self.weights.index_select(0, rows)
        standing = self.standing.index_select(0, rows)
        pull = rule_loss(q, self.guidance(rows), weights, count, settings.rule_average, standing)
        loss = critic_loss.plus(pull, settings.rule_weight * (rules_count and not corrected))
        self.critic.backward(loss.gradient)
        return {
            "loss": loss,
            "cql_loss": critic_loss,
            "rule_loss": pull,
            "trust_beyond_log": beyond.trust if beyond else 0.0,
            "teacher_updates": self.updates,
        }

    def check_teacher(self, batch: Batch) -> bool:
        """Step 3. Whether the teacher was moved toward softmax Q."""
        self.checks += 1
        guidance, q = self.guidance(batch.rows), self.critic(batch.inputs) + batch.barred
        best = disputes(q, guidance)
        if not len(where := best.any(1).nonzero()[:, 0]):
            return False
        rate, count = self.settings.exid.dropout, self.settings.exid.dropout_passes
        passes = self.critic.with_dropout(batch.inputs[where], rate, count, self.dropout_rng)
        if not critic_knows_better(passes, best[where], guidance.taught[where]):
            return False
        states = self.problem.log.states[batch.rows[where].cpu().numpy()]
        scores = self.teacher.track(self.context.tensor(self.first_teacher.scaling(states)))
        self.teacher.backward(
            cross_entropy(scores + batch.barred[where], q[where].softmax(1)).gradient
        )
        self.teacher_descent.step(self.settings.exid.teacher_update_rate)
        self.updates += 1
        self.restored()
        return True

    def restored(self) -> None:
        """Brings the look-up into line with the teacher's weights."""
        if self.updates:
            teacher = self.teacher.to_network(self.first_teacher.scaling)
            self.guidance = look_up(teacher, self.states, self.decision, self.context)

    def summary(self) -> dict[str, Any]:
        return {
            "teacher_checks": self.checks,
            "teacher_updates": self.updates,
            "trust_beyond_log": self.beyond.trust if self.beyond else None,
        }
