"""Answering a library call that is like an earlier one, without planning it again.

Planning can take as long as the kernel. Only the arrays' contents can differ between calls of one
signature, so a replay does no more than hand them to the kernel, which checks their domains.
Whatever it cannot answer goes the ordinary way, and gets its error there.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Generic

import numpy as np

from probserve.backends.protocol import Bounds, PreparingBackend
from probserve.catalog.inputs import FLOAT_DTYPES
from probserve.engine import calls
from probserve.engine.arguments import to_array
from probserve.engine.plan import Plan
from probserve.engine.requests import R
from probserve.tensors import Array, Dtype, Shape, cast, dtype_name

UNKNOWN = object()  # in a signature, for an argument whose shape only converting it would tell

_SHAPED = {np.ndarray, np.float64, np.float32}
_NUMBERS = {float, int}
_OPTIONS = {str, bool, type(None), type, *(type(np.dtype(name)) for name in FLOAT_DTYPES)}


def signature(values: Sequence[Any]) -> list[object]:
    """All that a plan depends on, in a call's arguments."""
    return [(v.shape, v.dtype) if type(v) in _SHAPED else _signature_of(v) for v in values]


def _signature_of(value: Any) -> object:
    kind = type(value)
    if kind in _OPTIONS:
        return kind, value
    if kind in _NUMBERS:
        return (kind,)
    if kind in (list, tuple) and len(value) < 8 and all(type(name) is str for name in value):
        return kind, *value
    return UNKNOWN


def can_replay(plan: Plan) -> bool:
    """The kernel checks only floats, and only those that it comes upon."""
    has_groups = plan.layout.group_count is not None
    is_fit = plan.operation.family == "fit"
    return plan.dtype.kind == "f" and plan.evaluations > 0 and not has_groups and not is_fit


class Replay(Generic[R]):
    """Keeps none of the caller's arrays."""

    def __init__(
        self, result_class: type[R], names: Sequence[str], plan: Plan, cpu: PreparingBackend
    ) -> None:
        operation, lined_up = plan.operation, plan.layout.lined_up
        call = calls.make_call(plan, _stand_ins(plan))
        inputs, weight = calls.input_names(plan), calls.weight_name(plan)
        given = [*inputs, weight] if weight in plan.arrays else inputs
        self._dtype = plan.dtype
        self._sources = [(names.index(name), name, lined_up[name]) for name in given]
        self._is_weighted, self._default_weight = weight in plan.arrays, call.weight
        self._run = cpu.prepare(call, list(_bounds(plan, given)))

        self._result_class = partial(result_class, dtype=dtype_name(plan.dtype), device="cpu")
        self._value_name, self._shape = operation.value_name, plan.shape
        self._totals = operation.totals
        self._gradient_shapes = {name: plan.arrays[name].shape for name in inputs}

    def __call__(self, values: Sequence[Any]) -> R | None:
        """None if an input is out of its domain, or memory is short."""
        dtype = self._dtype
        try:
            arrays = [
                _lined_up(values[at], name, dtype, shape) for at, name, shape in self._sources
            ]
            weight = arrays.pop() if self._is_weighted else self._default_weight
            outputs = self._run(arrays, weight)
        except MemoryError:
            return None
        if outputs is None:
            return None
        value = None if outputs.value is None else outputs.value.reshape(self._shape)
        fields: dict[str, Any] = {self._value_name: value}
        if weight is not None:
            pairs = zip(self._gradient_shapes.items(), outputs.gradients, strict=True)
            fields["gradients"] = {
                name: each.reshape(shape) for (name, shape), each in pairs if each is not None
            }
        for name in self._totals:
            fields[name] = getattr(outputs, name)
        return self._result_class(**fields)


def _lined_up(value: Any, name: str, dtype: Dtype, shape: Shape) -> Array:
    array: Array = value
    if type(value) is not np.ndarray or value.dtype is not dtype:
        array = cast(to_array(value, name, wants_integers=False), dtype, name)
    return array if array.shape == shape else array.reshape(shape)


def _stand_ins(plan: Plan) -> dict[str, Array]:
    zero = np.zeros((), plan.dtype)
    return {name: np.broadcast_to(zero, shape) for name, shape in plan.layout.lined_up.items()}


def _bounds(plan: Plan, names: Sequence[str]) -> Iterator[Bounds]:
    for position, name in enumerate(names):
        entry = plan.operation.tensors[name]
        if entry.domain:
            floor = names.index(entry.exceeds) if entry.exceeds else -1
            yield Bounds(position, *entry.domain.ends(plan.dtype), floor)
