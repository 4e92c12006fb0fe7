"""A simulated shop that has never called a customer, and the spreadsheets that its staff use."""

import csv
import io
import re
import warnings
import zlib
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import exid_rules
import exid_trainer

UNTIMED = """state spend in [0, 100]
actions wait, call
episode from "customer"
ends if true
if spend > 50 -> call
otherwise -> wait
"""
TIMED = UNTIMED + 'time from "date"\n'
# The separator, the decimal mark, the layout of a date, and the encoding.
LOCALES = {
    "British": (",", ".", "%d/%m/%Y", "utf-8-sig"),
    "American": (",", ".", "%m/%d/%Y", "cp1252"),
    "German": (";", ",", "%d.%m.%Y", "cp1252"),
    "Unicode text": ("\t", ",", "%d.%m.%Y", "utf-16"),
}


def customers(day, count=100):
    """Each day has its own, from 3 March. Their names have zeros that a spreadsheet drops."""
    spend = np.random.default_rng([day, count]).uniform(0, 100, count).round(2)
    names = [f"{1000 * day + at:07}" for at in range(1, count + 1)]
    when = f"{date(2025, 3, 3) + timedelta(day)}"
    return pl.DataFrame({"customer": names, "date": when, "spend": spend})


def result(customer, spend, action, lift=30):
    """It depends on the case alone, however often or in what order it is asked for."""
    luck = np.random.default_rng(zlib.crc32(f"{int(customer)} {spend:.2f}".encode())).normal(0, 15)
    return round(spend / 2 + lift * (action == "call") + luck, 1)


def lived(frame, lift=30):
    frame = frame.with_columns(pl.col("action").cast(pl.String).fill_null("wait"))
    rows = frame.select("customer", "spend", "action").rows()
    return frame.with_columns(reward=pl.Series([result(*row, lift) for row in rows]))


def before(days=3):
    cases = pl.concat([customers(100 + day) for day in range(days)])
    return lived(cases.with_columns(action=None))


@cache
def trained(text=TIMED):
    rules = exid_rules.parse(text)
    return exid_trainer.train(rules, exid_rules.read_log(before(), rules), "rules", steps=20)


def act(run, cases, record="r.csv", **options):
    """The answers, and the warnings as one text."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        given = exid_trainer.assign(run, cases, record=record, **{"share": 0.5} | options)
    return given, " ".join(str(each.message) for each in said)


def look(run, given="r.csv", **options):
    log = exid_rules.read_log(given, run.rules, drop_missing=True)
    return exid_trainer.monitor(run, log, **options)


def figures(status):
    kinds = " ".join(each["kind"] for each in status.alarms)
    return status.recommendation, status.units, status.gain, status.gain_low, status.cost, kinds


class Spreadsheet:
    """It reads a CSV file as one does: dates and numbers become values, and lose their spelling."""

    def __init__(self, path="r.csv", locale="British"):
        self.path, data = Path(path), Path(path).read_bytes()
        encoding = "utf-16" if data.startswith(b"\xff\xfe") else "utf-8-sig"
        text = data.decode(encoding, "replace")
        text = data.decode("cp1252") if "\ufffd" in text else text
        separator = max(",;\t", key=text.partition("\n")[0].count)
        rows = csv.DictReader(io.StringIO(text, newline=""), delimiter=separator)
        self.rows = [{name: self._value(x, locale) for name, x in row.items()} for row in rows]

    @staticmethod
    def _value(text, locale):
        if re.fullmatch(r"-?\d+([.,]\d+)?", text):
            return float(text.replace(",", "."))
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return date.fromisoformat(text)
        if re.fullmatch(r"\d\d[./]\d\d[./]\d{4}", text):
            first, second, year = map(int, re.split("[./]", text))
            return date(year, *((first, second) if locale == "American" else (second, first)))
        return text

    def fill_in(self, lift=30):
        for row in self.rows:
            row["action"] = row["action"] or "wait"
            row["reward"] = result(row["customer"], row["spend"], row["action"], lift)
        return self

    def save(self, locale="British"):
        separator, decimal, layout, encoding = LOCALES[locale]

        def shown(cell):
            if isinstance(cell, date):
                return cell.strftime(layout)
            return f"{cell:.10g}".replace(".", decimal) if isinstance(cell, float) else cell

        writer = csv.writer(text := io.StringIO(), delimiter=separator)
        writer.writerows([self.rows[0], *(map(shown, row.values()) for row in self.rows)])
        self.path.write_bytes(text.getvalue().encode(encoding))
