"""Why a case got its decision, in the card's words."""

import numpy as np

from exid_rules.backends.answers import binding_limits
from exid_rules.core.arrays import Mask, Reals
from exid_rules.core.errors import listing
from exid_rules.exports.sentences import Sentences
from exid_rules.logs.log import USUAL
from exid_rules.runtime.folder import record_of
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.actions import Actions
from exid_rules.semantics.states import outside_range
from exid_rules.tables.answers import Columns
from exid_trainer.workbench.limits import limits_in_words

MADE = "It counts against the budget"


def words_of(policy: Policy) -> Sentences:
    return Sentences(policy.acting.rules.program, record_of(policy).get("headings"))


def actions_in(policy: Policy, columns: Columns) -> tuple[Actions, Mask]:
    """`columns` are what `act` gives. Also which rows got a decision."""
    space = policy.rules.space
    cells = [columns[each.name] for each in space.variables]
    is_decided = np.array([cell is not None for cell in cells[0]], bool)
    if space.is_numeric:
        return np.nan_to_num(np.array(cells, np.float32).T), is_decided
    return np.array([space.names.index(c) if c else 0 for c in cells[0]], int), is_decided


def reasons_for(policy: Policy, columns: Columns, states: Reals) -> list[str]:
    """By the numbers of the rules on the card. A rule is cited only if the decision follows it."""
    words, (actions, is_decided) = words_of(policy), actions_in(policy, columns)
    own, program, schema = policy.acting.rules, words.program, policy.rules.schema
    trace, rules, limits = own.evaluator.trace(states), words.rules, limits_in_words(words)
    explained = policy.acting.explain(states)
    follows = own.space.follows(trace.decision, actions) & trace.decision.covered & is_decided
    # A slip in typing a case shows here, before anyone acts on it.
    oddities = {
        "Blank": {name: states[:, flag.index] == 1 for name, flag in schema.absence_flags.items()},
        "Outside its range": {f.name: outside_range(f, states) for f in schema.features},
    }

    def reason(row: int) -> str:
        if "arm" in columns and columns["arm"][row] == USUAL:
            return "Drawn for today's practice"
        if (why := columns["why"][row]).startswith("already decided"):
            return MADE
        if "held back by the budget" in why:
            return "The budget does not reach this case"
        if (rule := trace.decision.rule[row]) and (
            follows[row] or (policy.is_rules and not is_decided[row])
        ):
            said = f"Rule {rule}: {' and '.join(rules[rule - 1].when) or 'no earlier rule applies'}"
        elif not is_decided[row]:
            said = "No rule applies" if policy.is_rules else "Nothing is sure to do better"
        elif program.budgets:
            said = "The budget goes where it gains most"
        elif policy.is_rules:
            said = "The limits leave no other choice"
        else:
            is_known = explained.support[row] == "log"
            said = "Learned from like cases" if is_known else "The log has nothing like this case"
        if explained.bound[row] or (explained.limited[row] and not is_decided[row]):
            said += f". Limit: {'; '.join(limits[x] for x in binding_limits(program, states[row]))}"
        for oddity, found in oddities.items():
            if names := [words.heading(name) for name, where in found.items() if where[row]]:
                said += f". {oddity}: {listing(names)}"
        return said

    return [*map(reason, range(len(states)))]
