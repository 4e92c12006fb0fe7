"""The built-in functions. The checker, each back end and the editor read this one table.

The forms for z3 and ONNX import neither: the first is given the `z3` module, and the second works
on the values of `backends.onnx_graph`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

import numpy as np

Form = Callable[..., Any]

# The most that rounding to float32 changes a number by, as a share of it.
ROUNDING = np.float32(2**-24)
_ZERO, _TINY = np.float32(0), np.finfo(np.float32).tiny
_DAY = 1440

OPERATIONS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


@dataclass(frozen=True)
class Function:
    usage: str
    help: str
    numpy: Form | None = None
    """For a window: what joins the results of two neighbouring runs of rows."""
    onnx: Form | None = None
    sql: str | None = None
    """With its arguments in braces. None for those that the SQL back end builds from `CASE`."""
    z3: Form | None = None
    """None where z3 cannot express it. To the solver it is then an unknown function."""
    undefined: Form | None = None
    """For z3: where it has no value. In the other back ends that is where it is not finite."""
    error: Form | None = None
    """How far rounding may have moved the result, from it, the unit roundoff and each
    argument's (value, error).

    None if the result is one of the arguments, give or take its sign."""
    whole: Literal["always", "if its arguments are", "never"] = "never"
    takes: Literal["numbers", "time", "value", "condition", "window", "trait"] = "numbers"
    needs_time: bool = False
    finish: Form | None = None
    """For a window: its value, from the joined result and the number of rows. NaN is for none."""

    @property
    def name(self) -> str:
        return self.usage.partition("(")[0]

    @property
    def count(self) -> int:
        """Of its arguments, or of the fewest."""
        return self.usage.count(",") + 1 - self.takes_more

    @property
    def takes_more(self) -> bool:
        return "..." in self.usage

    @property
    def may_be_missing(self) -> bool:
        """For a function of earlier rows: whether it has no value where there are none."""
        return self.finish is not _or_zero

    @property
    def is_exact(self) -> bool:
        return self.error is None

    def is_whole(self, arguments: Sequence[bool]) -> bool:
        return self.whole == "always" or (self.whole != "never" and all(arguments))


def _extreme(name: str, which: str, ufunc: np.ufunc, beats: Form) -> Function:
    return Function(
        f"{name}(a, b, ...)",
        f"The {which} of two or more numbers.",
        numpy=lambda *values: reduce(ufunc, values),
        onnx=lambda first, *rest: first.apply(name.title(), *rest),
        z3=lambda z3, *values: reduce(lambda a, b: z3.If(beats(a, b), a, b), values),
        whole="if its arguments are",
    )


def z3_floor(z3: Any, x: Any) -> Any:
    return z3.ToReal(z3.ToInt(x))


def z3_round(z3: Any, x: Any) -> Any:
    shifted = x + z3.Q(1, 2)
    whole = z3.ToInt(shifted)
    return z3.ToReal(z3.If(z3.And(z3.IsInt(shifted), whole % 2 == 1), whole - 1, whole))


def _onnx_mod(x: Any, divisor: Any) -> Any:
    rest = x.apply("Mod", divisor, fmod=1)
    has_other_sign = (rest < _ZERO).apply("Xor", divisor < _ZERO) & ~rest.equals(_ZERO)
    return has_other_sign.where(rest + divisor, rest)


def _of_time(name: str, help: str, of_minutes: Form, whole: bool = True) -> Function:
    kind: Any = "always" if whole else "never"
    return Function(f"{name}(time)", help, of_minutes, whole=kind, takes="time", needs_time=True)


def _window(name: str, help: str, join: Form, finish: Form = lambda result, _: result) -> Function:
    usage = f"{name}(x where CONDITION, last 24 h)"
    return Function(usage, help, join, whole="if its arguments are", takes="window", finish=finish)


def _or_zero(result: Any, count: Any) -> Any:
    return np.where(count > 0, result, 0)


def _since_start_of(period: str, unit: str, minutes: Any) -> Any:
    stamps = np.floor(minutes).astype(np.int64).astype("datetime64[m]")
    return (stamps.astype(f"datetime64[{unit}]") - stamps.astype(f"datetime64[{period}]")).astype(
        int
    )


NEGATE = Function(
    "-(x)",
    "The same size, with the other sign.",
    numpy=np.negative,
    onnx=lambda x: x.apply("Neg"),
    sql="(- {0})",
    z3=lambda z3, x: -x,
    whole="if its arguments are",
)
POWER = Function(
    "^(x, power)",
    "A power.",
    numpy=np.power,
    onnx=lambda x, power: x.apply("Pow", power),
    sql="CASE WHEN {0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = FLOOR({1})) "
    "THEN POWER({0}, {1}) END",
    undefined=lambda z3, x, n: z3.Or(z3.And(x == 0, n < 0), z3.And(x < 0, z3.Not(z3.IsInt(n)))),
    error=lambda result, unit, x, n: abs(result) * (abs(n[0] / x[0]) * x[1] + n[1] + 4 * unit),
)
_CALLED_BY_NAME = (
    Function(
        "abs(x)",
        "The size of a number, without its sign.",
        numpy=np.absolute,
        onnx=abs,
        sql="ABS({0})",
        z3=lambda z3, x: z3.If(x < 0, -x, x),
        whole="if its arguments are",
    ),
    _extreme("min", "lowest", np.minimum, lambda a, b: a < b),
    _extreme("max", "highest", np.maximum, lambda a, b: a > b),
    Function(
        "clip(x, low, high)",
        "The number, raised to `low` and then lowered to `high`.",
        numpy=lambda x, low, high: np.minimum(np.maximum(x, low), high),
        onnx=lambda x, low, high: x.clip(low, high),
        z3=lambda z3, x, low, high: z3.If(
            z3.Or(x > high, low > high), high, z3.If(x < low, low, x)
        ),
        whole="if its arguments are",
    ),
    Function(
        "round(x)",
        "The nearest whole number. A half goes to the even one.",
        numpy=np.rint,
        onnx=lambda x: x.apply("Round"),
        z3=z3_round,
        whole="always",
    ),
    Function(
        "floor(x)",
        "The highest whole number that is not above this one.",
        numpy=np.floor,
        onnx=lambda x: x.apply("Floor"),
        z3=z3_floor,
        whole="always",
    ),
    Function(
        "mod(x, divisor)",
        "What is left over after dividing. It has the divisor's sign.",
        numpy=np.mod,
        onnx=_onnx_mod,
        sql="({0} - {1} * FLOOR({0} / NULLIF({1}, 0)))",
        z3=lambda z3, x, divisor: x - divisor * z3_floor(z3, x / divisor),
        undefined=lambda z3, x, divisor: divisor == 0,
        error=lambda result, unit, x, by: x[1] + abs(x[0] / by[0]) * by[1] + abs(result) * unit,
        whole="if its arguments are",
    ),
    Function(
        "sqrt(x)",
        "The square root of a number that is not below 0.",
        numpy=np.sqrt,
        onnx=lambda x: x.apply("Sqrt"),
        sql="SQRT(CASE WHEN {0} >= 0 THEN {0} END)",
        undefined=lambda z3, x: x < 0,
        # Its slope has no bound at 0, so the error levels off near there.
        error=lambda result, unit, x: result * (x[1] / (x[0] + x[1] + _TINY) + unit),
    ),
    Function(
        "exp(x)",
        "e to this power.",
        numpy=np.exp,
        onnx=lambda x: x.apply("Exp"),
        sql="EXP({0})",
        error=lambda result, unit, x: result * (x[1] + 4 * unit),
    ),
    Function(
        "log(x)",
        "The natural logarithm of a number above 0.",
        numpy=np.log,
        onnx=lambda x: x.apply("Log"),
        sql="LN(CASE WHEN {0} > 0 THEN {0} END)",
        undefined=lambda z3, x: x <= 0,
        error=lambda result, unit, x: x[1] / x[0] + abs(result) * (4 * unit),
    ),
    _of_time(
        "hour", "The local hour, from 0 to 24, with fractions.", lambda m: m % _DAY / 60, False
    ),
    _of_time("weekday", "The local day of the week. Monday is 0.", lambda m: (m // _DAY + 3) % 7),
    _of_time("month", "The local month. January is 1.", lambda m: _since_start_of("Y", "M", m) + 1),
    _of_time(
        "dayofyear", "The local day, from 1 to 366.", lambda m: _since_start_of("Y", "D", m) + 1
    ),
    Function("next(STATE)", "Its value on the next row.", takes="value"),
    Function(
        "previous(x)",
        "Its value on the row before. It may name the action. `previous(x, 3 steps)` is a delay.",
        whole="if its arguments are",
        takes="value",
    ),
    Function(
        "estimate(TRAIT)",
        "A `param ... per episode`, or an unknown's lasting level, as far as the past shows it.",
        takes="trait",
        finish=_or_zero,
    ),
    Function(
        "steps_since(CONDITION)",
        "The rows since the last one on which it held.",
        whole="always",
        takes="condition",
    ),
    Function(
        "minutes_since(CONDITION)",
        "The minutes since the last row on which it held.",
        takes="condition",
        needs_time=True,
    ),
    _window("sum", "The total over a window, or 0.", np.add, _or_zero),
    replace(_window("mean", "The mean over a window.", np.add, np.divide), whole="never"),
    _window("lowest", "The lowest value in a window.", np.minimum),
    _window("highest", "The highest value in a window.", np.maximum),
    _window("latest", "The last value in a window.", lambda _, later: later),
    replace(
        _window("count", "The rows of a window on which it holds.", np.add, _or_zero),
        usage="count(CONDITION, last 24 h)",
    ),
)
FUNCTIONS = {function.name: function for function in _CALLED_BY_NAME}
