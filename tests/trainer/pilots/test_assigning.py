"""Arms, the record and exploring."""

import csv
import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from exid_rules import ExidError
from exid_trainer import assign
from tests.trainer.pilots.shop import RULES, read, shop, trained

STATES = shop(200, 1, days=2).select("episode", "step", "stock", "warm")


def test_an_episode_keeps_its_arm_and_the_usual_arm_gets_no_action(cli):
    trained().save("run")
    STATES.write_csv("all.csv")
    STATES.filter(step=2).reverse().cast({"episode": pl.Float64}).write_csv("later.csv")
    every, later = (
        pl.read_csv(io.StringIO(cli("act", "run", name, "--pilot", "30%").stdout))
        for name in ("all.csv", "later.csv")
    )
    arms = every["arm"].to_numpy().reshape(200, 3)
    assert (arms == later["arm"].reverse().to_numpy()[:, None]).all()
    assert 45 < (arms[:, 0] == "policy").sum() < 75
    wanted = trained().act(STATES)[:, 0].tolist()
    assert every["order"].to_list() == np.where(arms.ravel() == "policy", wanted, None).tolist()
    assert assign(trained(), STATES, share=0.3)["arm"] == every["arm"].to_list()
    STATES.drop("episode").write_csv("bare.csv")
    assert "`--episode`" in cli("act", "run", "bare.csv", "--pilot", 0.3, status=1).stderr


def test_a_groups_episodes_share_an_arm(write):
    policy = exid_rules.load_policy(
        write("a.rules", 'group from "ward"\nstate x\nactions a, b\notherwise -> a')
    )
    states = {"ward": np.arange(300) % 30, "episode": np.arange(300), "x": np.ones(300)}
    arms = np.reshape(assign(policy, states, share=0.5)["arm"], (10, 30))
    assert (arms == arms[0]).all()
    assert len({*arms[0]}) == 2


def test_the_record_is_a_log_once_it_is_filled_in_and_trains_the_next_run(cli):
    (run := trained()).save("run")
    arms = np.array(assign(run, STATES.filter(step=0), share=0.5)["arm"]) == "policy"
    lived = shop(200, 2, run, arms, days=3)
    for _, day in lived.group_by("step", maintain_order=True):
        day.drop("order", "demand").write_csv("today.csv")
        cli("act", "run", "today.csv", "--pilot", 0.5, "--record", "record.csv")
    record = pl.read_csv("record.csv")
    assert record.columns == [
        *("episode", "step", "stock", "warm", "order", "demand"),
        *("arm", "chance", "explored", "action_chance", "run", "recorded_at", "decision_id"),
    ]
    assert "800 rows cannot be" in cli("train", "run", "record.csv", "-o", "x", status=1).stderr
    record.update(lived, on=["episode", "step"]).write_csv("record.csv")
    assert read("record.csv").states.tolist() == read(lived).states.tolist()
    flags = "--method", "rules", "--steps", 100, "--json"
    result = cli("train", "run", "record.csv", "--from", "run", "-o", "next", *flags)
    assert json.loads(result.stdout)["transitions"] == 600


def test_rows_go_under_a_header_that_a_spreadsheet_has_rearranged(write):
    policy = exid_rules.load_policy(
        write(
            "a.rules", "state x\nstate kind in {sec, été}\naction u in [0, 1]\notherwise -> u = x"
        )
    )
    assign(policy, {"episode": ["=A1"], "x": [0.25], "kind": ["été"]}, record="r.csv")
    saved = pl.read_csv("r.csv")[:, ::-1].with_columns(note=pl.lit("café"))
    write("r.csv", saved.write_csv(separator=";", decimal_comma=True).strip().encode("cp1252"))
    assign(policy, {"episode": ["b"], "x": [0.5], "kind": ["sec"]}, record="r.csv")
    rows = csv.DictReader(io.StringIO(Path("r.csv").read_text("cp1252")), delimiter=";")
    assert [(r["episode"], r["x"], r["u"], r["kind"], r["note"]) for r in rows] == [
        ("'=A1", "0,25", "0,25", "été", "café"),
        ("b", "0,5", "0,5", "sec", ""),
    ]


def test_a_new_record_keeps_the_decimal_commas_of_the_states(write):
    policy = exid_rules.load_policy(
        write("a.rules", "state x\naction u in [0, 1]\notherwise -> u = x")
    )
    assign(policy, write("new.csv", "episode;x\na;0,25\n"), record="r.csv")
    assign(policy, {"episode": ["b"], "x": [0.5]}, record="r.csv")
    rows = csv.DictReader(io.StringIO(Path("r.csv").read_text("utf-8-sig")), delimiter=";")
    assert [(row["x"], row["u"]) for row in rows] == [("0,25", "0,25"), ("0,5", "0,5")]


def test_a_file_that_is_no_record_is_left_alone(write):
    write("log.csv", "stock,order\n1,2\n")
    for path, message in ("log.csv", "no `arm` column"), ("r.xlsx", "is a CSV file"):
        with pytest.raises(ExidError, match=message):
            assign(trained(), STATES, record=path)
    assert Path("log.csv").read_text() == "stock,order\n1,2\n"


def test_only_the_new_rows_of_a_history_are_recorded(write):
    text = "state x\nstate before = previous(x) in [0, 9] else 0\nactions a, b\notherwise -> a"
    policy = exid_rules.load_policy(write("a.rules", text))
    for count in 2, 3, 5:
        assign(policy, {"step": [*range(count)], "x": [*range(count)]}, record="r.csv")
    assert pl.read_csv("r.csv")["step"].to_list() == [0, 1, 2, 3, 4]


def test_writers_at_once_lose_nothing(write):
    parts, run = [part for _, part in STATES.group_by(pl.col("episode") % 16)], trained()
    with ThreadPoolExecutor(8) as pool:
        [*pool.map(lambda part: assign(run, part, share=0.5, record="r.csv"), parts)]
    assert pl.read_csv("r.csv").select(STATES.columns).sort("episode", "step").equals(STATES)


DYING = """import os, sys, exid_rules, exid_trainer
os.fsync = lambda _: os._exit(9 + ("torch" in sys.modules))
run = exid_rules.load_policy("run")
exid_trainer.assign(run, "states.csv", share=0.5, record="r.csv", explore=0.2)
"""


def test_a_writer_that_dies_leaves_the_record_whole_and_none_needs_torch(write):
    trained().save("run")
    STATES.write_csv("states.csv")
    assign(trained(), STATES.filter(step=0), share=0.5, record="r.csv")
    before = Path("r.csv").read_bytes()
    assert subprocess.run([sys.executable, "-c", DYING]).returncode == 9
    assert Path("r.csv").read_bytes() == before
    with pytest.warns(UserWarning, match="195 more: in the record already"):
        assign(trained(), STATES, share=0.5, record="r.csv")
    assert len(pl.read_csv("r.csv")) == len(STATES)
    assert not [*Path().glob(".*.tmp")]


def test_exploring_is_small_recorded_and_inside_the_limits(write):
    with pytest.raises(ExidError, match="`--record`"):
        assign(trained(), STATES, explore=0.2)
    given = assign(trained(), STATES, record="r.csv", explore=0.3)
    record, plain = pl.read_csv("r.csv"), trained().act(STATES)[:, 0]
    moves = record["order"].to_numpy() - plain
    assert record["order"].to_list() == given["order"]
    assert {*moves} == {-2, 0, 2}
    assert ((moves != 0) == record["explored"].to_numpy()).all()
    assert not RULES.decide(STATES).excludes(record["order"].to_numpy()[:, None]).any()
    # Weighted by their inverse chances, the rows that moved up stand for all of them.
    assert (1 / record["action_chance"].to_numpy())[moves > 0].sum() == pytest.approx(600, rel=0.3)


def test_exploring_leans_to_what_the_log_has_not_shown_and_never_to_the_forbidden(write):
    text = "state x in [0, 1]\nactions a, b, c\nends if true\nnever a if x < 2\notherwise -> b"
    rng, rules = np.random.default_rng(0), exid_rules.parse(text)
    x = rng.random(600)
    tried = (x < 0.3) & (rng.random(600) < 0.5)
    frame = {
        "x": x,
        "action": np.where(tried, "c", "b"),
        "reward": tried * (1 + 9 * x) + rng.normal(0, 0.3, 600),
    }
    run = exid_trainer.train(rules, exid_rules.read_log(frame, rules), "rules", steps=100)
    x = rng.random(3000)
    actions = np.array(assign(run, {"x": x}, record="r.csv", explore=0.2)["action"])
    assert {*actions} == {"b", "c"}
    assert (actions == "c")[x > 0.7].mean() > 2 * (actions == "c")[x < 0.3].mean()
