"""Diagnostics, hover, completion, definitions and formatting, over the Language Server Protocol."""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import z3
from lsprotocol import types as t
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method

from exid_rules.authoring.lint.check import check
from exid_rules.authoring.lsp.symbols import KEYWORD_HELP, Symbol, Symbols, takes_keywords
from exid_rules.core.version import __version__
from exid_rules.syntax.diagnostics import Diagnostic, RulesError
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source, Span
from exid_rules.syntax.tokens import CONTEXTUAL, RESERVED

_PAUSE_SECONDS = 0.15
_SECONDS_PER_QUESTION = 0.5
_KEYWORDS = sorted(["last", *(kind.strip("_").lower() for kind in CONTEXTUAL | RESERVED)])
_SEVERITIES = {
    "error": t.DiagnosticSeverity.Error,
    "warning": t.DiagnosticSeverity.Warning,
    "info": t.DiagnosticSeverity.Information,
}
_KINDS = {
    "state": t.CompletionItemKind.Field,
    "let": t.CompletionItemKind.Variable,
    "param": t.CompletionItemKind.Constant,
    "type": t.CompletionItemKind.Enum,
    "category": t.CompletionItemKind.EnumMember,
    "action": t.CompletionItemKind.Event,
    "function": t.CompletionItemKind.Function,
    "measure": t.CompletionItemKind.Value,
    "keyword": t.CompletionItemKind.Keyword,
}


class _Document:
    """One version of an open file.

    Clients count columns in their own units, often UTF-16, and end lines only at LF and CR. pygls
    ends them at form feeds and the like too, so its copy of the text is not used.
    """

    def __init__(self, uri: str, text: str, version: int, units: Callable[[str], int]) -> None:
        self.uri, self.version, self.units = uri, version, units
        self.text = re.sub("\r\n?", "\n", text).replace("\ufeff", " ", text.startswith("\ufeff"))
        self.source = Source(self.text, uri)
        self._starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    def changed(self, change: t.TextDocumentContentChangeEvent, version: int) -> "_Document":
        text = change.text
        if isinstance(change, t.TextDocumentContentChangePartial):
            start, end = self.offset(change.range.start), self.offset(change.range.end)
            text = self.text[:start] + text + self.text[end:]
        return _Document(self.uri, text, version, self.units)

    def position(self, offset: int) -> t.Position:
        line = bisect_right(self._starts, offset) - 1
        return t.Position(line, self.units(self.text[self._starts[line] : offset]))

    def range(self, span: Span) -> t.Range:
        return t.Range(self.position(span.start), self.position(span.end))

    def offset(self, position: t.Position) -> int:
        if position.line >= len(self._starts):
            return len(self.text)
        offset, left = self._starts[position.line], position.character
        while left > 0 and self.text[offset : offset + 1] not in {"", "\n"}:
            offset, left = offset + 1, left - self.units(self.text[offset])
        return offset

    def diagnostic(self, found: Diagnostic) -> t.Diagnostic:
        related = [
            t.DiagnosticRelatedInformation(t.Location(self.uri, self.range(each.span)), each.label)
            for each in filter(None, [found.related])
        ]
        return t.Diagnostic(
            self.range(found.span),
            f"{found.message}\n{found.help}",
            _SEVERITIES[found.severity],
            found.code,
            source="exid-rules",
            related_information=related,
        )


class _Protocol(LanguageServerProtocol):
    @lsp_method(t.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(
        self, params: t.DidChangeTextDocumentParams
    ) -> Iterator[object]:
        """Hands the changes on as they came. pygls would first fit them to its own lines."""
        yield self.fm.features[t.TEXT_DOCUMENT_DID_CHANGE], (params,), None


def make_server(env: str | None) -> LanguageServer:
    server = LanguageServer("exid-rules", __version__, protocol_cls=_Protocol)
    latest: dict[str, _Document] = {}
    _serve_diagnostics(server, latest, env)

    def symbol_at(
        params: t.HoverParams | t.DefinitionParams,
    ) -> tuple[_Document, tuple[Symbol, Span] | None]:
        document = latest[params.text_document.uri]
        return document, Symbols(document.source, env).at(document.offset(params.position))

    @server.feature(t.TEXT_DOCUMENT_HOVER)
    def hover(params: t.HoverParams) -> t.Hover | None:
        document, found = symbol_at(params)
        if found is None:
            return None
        contents = t.MarkupContent(t.MarkupKind.PlainText, found[0].description)
        return t.Hover(contents, document.range(found[1]))

    @server.feature(t.TEXT_DOCUMENT_DEFINITION)
    def definition(params: t.DefinitionParams) -> t.Location | None:
        document, found = symbol_at(params)
        span = found[0].span if found else None
        return t.Location(document.uri, document.range(span)) if span else None

    @server.feature(t.TEXT_DOCUMENT_COMPLETION)
    def completion(params: t.CompletionParams) -> t.CompletionList:
        document = latest[params.text_document.uri]
        symbols = Symbols(document.source, env).fitting(document.offset(params.position))
        items = [
            t.CompletionItem(s.name, kind=_KINDS[s.kind], detail=s.description) for s in symbols
        ]
        if takes_keywords(symbols):
            items += [
                t.CompletionItem(word, kind=_KINDS["keyword"], detail=KEYWORD_HELP.get(word))
                for word in _KEYWORDS
            ]
        return t.CompletionList(is_incomplete=False, items=items)

    @server.feature(t.TEXT_DOCUMENT_FORMATTING)
    def formatting(params: t.DocumentFormattingParams) -> list[t.TextEdit]:
        document = latest[params.text_document.uri]
        with suppress(RulesError):
            if (text := formatted(document.source)) != document.source.text:
                return [t.TextEdit(document.range(Span(0, len(document.source.text))), text)]
        return []

    return server


def _serve_diagnostics(
    server: LanguageServer, latest: dict[str, _Document], env: str | None
) -> None:
    """Checks run on a thread of their own, after a pause in typing, so that no request waits."""
    worker, tasks = ThreadPoolExecutor(1), set[asyncio.Task[None]]()
    # The garbage collector may free z3's objects from the other thread.
    z3.Z3_enable_concurrent_dec_ref(z3.main_ctx().ref())

    def check_if_current(document: _Document) -> tuple[Diagnostic, ...]:
        is_current = latest.get(document.uri) is document
        return check(document.source, env, _SECONDS_PER_QUESTION) if is_current else ()

    async def publish(document: _Document) -> None:
        uri = document.uri
        await asyncio.sleep(_PAUSE_SECONDS)
        found = await asyncio.get_running_loop().run_in_executor(worker, check_if_current, document)
        if latest.get(uri) is document:
            diagnostics = list(map(document.diagnostic, found))
            params = t.PublishDiagnosticsParams(uri, diagnostics, document.version)
            server.text_document_publish_diagnostics(params)

    def keep(document: _Document) -> None:
        latest[document.uri] = document
        tasks.add(task := asyncio.ensure_future(publish(document)))
        task.add_done_callback(tasks.discard)

    @server.feature(t.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: t.DidOpenTextDocumentParams) -> None:
        item, units = params.text_document, server.workspace.position_codec.client_num_units
        keep(_Document(item.uri, item.text, item.version, units))

    @server.feature(t.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: t.DidChangeTextDocumentParams) -> None:
        document = latest[params.text_document.uri]
        for change in params.content_changes:
            document = document.changed(change, params.text_document.version)
        keep(document)

    @server.feature(t.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: t.DidCloseTextDocumentParams) -> None:
        latest.pop(uri := params.text_document.uri, None)
        server.text_document_publish_diagnostics(t.PublishDiagnosticsParams(uri, []))
