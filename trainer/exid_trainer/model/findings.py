"""What a blueprint found, as `train` and `coverage` give it in JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import listing, percent
from exid_rules.semantics.printer import show_number
from exid_trainer.model.blueprint import Blueprint
from exid_trainer.model.variables import level_of

_NINE_IN_TEN = np.array([-1.645, 1.645])


def findings(blueprint: Blueprint) -> dict[str, Any]:
    params = {
        name: dict(zip(("value", "low", "high"), each, strict=False))
        for name, each in blueprint.fitted.items()
    }
    caps, lags = [*_caps(blueprint)], blueprint.observed.lags
    delays = {n: [c for c in each.causes if c in lags] for n, each in blueprint.unknowns.items()}
    warnings = [each.warning for each in blueprint.checks if each.status == "contradicted"]
    return {
        "effects": [asdict(each) | {"rows": list(each.rows)} for each in blueprint.checks],
        "params": params,
        "traits": [*_traits(blueprint)],
        "caps": caps,
        "delays": {name: causes for name, causes in delays.items() if causes},
        "warnings": [*warnings, *(_unstated(cap) for cap in caps if not cap["stated"])],
    }


def _trait(name: str, kind: str, stated: bool, mean: float, spread: float, ends: Doubles) -> Any:
    low, high = ends.tolist()
    about = {"name": name, "kind": kind, "stated": stated}
    return about | {"mean": mean, "spread": spread, "low": low, "high": high}


def _traits(blueprint: Blueprint) -> Iterator[dict[str, Any]]:
    for name, each in blueprint.fitted.items():
        if each.spread:
            ends = np.clip(each.value + each.spread * _NINE_IN_TEN, *each.range)
            yield _trait(name, "param", True, each.value, each.spread, ends)
    for name, unknown in blueprint.unknowns.items():
        if found := unknown.levels:
            is_stated, ends = level_of(name) in unknown.stated, found.spread * _NINE_IN_TEN
            if found.shift is None:
                yield _trait(name, "difference", is_stated, 0, found.spread, ends)
            else:
                yield _trait(name, "ratio", is_stated, 1, found.spread, np.exp(ends))


def _caps(blueprint: Blueprint) -> Iterator[dict[str, Any]]:
    for name, unknown in blueprint.unknowns.items():
        if cap := unknown.cap:
            share = float(np.abs(unknown.bounds(blueprint.observed, blueprint.params).sides).mean())
            ends = {"floor": cap.floor, "ceiling": cap.ceiling}
            about = {"name": name, "stated": cap.shown.name != name, "share": share}
            yield about | {side: end and show_number(end) for side, end in ends.items()}


def _unstated(cap: dict[str, Any]) -> str:
    ends = listing(f"`{cap[side]}`" for side in ("floor", "ceiling") if cap[side])
    return (
        f"`{cap['name']}` never passes {ends}, and equals it in {percent(cap['share'])} of the "
        "rows. It is taken as capped, so such a row shows only that it got that far"
    )
