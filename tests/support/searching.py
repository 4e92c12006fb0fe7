from contextlib import contextmanager
from unittest import mock

from exid_rules.analysis import search
from exid_rules.authoring.lint.check import check
from exid_rules.syntax.text import Source
from tests.support.rules import HEADER


@contextmanager
def by_solver():
    """No cells and a tiny sample, so that z3 has to answer."""
    with mock.patch.multiple(search, MOST_CELLS=0, _MOST_VALUES=0):
        yield


@contextmanager
def by_cells():
    yield


WAYS = [by_cells, by_solver]


def findings(body, *codes, header=HEADER, **options):
    """With the default header, the body starts on line 4."""
    found = check(Source(header + body), **options)
    return [each for each in found if not codes or each.code in codes]


def lines_of(found):
    return [each.line for each in found]


def related_line(found):
    return found.source.line(found.related.span.start)
