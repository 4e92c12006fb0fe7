"""From states to a policy's actions, in a graph. docs/deploying.md has its inputs and outputs."""

import json
from typing import Any

import numpy as np

from exid_rules.backends.onnx_graph import Graph, Value
from exid_rules.backends.onnx_rules import NAN, ZERO, GraphTrace
from exid_rules.core.limits import LARGEST_WHOLE
from exid_rules.runtime.budgets import refuse_budgets
from exid_rules.runtime.encoder import geometry_of
from exid_rules.runtime.gate import Gate
from exid_rules.runtime.network import Network
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.scaler import LARGEST_INPUT, Scaling
from exid_rules.semantics.pictures import BRIGHTEST
from exid_rules.semantics.schema import Schema

# No declared code can be this.
NO_ACTION = np.int64(np.iinfo(np.int64).min)
_ONE, _BARRED = np.float32(1), np.float32(-np.inf)
_ACTIVATIONS = {"relu": "Relu", "selu": "Selu"}


def onnx_of(policy: Policy) -> bytes:
    refuse_budgets(policy.rules.program, "an ONNX graph")
    policy = policy.acting
    graph, schema, names = Graph(), policy.rules.schema, policy.rules.action_names
    # With no state that remembers, all that a picture shows is worked out in the graph.
    sees = not schema.has_formula_states
    given = [f.name for f in schema.entries if not (f.absence_of or (sees and f.sighting))]
    states = _with_sightings(schema, Value(graph, "states")) if sees else Value(graph, "states")
    states = _with_absence_flags(schema, states, schema.given_size)
    reading = GraphTrace(policy.rules.evaluator, states, not policy.heeds_advice)
    invalid = reading.invalid | _impossible(schema, states) | _defers(policy, states, reading)
    outputs: dict[str, tuple[Value, type, list[int]]]
    valid: Any = ((~invalid).columns(0), bool, [])
    if schema.components:
        values = invalid.where(NAN, _values(policy, states, reading))
        outputs = {"action": (values, np.float32, [len(names)]), "valid": valid}
    else:
        chances = invalid.where(0.0, _chances(policy, states, reading))
        codes = np.array([label.code for label in schema.actions], np.int64)
        best = graph.node("Gather", codes, chances.apply("ArgMax", axis=1))
        outputs = {
            "action": (invalid.where(NO_ACTION, best).columns(0), np.int64, []),
            "valid": valid,
            "probabilities": (chances.astype(np.float32), np.float32, [len(names)]),
        }
    actions = {label.name: label.code for label in schema.actions} or names
    metadata = {"states": json.dumps(given), "actions": json.dumps(actions)}
    if schema.picture:
        metadata["picture"] = json.dumps(schema.picture.shape)
    return graph.model({"states": (np.float32, [len(given)])}, outputs, metadata)


def _with_sightings(schema: Schema, cells: Value) -> Value:
    if not (schema.picture and schema.size > schema.picture.size):
        return cells
    frame, parts = schema.picture.newest(np.arange(schema.size)[None])[0], [cells]
    for seen in filter(None, (feature.sighting for feature in schema.entries)):
        (top, bottom), (left, right) = seen.rows, seen.columns
        window = frame[top : bottom + 1, left : right + 1, seen.layer]
        values, (low, high) = cells.columns(window.ravel()), map(np.float32, seen.values)
        found = (~(values < low) & (values <= high)).astype(float)
        value = found.sum()
        if seen.measure != "count":
            places = seen.places[:, None] if seen.measure == "row" else seen.places
            value = (
                found @ np.broadcast_to(places, window.shape).reshape(-1, 1).astype(float) / value
            )
        parts.append(value.astype(np.float32))
    return cells.graph.side_by_side(parts)


def _with_absence_flags(schema: Schema, given: Value, count: int) -> Value:
    if not schema.absence_flags:
        return given
    by_name, stand_ins = {f.name: f for f in schema.features}, np.full(count, NAN)
    optional = [by_name[flag.absence_of] for flag in schema.entries if flag.absence_of]
    for feature in optional:
        stand_ins[feature.index] = feature.extent[0]
    flags = given.is_nan().columns([feature.index for feature in optional]).astype(np.float32)
    return given.graph.side_by_side([given.is_nan().where(stand_ins, given), flags])


def _impossible(schema: Schema, states: Value) -> Value:
    bad = (states.is_nan() | states.apply("IsInf")).any()
    for feature in schema.features:
        if codes := [label.code for label in feature.categories]:
            bad |= ~states.columns([feature.index]).equals(np.array(codes, np.float32)).any()
    if schema.picture:
        cells = states.columns(np.setdiff1d(np.arange(schema.picture.size), schema.named_entries))
        bad |= (~cells.equals(cells.apply("Floor").clip(ZERO, np.float32(BRIGHTEST)))).any()
    if whole := [feature.index for feature in schema.entries if feature.kind == "integer"]:
        column = states.columns(whole)
        is_held = column.apply("Abs") <= np.float32(LARGEST_WHOLE)
        bad |= (~(column.equals(column.apply("Floor")) & is_held)).any()
    if flags := [feature.index for feature in schema.entries if feature.kind == "flag"]:
        column = states.columns(flags)
        bad |= (~(column.equals(ZERO) | column.equals(_ONE))).any()
    return bad


def _scaled(scaling: Scaling, states: Value) -> Value:
    # An input of zeros stands in where there are none, since runtimes fail on empty tensors.
    parts = [] if scaling.width else [states.columns([0]) * ZERO]
    if len(scaling.scaled):
        numbers = (states.columns(scaling.scaled) - scaling.shift) / scaling.scale
        parts.append(numbers.clip(-LARGEST_INPUT, LARGEST_INPUT))
    if len(scaling.indicated):
        parts.append(states.columns(scaling.indicated).equals(scaling.codes).astype(np.float32))
    return states.graph.side_by_side(parts)


def _encoded(network: Network, inputs: Value) -> Value:
    start, *shape = network.scaling.picture.tolist()
    before, cells, after = np.split(
        np.arange(network.scaling.width), [start, start + np.prod(shape)]
    )
    maps, sides = inputs.columns(cells).apply("Reshape", np.array([-1, *shape])), shape[1:]
    for weight, bias in network.convolutions:
        strides, padding, sides = geometry_of(sides, weight.shape[2:])
        maps = maps.apply("Conv", weight, bias, strides=strides, pads=padding * 2)
        maps = maps.apply(_ACTIVATIONS[network.activation])
    first, last = ([inputs.columns(part)] if len(part) else [] for part in (before, after))
    return inputs.graph.side_by_side([*first, maps.apply("Flatten"), *last])


def _scores(network: Network, states: Value) -> Value:
    values = _scaled(network.scaling, states)
    values = _encoded(network, values) if network.convolutions else values
    for depth, (weight, bias) in enumerate(network.layers):
        values = values.apply(_ACTIVATIONS[network.activation]) if depth else values
        values = values @ (weight if len(weight) else np.zeros_like(bias)[None]) + bias
    return values


def _is_near_log(gate: Gate | None, states: Value) -> Value:
    if gate is None or not gate.scaling.width:
        return states.graph.constant(gate is not None)
    inputs, centres = _scaled(gate.scaling, states), gate.centres.astype(float)
    outside = ((inputs < gate.low) | ~(inputs <= gate.high)).any()
    room = np.square(gate.radii, dtype=float) - np.square(centres).sum(axis=1)
    exact = inputs.astype(float)
    return ~outside & ((exact * exact).sum() <= (exact @ (2 * centres.T) + room).max())


def _defers(policy: Policy, states: Value, reading: GraphTrace) -> Value:
    """As `Policy.defers_given`."""
    defers = ~reading.everywhere
    if not policy.may_defer or (policy.network and not policy.deferral):
        return defers
    if policy.rules.space.is_numeric:
        covered, has_choice = (~reading.unset).any(), (reading.low < reading.high).any()
    else:
        covered, has_choice = (
            reading.advice.any(),
            ~((~reading.forbidden).astype(float).sum() < 2.0),
        )
    if policy.network is None:
        defers = ~covered
    if policy.deferral:
        defers |= ~(_scores(policy.deferral, states) <= ZERO)
    return defers & has_choice


def _with_advice(policy: Policy, scores: Value, advice: Value, reading: GraphTrace) -> Value:
    if policy.advice_weights is None:
        return scores
    return scores + reading.for_rule(np.append(ZERO, policy.advice_weights)[:, None]) * advice


def _softmax(scores: Value, barred: Value, temperature: float) -> Value:
    allowed = barred.where(_BARRED, scores).astype(float)
    behind = allowed - allowed.max()
    if temperature:
        weights = barred.where(0.0, (behind / float(temperature)).apply("Exp"))
    else:
        weights = behind.equals(0.0).astype(float)
    return weights / weights.sum()


def _chances(policy: Policy, states: Value, reading: GraphTrace) -> Value:
    advice, barred = reading.advice.astype(np.float32), reading.forbidden
    by_rules = _softmax(advice, barred, 0)
    if policy.network is None:
        return by_rules
    if shortlist := policy.shortlist:
        cloned = barred.where(_BARRED, _scores(shortlist.clone, states))
        barred |= (cloned - cloned.max()).apply("Exp") < np.float32(shortlist.fraction)
    scores = _with_advice(policy, _scores(policy.network, states), advice, reading)
    chances = _softmax(scores, barred, policy.temperature)
    if policy.fallback:
        return (reading.advice.any() & ~_is_near_log(policy.gate, states)).where(by_rules, chances)
    return chances


def _values(policy: Policy, states: Value, reading: GraphTrace) -> Value:
    if policy.network is None:
        return reading.advice
    middles, reaches = policy.rules.schema.middles_and_reaches
    advice = reading.unset.where(ZERO, (reading.advice - middles) / reaches)
    scores = _with_advice(policy, _scores(policy.network, states), advice, reading)
    values = reading.nearest(scores * reaches + middles)
    if policy.fallback:
        is_own = reading.unset | _is_near_log(policy.gate, states)
        return reading.completed(is_own.where(NAN, reading.advice), values)
    return values
