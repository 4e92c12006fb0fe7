"""Keeps episodes out of training, and tells later which rows of a log a policy has seen."""

import hashlib
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.core.arrays import Ints, Mask
from exid_rules.core.errors import ExidError, counted, listing
from exid_rules.logs.log import Log
from exid_rules.runtime.folder import Run
from exid_rules.runtime.manifest import LogEntry
from exid_rules.runtime.policy import Policy
from exid_trainer.data.splits import shuffled

SEEN_WARNING = (
    "the policy was trained on this log, which flatters it. Give another log or, with several "
    "episodes, train with `--holdout 0.3`"
)


# A run keeps digests of some stretches of its log, each long enough to stand for no one's row.
_SHORTEST_STRETCH, _MOST_STRETCHES = 8, 2000


def held_out(log: Log, share: float, rng: np.random.Generator) -> Mask:
    """The rows of about this share of the episodes, with at least one episode on each side."""
    if not share:
        return np.zeros(len(log), bool)
    if (count := int(log.units.max()) + 1) < 2:
        raise ExidError(
            f"{log.origin.name}: `--holdout` needs at least two episodes, or two groups"
        )
    return shuffled(log.units, rng) < np.clip(round(share * count), 1, count - 1)


def sampled(log: Log, most: int, rng: np.random.Generator) -> Log:
    """Episodes at random, up to `most` rows. The last may be cut off."""
    ranks = shuffled(log.units, rng)
    return log.take(np.sort(ranks.argsort(kind="stable")[:most]), "not drawn")


def _fingerprint(log: Log) -> str:
    """The same for the same decisions, whatever file they came in."""
    return hashlib.sha256(log.states.tobytes() + log.actions.tobytes()).hexdigest()


def _stretch_digests(log: Log, length: int, starts: Iterable[int]) -> list[int]:
    rows = np.c_[log.states, log.actions, log.rewards].astype(np.float32)
    return [zlib.crc32(rows[start : start + length].tobytes()) for start in starts]


def _stretches(log: Log) -> dict[str, Any]:
    """Of the shortest length at which the log does not repeat itself. They keep within an episode
    where they can, since a later export may add rows to each."""
    length = _SHORTEST_STRETCH
    while length < len(log):
        sample = _stretch_digests(log, length, range(min(len(log) - length, _MOST_STRETCHES)))
        if len(set(sample)) > 0.99 * len(sample):
            break
        length *= 2
    firsts = np.flatnonzero(np.diff(log.episodes, prepend=-1))
    if np.median(np.diff(firsts, append=len(log))) < length:
        firsts = np.r_[
            : len(log) - length : max(length, len(log) // _MOST_STRETCHES), len(log) - length
        ]
    starts = firsts[(firsts >= 0) & (firsts <= len(log) - length)]
    if len(starts) > _MOST_STRETCHES + 1:
        starts = starts[:: -(-len(starts) // _MOST_STRETCHES)]
    reach = int(np.diff(starts).max(initial=0))
    return {"length": length, "reach": reach, "digests": _stretch_digests(log, length, starts)}


def _known_rows(log: Log, stretches: Mapping[str, Any]) -> Ints:
    """Those of the episodes that an earlier log also had, if this one holds most of it."""
    length, stored = stretches["length"], stretches["digests"]
    digests = _stretch_digests(log, length, range(len(log) - length + 1))
    if not stored or np.isin(stored, digests).mean() < 0.5:
        return np.zeros(0, np.int64)
    starts, is_known = np.flatnonzero(np.isin(digests, stored)), np.zeros(len(log), bool)
    for start, following in zip(
        starts, np.append(starts[1:], len(log) + stretches["reach"]), strict=True
    ):
        is_known[
            start : following if following - start <= stretches["reach"] else start + length
        ] = True
    return np.flatnonzero(np.isin(log.episodes, log.episodes[is_known]))


def describe(log: Log, held: Mask) -> LogEntry:
    """For the manifest. `held_out` has the transitions' ranges."""
    edges = np.flatnonzero(np.diff(held, prepend=False, append=False))
    files = [Path(name).name for name in log.origin.names or [log.origin.name]]
    return {
        "name": listing(files),
        "files": files,
        "sha256": log.file.sha256,
        "transitions_sha256": _fingerprint(log),
        "stretches": _stretches(log),
        "options": asdict(log.options),
        "held_out": edges.reshape(-1, 2).tolist(),
    }


def is_trained_on(run: Run, log: Log) -> bool:
    """On this log and no other."""
    return [each["transitions_sha256"] for each in run.record.get("logs", ())] == [
        _fingerprint(log)
    ]


def unseen_by(policy: Policy, log: Log) -> tuple[Log, list[str]]:
    """What to judge the policy on, and any warning. Of its own log, that is what was held out."""
    if not isinstance(policy, Run) or policy.record.get("method") == "rules":
        return log, []
    fingerprint = _fingerprint(log)
    known = np.zeros(len(log), bool)
    earlier = [seen | {"held_out": []} for seen in policy.record.get("earlier_logs", ())]
    for seen in *earlier, *policy.record.get("logs", ()):
        if seen["transitions_sha256"] == fingerprint and seen["held_out"]:
            rows = np.concatenate([np.arange(*ends) for ends in seen["held_out"]])
            part = log.take(rows, "trained on")
            episodes = counted(int(part.episodes.max()) + 1, "episode")
            return part, [
                f"the policy was trained on this log, so only the {episodes} held out count"
            ]
        if seen["transitions_sha256"] == fingerprint or seen["sha256"] == log.file.sha256 != "":
            return log, [SEEN_WARNING]
        if "stretches" in seen:
            known[_known_rows(log, seen["stretches"])] = True
    if not known.any():
        return log, []
    if known.all():
        return log, [SEEN_WARNING]
    part = log.take(np.flatnonzero(~known), "trained on")
    episodes = counted(int(part.episodes.max()) + 1, "new episode")
    return part, [f"the policy was trained on part of this log, so only the {episodes} count"]
