"""The declarations that a rule file may leave out when it names a benchmark environment."""

from exid_rules.semantics.pictures import Picture
from exid_rules.semantics.schema import Feature, Label, Schema


def _labels(**codes: int) -> tuple[Label, ...]:
    return tuple(Label(name, code, name) for name, code in codes.items())


def _reals(**ranges: tuple[float, float]) -> tuple[Feature, ...]:
    return tuple(
        Feature(name, "real", index, name, extent)
        for index, (name, extent) in enumerate(ranges.items())
    )


_CELLS = _labels(unseen=0, empty=1, wall=2, ball=6, goal=8, lava=9)
_GRID = Schema(
    tuple(
        Feature(name, "category", index, name, categories=_CELLS)
        for name, index in {"front": 52, "on_left": 40, "on_right": 68}.items()
    ),
    size=98,
    unnamed_kind="category",
    actions=_labels(left=0, right=1, forward=2),
    picture=Picture(7, 7, 2, "category"),
)
# Where a simulator's own bounds are infinite or far too wide, these are the ranges it works in.
KNOWN_ENVIRONMENTS = {
    "MountainCar-v0": Schema(
        _reals(position=(-1.2, 0.6), velocity=(-0.07, 0.07)),
        size=2,
        actions=_labels(left=0, coast=1, right=2),
    ),
    "CartPole-v1": Schema(
        _reals(position=(-2.5, 2.5), velocity=(-3, 3), angle=(-0.25, 0.25), spin=(-3, 3)),
        size=4,
        actions=_labels(left=0, right=1),
    ),
    "LunarLander-v3": Schema(
        (
            *_reals(
                x=(-1, 1),
                y=(-0.2, 1.6),
                vx=(-1.5, 1.5),
                vy=(-1.5, 0.5),
                angle=(-1, 1),
                spin=(-1.5, 1.5),
            ),
            Feature("left_leg", "flag", 6, "left_leg", (0, 1)),
            Feature("right_leg", "flag", 7, "right_leg", (0, 1)),
        ),
        size=8,
        actions=_labels(idle=0, fire_left=1, fire_main=2, fire_right=3),
    ),
    "MiniGrid-LavaGapS7-v0": _GRID,
    "MiniGrid-Dynamic-Obstacles-Random-6x6-v0": _GRID,
}
