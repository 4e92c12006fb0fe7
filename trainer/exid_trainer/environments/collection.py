"""Makes a simulated log: from a policy, or from a DQN that first learns in the simulator."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from exid_rules.core.errors import ExidError
from exid_rules.logs.writer import Transitions
from exid_rules.runtime.budgets import refuse_budgets
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.config.settings import resolve_settings
from exid_trainer.environments.factory import declared_environment, make_environment
from exid_trainer.environments.recorder import record


@dataclass(frozen=True)
class Recipe:
    environment: str | None
    arguments: dict[str, Any]
    steps: int
    train_steps: int
    is_replay: bool
    """Whether the log is the DQN's own learning, rather than its best checkpoint's play."""
    epsilon: float
    seed: int


def collect(
    source: Policy | RuleSet, plan: Recipe, progress: Callable[[str, int, int], None]
) -> tuple[Transitions, list[float]]:
    """The transitions, and the returns of the whole episodes among them."""
    rules = source if isinstance(source, RuleSet) else source.rules
    refuse_budgets(rules.program, "a simulator")
    name = plan.environment or declared_environment(rules.schema)
    with closing(make_environment(name, plan.arguments)) as env:
        if isinstance(source, Policy):
            policy = source
        elif rules.schema.reads_frames:
            raise ExidError("`--kind` learns from vectors. For pictures, give a policy to follow")
        else:
            from exid_trainer.environments.online_dqn import OnlineDQN
            from exid_trainer.nn.context import running

            settings = resolve_settings("default", rules.schema, {})
            with (
                running(settings, plan.seed, progress) as context,
                closing(make_environment(name, plan.arguments)) as trial_env,
            ):
                learner = OnlineDQN(env, rules, context, plan.train_steps)
                policy, recorder = learner.train(trial_env), learner.recorder
        if not plan.is_replay:
            recorder = record(policy, env, plan.steps, plan.epsilon, plan.seed, progress)
    ended = sum(step.terminals or step.timeouts for step in recorder.steps[: plan.steps])
    return recorder.transitions(plan.steps), recorder.returns[:ended]
