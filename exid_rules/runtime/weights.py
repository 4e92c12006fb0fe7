"""A policy's networks and gate, to and from named arrays. docs/runs.md has the names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from exid_rules.runtime.gate import Gate
from exid_rules.runtime.network import ACTIVATIONS, Network
from exid_rules.runtime.policy import Policy, Shortlist
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.runtime.scaler import Scaling

Arrays = dict[str, Any]
_GATE_ARRAYS = ("low", "high", "centres", "radii")
_SIDE_NETWORKS = ("deferral", "imitation", "worth")


def head_of(policy: Policy) -> dict[str, Any]:
    """What the manifest says of the arrays."""
    network, shortlist = policy.network, policy.shortlist
    return {
        **(_shape(network) if network else {"activation": None, "layers": 0}),
        "temperature": policy.temperature,
        "shortlist": shortlist and {**_shape(shortlist.clone), "fraction": shortlist.fraction},
        "gate": policy.gate is not None,
        "fallback": policy.fallback,
        "tuned": dict(policy.rules.program.tuned),
        "may_defer": policy.may_defer,
        "learned": policy.learned is not None,
        "lenient": policy.rules.program.reading.is_lenient,
        **{name: (side := getattr(policy, name)) and _shape(side) for name in _SIDE_NETWORKS},
    }


def _shape(network: Network) -> dict[str, Any]:
    shape = {"activation": network.activation, "layers": len(network.layers)}
    return shape | ({"convolutions": len(network.convolutions)} if network.convolutions else {})


def arrays_of(policy: Policy) -> Arrays:
    arrays = _network_arrays(policy.network, "") if policy.network else {}
    if policy.shortlist:
        arrays |= _network_arrays(policy.shortlist.clone, "shortlist.")
    for name in _SIDE_NETWORKS:
        if side := getattr(policy, name):
            arrays |= _network_arrays(side, f"{name}.")
    if policy.advice_weights is not None:
        arrays["advice_weights"] = policy.advice_weights
    if policy.gate:
        arrays |= _scaling_arrays(policy.gate.scaling, "gate.")
        arrays |= {f"gate.{name}": getattr(policy.gate, name) for name in _GATE_ARRAYS}
        if policy.gate.tried is not None:
            arrays["gate.tried"] = policy.gate.tried
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def _scaling_arrays(scaling: Scaling, prefix: str) -> Arrays:
    own = {n: array for n, array in vars(scaling).items() if n != "picture" or len(array)}
    return {f"{prefix}scaling.{name}": array for name, array in own.items()}


def _network_arrays(network: Network, prefix: str) -> Arrays:
    arrays = _scaling_arrays(network.scaling, prefix)
    for kind in "convolutions", "layers":
        for at, (weight, bias) in enumerate(getattr(network, kind)):
            arrays |= {f"{prefix}{kind}.{at}.weight": weight, f"{prefix}{kind}.{at}.bias": bias}
    return arrays


def policy_from(rules: RuleSet, head: Mapping[str, Any], arrays: Arrays) -> Policy:
    """Uses up `arrays`. Raises a `ValueError` or `LookupError` if they do not fit the head."""
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("a weight is not a number")
    probe = np.zeros((1, rules.schema.size), np.float32)
    width = len(rules.action_names)

    def scaling(prefix: str) -> Scaling:
        arrays.setdefault(f"{prefix}scaling.picture", np.zeros(0, np.int64))
        return Scaling(*(arrays.pop(f"{prefix}scaling.{n}") for n in Scaling.__dataclass_fields__))

    def layers(prefix: str, count: int) -> tuple[tuple[Any, Any], ...]:
        names = (f"{prefix}.{index}" for index in range(count))
        return tuple((arrays.pop(f"{name}.weight"), arrays.pop(f"{name}.bias")) for name in names)

    def network(shape: Mapping[str, Any], prefix: str, outputs: int = width) -> Network:
        plain = layers(f"{prefix}layers", shape["layers"])
        convolutions = layers(f"{prefix}convolutions", shape.get("convolutions", 0))
        read = Network(scaling(prefix), plain, shape["activation"], convolutions)
        if read.activation not in ACTIVATIONS or read(probe).shape[1] != outputs:
            raise ValueError("it does not describe these weights")
        return read

    main, shortlist, gate = network(head, "") if head["layers"] else None, None, None
    if listed := head["shortlist"]:
        shortlist = Shortlist(network(listed, "shortlist."), listed["fraction"])
    if head["gate"]:
        balls = (arrays.pop(f"gate.{name}") for name in _GATE_ARRAYS)
        gate = replace(Gate(scaling("gate."), *balls), tried=arrays.pop("gate.tried", None))
        gate.is_familiar(probe)
        if gate.tried is not None and gate.tried.shape != (2, len(gate.centres), width):
            raise ValueError("it does not describe these weights")
    widths = 1, width, 1 + 2 * width if rules.space.is_numeric else width
    sides = {
        name: network(head[name], f"{name}.", outputs)
        for name, outputs in zip(_SIDE_NETWORKS, widths, strict=True)
        if head.get(name)
    }
    weights = arrays.pop("advice_weights", None)
    if arrays or (weights is not None and weights.shape != (len(rules.program.rules),)):
        raise ValueError("it does not describe these weights")
    if not 0 <= head["temperature"] < np.inf or (shortlist and not 0 <= shortlist.fraction <= 1):
        raise ValueError("the temperature or the fraction is out of range")
    parts: dict[str, Any] = {
        "shortlist": shortlist,
        "gate": gate,
        "fallback": bool(head["fallback"]),
        "may_defer": bool(head["may_defer"]),
        **sides,
    }
    rules = rules.tuned(head["tuned"])
    return Policy(rules, main, head["temperature"], advice_weights=weights, **parts)
