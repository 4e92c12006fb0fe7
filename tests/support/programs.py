"""Generated programs, as plain tuples and as text. None of this uses the product."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

ACTIONS = ("a", "b", "c")
COLOURS = {"red": 3, "green": -1, "blue": 7}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
REAL_CONSTANTS = (0, 1, -1, 0.01, -0.5, 0.1, 0.3, 2.5, 1e-05)
WHOLE_CONSTANTS = (-1, 0, 1, 2, 0.5, 3)
REAL_STATES = "state x in [-3, 3]\nstate y in [-3, 3]\n"
WHOLE_STATES = "state x: integer in [-2, 3]\nstate y: integer in [0, 2]\n"
OTHER_STATES = "state on: flag\nstate colour in {red = 3, green = -1, blue = 7}\n"
NUMERIC_ACTIONS = "action dose in [-1, 2]\naction count: integer in [0, 3]\n"


@dataclass
class Program:
    header: str
    lets: dict
    tree: list
    limits: list

    def render(self):
        """The text, and the line of each arm and limit by its `id`."""
        lines, places = self.header.splitlines(), {}

        def add_tree(tree):
            for branch in tree:
                for index, arm in enumerate(branch):
                    condition, body = arm
                    head = "otherwise" if not index and condition is None else "else " * bool(index)
                    head += f"if {show(condition)}" if condition else ""
                    places[id(arm)] = len(lines) + 1
                    if isinstance(body, list):
                        lines.append(head + " {")
                        add_tree(body)
                        lines.append("}")
                    else:
                        lines.append(f"{head} -> {show_advice(body)}")

        add_tree(self.tree)
        for limit in self.limits:
            places[id(limit)] = len(lines) + 1
            word, subject, condition = limit
            if word in "<>":
                lines.append(f"never {subject[0]} {word} {show(subject[1])} if {show(condition)}")
            else:
                lines.append(f"{word} {' or '.join(subject)} if {show(condition)}")
        lines += [f"let {name} = {show(value)}" for name, value in self.lets.items()]
        return "\n".join(lines) + "\n", places

    @property
    def text(self):
        return self.render()[0]

    def __repr__(self):
        return self.text


def show_advice(body):
    if isinstance(body, dict):
        return ", ".join(f"{name} = {show(value)}" for name, value in body.items())
    return " or ".join(body) or "usual"


_STRENGTH = {"or": 1, "and": 2, "not": 3, "+": 5, "-": 5, "*": 6, "/": 6, "neg": 7}


def show(node, needed=0):
    """With no more brackets than precedence needs, so that the parser's reading is tested too."""
    if not isinstance(node, tuple):
        return str(node)
    kind, *parts = node
    strength = _STRENGTH.get(kind, 4)
    if kind in ("abs", "min", "max"):
        return f"{kind}({', '.join(map(show, parts))})"
    if kind in ("not", "neg"):
        text = ("not " if kind == "not" else "-") + show(parts[0], strength)
    elif kind == "chain":
        text = " ".join(part if index % 2 else show(part, 5) for index, part in enumerate(parts))
    elif kind in ("in", "not in"):
        subject, brackets, items = parts
        text = f"{show(subject, 5)} {kind} {brackets[0]}{', '.join(map(str, items))}{brackets[1]}"
    else:
        text = f"{show(parts[0], strength + (strength == 4))} {kind} {show(parts[1], strength + 1)}"
    return f"({text})" if strength < needed else text


def _numbers(constants, names, arithmetic):
    """Expressions that read the state, so that none is refused as a constant mistake."""
    leaves = st.sampled_from(names)
    if not arithmetic:
        return leaves | st.tuples(st.sampled_from(["abs", "neg"]), leaves)
    nonzero = st.sampled_from([c for c in constants if c])
    return st.recursive(
        leaves,
        lambda inner: (
            st.tuples(st.sampled_from([*arithmetic, "min", "max"]), inner, inner | nonzero)
            | st.tuples(st.sampled_from(arithmetic), nonzero, inner)
            | st.tuples(st.sampled_from(["abs", "neg"]), inner)
        ),
        max_leaves=3,
    )


def _conditions(constants, numbers, flags, arithmetic):
    constant, comparison = st.sampled_from(constants), st.sampled_from(COMPARISONS)
    ends = st.lists(constant, min_size=2, max_size=2, unique=True).map(sorted)
    inside = st.sampled_from(["in", "not in"])
    colours = st.lists(st.sampled_from(list(COLOURS)), min_size=1, max_size=2, unique=True)
    tests = st.one_of(
        st.tuples(comparison, numbers, constant | numbers if arithmetic else constant),
        st.tuples(comparison, constant, numbers),
        st.builds(lambda e, n: ("chain", e[0], "<=", n, "<=", e[1]), ends, numbers),
        st.builds(lambda e, n: ("chain", e[1] + 1, ">", n, ">=", e[0]), ends, numbers),
        st.tuples(inside, numbers, st.sampled_from(["[]", "{}"]), ends),
        st.tuples(inside, st.just("colour"), st.just("{}"), colours),
        st.tuples(st.sampled_from(["==", "!="]), st.just("colour"), st.sampled_from(list(COLOURS))),
        st.sampled_from(flags),
    )
    return st.recursive(
        tests,
        lambda inner: (
            st.tuples(st.sampled_from(["and", "or"]), inner, inner)
            | st.tuples(st.just("not"), inner)
        ),
        max_leaves=3,
    )


def programs(whole=False, arithmetic="+-*/", numeric=False):
    """Over x, y, a flag and a category. With no `arithmetic`, every test is a plain threshold."""
    constants = WHOLE_CONSTANTS if whole else REAL_CONSTANTS
    base = _numbers(constants, ["x", "y"], arithmetic)
    numbers = _numbers(constants, ["x", "y", "z"] if arithmetic else ["x", "y"], arithmetic)
    lets = {"z": base, "odd": _conditions(constants, base, ["on"], arithmetic)}
    conditions = _conditions(constants, numbers, ["on", "odd", "on", "true", "false"], arithmetic)
    choice = st.lists(st.sampled_from(ACTIONS), min_size=1, max_size=2, unique=True).map(tuple)
    if numeric:
        component, amount = st.sampled_from(["dose", "count"]), numbers | st.sampled_from(constants)
        advice = st.dictionaries(component, amount, min_size=1)
        limit = st.tuples(st.sampled_from("<>"), st.tuples(component, amount), conditions)
    else:
        advice, limit = choice, st.tuples(st.sampled_from(["never", "must"]), choice, conditions)
    advice = st.one_of(advice, advice, advice, st.just(()))

    def trees(bodies):
        arms = st.lists(st.tuples(conditions, bodies), min_size=1, max_size=2)
        last = st.lists(st.tuples(st.none(), bodies), max_size=1)
        closing = st.lists(st.tuples(st.none(), advice).map(lambda arm: [arm]), max_size=1)
        branches = st.lists(st.builds(list.__add__, arms, last), min_size=1, max_size=3)
        return branches | st.builds(list.__add__, branches, closing)

    header = (WHOLE_STATES if whole else REAL_STATES) + OTHER_STATES
    header += NUMERIC_ACTIONS if numeric else f"actions {', '.join(ACTIONS)}\n"
    tree = trees(st.one_of(advice, advice, trees(advice)))
    return st.builds(
        Program, st.just(header), st.fixed_dictionaries(lets), tree, st.lists(limit, max_size=2)
    )


def grid(xs, ys):
    rows = [(x, y, on, c) for x in xs for y in ys for on in (0, 1) for c in COLOURS.values()]
    return np.array(rows, np.float32)


def edge_values():
    """Every constant that a test can hold, its negative, and their float32 neighbours."""
    constants = np.array([*REAL_CONSTANTS, *(c + 1 for c in REAL_CONSTANTS), 3], np.float32)
    constants = np.concatenate([constants, -constants])
    values = np.unique([np.nextafter(constants, np.float32(to)) for to in (-9, 9)] + [constants])
    return values[np.abs(values) <= 3]


WHOLE_GRID = grid(range(-2, 4), range(3))
