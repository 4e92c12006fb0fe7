"""The report on a run of `rounds`: what each round earned, and how true the last model was."""

from functools import partial

from matplotlib.figure import Figure

from exid_rules.runtime.folder import Run
from exid_rules.semantics.pictures import BRIGHTEST
from exid_trainer.report.briefing import templates
from exid_trainer.report.images import picture


def _draw_frames(run: Run, figure: Figure) -> None:
    shape, stored = run.rules.schema.picture, run.record["frames"]
    assert shape
    pairs, is_pixels = stored["cells"], shape.kind == "pixels"
    pairs = pairs if is_pixels and shape.layers == 3 else pairs[..., 0]
    colours, highest = ("gray", BRIGHTEST) if is_pixels else ("viridis", pairs.max())
    grid = figure.subplots(2, len(pairs), squeeze=False)
    for column, pair, steps in zip(grid.T, pairs, stored["steps"], strict=True):
        column[0].set_title(f"step {steps}")
        for axes, frame in zip(column, pair, strict=True):
            axes.imshow(frame, cmap=colours, vmin=0, vmax=highest, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
    for axes, name in zip(grid[:, 0], ("real", "predicted"), strict=True):
        axes.set_ylabel(name)


def rounds_page(run: Run) -> str:
    frames = picture((9, 3.3), partial(_draw_frames, run)) if "frames" in run.record else None
    return (
        templates().get_template("rounds.html").render(run=run, summary=run.summary, frames=frames)
    )
