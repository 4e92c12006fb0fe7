"""Makes a rewritten file stand alone, with no error and no warning. No decision changes."""

import re
from collections import defaultdict
from collections.abc import Mapping

from exid_rules.analysis.partial_examples import Completer
from exid_rules.analysis.prover import NoState
from exid_rules.authoring.lint.check import check
from exid_rules.authoring.rewrite.draft import Edit, as_comment, edited, recompiled
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.states import show_state
from exid_rules.syntax import nodes as syntax
from exid_rules.syntax.text import Span

# Marks the comments that we wrote, so that the next rewrite can replace them.
REMARK = "#> "
_REMARKS = re.compile(rf"^[ \t]*{REMARK}.*\n", re.MULTILINE)
_SECONDS = 2


def with_examples_mended(rules: RuleSet) -> tuple[str, list[str]]:
    """The text, in which every `expect` line holds, and a note on each that had to change."""
    program, completer = rules.program, Completer(rules.evaluator)
    edits, notes = list[Edit](), []
    written = {node.span: node for node in program.syntax.of_kind(syntax.Expect)}
    for example in program.expectations:
        if isinstance(completer.complete(example, agreeing=False), NoState):
            continue
        shown, good = program.source.excerpt(example.span), completer.complete(example, True)
        lacking = [f for f in program.deciding_features if f not in example.state]
        if isinstance(good, NoState) or not lacking:
            edits.append(as_comment(program.source, example.span, "No longer holds"))
            notes.append(f"`{shown}` no longer holds, and is now a comment")
        else:
            more, end = show_state(lacking, good), written[example.span].state.span.end
            edits.append((Span(end, end), f", {more}"))
            notes.append(f"`{shown}` now holds only in part, so it also gives {more}")
    return edited(program.source.text, edits), notes


def with_remarks(rules: RuleSet, remarks: Mapping[int, str], heading: str) -> RuleSet:
    """Each above the rule of its number, and 0's below the last. The earlier ones go."""
    source, edits = rules.program.source, list[Edit]()
    for rule in rules.program.rules:
        line = source.line_span(source.line(rule.span.start))
        indent = source[line][: -len(source[line].lstrip())]
        edits.append((Span(line.start, line.start), _remark(remarks.get(rule.number, ""), indent)))
    if branches := rules.program.syntax.of_kind(syntax.Branch):
        end = source.line_span(source.line(branches[-1].span.end - 1)).end
        edits.append((Span(end, end), ("\n" + _remark(remarks.get(0, "")))[:-1]))
    edits += [(Span(*match.span()), "") for match in _REMARKS.finditer(source.text)]
    return recompiled(rules, _remark(heading) + edited(source.text, edits).rstrip("\n") + "\n")


def without_remarks(text: str) -> str:
    """Their figures would not follow an edit."""
    return _REMARKS.sub("", text)


def _remark(text: str, indent: str = "") -> str:
    return "".join(f"{indent}{REMARK}{line}\n" for line in text.splitlines())


def tidied(rules: RuleSet) -> RuleSet:
    """Claims that no longer hold and names no longer used become comments. What `check` would
    still warn of, such as advice that a limit holds back, is allowed."""
    text = with_examples_mended(rules)[0]
    if rules.schema.environment and not rules.program.syntax.of_kind(syntax.Environment):
        text = f'environment "{rules.schema.environment}"\n{text}'
    rules = recompiled(rules, text)
    # A claim may be all that reads a name, and an allowance all that silenced another finding.
    for _ in range(3):
        if not (edits := _mends(rules)):
            break
        rules = recompiled(rules, edited(rules.program.source.text, edits))
    return rules


def _mends(rules: RuleSet) -> list[Edit]:
    source, statements = rules.program.source, rules.program.syntax.statements
    retired, allowed, needless = dict[Span, str](), defaultdict[int, set[str]](set), list[Span]()
    for found in check(source, seconds=_SECONDS):
        node = next((n for n in statements if n.span.start <= found.span.start < n.span.end), None)
        is_name = isinstance(node, syntax.Let | syntax.Param | syntax.Table)
        if found.severity == "info":
            continue
        if found.code == "needless-allow":
            needless.append(found.span)
        elif node and is_name and found.code == "unused-name":
            retired[node.span] = "No longer used"
        elif isinstance(node, syntax.Expect | syntax.Prove) and found.code != "undecided":
            retired[node.span] = "No longer holds"
        elif found.severity == "warning":
            allowed[source.line_span(found.line).start].add(found.code)
    if retired:
        return [as_comment(source, span, why) for span, why in retired.items()]
    edits = [(Span(at, at), f"# allow: {', '.join(sorted(c))}\n") for at, c in allowed.items()]
    return edits or [(at, re.sub("(?i)allow", "allowed", source[at])) for at in set(needless)]
