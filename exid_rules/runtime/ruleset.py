"""`RuleSet`, a compiled rule file, and the two ways to make one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from exid_rules.backends.answers import binding_limits, show_lines
from exid_rules.backends.evaluator import Decision, Evaluator
from exid_rules.core.arrays import Floats, Reals
from exid_rules.core.errors import ExidError, StateError
from exid_rules.core.files import PathLike, read_text
from exid_rules.core.limits import MOST_BYTES
from exid_rules.core.privacy import blurred_range
from exid_rules.runtime.sampler import Sampler
from exid_rules.runtime.verification import verify
from exid_rules.semantics.checker import check_source, recheck, with_tuned_advice
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import as_states, exact_states
from exid_rules.syntax.allowances import unsilenced
from exid_rules.syntax.diagnostics import Diagnostic
from exid_rules.syntax.text import Source


class RuleSet:
    """Make one with `load` or `parse`."""

    def __init__(self, program: Program, verified: bool = False) -> None:
        self.program = program
        self.schema = program.schema
        self.space = program.space
        self.evaluator = Evaluator(program)
        self.diagnostics: tuple[Diagnostic, ...] = (
            unsilenced(program.source, program.diagnostics) if verified else verify(self.evaluator)
        )

    def __repr__(self) -> str:
        return f"<RuleSet {self.program.source.name}: {len(self.program.rules)} rules>"

    @property
    def feature_names(self) -> list[str]:
        """The columns of an array of states."""
        return [feature.name for feature in self.schema.entries]

    @property
    def action_names(self) -> list[str]:
        """The columns of `Decision.actions`."""
        return list(self.space.names)

    def decide(self, states: Any) -> Decision:
        """Apply the rules to an (n, features) array, or to a mapping of columns."""
        return self.decide_checked(exact_states(self.schema, states))

    def decide_checked(self, states: Reals, limits_only: bool = False) -> Decision:
        """`decide`, for states that have been through `exact_states`."""
        trace = self.evaluator.trace(states, limits_only)
        if np.count_nonzero(trace.fault_line) or np.count_nonzero(trace.stuck):
            row = int(trace.sound.argmin())
            if line := int(trace.fault_line[row]):
                raise self.division_error(row, line)
            lines = show_lines(self.program, binding_limits(self.program, states[row]))
            name = self.program.source.name
            raise StateError(row, f"the limits on {lines} of {name} leave no action")
        return trace.decision

    def division_error(self, row: int, line: int) -> StateError:
        source = self.program.source
        rule = source.excerpt(source.line_span(line))
        cause = f"line {line} of {source.name} {self.program.fault} or overflows: {rule}"
        return StateError(row, cause)

    def sample(
        self, count: int, seed: int = 0, *, background: Any = None, per_rule: bool = False
    ) -> Floats:
        """`count` states, uniform over the ranges, or with `per_rule`, shared evenly by the rules.

        Entries that no state names are copied from random rows of `background`, or else are 0.
        """
        if not isinstance(count, Integral) or count < 0:
            raise ExidError(f"the number of states must be whole and at least 0, not {count!r}")
        if background is not None and not len(background := as_states(self.schema, background)):
            raise ExidError("`background` has no rows")
        sampler = Sampler(self.evaluator, np.random.default_rng(seed), background)
        if not per_rule or not count:
            return sampler.uniform(count)
        states, rules = sampler.per_rule(-(-count // max(1, len(self.program.rules))))
        if not len(states):
            raise ExidError(f"{self.program.source.name}: no rule decides any state in range")
        if len(states) < count:
            states, _ = sampler.per_rule(-(-count // len(np.unique(rules))))
        return states[np.arange(count) % len(states)]

    def tuned(self, values: Mapping[str, float]) -> "RuleSet":
        """These rules, with other values for `param`s in the advice alone."""
        return RuleSet(with_tuned_advice(self.program, values), verified=True) if values else self

    @cached_property
    def unbudgeted(self) -> "RuleSet":
        return RuleSet(replace(self.program, budgets=()), verified=True)

    def with_ranges_from(self, states: Reals) -> "RuleSet":
        """These rules, with each range that the file leaves open set round `states`."""
        if not any(feature.lacks_range for feature in self.schema.features):
            return self

        def ranged(feature: Feature) -> Feature:
            values = states[:, feature.index]
            return replace(feature, range=blurred_range(float(values.min()), float(values.max())))

        features = tuple(ranged(f) if f.lacks_range else f for f in self.schema.features)
        schema = replace(self.schema, features=features)
        return RuleSet(recheck(self.program.source, schema))


def parse(text: str, *, env: str | None = None, name: str = "<rules>") -> RuleSet:
    """Compile the text of a rule file. `env` names an environment whose declarations it may use."""
    return RuleSet(check_source(Source(text, name), env))


def load(path: PathLike, *, env: str | None = None) -> RuleSet:
    """Compile a rule file. Raises `RulesError`, with all of its mistakes."""
    return RuleSet(check_source(read_source(path), env))


def read_source(path: PathLike) -> Source:
    return Source(read_text(path, MOST_BYTES), str(path))
