"""Improves the rules inside a model that was learned from the log."""

from typing import Any

from exid_rules.policy.policy import Policy
from exid_trainer.dynamics.ppo import PPO
from exid_trainer.dynamics.search import search
from exid_trainer.dynamics.validation import validate
from exid_trainer.dynamics.world import World
from exid_trainer.learners.base import Learner
from exid_trainer.problem import Problem


class ModelBased(Learner):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.world = World(problem)

    def learn(self, stage: str = "training") -> Policy:
        by_ppo = self.settings.improver == "ppo"
        policy, self.metrics = PPO(self.world).improve() if by_ppo else search(self.world)
        return policy

    def summary(self) -> dict[str, Any]:
        return {"model": validate(self.world)}
