"""The two policies that learn nothing from the log's decisions."""

from exid_rules.runtime.policy import Policy
from exid_trainer.learners.base import Learner


class RulesAlone(Learner):
    def learn(self, stage: str = "training") -> Policy:
        return Policy(self.problem.rules)


class TeacherAlone(Learner):
    def learn(self, stage: str = "training") -> Policy:
        self.first_teacher = self.problem.teacher
        return Policy(self.problem.rules, self.first_teacher)
