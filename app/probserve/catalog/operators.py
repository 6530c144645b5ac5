"""The elementwise operators. Each has a struct of its name in kernels/elementwise."""

from dataclasses import dataclass

from probserve.catalog.inputs import FLOAT_DTYPES, INTEGER_DTYPES, Domain


@dataclass(frozen=True)
class Operator:
    name: str
    summary: str
    aliases: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = FLOAT_DTYPES + INTEGER_DTYPES
    integer_rhs: Domain | None = None


_DIVISOR = Domain("nonzero in an integer division", excludes_zero=True)
_EXPONENT = Domain("at least 0 in an integer power", low=0, includes_low=True)

_ALL = (
    Operator("add", "lhs + rhs", aliases=("grad_add",)),
    Operator("sub", "lhs - rhs"),
    Operator("mul", "lhs * rhs"),
    Operator("div", "lhs / rhs; integers truncate toward 0", integer_rhs=_DIVISOR),
    Operator("mod", "The remainder of lhs / rhs, with the sign of rhs", integer_rhs=_DIVISOR),
    Operator("power", "lhs to the power of rhs", integer_rhs=_EXPONENT),
    Operator("maximum", "The larger of lhs and rhs"),
    Operator("minimum", "The smaller of lhs and rhs"),
    Operator("hypot", "The square root of lhs^2 + rhs^2", dtypes=FLOAT_DTYPES),
    Operator("equal", "1 where lhs == rhs, else 0"),
    Operator("not_equal", "1 where lhs != rhs, else 0"),
    Operator("greater", "1 where lhs > rhs, else 0"),
    Operator("greater_equal", "1 where lhs >= rhs, else 0"),
    Operator("lesser", "1 where lhs < rhs, else 0", aliases=("less",)),
    Operator("lesser_equal", "1 where lhs <= rhs, else 0", aliases=("less_equal",)),
    Operator("logical_and", "1 where lhs and rhs are both nonzero, else 0"),
    Operator("logical_or", "1 where lhs or rhs is nonzero, else 0"),
    Operator("logical_xor", "1 where just one of lhs and rhs is nonzero, else 0"),
)

OPERATORS = {name: operator for operator in _ALL for name in (operator.name, *operator.aliases)}
