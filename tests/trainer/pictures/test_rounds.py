"""`rounds`, on a picture task that is small enough to learn in seconds."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from bs4 import BeautifulSoup

import exid_rules
import exid_trainer
from exid_rules import ExidError
from exid_rules.cli.setting_flags import shown
from exid_rules.runtime.folder import files_of
from exid_trainer.config.round_settings import ROUND_SETTINGS
from exid_trainer.environments.factory import make_environment
from exid_trainer.nn import checkpoints
from exid_trainer.pipeline.resume import train_into
from exid_trainer.research.simple.rounds import Rounds
from tests.support import catch
from tests.support.exported import session_of
from tests.support.paths import ROOT

BLANK = "observation 5 by 5: pixels stack 2\nactions left, stay, right\n"
SMALL = {"threads": 1, "video_width": 8, "video_depth": 1, "video_levels": 3, "ppo_horizon": 4}
TINY = SMALL | {"budget": 120, "rounds": 2, "video_steps": 1, "state_steps": 1, "ppo_steps": 1}
TINY |= {"state_rollouts": 1, "ppo_rollouts": 1, "video_batch": 4}
ENOUGH = SMALL | {"budget": 1500, "rounds": 4, "gamma": 0.8, "ppo_steps": 24, "ppo_rate": 0.003}
ENOUGH |= {"video_steps": 70, "video_clip": 2, "video_batch": 32, "video_rate": 0.01}
BY_STATES = ENOUGH | {"state_steps": 60, "state_rollouts": 128}
BY_STATES |= {"ppo_steps": 6, "ppo_rate": 0.005}


class Watched(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(catch.Catch())
        self.taken = []

    def step(self, action):
        self.taken.append((self.env.paddle, action))
        return self.env.step(action)


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def report():
    return BeautifulSoup(Path("run/report.html").read_text(encoding="utf-8"), "html.parser")


def check_export(policy):
    stacks = np.array([[catch.Catch().reset(seed=seed)[0]] * 2 for seed in range(5)])
    cells = {"states": stacks.reshape(5, -1).astype(np.float32)}
    [chances] = session_of(policy).run(["probabilities"], cells)
    np.testing.assert_allclose(chances, policy.probabilities(stacks), atol=1e-4)


def test_the_loop_learns_to_catch_from_frames_alone(cli, write):
    write("blank.rules", BLANK)
    result = cli("rounds", "blank.rules", "--env", catch.ENV, "-o", "run", "--json", *flags(ENOUGH))
    summary, policy = json.loads(result.stdout), exid_rules.load_policy("run")
    assert summary["rounds"][0]["return"] < -2
    assert exid_trainer.evaluate(policy, catch.Catch(), 20).mean_return > 3
    for ahead in summary["rounds"][-1]["frame_errors"]:
        assert ahead["moved"]["model"] < ahead["moved"]["last"]
    assert summary["rounds"][-1]["frame_errors"][0]["moved"]["model"] < 30
    kept = summary["rounds"][summary["kept"]]
    assert summary["rounds"][0]["return_high"] < kept["return_low"] <= kept["return"]
    assert (kept["model"], summary["warnings"]) == ("video", [])
    check_export(policy)

    page = report()
    assert page.h1.text == f"Round {summary['kept']} is kept"
    assert page.img["src"].startswith("data:image/")
    assert len(page.select("#rounds tbody tr")) == 5


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param(
            "cuda",
            marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
        ),
    ],
)
def test_it_mends_poor_advice_in_the_named_states_within_its_limits_and_budget(device):
    advice = "never left if paddle <= 1\nif ball < paddle -> left\notherwise -> stay\n"
    rules, env = exid_rules.parse(catch.DECLARED + catch.HEIGHT + advice), Watched()
    run = exid_trainer.learn_in_rounds(rules, env, **BY_STATES, device=device)
    assert len(env.taken) == run.summary["real_steps"] == ENOUGH["budget"]
    assert (1, 0) not in env.taken
    # The advice catches two balls in five, and the limit leaves four within reach.
    assert exid_trainer.evaluate(run, catch.Catch(), 30).mean_return > 1.5
    last = run.summary["rounds"][-1]
    assert last["model"] == "states"
    assert last["explained"] > 0.5
    paddle = [each for each in last["state_errors"] if each["state"] == "paddle"]
    assert paddle[0]["model"] < paddle[0]["last"] / 5
    check_export(run)


def test_rules_that_no_round_matches_are_kept(cli, write):
    write("expert.rules", catch.RULES)
    careless = flags(TINY | {"advice_weight": 0})
    result = cli("rounds", "expert.rules", "--env", catch.ENV, "-o", "run", *careless)
    assert "no round earned as much as the rules" in result.stderr
    assert exid_rules.load_policy("run").network is None
    assert re.search(r"rules +40 +5 +5 to 5 +3 episodes +kept\n +1 +80 +states", result.stdout)
    assert [cell.text for cell in report().select("#errors td.text") if cell.text] == [
        *("ball", "paddle")
    ]


def test_a_game_of_minatar_fits_its_example_and_the_budget():
    pytest.importorskip("minatar")
    for game in "breakout", "invaders":
        rules = exid_rules.load(ROOT / "examples" / f"{game}.rules")
        env = make_environment(rules.schema.environment)
        run = exid_trainer.learn_in_rounds(rules, env, **TINY | {"rounds": 1})
        assert run.summary["real_steps"] == 120
        assert run.record["frames"]["cells"].shape[2:] == env.observation_space.shape


def test_blind_states_give_way_to_the_video_also_in_a_run_broken_in_every_stage(write, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    rules = exid_rules.parse(BLANK + "state paddle = column of 100 to 150 in rows 4\n")
    env, stops, run = Watched(), set(), None
    plan = Rounds.of(rules, env, {}, 0, "default", given := TINY | {"budget": 160, "rounds": 3})

    def progress(stage, done, total):
        if stage.startswith(("round 2, collecting", "round 3")) and stage not in stops:
            stops.add(stage)
            raise KeyboardInterrupt

    while run is None:
        with suppress(KeyboardInterrupt):
            run = train_into(Path("run"), plan, progress, overwrite=False, resume=True)
    assert [row["model"] for row in run.summary["rounds"]] == [None, "states", "states", "video"]
    assert len(stops) == 4
    assert len(env.taken) == 160 + 2 * 40, "only a broken round's steps are taken again"
    assert files_of(run) == files_of(plan.run(None, checkpoints.Checkpoints()))
    other = Rounds.of(rules, env, {"gravity": 2}, 0, "default", given)
    with pytest.raises(ExidError, match="another simulator"):
        train_into(Path("run"), other, progress, overwrite=False, resume=True)


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("state x in [0, 1]\nactions a, b, c", {}, "declares no picture"),
        ("observation 5 by 5: pixels\naction a in [0, 1]", {}, "numeric actions"),
        (catch.DECLARED + "reward = ball", {}, "takes only frames and rewards"),
        (BLANK.replace("5 by 5", "6 by 5"), {}, "does not fit the rules"),
        (BLANK.replace("right", "right, jump"), {}, "the rules declare"),
        (BLANK, {"model": "states"}, "names nothing in the picture"),
        (BLANK, {"budget": 59}, "at least 60 steps"),
        (BLANK.replace("5 by 5", "84 by 84"), {"budget": 10**6}, "at most 283,446 steps"),
        (BLANK, {"ppo_horizon": 51}, "from 1 to 50"),
        (BLANK, {"ppo_step": 1}, "Did you mean `ppo_steps`"),
        (BLANK, {"device": "abacus"}, "cannot be used"),
    ],
)
def test_what_it_cannot_do_is_refused_before_a_step(text, given, message):
    with pytest.raises(ExidError, match=message):
        exid_trainer.learn_in_rounds(exid_rules.parse(text), env := Watched(), **TINY | given)
    assert not env.taken


def test_the_manual_has_the_real_defaults():
    text = (ROOT / "docs" / "rounds.md").read_text(encoding="utf-8")
    for name, setting in ROUND_SETTINGS.items():
        paper = "" if setting.paper is None else shown(setting.paper)
        assert f"| `--{name.replace('_', '-')}` | {shown(setting.default)} | {paper} |" in text
