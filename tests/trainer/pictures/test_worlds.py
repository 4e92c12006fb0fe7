"""The parts of the two models, and of PPO inside them."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

import exid_rules
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.pictures import Picture
from exid_trainer.config.round_settings import RoundSettings
from exid_trainer.config.settings import resolve_settings
from exid_trainer.environments.recorder import record
from exid_trainer.nn.context import running
from exid_trainer.research.simple.footage import RECALLED, Footage
from exid_trainer.research.simple.latent import Latent
from exid_trainer.research.simple.learned_world import unbroken_runs
from exid_trainer.research.simple.palette import palette_of
from exid_trainer.research.simple.ppo import Improver
from exid_trainer.research.simple.predictor import Predictor
from exid_trainer.research.simple.state_world import StateWorld
from exid_trainer.research.simple.video_world import VideoWorld, frame_loss
from tests.support import catch

SETTINGS = RoundSettings(video_width=8, video_levels=4, video_depth=1, video_rate=0.01)
DRIFT = "state drift = paddle - previous(paddle) in [-4, 4] else 0\n"


@pytest.fixture
def context():
    with running(resolve_settings("default", None, {}), 0, None) as context:
        yield context


@pytest.fixture(scope="module")
def footage():
    rules = exid_rules.parse(catch.DECLARED + catch.HEIGHT + DRIFT + "state gone = row of 7\n")
    recorder = record(Policy(rules), catch.Catch(), 800, 0, 0, lambda *_: None)
    return Footage.of(rules, recorder.transitions(800), torch.device("cpu"))


def test_a_cell_that_is_nearly_sure_teaches_nothing():
    cells = torch.tensor([[[4.0, 0.0], [1.0, 0.0]]], requires_grad=True)
    frame_loss(cells, torch.zeros(1, 2, dtype=torch.long)).sum().backward()
    assert cells.grad.abs().sum(2).gt(0).tolist() == [[False, True]]


def test_the_palette_keeps_a_small_bright_thing():
    values, counts = np.array([86, 87, 88, 236]), np.array([900, 9000, 900, 4])
    assert palette_of(values, counts, 2).tolist() == [87, 236]


@pytest.mark.parametrize(
    "picture",
    [Picture(35, 66, 3, "pixels", 2), Picture(7, 7, 2, "category"), Picture(1, 3, 1, "pixels")],
    ids=str,
)
def test_a_frame_of_any_shape_goes_through_whole(picture):
    frames = np.random.default_rng(0).choice(np.uint8([0, 9, 200]), (4, *picture.shape))
    predictor = Predictor(picture, 2, frames[:, 0], 255, SETTINGS)
    levels = predictor.levels_in(torch.from_numpy(frames))
    np.testing.assert_array_equal(predictor.frames_of(levels), frames)
    found = predictor(levels, torch.zeros(4, dtype=torch.long), torch.rand(4, 1))
    assert predictor.frames_of(predictor.likeliest(found.cells)).shape == (4, *picture.frame)


def test_the_bits_that_are_drawn_come_to_match_those_that_were_read():
    """The second byte repeats the first, which only a recurrent predictor can know."""
    torch.manual_seed(0)
    latent, context = Latent(1, 2), torch.zeros(64, 1)
    logits = torch.tensor([[-9.0], [9.0]]).repeat(32, 16)
    descent = torch.optim.Adam(latent.parameters(), 0.01)
    for _ in range(60):
        descent.zero_grad()
        latent.read(logits, context, torch.rand(64, 16))[1].mean().backward()
        descent.step()
    sums = latent.draw(context, torch.rand(64, 2)).sum(1)
    assert min((sums == 16).sum(), (sums == -16).sum()) > 16
    assert (sums.abs() == 16).sum() > 60


@pytest.mark.parametrize("kind", [StateWorld, VideoWorld])
def test_a_world_is_sure_of_the_paddle_and_leaves_a_new_ball_to_luck(kind, footage, context):
    wide = replace(SETTINGS, video_width=16, video_depth=0, video_clip=2, video_steps=200)
    world, log = kind(footage, replace(wide, state_steps=200), context), footage.log
    world.fit(footage, "modelling")
    rows, names = (
        np.flatnonzero(log.rewards)[:1].repeat(200),
        {f.name: f for f in log.schema.features},
    )
    scene, actions = world.start(footage, rows), context.tensor(footage.actions[rows])
    scene, rewards, _ = world.move(scene, actions, context.rng("test"))
    for name in "paddle", "drift":
        assert (scene.named == log.states[rows + 1])[:, names[name].index].mean() > 0.9
    assert len(np.unique(scene.named[:, names["ball"].index])) >= 3
    assert rewards.mean() * log.rewards[rows[0]] > 0.5
    if kind is VideoWorld:
        assert ((scene.seen[:, -1, 0, :, 0] == catch.BALL).sum(1) == 1).float().mean() > 0.7


@pytest.mark.parametrize("kind", [StateWorld, VideoWorld])
def test_ppo_sees_states_as_the_saved_policy_will(kind, footage, context):
    world, rows = kind(footage, SETTINGS, context), np.arange(30)
    improver, scene = Improver(world, footage), world.start(footage, rows)
    inputs = improver.inputs(scene.seen, context.tensor(scene.named))
    np.testing.assert_allclose(inputs, improver.scaling(footage.states(rows)), atol=1e-6)


def test_a_reading_out_of_sight_is_held_and_then_forgotten_alike_in_footage_and_model(context):
    rules, frames = exid_rules.parse(catch.DECLARED), np.zeros((13, 5, 5), np.uint8)
    frames[:, 4, 0], frames[0, 0, 4] = catch.PADDLE, catch.BALL
    steps = {"observations": frames[:-1], "next_observations": frames[1:]}
    steps |= {
        "actions": np.ones(12, int),
        "rewards": np.zeros(12),
        "terminals": np.arange(12) == 11,
    }
    footage = Footage.of(rules, steps, context.device)
    assert footage.tracked[0][:, 0].tolist() == [4] * RECALLED + [2] * (12 - RECALLED)

    world, rows = StateWorld(footage, SETTINGS, context), np.arange(11)
    # The highest luck draws the last level, which is to go missing.
    tracks, _ = world.predictor.draw(
        world.start(footage, rows).seen, context.tensor(footage.actions[rows]), torch.ones(2, 11)
    )
    assert tracks[:, -1, 0].tolist() == footage.tracked[0][1:, 0].tolist()


def test_a_sight_that_came_once_is_drawn_as_often_as_one_that_always_comes(context):
    frames = np.zeros((21, 5, 5), np.uint8)
    frames[7, 0, 4] = catch.BALL
    steps = {"observations": frames[:-1], "next_observations": frames[1:]}
    steps |= {"actions": np.ones(20, int), "rewards": np.zeros(20), "terminals": np.ones(20, bool)}
    footage = Footage.of(exid_rules.parse(catch.DECLARED), steps, context.device)
    rows = footage.drawn(2000, context.rng("test"))
    assert (rows == 7).mean() == pytest.approx(0.5, abs=0.05)
    assert len(np.unique(rows)) == 20


@pytest.mark.parametrize(("lost_at", "horizon"), [(None, 12), (8, 7), (1, 4)])
def test_rollouts_stop_before_a_kind_of_thing_dies_out(lost_at, horizon, footage, context):
    """Each predicted frame is another run's real one, so none matches its own."""
    world, steps = VideoWorld(footage, replace(SETTINGS, ppo_horizon=12), context), count(1)
    rows, _ = unbroken_runs(footage, context.rng("test"), 12, world.rollouts)

    def move(scene, *_):
        frames = footage.shown(footage.numbers[rows[::-1] + (step := next(steps)) - 1, -1])
        frames[(frames == catch.BALL) & (step == lost_at)] = 0
        return scene._replace(seen=frames[:, None]), None, np.zeros(len(rows), bool)

    world.move = move
    assert world.horizon(footage, context.rng("test")) == horizon
