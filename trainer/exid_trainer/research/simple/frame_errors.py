"""Tests a video model on real steps that it has not seen: their actions, with fresh luck."""

from typing import Any

import numpy as np

from exid_rules.semantics.pictures import Bytes
from exid_trainer.research.simple.footage import Footage
from exid_trainer.research.simple.video_world import VideoWorld

_HORIZONS, _STARTS = (1, 10, 50), 64
_SHOWN = (1, 2, 5, 10, 20, 50)


def frame_errors(
    world: VideoWorld, footage: Footage, rng: np.random.Generator
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The mean errors by steps ahead, and one run's real and predicted frames.

    A cell has *moved* if its real value is not the one that it started with. Merely rubbing things
    out does well on those, so the usual frame is a second baseline, and all cells a second measure.
    """
    predictor, log = world.predictor, footage.log
    picture, length = predictor.picture, min(_HORIZONS[-1], int(footage.steps_left.max()))
    rows = rng.permutation(np.flatnonzero(footage.steps_left >= length))[:_STARTS]
    states, carried = footage.states(rows), log.carried[rows]
    first = picture.newest(states)
    usual = predictor.frames_of(predictor.level_of[predictor.usual.long()]).cpu().numpy()
    errors, pairs = [], dict[int, Bytes]()
    for ahead in range(1, length + 1):
        at = rows + ahead - 1
        states, carried, *_ = world.step(states, carried, log.actions[at], world.luck_of(at, rng))
        real = footage.shown(footage.numbers[at, -1]).cpu().numpy().astype(np.float32)
        if ahead in _SHOWN:
            pairs[ahead] = np.array([real[0], picture.newest(states)[0]], np.uint8)
        if ahead not in _HORIZONS:
            continue
        found: dict[str, Any] = {"steps": ahead, "moved": {}, "all": {}}
        for name, guess in {"model": picture.newest(states), "last": first, "usual": usual}.items():
            misses = np.abs(guess - real) if picture.kind == "pixels" else guess != real
            found["moved"][name] = float(
                misses[real != first].sum() / max(1, (real != first).sum())
            )
            found["all"][name] = float(misses.mean())
        errors.append(found)
    # As lists, which a checkpoint can hold.
    return errors, {"steps": [*pairs], "cells": [pair.tolist() for pair in pairs.values()]}
