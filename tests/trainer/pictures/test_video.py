"""The parts of the video model, and of PPO inside it."""

from dataclasses import replace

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
from exid_trainer.research.simple.footage import Footage
from exid_trainer.research.simple.latent import Latent
from exid_trainer.research.simple.palette import palette_of
from exid_trainer.research.simple.ppo import Improver
from exid_trainer.research.simple.predictor import Predictor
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
    rules = exid_rules.parse(catch.DECLARED + DRIFT + "state gone = row of 7\n")
    recorder = record(Policy(rules), catch.Catch(), 400, 0, 0, lambda *_: None)
    return Footage.of(rules, recorder.transitions(400), torch.device("cpu"))


def test_a_cell_that_is_nearly_sure_teaches_nothing():
    cells = torch.tensor([[[4.0, 0.0], [1.0, 0.0]]], requires_grad=True)
    frame_loss(cells, torch.zeros(1, 2, dtype=torch.long)).sum().backward()
    assert cells.grad.abs().sum(2).gt(0).tolist() == [[False, True]]


def test_the_palette_keeps_a_small_bright_thing():
    frames = np.repeat(np.uint8([86, 87, 88, 236]), [900, 9000, 900, 4])
    assert palette_of(Picture(1, 1, 1, "pixels"), frames, 2).tolist() == [87, 236]


@pytest.mark.parametrize(
    "picture",
    [Picture(35, 66, 3, "pixels", 2), Picture(7, 7, 2, "category"), Picture(1, 3, 1, "pixels")],
    ids=str,
)
def test_a_frame_of_any_shape_goes_through_whole(picture):
    frames = np.random.default_rng(0).choice(np.uint8([0, 9, 200]), (4, *picture.shape))
    predictor = Predictor(picture, 2, frames[:, 0], SETTINGS)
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


def test_the_world_is_sure_of_the_paddle_and_leaves_a_new_ball_to_luck(footage, context):
    wide = replace(SETTINGS, video_width=16, video_depth=0, video_clip=2)
    world, log, rng = VideoWorld(footage, wide, context), footage.log, context.rng("test")
    world.fit(footage, "modelling", 600, True)
    rows = np.flatnonzero(log.rewards)[:1].repeat(200)
    step = world.step(
        footage.states(rows), log.carried[rows], log.actions[rows], world.luck_of(rows, rng)
    )
    real, names = footage.states(rows + 1), {f.name: f.index for f in footage.rules.schema.features}
    for name in "paddle", "drift":
        assert (step.following == real)[:, names[name]].mean() > 0.9
    balls = footage.rules.schema.picture.newest(step.following)[:, 0, :, 0] == catch.BALL
    assert (balls.sum(1) == 1).mean() > 0.7
    assert balls.any(0).sum() >= 3
    assert step.rewards.mean() * log.rewards[rows[0]] > 0.5


def test_ppo_sees_states_as_the_saved_policy_will(footage, context):
    improver, rows = Improver(footage, SETTINGS, context), np.arange(30)
    inputs = improver.inputs(footage.stacks(rows), context.tensor(footage.log.states[rows]))
    np.testing.assert_allclose(inputs, improver.scaling(footage.states(rows)), atol=1e-6)
