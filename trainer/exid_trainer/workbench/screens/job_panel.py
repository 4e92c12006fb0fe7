"""Follows the job that is running: its stages, its progress, and a way to cancel it."""

import time

from nicegui import ui

from exid_trainer.workbench.jobs import REFINE, Job, Jobs
from exid_trainer.workbench.screens.widgets import box, button, text

_WATCH_SECONDS = 0.3
# By the first word of the name that the trainer gives a stage.
_STAGES = {
    "starting": "Reading the rules and the log",
    "distilling": "Learning your rules",
    "imitating": "Learning today's practice",
    "training": "Learning from the rules and the log together",
    "modelling": "Modelling how things work",
    "planning": "Planning in the model",
    "searching": "Looking for corrections to your rules",
    "cross-fitting": "Checking that the gain is not luck",
    "judging": "Comparing with today's practice",
    "refining": "Trying changes to your rules",
}


def _in_words(stage: str) -> str:
    return _STAGES.get(stage.split()[0].rstrip(":"), stage.capitalize())


def follow(jobs: Jobs, job: Job) -> None:
    with box("card job"):
        with box("heading"):
            text("Looking for better rules" if job.order.task == REFINE else "Training", "h2")
            button("Cancel", jobs.cancel)
        done = box("stages", "ul")
        stage = ui.label().classes("strong").props("role=status")
        bar = ui.linear_progress(show_value=False, size="8px").props("rounded aria-label=Progress")
        clock = ui.label().classes("note")

    def update() -> None:
        if job.state != "running":
            return
        *earlier, _ = dict.fromkeys(map(_in_words, job.stages))
        with done:
            for each in earlier[len(done.default_slot.children) :]:
                text(f"✓ {each}", "li", "note")
        stage.text, bar.value = f"{_in_words(job.stages[-1])}…", round(job.share or 0, 2)
        bar.props(add="indeterminate") if job.share is None else bar.props(remove="indeterminate")
        minutes, seconds = divmod(int(time.monotonic() - job.started), 60)
        clock.text = f"{minutes}:{seconds:02} so far. It goes on if you leave this page."

    ui.timer(_WATCH_SECONDS, update)
