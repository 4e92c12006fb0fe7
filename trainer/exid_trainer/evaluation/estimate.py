"""`estimate`: a policy and a log go in, a verdict comes out."""

from functools import cache
from numbers import Real

from threadpoolctl import threadpool_limits

from exid_rules.core.errors import ExidError
from exid_rules.logs.log import Log
from exid_rules.runtime.folder import Run
from exid_rules.runtime.policy import Policy
from exid_trainer.config.settings import Settings, resolve_settings
from exid_trainer.data.dataset import Dataset, layout_of
from exid_trainer.data.holdout import SEEN_WARNING, unseen_by
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.verdict import Estimate
from exid_trainer.learners.imitation import practice_in


def estimate(
    policy: Policy,
    log: Log,
    *,
    gamma: float | None = None,
    seed: int = 0,
    against: Policy | None = None,
) -> Estimate:
    """What the policy would gain on the logged practice, or on `against`.

    `gamma` defaults to the discount that the policy was trained with, or else to the rules'.
    """
    if not (
        isinstance(policy, Policy) and isinstance(log, Log) and isinstance(against, Policy | None)
    ):
        raise TypeError("estimate takes what `exid_rules.load_policy` and `read_log` return")
    if against and layout_of(against.rules.schema)[:3] != layout_of(policy.rules.schema)[:3]:
        raise ExidError("the two policies declare other states or actions, so they do not compare")
    record = policy.record if isinstance(policy, Run) else {}
    if gamma is None:
        declared = policy.rules.schema.discount
        gamma = record.get("settings", {}).get(
            "gamma", Settings.gamma if declared is None else declared
        )
    if not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
        raise ExidError(f"`gamma` must be a number from 0 to 1, not {gamma!r}")
    log, warnings = unseen_by(policy, log)
    # On the log that it was trained on, a run brings the correction that cross-fitting gave it.
    known = record.get("summary", {}).get("estimate") or {}
    optimism = known.get("optimism", 0) if SEEN_WARNING in warnings else 0
    if SEEN_WARNING in warnings and "optimism" in known and SEEN_WARNING not in known["warnings"]:
        warnings = [
            "this is the training log, so the gain is lowered by as much as that flatters it"
        ]
    # Threads would make the last digits depend on the machine's cores, for little gain.
    with threadpool_limits(1):
        found = judge_of(Dataset(policy.rules, log), float(gamma), seed).compare(
            policy, against, optimism
        )
    return found.revised(warnings=(*warnings, *found.warnings))


def judge_of(record: Dataset, gamma: float, seed: int, settings: Settings | None = None) -> Judge:
    chosen = settings or resolve_settings("default", record.rules.schema, {})

    @cache
    def imitation() -> Policy:
        return practice_in(record, chosen, seed)

    return Judge(record, chosen, gamma, seed, imitation)
