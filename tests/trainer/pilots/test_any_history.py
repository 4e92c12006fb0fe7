"""Whatever befalls a record, it loses no decision, adds none, and gives the same verdict."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import exid_trainer
from exid_rules.logs.formats.ledger import read_ledger
from tests.trainer.pilots.calls import (
    LOCALES,
    Spreadsheet,
    act,
    customers,
    figures,
    lived,
    look,
    trained,
)

COUNT = 12
DAYS = st.integers(0, 5)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Killed(BaseException):
    """Nothing in the product catches it, as nothing could catch a real kill."""


class Pilot(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.path, self.ledger = self.folder / "r.csv", self.folder / "r.csv.ledger"
        self.days, self.sheet, self.locale, self.written = set(), None, "British", b""

    @initialize()
    def first_day(self):
        self.cases(0)

    @rule(day=DAYS, start=st.integers(0, COUNT - 1))
    def cases(self, day, start=0):
        """New ones, a retry, or a part of one."""
        cases, saved = customers(day, COUNT), self.path.read_bytes() if self.days else b""
        act(trained(), cases[start:] if day in self.days else cases, self.path)
        self.days.add(day)
        assert self.path.read_bytes().startswith(saved)
        assert len(Spreadsheet(self.path, self.locale).rows) == COUNT * len(self.days)

    @rule(day=DAYS, writes=st.integers(0, 1))
    def kill(self, day, writes):
        """Before the ledger is in place, or between that and the record."""
        effects = [None] * writes + [Killed]
        with patch.object(os, "fsync", side_effect=effects), suppress(Killed):
            act(trained(), customers(day, COUNT), self.path)
        self.days |= {day} if writes else set()

    @rule(days=st.tuples(DAYS, DAYS))
    def two_writers(self, days):
        def write(day):
            exid_trainer.assign(trained(), customers(day, COUNT), share=0.5, record=self.path)

        with ThreadPoolExecutor(2) as pool:
            [*pool.map(write, days)]
        self.days |= {*days}

    @rule()
    def open(self):
        self.sheet = Spreadsheet(self.path, self.locale)

    @precondition(lambda self: self.sheet)
    @rule(locale=st.sampled_from([*LOCALES]), by=st.sampled_from(["reward", "spend", "arm"]))
    def save(self, locale, by):
        """What was opened, filled in and sorted. Rows that came meanwhile are not in it."""
        self.sheet.fill_in().rows.sort(key=lambda row: row[by])
        self.sheet.save(locale)
        self.locale = locale

    @invariant()
    def the_ledger_only_grows_and_has_each_case_once(self):
        before, self.written = self.written, self.ledger.read_bytes()
        assert self.written.startswith(before)
        names = [int(entry.place.episode) for entry in read_ledger(self.ledger).entries]
        assert sorted(names) == [1000 * d + n + 1 for d in sorted(self.days) for n in range(COUNT)]

    def teardown(self):
        if self.days:
            self.cases(0)
            Spreadsheet(self.path, self.locale).fill_in().save(self.locale)
            cases = pl.concat([customers(day, COUNT) for day in sorted(self.days)])
            given = act(trained(), cases, None)[0]
            plain = cases.with_columns(pl.Series(n, given[n], pl.String) for n in ("arm", "action"))
            wanted = figures(look(trained(), lived(plain.with_columns(chance=0.5))))
            assert figures(look(trained(), self.path)) == pytest.approx(wanted)
        shutil.rmtree(self.folder)


TestAnyHistory = Pilot.TestCase
TestAnyHistory.settings = settings(settings.default, max_examples=12, stateful_step_count=12)
