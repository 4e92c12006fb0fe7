"""Lints about names that are declared and never used."""

from exid_rules.authoring.findings import Inquiry
from exid_rules.language import syntax as s


def unused_names(inquiry: Inquiry) -> None:
    file, report = inquiry.program.syntax, inquiry.report
    readers = s.Branch | s.Ban | s.Bound | s.Ends
    read = _reached(file, [node for node in file.statements if isinstance(node, readers)])
    used = read | _reached(file, [*file.of_kind(s.Prove), *file.of_kind(s.Expect)])
    types = {node.kind.text for node in file.of_kind(s.State) if node.kind}
    for node in file.of_kind(s.State):
        if node.name.text not in read:
            help = "Learners still see it. Remove it only if the policy must not depend on it."
            report.add("unused-state", node.name.span, f"no rule reads `{node.name.text}`", help)
    unused = [n.name for n in file.of_kind(s.Let) if n.name.text not in used]
    unused += [n.name for n in file.of_kind(s.Param) if n.name.text not in used]
    for name in unused + [n.name for n in file.of_kind(s.Type) if n.name.text not in types]:
        message = f"`{name.text}` is never used"
        report.add("unused-name", name.span, message, "Use it, or remove its line.")


def _reached(file: s.File, roots: list[s.Node]) -> set[str]:
    """The names that these statements use, directly or through a `let`."""
    lets, names = {node.name.text: node.value for node in file.of_kind(s.Let)}, set[str]()
    while roots:
        found = {name.text for name in s.names_in(*roots)} - names
        names |= found
        roots = [lets[name] for name in found & lets.keys()]
    return names
