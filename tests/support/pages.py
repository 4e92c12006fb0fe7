"""Runs the examples on a page of the docs. docs/architecture.md has the conventions."""

import doctest
import re
import shlex
from pathlib import Path

from click.testing import CliRunner
from markdown_it import MarkdownIt

import exid_rules
from exid_rules.cli import main

_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# By command, what a page shows when it finds a mistake or a difference.
_FINDINGS = {"check": r"error\[", "test": "FAILED|failed", "diff": "differ"}


def blocks_of(text):
    """Each fenced block's language and text."""
    return [(t.info, t.content) for t in MarkdownIt().parse(text) if t.type == "fence"]


def run_page(path):
    """In the working folder. Returns what each command printed."""
    names, printed = {}, []
    for language, text in blocks_of(path.read_text(encoding="utf-8")):
        if named := re.match(r"# (\S+\.\w+)\n", text):
            body = text[named.end() :] if language == "csv" else text
            Path(named[1]).write_text(body, encoding="utf-8")
        if language == "rules":
            exid_rules.parse(text)
        elif language == "console":
            printed += [_run_command(part) for part in re.split(r"(?m)^\$ ", text)[1:]]
        elif language == "python" and not named:
            _run_python(text, names, path)
    return printed


def _run_command(text):
    command, _, wanted = text.partition("\n")
    program, *arguments = shlex.split(command)
    assert program == "exid-rules"
    destination = arguments[-1] if ">" in arguments else None
    result = CliRunner().invoke(
        main, arguments[:-2] if destination else arguments, catch_exceptions=False
    )
    printed = result.stdout
    if destination:
        Path(destination).write_text(printed, encoding="utf-8")
        printed = ""
    is_finding = arguments[0] in _FINDINGS and re.search(_FINDINGS[arguments[0]], wanted)
    assert result.exit_code == bool(is_finding), result.output
    assert doctest.OutputChecker().check_output(wanted, printed, _FLAGS), result.output
    return printed


def _run_python(text, names, path):
    test = doctest.DocTestParser().get_doctest(text, names, path.name, str(path), 0)
    outcome = doctest.DocTestRunner(optionflags=_FLAGS).run(test, clear_globs=False)
    assert outcome.attempted
    assert not outcome.failed
    names.update(test.globs)
