"""Integer operands that float64 cannot hold. Only a dtype that the caller gave may round them."""

import functools
from collections.abc import Mapping
from typing import Any

from probserve.engine.foreign_arrays import first_rounded, has_no_dtype
from probserve.engine.operation import Operation
from probserve.engine.planning import Signature, promoted_dtype
from probserve.fields import Role
from probserve.tensors import Array, rounded_integer


def refuse_rounded_operands(
    operation: Operation, given: Mapping[str, Any], arrays: Mapping[str, Array], kinds: Signature
) -> None:
    """For a call with no dtype. An array of integers beside floats is rounded, as by NumPy."""
    operands = [name for name in _operands(operation) if name in arrays]
    are_integers = all(arrays[name].dtype.kind in "biu" for name in operands)
    for name in operands:
        value = given[name]
        is_at_risk = has_no_dtype(value) or (
            (are_integers or isinstance(value, int)) and _is_float(operation, kinds)
        )
        if is_at_risk:
            refuse_rounded(value, arrays[name], name)


def refuse_rounded(value: Any, array: Array, field: str) -> None:
    if (index := first_rounded(value, array)) is not None:
        raise rounded_integer(field, index)


@functools.cache
def _operands(operation: Operation) -> list[str]:
    return operation.named(Role.OPERAND)


@functools.lru_cache(256)
def _is_float(operation: Operation, signature: Signature) -> bool:
    return promoted_dtype(operation, signature).kind == "f"
