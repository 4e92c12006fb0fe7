"""`Briefing`: the figures and wording on a run, which the report and the workbench both show."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, cast

import jinja2
import numpy as np
from markupsafe import Markup

from exid_rules.core.errors import ExidError, counted, percent, unquoted
from exid_rules.exports.sentences import AS_USUAL, Sentence, Sentences
from exid_rules.logs.log import Log
from exid_rules.runtime.folder import Run
from exid_rules.semantics.states import show_state
from exid_rules.syntax.text import Span
from exid_trainer.config.methods import METHODS
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.holdout import unseen_by
from exid_trainer.evaluation import wording
from exid_trainer.evaluation.rule_evidence import today_in_words
from exid_trainer.pilots.plan import Plan, Status
from exid_trainer.report.curves import (
    REPLAY_COLUMNS,
    draw_belief,
    draw_curves,
    draw_model_error,
    draw_replay,
    draw_tradeoff,
    draw_traits,
)
from exid_trainer.report.images import picture
from exid_trainer.report.maps import draw_maps
from exid_trainer.report.outcome import Outcome
from exid_trainer.report.progress import Progress
from exid_trainer.report.survey import survey_data
from exid_trainer.report.tallies import in_reading_order

EFFECT_WORDS = {
    "holds": "✓ the log bears it out",
    "contradicted": "✕ the log contradicts it",
    "untested": "? the log cannot test it",
}
# What `auto` calls its candidates.
_CANDIDATES = {
    "usual": "today's practice, left as it is",
    "rules": "your rules, with today's practice where they are silent",
    "bc": "an imitation of today's practice",
    "bc, then rules": "today's practice, with your rules where the log has nothing like it",
    "rules, then bc": "your rules, with an imitation of today's practice where they are silent",
    "earlier run": "the earlier run",
    "exid": "your rules, overruled where the log knows better",
    "cautious model": "a cautious plan made in the model",
    "model": "a plan made in the model",
    "bold model": "a bold plan made in the model",
    "plan to the finale": "a plan made in the model, and your rules for an episode's last stretch",
    "model where likely": "a plan, with today's practice wherever it is not likely to gain",
    "model where sure": "a plan, with today's practice wherever it is not sure to gain",
    "loosened rules": "your rules, with a later one deciding now and then",
    "new rules": "a short list of rules, found in the model",
    "new rules where likely": "a short list of rules, which changes what is likely to gain",
    "spent by gain": "the budget, spent on the cases that gain most for their cost",
    "spent where likely": "the budget, spent on the cases that are likely to gain most",
    "one action": "the same action in every case",
    "tuned rules": "your rules, with other values of their params",
    "corrected rules": "your rules, with a correction found in the model",
}
_WIDTH, _MOST_SERIES, _LONGEST_LINE = 9, 9, 300
_MOST_TRAITS = 4
_SERIES_ORDER = "reward", "measure", "action", "state"


def _candidate(name: str) -> str:
    copied = name.removesuffix(", as rules")
    return _CANDIDATES.get(copied, copied) + ("" if copied == name else ", written as rules")


def fitted_value(param: Mapping[str, float]) -> str:
    return f"{param['value']:.3g} ({param['low']:.3g} to {param['high']:.3g})"


def prose(text: str) -> Markup:
    """A message as HTML: its first letter a capital, and what it quotes as code."""
    parts = re.split(
        r"`([^`]*)`", text if re.match(r"\S*[._]\w", text) else text[:1].upper() + text[1:]
    )
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if at % 2 else part for at, part in enumerate(parts))


def sentence(text: str) -> Markup:
    return prose(text if text.endswith((".", "?")) else f"{text}.")


@cache
def templates() -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.filters |= {"percent": percent, "counted": counted, "number": wording.number}
    found.filters |= {"sentence": sentence, "fitted": fitted_value, "thousands": "{:,}".format}
    found.filters |= {"unquoted": unquoted, "candidate": _candidate}
    found.globals |= {"wording": wording, "effect_words": EFFECT_WORDS, "zip": zip}
    return found


def section(name: str, *arguments: Any) -> str:
    """One of the macros in sections.html, as HTML."""
    return str(getattr(templates().get_template("sections.html").module, name)(*arguments))


@dataclass(frozen=True)
class Briefing:
    """A run from the first release lacks some figures. Each part that needs them is then empty."""

    run: Run
    data: Mapping[str, Any]
    outcome: Outcome | None
    judged_on: str | None
    plan: Plan | None
    progress: Progress | None
    name: str | None
    """Of the run's folder."""

    @classmethod
    def of(
        cls,
        run: Run,
        log: Log | None = None,
        plan: Plan | None = None,
        status: Status | None = None,
        name: str | None = None,
    ) -> "Briefing":
        """From what the run holds. With `log`, the verdict and the counts are that log's."""
        data, estimate = run.record.get("data"), run.summary.get("estimate")
        if log is not None:
            from exid_trainer.evaluation.estimate import estimate as estimated

            judged, notes = unseen_by(run, log)
            unseen = Dataset(run.rules, judged) if judged is not log or not notes else None
            use, rng = run.record.get("use", {}), np.random.default_rng(0)
            data = survey_data(Dataset(run.rules, log), run, rng, unseen, use)
            estimate = estimated(run, log).as_json()
        if data is None:
            raise ExidError("this folder was compiled, not trained, so a report needs `--log`")
        judged_on = None if log is None else Path(log.origin.name).name
        outcome = Outcome(estimate) if estimate else None
        return cls(run, data, outcome, judged_on, plan, Progress(status) if status else None, name)

    @property
    def summary(self) -> Mapping[str, Any]:
        return self.run.summary

    @property
    def title(self) -> str:
        return str(self.run.record.get("rules_name", "rules"))

    @cached_property
    def words(self) -> Sentences:
        """Of the rules to follow, if there are any."""
        run = self.run
        return Sentences((run.readable or run.rules).program, run.record.get("headings"))

    @property
    def advice(self) -> list[dict[str, Any]]:
        """Each rule of `policy.rules` as a sentence with its evidence, and then the rest."""
        sentences, found = [Sentence([], AS_USUAL), *self.words.rules], []
        for each in (self.summary.get("readable") or {}).get("evidence", ()):
            today = today_in_words(each, self.words.action_names) if each["today"] else ""
            found.append(each | sentences[each["rule"]]._asdict() | {"today": today})
        return found

    @property
    def changes(self) -> Mapping[str, Any] | None:
        """In use, where a model says what that is. Overall, today's figures are the log's own."""
        logged, in_use = self.data.get("changes"), self.run.record.get("use", {}).get("changes")
        return in_use | {"today": logged["today"], "in_use": True} if in_use and logged else logged

    @cached_property
    def beliefs(self) -> list[dict[str, str]]:
        names = [] if self.run.rules.space.is_numeric else [*self.words.action_names.values()]

        def shown(belief: Mapping[str, Any]) -> dict[str, str]:
            later, label = re.fullmatch(r"next\((.*)\)", belief["unknown"]), self.words.heading
            draw = partial(draw_belief, belief=belief, label=label(belief["action"]), names=names)
            title = f"the next {label(later[1])}" if later else label(belief["unknown"])
            return {"title": title, "image": picture((_WIDTH / 2, 2.7), draw)}

        return [*map(shown, self.run.record.get("use", {}).get("beliefs", ()))]

    @property
    def trained_on(self) -> list[str]:
        return [seen["name"] for seen in self.run.record.get("logs", ())]

    @property
    def method(self) -> str:
        if choice := self.summary.get("choice"):
            return _candidate(choice["kept"])
        name = self.run.record["method"]
        return _CANDIDATES.get(name) or (METHODS[name].description if name in METHODS else name)

    @property
    def warnings(self) -> list[str]:
        judged = self.outcome.estimate["warnings"] if self.outcome else ()
        return list(dict.fromkeys([*judged, *self.summary["warnings"]]))

    @property
    def goal(self) -> str:
        """What the gain is an amount of, in the author's own words."""
        program, logs = self.run.rules.program, self.run.record.get("logs") or [{"options": {}}]
        if program.reward:
            return self._text(program.reward.span).partition("=")[2].strip()
        options = logs[0]["options"]
        return f"-{options['cost']}" if options.get("cost") else options.get("reward") or "reward"

    @property
    def period(self) -> str:
        """What the gain is counted over."""
        if (
            per := self.outcome.estimate.get("per", "episode") if self.outcome else ""
        ) != "episode":
            return str(per)
        if (steps := self.data.get("episode", {}).get("steps")) == 1:
            return "case"
        return "episode" + (f" of about {counted(round(steps), 'decision')}" if steps else "")

    @property
    def today(self) -> float | None:
        """What the log earned in that period."""
        if not (episode := self.data.get("episode")):
            return None
        count, _, unit = self.period.partition(" ")
        steps = int(count.replace(",", "")) if unit == "steps" else episode["steps"]
        return float(episode["reward"] * steps / episode["steps"])

    def _text(self, span: Span) -> str:
        return self.run.rules.program.source.excerpt(span, _LONGEST_LINE)

    def _line(self, span: Span) -> dict[str, Any]:
        return {"line": self.run.rules.program.line(span), "text": self._text(span)}

    @property
    def rules(self) -> list[dict[str, Any]]:
        """Each with the whole of its lines, since its own span may be only the advice."""
        source, data = self.run.rules.program.source, self.data
        shares = "share_of_range", "overruled_in_log", "overruled_in_range"
        found = []
        for at, rule in enumerate(self.run.rules.program.rules):
            start, rows = source.line_span(source.line(rule.span.start)).start, data["by_rule"][at]
            found.append(
                self._line(Span(start, rule.span.end))
                | {key: data[key][at] for key in shares}
                | {"rows": rows, "agrees": data["log_agrees"][at] / rows if rows else None}
            )
        return found

    @property
    def limits(self) -> list[dict[str, Any]]:
        limits = in_reading_order(self.run.rules.program)
        tallies = self.data.get("limits") or [{}] * len(limits)
        return [self._line(each.span) | tally for each, tally in zip(limits, tallies, strict=True)]

    @property
    def params(self) -> list[dict[str, Any]]:
        fitted = self.summary.get("params", {})
        return [
            self._line(param.span) | fitted[param.name]
            for param in self.run.rules.program.params
            if param.name in fitted
        ]

    @cached_property
    def tradeoffs(self) -> list[dict[str, str]]:
        def shown(curve: Mapping[str, Any]) -> dict[str, str]:
            draw = partial(draw_tradeoff, curve=curve, per=self.period)
            return {"title": curve["text"], "image": picture((_WIDTH / 2, 2.7), draw)}

        return [shown(each) for each in self.summary.get("tradeoffs", ()) if each["points"][1:]]

    @cached_property
    def traits(self) -> str | None:
        if not (traits := self.summary.get("traits", [])[:_MOST_TRAITS]):
            return None
        return picture((_WIDTH, 1.9), lambda figure: draw_traits(figure, traits))

    @cached_property
    def maps(self) -> dict[str, Any] | None:
        if not (area := self.data["map"]):
            return None
        run, in_use = cast(Run, self.run.unbudgeted), self.run.record.get("use", {}).get("map")
        held = [
            f for f in run.rules.schema.features if not (f.name in area["features"] or f.absence_of)
        ]
        return {
            "image": picture((_WIDTH, 3.6), lambda f: draw_maps(f, run, area, in_use, self.words)),
            "in_use": bool(in_use),
            "others": show_state(held, np.array(area["others_at"], np.float32)),
        }

    @cached_property
    def replay(self) -> str | None:
        if (
            not self.outcome
            or len((replay := self.outcome.estimate.get("replay") or {}).get("steps", ())) < 2
        ):
            return None
        kinds = {name: series["kind"] for name, series in replay["series"].items()}
        shown = sorted(kinds, key=lambda name: _SERIES_ORDER.index(kinds[name]))[:_MOST_SERIES]
        names = {
            name: self.words.action_names.get(name, self.words.heading(name)) for name in shown
        }
        about = self.outcome.against, self.run.rules.space.is_numeric
        height = 0.5 + 1.8 * -(-len(names) // REPLAY_COLUMNS)
        return picture((_WIDTH, height), lambda figure: draw_replay(figure, replay, names, *about))

    @cached_property
    def model_error(self) -> str | None:
        if not (model := self.summary.get("model", {})).get("error"):
            return None
        return picture((_WIDTH, 2.2), lambda figure: draw_model_error(figure, model))

    @cached_property
    def losses(self) -> str | None:
        if not (metrics := self.run.metrics):
            return None
        return picture((_WIDTH, 2.2), lambda figure: draw_curves(figure, metrics))
