"""Through pygls's own client, over standard input and output."""

import asyncio
import json
import re
import sys

from lsprotocol import types as t
from pygls.lsp.client import LanguageClient

from exid_rules.authoring.lsp.symbols import Symbols
from exid_rules.syntax.text import Source
from exid_rules.syntax.tokens import CONTEXTUAL, RESERVED
from tests.support.events import HEAD
from tests.support.paths import ROOT

URI = "file:///work.rules"
DOCUMENT = t.TextDocumentIdentifier(URI)
TEXT = """state heat in [0, 40] from "🔥" at 0
state side in {left, right}
actions left, wait
let 𝑐old = heat<10
if 𝑐old and side == left -> lefft
"""


def session(script):
    """Runs `script(client, published)` against a server that has the text open."""

    async def run():
        client, published = LanguageClient("test", "1"), asyncio.Queue()

        @client.feature(t.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def receive(params):
            published.put_nowait(params)

        await client.start_io(sys.executable, "-m", "exid_rules", "lsp")
        try:
            await client.initialize_async(t.InitializeParams(t.ClientCapabilities()))
            client.initialized(t.InitializedParams())
            item = t.TextDocumentItem(URI, "exid-rules", 1, TEXT)
            client.text_document_did_open(t.DidOpenTextDocumentParams(item))
            await asyncio.wait_for(script(client, published), 120)
        finally:
            await client.shutdown_async(None)
            client.exit(None)
            await client.stop()
        return client._server.returncode

    return asyncio.run(run())


def span(line, start, end):
    return t.Range(t.Position(line, start), t.Position(line, end))


def test_diagnostics_follow_the_typing():
    async def script(client, published):
        (error,) = (await published.get()).diagnostics
        assert (error.code, error.range) == ("unknown-name", span(4, 29, 34))
        assert "Did you mean `left`?" in error.message
        edits = [(span(4, 29, 34), "left"), (span(5, 0, 0), "if heat < 5 and side == left -> wait")]
        for version, (where, text) in enumerate(edits, 2):
            client.text_document_did_change(
                t.DidChangeTextDocumentParams(
                    t.VersionedTextDocumentIdentifier(version, URI),
                    [t.TextDocumentContentChangePartial(where, text)],
                )
            )
        while (latest := await published.get()).version < 3:
            pass
        (dead,) = (found for found in latest.diagnostics if found.code == "unreachable-rule")
        assert dead.related_information[0].location.range == span(4, 0, 33)
        client.text_document_did_close(t.DidCloseTextDocumentParams(DOCUMENT))
        assert not (await published.get()).diagnostics

    session(script)


def test_hover_definition_completion_and_formatting_in_a_file_with_a_mistake():
    async def script(client, _):
        async def hover(*place):
            return await client.text_document_hover_async(
                t.HoverParams(DOCUMENT, t.Position(*place))
            )

        async def defined(*place):
            params = t.DefinitionParams(DOCUMENT, t.Position(*place))
            return (await client.text_document_definition_async(params)).range

        async def offered(*place):
            params = t.CompletionParams(DOCUMENT, t.Position(*place))
            return [
                item.label for item in (await client.text_document_completion_async(params)).items
            ]

        assert (await hover(3, 13)).contents.value == 'state heat in [0, 40] from "🔥"'
        assert await hover(4, 0) is None
        assert await defined(4, 6) == span(3, 4, 9)
        assert await defined(4, 22) == span(1, 15, 19)
        assert await offered(4, 31) == ["left", "wait", "usual"]
        assert await offered(4, 21) == ["left", "right"]
        assert {"heat", "side", "𝑐old", "and"} <= set(await offered(4, 13))
        params = t.DocumentFormattingParams(DOCUMENT, t.FormattingOptions(4, True))
        (edit,) = await client.text_document_formatting_async(params)
        assert (edit.range.end, edit.new_text) == (t.Position(5, 0), TEXT.replace("<", " < "))

    session(script)


def test_the_highlighting_grammar_knows_every_keyword_and_spares_names():
    grammar = json.loads((ROOT / "grammars" / "rules.tmLanguage.json").read_text(encoding="utf-8"))
    words = re.compile("|".join(p["match"] for p in grammar["patterns"] if "\\b" in p["match"]))
    places = {
        "of": "= row of 5",
        "from": 'from "x"',
        "is": "is missing",
        "missing": "is missing",
        "reward": "reward = 1",
    }
    places |= {"cyclic": "] cyclic", "optional": "] optional"}
    places |= {"on": "depends on", "with": "rises with", "depends": "depends on"}
    places |= {word: f"{word} with" for word in ("rises", "falls")}
    places |= dict.fromkeys(["decision", "when"], "decision when")
    places |= {"where": "x where y", "per": "0.9 per 1 d", "repeats": "with repeats"}
    places |= {word: f'{word} "x"' for word in ("zone", "sheet", "encoding", "decimal")}
    places |= {word: f'" {word}' for word in ("unix", "leaves", "stays", "falling")}
    places |= {"without": "without repeats", "first": "day-first", "log": "log sheet"}
    places |= {"skip": "skip rows", "rows": "rows where", "unrecorded": "x unrecorded"}
    for word in (kind.strip("_").lower() for kind in CONTEXTUAL | RESERVED):
        assert word in words.search(places.get(word, f"{word} 5"))[0]
    for line in "order > 1", "state_of_charge < 5", "type == 3", "state and on":
        assert not words.match(line)


def test_only_the_protocols_line_ends_count_and_a_shutdown_exits_cleanly():
    async def script(client, published):
        text = "# a\fb\u2028# c\nstate x in [0, 1]\nlet y=abs(x)"
        changes = [t.TextDocumentContentChangeWholeDocument(text)]
        changes += [t.TextDocumentContentChangePartial(span(1, 15, 16), "9")]
        version = t.VersionedTextDocumentIdentifier(2, URI)
        client.text_document_did_change(t.DidChangeTextDocumentParams(version, changes))
        params = t.DocumentFormattingParams(DOCUMENT, t.FormattingOptions(4, True))
        (edit,) = await client.text_document_formatting_async(params)
        assert edit.range.end == t.Position(2, 12)
        assert edit.new_text.endswith("state x in [0, 9]\nlet y = abs(x)\n")
        hover = await client.text_document_hover_async(t.HoverParams(DOCUMENT, t.Position(2, 7)))
        assert "without its sign" in hover.contents.value

    assert session(script) == 0


def test_columns_their_kinds_and_windows_are_offered_and_explained():
    text = HEAD + "state n = count(kind == alarm, last 1 h) in [0, 9]"
    symbols = Symbols(Source(text), None)
    offered = [each.name for each in symbols.fitting(text.rindex("alarm"))]
    assert offered == ["reading", "dose", "alarm", "lab"]
    assert symbols.at(text.rindex("kind"))[0].description.startswith("column kind in")
    assert symbols.at(text.rindex("alarm"))[0].span.start == text.index("alarm")
    assert "last 24 h" in symbols.at(text.rindex("count"))[0].description


def test_promises_budgets_and_traits_have_their_own_words():
    text = """state x in [0, 9]
actions a, b
outcome wanted unrecorded
param p = 1 in [0, 2] per episode
measure short = x > estimate(p) per episode
keep short <= 1
budget (action == b) <= 1 per 9 cases
"""
    symbols = Symbols(Source(text), None)

    def offered(before):
        return [each.name for each in symbols.fitting(text.index(before) + len(before))]

    assert (offered("keep "), offered("2] per "), offered(") per ")) == (
        ["short"],
        ["episode", "group"],
        ["episode"],
    )
    assert "weeks" in offered("per 9 ")
    for word, said in ("unrecorded", "No column"), ("estimate", "the past"), ("budget", "hard"):
        assert said in symbols.at(text.index(word))[0].description
    assert symbols.at(text.rindex("short"))[0].span.start == text.index("short")
