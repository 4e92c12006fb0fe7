"""`compile_rules`: from rules alone to a teacher, and an account of it."""

from typing import Any

from exid_rules.runtime.folder import Run
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.states import as_states
from exid_trainer.config.settings import resolve_settings
from exid_trainer.learners.teacher import distil, survey
from exid_trainer.nn.context import Progress, how_made, running


def compile_rules(
    rules: RuleSet,
    *,
    background: Any = None,
    seed: int = 0,
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Distil the teacher.

    `background` holds real states. They supply ranges that are left open and unnamed entries.
    """
    seen = None if background is None else as_states(rules.schema, background)
    if seen is not None:
        rules = rules.with_ranges_from(seen)
    resolved = resolve_settings("default", rules.schema, settings)
    with running(resolved, seed, progress) as context:
        teacher = distil(rules, seen, context)
        summary = survey(rules, teacher, seen, context)
    if seen is None and rules.schema.is_partly_named and not rules.schema.picture:
        summary["warnings"].append(
            "the teacher sees only the named states. `--env` or `--log` supplies the other entries"
        )
    record = how_made("teacher", "default", seed, context.settings)
    return Run(rules, teacher, record=record | {"summary": summary})
