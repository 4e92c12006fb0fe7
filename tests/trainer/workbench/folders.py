"""What the tests put into a workbench's folder."""

from contextlib import chdir
from datetime import date, timedelta

import numpy as np
import polars as pl

from exid_trainer.workbench.jobs import Order
from exid_trainer.workbench.log_files import add_file
from exid_trainer.workbench.worker import carry_out

RULES = """\
state x in [0, 10]
state kind in {old, new}
actions stop, go
param edge = 4 in [0, 9]
if x < edge -> stop
if x > 7 and kind == new -> go
never go if x < 1
"""
LOG = "x,kind,action,reward\n0,old,go,1\n2,old,stop,0\n3,new,stop,0\n5,new,go,1\n9,new,stop,0\n"


def bakery(days=20):
    """Three shops' export. They order in fives, and sell what is wanted if they have it."""
    rng, rows = np.random.default_rng(0), []
    for shop in "High Street", "Mill Lane", "St. Mary's":
        stock = 20
        for day in range(days):
            order, heat = 5 * int(rng.integers(5)), round(rng.uniform(5, 25), 1)
            sold, waste = min(stock + order, int(rng.poisson(11))), round(rng.uniform(0, 2), 1)
            when = f"{date(2025, 1, 6) + timedelta(day):%d/%m/%Y}"
            rows.append((when, shop, stock, heat, order, sold, waste, f"£{3 * sold - order}"))
            stock += order - sold
    names = "Date", "Shop", "Stock", "Heat (°C)", "Order (units)", "Sold", "Waste", "Profit (£)"
    return pl.DataFrame(rows, names, orient="row").sort(pl.col("Date").str.to_date("%d/%m/%Y"))


def drop(workspace, name, data):
    with workspace.borrowing(name) as path:
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return add_file(workspace, path)


def work(workspace, task="rules", piloted=None, steps=20):
    """What a job does, in this process. Returns the run's name."""
    files = {"rules": workspace.rules, "log": workspace.log, "run": workspace.new_run()}
    settings = {"steps": steps} | ({} if task == "rules" else {"teacher_steps": steps})
    with chdir(workspace.root):
        carry_out(Order(task=task, piloted=piloted, settings=settings, **files), workspace)
    return files["run"]
