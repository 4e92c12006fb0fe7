"""One log, saved in random ordinary ways, gives the same transitions or names an ambiguity."""

import csv
import io
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import exid_rules
from tests.support.formats import WORKBOOKS

ROUNDS = 120
RULES = """time from {time} every 6 h zone "UTC"
episode from "Site"
state load in [0, 5000] from "Load"
state charge in [0, 100]
state hour = hour(time) in [0, 24]
state day = weekday(time) in [0, 6]
actions idle, sell
outcome profit
reward = profit
"""
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d"]
CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M %p"]
WHOLE_STAMPS = [
    lambda time: time.strftime("%Y%m%d%H"),
    lambda time: time.strftime("%Y%m%d%H%M"),
    lambda time: f"{time.replace(tzinfo=UTC).timestamp():.0f}",
    lambda time: f"{(time - datetime(1899, 12, 30)) / timedelta(1):.5f}",
]
MONEY = [("{}", "-{}"), ("${}", "(${})"), ("{} €", "−{} €"), ("{}", "{}-"), ("EUR {}", "EUR -{}")]


def records(rng):
    start = datetime(2025, rng.randint(1, 12), rng.randint(1, 28), 6)
    return [
        (
            *(site, start + timedelta(hours=6 * step)),
            *(rng.randrange(20_000) / 4, rng.randrange(101), rng.randrange(2)),
            rng.randrange(-8000, 8000) / 4,
        )
        for site in ("EU", "NA")
        for step in range(rng.randint(3, 9))
    ]


def saved(rng, rows, write):
    """The file, the columns of its time, and the options that would settle it."""
    book = rng.choice([None] * 6 + list(WORKBOOKS))
    decimal, thousands = rng.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", " ")])
    digits, money, unit = rng.choice([2, 3]), rng.choice(MONEY), rng.choice(["", " kW"])
    date, clock, percent = rng.choice(DATES), rng.choice(CLOCKS), rng.choice(["", "%"])
    stamp = rng.choice([*WHOLE_STAMPS, *[lambda time: time.strftime(f"{date} {clock}")] * 6])
    is_split = not book and rng.random() < 0.3

    def number(value):
        return f"{value:,.{digits}f}".translate({44: thousands, 46: decimal})

    def cells(load, charge, action, profit):
        if book:
            return [load, charge / 100 if percent else charge, action, profit]
        amount = money[profit < 0].format(number(abs(profit)))
        return [number(load) + unit, f"{charge}{percent}", action, amount]

    def stamps(time):
        if is_split:
            return [time.strftime(date), time.strftime(clock)]
        return [time if book else stamp(time)]

    times = ["Date", "Time"] if is_split else ["When"]
    body = [
        [site, *stamps(time), *cells(load, charge, ["Idle", "Sell"][action], profit)]
        for site, time, load, charge, action, profit in rows
    ]
    body += rng.sample(body, rng.choice([0, 0, 1]))
    body = rng.choice([body, body[::-1], rng.sample(body, len(body))])
    blanks = [None] * len(times)
    sums = [sum(row[at] for row in rows) for at in (2, 3, 5)]
    table = [
        *rng.choice([[], [["Monthly export"], []], [["Plant", "North"], ["Printed", "today"]]]),
        ["Site", *times, "Load", "Charge", "Action", "Profit"],
        *rng.choice([[], [[None, *blanks, "kW", "%", None, "EUR"]]]),
        *body,
        *rng.choice([[], [[], ["Total", *blanks, *cells(*sums[:2], None, sums[2])]]]),
        *rng.choice([[], [["Made by the plant's logger"]]]),
    ]
    if book:
        WORKBOOKS[book](book, table, (), {3: "0%"} if percent else None)
    else:
        csv.writer(text := io.StringIO(), delimiter=rng.choice(",;\t|")).writerows(table)
        write("log.csv", text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    order = "month-first" if date.startswith("%m") else "day-first"
    return book or "log.csv", times, {"decimal": decimal, "dates": order}


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_log_reads_the_same_however_it_is_saved(seed, write):
    rng = random.Random(seed)
    rows = records(rng)
    path, times, settling = saved(rng, rows, write)
    rules = exid_rules.parse(RULES.format(time=", ".join(f'"{name}"' for name in times)))
    try:
        log = exid_rules.read_log(path, rules)
    except exid_rules.ExidError as error:
        if not (asked := {k: v for k, v in settling.items() if f"`--{k} {v}`" in str(error)}):
            raise
        log = exid_rules.read_log(path, rules, **settling | asked)
    states = np.array([[*row[2:4], row[1].hour, row[1].weekday()] for row in rows])
    going = [at for at in range(len(rows) - 1) if rows[at][0] == rows[at + 1][0]]
    assert log.states.tolist() == states[going].tolist()
    assert log.next_states.tolist() == states[np.add(going, 1)].tolist()
    assert np.c_[log.actions, log.rewards].tolist() == [[*rows[at][4:]] for at in going]
