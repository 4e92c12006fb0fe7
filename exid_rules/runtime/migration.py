"""Brings a manifest of an earlier format up to today's. Nothing else knows of those formats."""

from base64 import b64decode
from typing import Any

import numpy as np

from exid_rules.runtime.manifest import mapped
from exid_rules.semantics.schema import Schema

FORMAT_VERSION = 4
_UNSTATED = {
    "kind": "decisions",
    "sentence": "nothing unrecorded swayed both a decision and its result",
}


def migrate(record: dict[str, Any], version: int, schema: Schema) -> None:
    estimate = record.get("summary", {}).get("estimate")
    if version < 2:
        record["policy"]["tuned"] = {}
        if estimate:
            estimate |= _recommendation(estimate)
    if version < 3:
        record["policy"] |= {"may_defer": False, "deferral": None, "imitation": None}
        record["policy"] |= {"lenient": True, "learned": False}
        if estimate:
            unknown = dict.fromkeys(("changed", "gain_per_change", "if_stated", "sensitivity"))
            estimate |= unknown | {"assumes": [_UNSTATED]}
        for log in (*record.get("logs", ()), *record.get("earlier_logs", ())):
            log["files"] = [log["name"]]
        if "watch" in record:
            record["watch"] = mapped(record["watch"], _decoded)
        if (frames := record.get("frames")) and schema.picture:
            cells = np.frombuffer(b64decode(frames["cells"]), np.uint8)
            frames["cells"] = cells.reshape(-1, 2, *schema.picture.frame)
    if version < 4:
        if estimate:
            estimate["finale"] = None
        for row in record.get("summary", {}).get("rounds", ()):
            row |= {"model": None, "return_low": None, "return_high": None}
            if row["round"]:
                row |= {"model": "video", "state_errors": [], "explained": None}


def _recommendation(estimate: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no gain, only a difference in discounted return. The sentence gives that."""
    difference, low, high = (estimate[f"difference{end}"] for end in ("", "_low", "_high"))
    if not estimate["supported"] or difference is None:
        word, finding = "pilot", "this log cannot tell whether the policy beats the logged practice"
    else:
        word = (
            "switch" if estimate["verdict"] == "better" else "pilot" if difference > 0 else "stay"
        )
        finding = (
            f"the policy's discounted return differs from the logged practice's by "
            f"{difference:+.3g} (90% interval {low:+.3g} to {high:+.3g})"
        )
    lead = {"switch": "Switch", "pilot": "Pilot first", "stay": "Stay"}[word]
    return dict.fromkeys(("gain", "gain_low", "gain_high", "replay")) | {
        "recommendation": word,
        "sentence": f"{lead}: {finding}.",
        "against": "the logged practice",
        "per": "episode",
        "measures": {},
    }


def _decoded(part: Any) -> Any:
    if not (isinstance(part, dict) and part.keys() == {"shape", "float32"}):
        return part
    return np.frombuffer(b64decode(part["float32"]), "<f4").reshape(part["shape"])
