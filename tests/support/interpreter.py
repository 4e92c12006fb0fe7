"""The language's meaning, one state at a time, as plainly as it can be put."""

import math
import operator
from typing import NamedTuple

import numpy as np

from tests.support.programs import ACTIONS, COLOURS

RANGES = {"dose": (-1, 2), "count": (0, 3)}
OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "min": np.minimum,
    "max": np.maximum,
    "abs": abs,
    "neg": operator.neg,
    "not": operator.not_,
}


class NoAnswer(Exception):
    """A division by zero, or limits that leave nothing."""


class TooClose(Exception):
    """Rounding may decide. tests/rules/language/test_expressions.py has those cases."""


def is_computed(node, names):
    if isinstance(node, str):
        return is_computed(names[node], names)
    parts = node[1:] if isinstance(node, tuple) else ()
    return bool(parts) and (node[0] in "+-*/" or any(is_computed(p, names) for p in parts))


def refuse_if_close(node, names, first, second):
    is_exact = all(float(v) % 0.25 == 0 for v in (names["x"], names["y"], first, second))
    is_close = abs(abs(first) - abs(second)) <= 1e-3 * abs(first) + 1e-37 * is_computed(node, names)
    if is_close and not is_exact and is_computed(node, names):
        raise TooClose


class Answer(NamedTuple):
    line: int
    advice: object
    allowed: object


def value(node, names):
    if isinstance(node, str):
        return value(names[node], names)
    if not isinstance(node, tuple):
        return node if isinstance(node, bool) else np.float32(node)
    kind, *parts = node
    if kind == "and":
        return value(parts[0], names) and value(parts[1], names)
    if kind == "or":
        return value(parts[0], names) or value(parts[1], names)
    if kind == "chain":
        low, first, middle, second, high = parts
        return value(("and", (first, low, middle), (second, middle, high)), names)
    if kind in ("in", "not in"):
        subject, items = number(parts[0], names), [value(item, names) for item in parts[2]]
        for item in items:
            refuse_if_close(parts[0], names, subject, item)
        inside = subject in items if parts[1] == "{}" else items[0] <= subject <= items[1]
        return inside == (kind == "in")
    read = number if kind in ("<", "<=", ">", ">=", "==", "!=") else value
    operands = [read(part, names) for part in parts]
    if kind == "/" and operands[1] == 0:
        raise NoAnswer
    with np.errstate(all="ignore"):
        if kind in ("+", "-") or read is number:
            refuse_if_close(node, names, *operands)
        return OPERATORS[kind](*operands)


def number(node, names):
    if math.isnan(result := value(node, names)):
        raise NoAnswer
    return result


def first_match(tree, names):
    for branch in tree:
        for arm in branch:
            condition, body = arm
            if condition is None or value(condition, names):
                found = first_match(body, names) if isinstance(body, list) else arm
                if found:
                    return found
                break
    return None


def interpret(program, places, state):
    x, y, on, colour = state
    names = {"x": x, "y": y, "on": bool(on), "colour": colour, "true": True, "false": False}
    names |= COLOURS | program.lets
    binding = [limit for limit in program.limits if value(limit[2], names)]
    arm = first_match(program.tree, names)
    line, body = (places[id(arm)], arm[1]) if arm else (0, ())
    if "actions" not in program.header:
        return _numeric(line, body, binding, names)
    allowed = set(ACTIONS)
    for word, actions, _ in binding:
        allowed = allowed - set(actions) if word == "never" else allowed & set(actions)
    if not allowed:
        raise NoAnswer
    advice = set(body) & allowed
    return Answer(line if advice or not body else 0, advice, allowed)


def _numeric(line, body, binding, names):
    advice, allowed = {}, {}
    for name, (low, high) in RANGES.items():
        for sign, (component, amount), _ in binding:
            if component == name and sign == ">":
                high = min(high, number(amount, names))
            elif component == name:
                low = max(low, number(amount, names))
        if name == "count":
            low, high = np.ceil(low), np.floor(high)
        if low > high:
            raise NoAnswer
        allowed[name] = low, high
        if name in body:
            amount = number(body[name], names)
            advice[name] = min(max(np.rint(amount) if name == "count" else amount, low), high)
    return Answer(line, advice, allowed)
