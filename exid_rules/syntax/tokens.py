"""Groups of the grammar's tokens, and their plain spellings."""

import unicodedata
from collections.abc import Sequence

from lark import Token

from exid_rules.syntax.text import Span

STATEMENT_KEYWORDS = frozenset(
    {"STATE", "TYPE", "OBSERVATION", "ACTIONS", "ACTION", "ENVIRONMENT", "DISCOUNT", "LET"}
    | {"PARAM", "NEVER", "MUST", "ENDS", "EXPECT", "PROVE"}
    | {"OUTCOME", "REWARD", "EPISODE", "GROUP", "TIME"}
)
# A line may be continued by a state of one of these names. Only `WORD NAME =` starts a statement.
DEFINING_KEYWORDS = frozenset({"TABLE", "CURVE", "MEASURE"})
CONTEXTUAL = (
    STATEMENT_KEYWORDS
    | DEFINING_KEYWORDS
    | {
        *("_THEN", "_DEPENDS", "_ON", "RISES", "FALLS", "_WITH"),
        *("COLUMN", "DECISION", "_WHEN", "_WHERE", "PER", "REPEATS"),
        *("_BY", "_STACK", "_OF", "_TO"),
        *("LEAVES", "STAYS", "FALLING", "WITHOUT", "ZONE", "UNIX", "FIRST"),
        *("LOG", "SHEET", "ENCODING", "DECIMAL", "SKIP", "_ROWS"),
        *("UNRECORDED", "FITTED", "SPREAD", "NOISE", "KEEP", "BUDGET"),
        "_FROM",
        "_AT",
        "PROPENSITY",
        "EVERY",
        "GAP",
        "STEP",
        "CYCLIC",
        "OPTIONAL",
        "CARRY",
        "_IS",
        "MISSING",
    }
)
RESERVED = frozenset(
    {"IF", "ELSE", "OTHERWISE", "_AND", "_OR", "NOT", "_IN", "TRUE", "FALSE"}
    | {"COVERED", "UNCOVERED"}
)
WORDS = CONTEXTUAL | {"NAME"}
OPERATORS = frozenset(
    {"_AND", "_OR", "NOT", "_IN", "COMPARE", "PLUS", "MINUS", "TIMES", "DIVIDE"}
    | {"_ARROW", "_EQUALS", "_COMMA", "POWER", "_TILDE"}
)
# The combining marks that a name may hold, as the grammar has them.
MARKS = r"\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u064b-\u065f\u0670\u0900-\u109f\u1780-\u17d3"
CLOSER_OF = {"ROUND_OPEN": "ROUND_CLOSE", "SQUARE_OPEN": "SQUARE_CLOSE", "SET_OPEN": "SET_CLOSE"}

_PLAIN_SIGNS = str.maketrans(
    {
        "−": "-",
        "–": "-",
        "≤": "<=",
        "≥": ">=",
        "≠": "!=",
        "→": "->",
        "×": "*",
        "÷": "/",
        "∼": "~",
        "≈": "~",
        "…": "...",
    }
)


def plain(token: Token) -> str:
    """A name, number or sign in the one spelling that the rest of the compiler knows."""
    return unicodedata.normalize("NFC", token.translate(_PLAIN_SIGNS))


def starts_effect(tokens: Sequence[Token]) -> bool:
    """Whether a line that starts so is an effect, whatever its first word means elsewhere."""
    first, *rest = (token.type for token in tokens[:3])
    if first not in WORDS or not rest:
        return False
    if rest in (["_DEPENDS", "_ON"], ["RISES", "_WITH"], ["FALLS", "_WITH"]):
        return True
    if rest[0] in {"_EQUALS", "_TILDE"}:
        return first not in STATEMENT_KEYWORDS or rest[0] == "_TILDE"
    return tokens[0] == "next" and rest[0] == "ROUND_OPEN"


def span_of(token: Token) -> Span:
    return Span(token.start_pos or 0, token.end_pos or 0)


def token_at(span: Span, kind: str, text: str = "") -> Token:
    return Token(kind, text, start_pos=span.start, end_pos=span.end)
