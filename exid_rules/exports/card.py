"""The card: one printable page, for the people who decide."""

from datetime import date
from pathlib import Path

from exid_rules.core.errors import ExidError
from exid_rules.exports.sentences import AS_USUAL, Sentences
from exid_rules.runtime.destination import READABLE
from exid_rules.runtime.folder import Run, record_of
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.numbers import shortest


def card_page(policy: Policy, name: str | None = None) -> str:
    """`name` is the run's. A run whose policy is a network gives its `policy.rules`."""
    import jinja2

    if not isinstance(policy, Policy):
        raise TypeError("`policy` is what `exid_rules.load_policy` returns")
    record, readable = record_of(policy), policy.readable if isinstance(policy, Run) else None
    if not (rules := policy.acting.rules if policy.is_rules else readable):
        raise ExidError(
            f"this policy is not a list of rules, and has no {READABLE}, so it has no card. "
            "Train with the method `auto`, or export a look-up table with `--table`"
        )
    summary = record.get("summary", {})
    verdict = summary.get("estimate") if policy.is_rules else summary.get("readable")
    source = Path(policy.rules.program.source.name)
    loader = jinja2.PackageLoader(__package__, ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["shortest"] = shortest
    return pages.get_template("card.html").render(
        words=Sentences(rules.program, record.get("headings")),
        schema=rules.schema,
        may_lack=any(each.optional or each.forgets for each in rules.program.deciding_features),
        as_usual=AS_USUAL,
        title=record.get("rules_name", source.name),
        run=name,
        trained=record.get("date"),
        today=date.today().isoformat(),
        verdict=(verdict or {}).get("sentence"),
    )
