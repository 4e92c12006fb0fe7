"""Nothing in a run folder or its report can be traced to one of the log's 30 people."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import load_file

RULES = """episode from "person"
state pain in [0, 10]
state age: integer in [0, 120]
state weight in [30, 160]
state income
actions wait, treat
discount 0.8
action depends on pain
next(age) = age
next(weight) = weight
next(income) = income
if pain > 5 -> treat
otherwise -> wait
"""


def clinic():
    rng, rows = np.random.default_rng(0), []
    names = [*(f"Doe-{at}'s" for at in range(29)), "DOE-1's"]
    for name, age, visits in zip(names, rng.permutation(70) + 21, [40, *[12] * 29], strict=False):
        traits = {"age": age, "weight": rng.uniform(45, 130), "income": rng.uniform(2e4, 9e4)}
        for pain, treats in zip(
            rng.uniform(0, 10, visits), rng.integers(2, size=visits), strict=True
        ):
            reward = (
                1000 + 50 * treats * (pain - 5) + 3 * age + traits["weight"] + rng.normal(0, 30)
            )
            rows.append(
                {"person": name, "pain": pain, **traits, "action": treats, "reward": reward}
            )
    return pl.DataFrame(rows).with_columns(pl.col(pl.Float64).round(3))


def lists_in(record):
    """Every number, in the list that holds it."""
    if isinstance(record, dict | list):
        parts = list(record.values() if isinstance(record, dict) else record)
        yield np.array([part for part in parts if isinstance(part, float)])
        for part in parts:
            yield from lists_in(part)


def test_a_run_holds_no_identifier_and_nobodys_values(cli, write):
    (log := clinic()).write_csv("log.csv")
    quick = "--steps", 50, "--teacher-steps", 50
    assert (
        "'Doe-1’s'" in cli("train", write("a.rules", RULES), "log.csv", "-o", "run", *quick).stderr
    )
    cli("pilot", "run", "--log", "log.csv")
    assert "Doe" in cli("monitor", "run", "log.csv").stderr

    texts = {path.name: path.read_bytes().decode(errors="ignore") for path in Path("run").iterdir()}
    pictures = re.findall(r'svg\+xml;base64,([^"]+)', texts["report.html"])
    words = " ".join([*texts.values(), *(base64.b64decode(each).decode() for each in pictures)])
    assert len(texts) == 8
    assert not re.search("(?i)doe-[0-9]", words)
    secrets = np.unique(log.select("weight", "income", "reward").to_numpy())
    assert not {*map(str, secrets)} & {*re.findall(r"\d+\.\d{3}(?!\d)", words)}

    records = [json.loads(text) for name, text in texts.items() if name.endswith(".json")]
    weights = load_file("run/weights.safetensors")
    gate = {name.removeprefix("gate."): v for name, v in weights.items() if "gate." in name}
    places = np.vstack([gate["centres"], gate["low"] + 0.1, gate["high"] - 0.1])
    stored = [*lists_in(records), (places * gate["scaling.scale"] + gate["scaling.shift"]).ravel()]
    stored += [v.ravel() for name, v in weights.items() if name.startswith("manifest.")]
    stored.append(np.diff(json.loads(texts["manifest.json"])["watch"]["yardstick"]["profile"][1]))
    numbers = np.concatenate(stored)
    assert len(numbers) > 1000
    assert not [value for value in secrets if np.isclose(numbers, value, rtol=2e-7, atol=0).any()]
    # A person's traits never change, so the mean of their own rows would give them away.
    traits = log.select("age", "weight", "income").unique().to_numpy()
    scaled = (traits - gate["scaling.shift"][1:]) / gate["scaling.scale"][1:]
    assert np.abs(gate["centres"][:, None, 1:] - scaled).max(axis=2).min() > 1 / 32
    assert max(np.isin(log["age"].unique(), each).sum() for each in stored) < 3
