"""Lints about names that are declared and never used."""

from exid_rules.authoring.lint.inquiry import Inquiry
from exid_rules.semantics.definitions import Definitions, Variable, key_of
from exid_rules.syntax import nodes as s


def unused_names(inquiry: Inquiry) -> None:
    file, report = inquiry.program.syntax, inquiry.report
    readers = s.Branch | s.Ban | s.Bound | s.Ends | s.Reward | s.Promise | s.Budget
    readers |= s.Equation | s.Dependence | s.Direction | s.Measure | s.Decision | s.Skip
    reached = Definitions(file).reached
    formulas = [n.formula for n in file.statements if isinstance(n, Variable) and n.formula]
    read = reached(*formulas, *[node for node in file.statements if isinstance(node, readers)])
    used = read | reached(*file.of_kind(s.Prove), *file.of_kind(s.Expect))
    typed: list[s.State | s.Outcome] = [*file.of_kind(s.State), *file.of_kind(s.Outcome)]
    typed += [column.like for column in file.of_kind(s.Column)]
    types = {node.kind.text for node in typed if node.kind}
    for node in file.of_kind(s.State):
        if node.name.text not in read:
            help = "Learners still see it. Remove it only if the policy must not depend on it."
            report.add("unused-state", node.name.span, f"no rule reads `{node.name.text}`", help)
    defined = (n for n in file.statements if isinstance(n, s.Let | s.Param | s.Table))
    unused = [node.name for node in defined if key_of(node) not in used]
    unused += [n.name for n in file.of_kind(s.Outcome) if n.name.text not in used]
    unused += [n.name for n in file.of_kind(s.Column) if n.name.text not in used]
    for name in unused + [n.name for n in file.of_kind(s.Type) if n.name.text not in types]:
        message = f"`{name.text}` is never used"
        report.add("unused-name", name.span, message, "Use it, or remove its line.")
