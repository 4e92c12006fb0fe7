"""ExID: CQL with a loss for leaving the teacher, and a teacher that a surer critic corrects.

The steps are those of docs/method.md. a_s is the critic's best action and a_t the teacher's.
"""

from typing import Any

import torch
from torch import Tensor

from exid_rules.policy.network import Network
from exid_trainer.learners.beyond_log import BeyondLog
from exid_trainer.learners.cql import CQL
from exid_trainer.learners.guidance import Guidance, look_up
from exid_trainer.loop import Descent, Figures
from exid_trainer.perceptron import Perceptron
from exid_trainer.problem import Batch, Problem
from exid_trainer.teacher import cross_entropy


def disputes(q: Tensor, guidance: Guidance, margin: float) -> tuple[Tensor, Tensor]:
    """a_s, and 1 where it disagrees with the teacher. Its rivals start `margin` ahead."""
    best = (
        (q.detach() + guidance.barred).add_(guidance.rivals, alpha=margin).argmax(1, keepdim=True)
    )
    return best, guidance.rivals.gather(1, best)


def squared_gaps(q: Tensor, guidance: Guidance, margin: float) -> tuple[Tensor, Tensor]:
    """(Q(s, a_s) + margin − Q(s, a_t))² where they disagree and 0 elsewhere, and which is which."""
    best, disputed = disputes(q, guidance, margin)
    gaps = q.gather(1, best) - q.gather(1, guidance.taught) + margin
    return gaps.square() * disputed, disputed


def rule_loss(q: Tensor, guidance: Guidance, margin: float, average: str) -> Tensor:
    """Step 2: the mean of the squared gaps, over the disputed states or over the covered ones."""
    squares, disputed = squared_gaps(q, guidance, margin)
    return squares.sum() / (disputed if average == "disputed" else guidance.covered).sum().clamp(
        min=1
    )


def critic_knows_better(passes: Tensor, best: Tensor, taught: Tensor) -> bool:
    """Step 3's test, on (T, n, actions) dropout passes: a_s is both higher and surer than a_t."""
    own, other = (passes.gather(2, a.expand(len(passes), -1, -1)) for a in (best, taught))
    return bool(own.mean() > other.mean() and own.var(dim=0).mean() < other.var(dim=0).mean())


class ExID(CQL):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.context = problem.context
        self.first_teacher: Network = problem.teacher
        self.teacher = Perceptron.from_network(problem.teacher, self.context.device)
        self.teacher_descent = Descent([self.teacher], self.settings.teacher_update_rate)
        self.dropout_rng = self.context.rng("dropout")
        self.checks = self.updates = 0
        # With no covered row there is no evidence that the rules hold anywhere: this is plain CQL.
        weight = self.settings.rule_weight * self.settings.synthetic_weight
        self.beyond = BeyondLog(problem) if weight and problem.decision.covered.any() else None
        self.consult_teacher()

    def consult_teacher(self) -> None:
        teacher = self.teacher.to_network(self.first_teacher.scaling)
        self.guidance = look_up(
            teacher, self.problem.log.states, self.problem.decision, self.context
        )
        if beyond := self.beyond:
            self.guidance_beyond = look_up(teacher, beyond.states, beyond.decision, self.context)

    def figures(self, batch: Batch, step: int) -> Figures:
        settings, guidance = self.settings, self.guidance(batch.rows)
        every, after_warm_start = settings.check_every or 1, step - (settings.warm_start or 0)
        if self.beyond and step % every == 0:
            self.beyond.review(self.critic(self.beyond.logged_inputs))
        is_check = after_warm_start > 0 and after_warm_start % every == 0
        corrected = is_check and self.check_teacher(batch, guidance)

        q, pull_beyond = self.scores_and_pull_beyond(batch)
        critic_loss = self.critic_loss(q, batch)
        pull = rule_loss(q, guidance, settings.rule_margin, settings.rule_average)
        weight = 0 if corrected else settings.rule_weight
        return {
            "loss": critic_loss.add(
                pull if pull_beyond is None else pull + pull_beyond, alpha=weight
            ),
            "cql_loss": critic_loss,
            "rule_loss": pull,
            "trust_beyond_log": self.beyond.trust if self.beyond else 0.0,
            "teacher_updates": self.updates,
        }

    def scores_and_pull_beyond(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Q for the batch, and the rule loss on synthetic states, from one pass."""
        if not (self.beyond and self.beyond.counts):
            return self.critic.track(batch.inputs), None
        rows = self.beyond.draw()
        both = self.critic.track(
            torch.cat([batch.inputs, self.beyond.inputs.index_select(0, rows)])
        )
        q, q_beyond = torch.split(both, [len(batch.rows), len(rows)])
        squares, _ = squared_gaps(q_beyond, self.guidance_beyond(rows), self.settings.rule_margin)
        weights = self.beyond.weights.index_select(0, rows) * self.settings.synthetic_weight
        return q, (squares * weights).mean()

    def check_teacher(self, batch: Batch, guidance: Guidance) -> bool:
        """Step 3. Whether the teacher was moved toward softmax Q."""
        self.checks += 1
        q = self.critic(batch.inputs)
        best, disputed = disputes(q, guidance, margin=0)
        if not len(where := disputed[:, 0].nonzero()[:, 0]):
            return False
        rate, count = self.settings.dropout, self.settings.dropout_passes
        passes = self.critic.with_dropout(batch.inputs[where], rate, count, self.dropout_rng)
        if not critic_knows_better(passes, best[where], guidance.taught[where]):
            return False
        states = self.problem.log.states[batch.rows[where].cpu().numpy()]
        scores = self.teacher.track(self.context.tensor(self.first_teacher.scaling(states)))
        barred = guidance.barred[where]
        self.teacher_descent.step(
            cross_entropy(scores + barred, (q[where] + barred).softmax(dim=1))
        )
        self.updates += 1
        self.consult_teacher()
        return True

    def summary(self) -> dict[str, Any]:
        return {
            "teacher_checks": self.checks,
            "teacher_updates": self.updates,
            "trust_beyond_log": self.beyond.trust if self.beyond else None,
        }
