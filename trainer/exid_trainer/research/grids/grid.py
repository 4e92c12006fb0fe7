"""Reads a TOML grid. docs/experiments.md has the format."""

import hashlib
import itertools
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from exid_rules.core.errors import ExidError, closest, listing
from exid_rules.core.files import naming, read_text
from exid_rules.logs.log import LogOptions
from exid_rules.logs.subsets import Cut
from exid_rules.runtime.ruleset import RuleSet, load
from exid_trainer.config.methods import DEFAULT_METHOD, METHODS
from exid_trainer.config.settings import DECLARED, resolve_settings
from exid_trainer.research.grids.cell import Cell

PLOTS = ("returns", "rule_share", "q_gap")
MOST_CELLS = 100_000
_MOST_BYTES = 1_000_000

# Each key's type, a list of one type, or `object` where the value is checked when it is used.
_CUT: dict[str, Any] = {"rules": str, "keep": str, "fraction": float}
_READING = {f.name: bool if f.name == "drop_missing" else str for f in fields(LogOptions)}
_TASK = _CUT | _READING | {"logs": [str], "env": str, "env_args": dict, "scale": [float]}
_VARIANT = _CUT | {"method": str, "preset": str} | dict.fromkeys(DECLARED, object)
_GRID = {
    "title": str,
    "seeds": [int],
    "episodes": int,
    "first_episode": int,
    "tasks": dict,
    "tasks_from": str,
    "only": [str],
    "settings": dict,
    "methods": dict,
    "plots": [str],
}
_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a table",
}


class Entry(NamedTuple):
    """A cell, and its row and column in the table."""

    method: str
    log: str
    cell: Cell


@dataclass(frozen=True)
class Grid:
    name: str
    title: str
    entries: list[Entry]
    scales: dict[str, tuple[float, float]]
    """By log: the returns that normalise to 0 and to 1."""
    files: dict[str, Path]
    """By digest."""
    plots: list[str]


@contextmanager
def _within(place: object) -> Iterator[None]:
    try:
        yield
    except ExidError as error:
        raise ExidError(f"{place}: {error}") from None


def _is_a(value: Any, kind: Any) -> bool:
    if isinstance(kind, list):
        return isinstance(value, list) and bool(value) and all(_is_a(v, kind[0]) for v in value)
    return kind is object or type(value) is kind or (kind is float and type(value) is int)


def _checked(table: Any, kinds: Mapping[str, Any], *needed: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ExidError("this must be a table")
    for key, value in table.items():
        if (kind := kinds.get(key)) is None:
            meant = closest(key, kinds)
            raise ExidError(
                f"there is no key `{key}`" + (f". Did you mean `{meant}`?" if meant else "")
            )
        if not _is_a(value, kind):
            wanted = (
                f"a list, each item {_WORDS[kind[0]]}" if isinstance(kind, list) else _WORDS[kind]
            )
            raise ExidError(f"`{key}` must be {wanted}, not {value!r}")
    if absent := [f"`{key}`" for key in needed if not table.get(key)]:
        raise ExidError(f"it needs {listing(absent)}")
    return table


def _top_of(path: Path, *needed: str) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES)
    with _within(path):
        try:
            return _checked(tomllib.loads(text), _GRID, *needed)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ExidError(f"this is not TOML: {error}") from None


def _variants(
    label: str, table: Any, shared: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """A list of values makes a row for each."""
    given = {
        "method": label if label in METHODS else None,
        **shared,
        **_checked(table, dict.fromkeys(_VARIANT, object)),
    }
    if given["method"] is None:
        raise ExidError(
            f'it needs a `method`, such as `method = "{closest(label, METHODS) or DEFAULT_METHOD}"`'
        )
    swept = {
        key: values
        for key, values in given.items()
        if _is_a(values, [object]) and (not key.endswith("hidden") or isinstance(values[0], list))
    }
    for values in itertools.product(*swept.values()):
        chosen = dict(zip(swept, values, strict=True))
        names = [label, *(f"{key} = {value}" for key, value in chosen.items())]
        yield ", ".join(names), _checked(given | chosen, _VARIANT)


class _Reader:
    def __init__(self, path: Path, logs: Path | None) -> None:
        self.path = path
        self.top = _top_of(path, "methods")
        self.home = path.parent / self.top.get("tasks_from", path.name)
        self.tasks = _top_of(self.home, "tasks")["tasks"]
        self.logs = logs or self.home.parent
        self.digests: dict[Path, str] = {}
        self.rules: dict[tuple[Path, str | None], RuleSet] = {}

    def grid(self) -> Grid:
        top, entries, seen = self.top, list[Entry](), list[str]()
        scales: dict[str, tuple[float, float]] = {}
        with _within(self.path):
            seeds, plots = top.get("seeds", [0, 1, 2]), top.get("plots", PLOTS[:1])
            if min(*seeds, top.get("first_episode", 0), top.get("episodes", 1) - 1) < 0:
                raise ExidError("seeds must be at least 0, and `episodes` at least 1")
            if len(set(seeds)) < len(seeds):
                raise ExidError("a seed is given twice")
            if not set(plots) <= set(PLOTS):
                raise ExidError(f"the plots are {listing(PLOTS)}")
            if "tasks" in top and "tasks_from" in top:
                raise ExidError("give `tasks` or `tasks_from`, not both")
        for task_name, task in self.tasks.items():
            with _within(f"{self.home}, [tasks.{task_name}]"):
                scale = _checked(task, _TASK, "rules", "logs").get("scale")
                if scale and (len(scale) != 2 or not 0 < abs(scale[1] - scale[0]) < float("inf")):
                    raise ExidError("`scale` is the two returns that count as 0 and as 1")
            for file in task["logs"]:
                if (log := Path(file).stem) in seen:
                    raise ExidError(f"{self.home}: two logs are called `{log}`")
                seen.append(log)
                if log in top.get("only", [log]):
                    scales |= {log: (scale[0], scale[1])} if scale else {}
                    for entry in self.entries(task, file, seeds):
                        entries.append(entry)
                        if len(entries) > MOST_CELLS:
                            raise ExidError(f"{self.path}: it has over {MOST_CELLS:,} cells")
        if strangers := [f"`{log}`" for log in top.get("only", []) if log not in seen]:
            raise ExidError(
                f"{self.path}: `only` names {listing(strangers)}, not among {listing(seen)}"
            )
        files = {digest: path for path, digest in self.digests.items()}
        name = self.path.stem
        return Grid(name, top.get("title", name), entries, scales, files, list(plots))

    def entries(self, task: dict[str, Any], file: str, seeds: list[int]) -> Iterator[Entry]:
        if (path := self.logs / file) not in self.digests:
            with (
                _within(f"{self.home} (`--logs` names the logs' folder)"),
                naming(path),
                open(path, "rb") as log,
            ):
                self.digests[path] = hashlib.file_digest(log, "sha256").hexdigest()
        for name, table in self.top["methods"].items():
            with _within(f"{self.path}, [methods.{name}] on {path.stem}"):
                for label, variant in _variants(name, table, self.top.get("settings", {})):
                    for cell in self.cells(task, variant, path, seeds):
                        yield Entry(label, path.stem, cell)

    def cells(
        self, task: dict[str, Any], variant: dict[str, Any], log: Path, seeds: list[int]
    ) -> Iterator[Cell]:
        given, env = dict(variant), task.get("env")
        place = (self.path if "rules" in given else self.home).parent / given.pop(
            "rules", task["rules"]
        )
        if (place, env) not in self.rules:
            self.rules[place, env] = load(place, env=env)
        rules = self.rules[place, env]
        if not (env := env or rules.schema.environment):
            raise ExidError("the task needs an `env`, or its rules an `environment` line")
        if ":" in env:
            raise ExidError(
                "a grid cannot name code to import. Register the environment with `--import`"
            )
        keep = given.pop("keep", task.get("keep"))
        fraction = float(given.pop("fraction", task.get("fraction", 1)))
        Cut(rules.schema, keep, fraction)
        method, preset = given.pop("method"), given.pop("preset", "default")
        settings = resolve_settings(preset, rules.schema, given, method)
        reading = LogOptions(**{key: task[key] for key in _READING if key in task})
        for seed in seeds:
            yield Cell(
                rules=rules.program.source.text,
                environment=env,
                environment_arguments=task.get("env_args", {}),
                log_digest=self.digests[log],
                log_suffix="".join(log.suffixes),
                log_options=asdict(reading),
                keep=keep,
                fraction=fraction,
                method=method,
                settings=settings.flat(),
                seed=seed,
                episodes=self.top.get("episodes", 100),
                first_episode=self.top.get("first_episode", 10_000),
            )


def read_grid(path: Path, logs: Path | None = None) -> Grid:
    """Everything is checked here that can be without training. `logs` is the logs' folder."""
    return _Reader(path, logs).grid()
