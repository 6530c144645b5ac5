"""Running a plan: convert, check the values, choose the device, compute."""

import math
from dataclasses import dataclass

import numpy as np

from probserve import machine
from probserve.backends.protocol import Backend, Call, Cancellation, Outputs
from probserve.catalog.distributions import simplex_tolerance
from probserve.catalog.operations import GRAD_OUTPUT
from probserve.engine import shapes
from probserve.engine.domains import check_domains
from probserve.engine.plan import Plan
from probserve.errors import DeviceUnavailable, TooLarge, TooSlow
from probserve.tensors import Array, cast

NO_GPU = "this version of probserve has no GPU backend"


@dataclass(slots=True)
class Result:
    value: Array | None
    gradients: dict[str, Array]
    outside_support: int
    dtype: str
    device: str
    fell_back: bool = False  # the GPU failed, and the CPU answered in its place


class Engine:
    def __init__(self, cpu: Backend) -> None:
        self._cpu = cpu

    def describe(self) -> dict[str, object]:
        return {"cpu": self._cpu.describe(), "gpu": {"available": False, "reason": NO_GPU}}

    def devices(self) -> list[str]:
        return ["cpu"]

    def require_device(self, device: str) -> None:
        if device == "gpu":
            raise DeviceUnavailable(f"No GPU is available: {NO_GPU}.", field="device")

    def run(self, plan: Plan, cancellation: Cancellation | None = None) -> Result:
        self.require_device(plan.options.device)
        _check_memory(plan)
        cancellation = cancellation or Cancellation()
        try:
            arrays = {name: cast(array, plan.dtype, name) for name, array in plan.arrays.items()}
            check_domains(plan.operation, arrays)
            call = _line_up(plan, arrays)
            outputs = self._cpu.run(call, cancellation) if plan.evaluations else _nothing(call)
        except MemoryError:
            raise TooLarge("There is not enough free memory for this request.") from None
        if cancellation.is_cancelled:
            raise TooSlow("The request ran past its time limit. Send it in smaller batches.")

        gradients = {
            name: gradient.reshape(arrays[name].shape)
            for name, gradient in zip(plan.operation.input_names, outputs.gradients, strict=True)
            if gradient is not None
        }
        value = None if outputs.value is None else outputs.value.reshape(plan.shape)
        return Result(value, gradients, outputs.outside_support, plan.dtype.name, "cpu")


def _check_memory(plan: Plan) -> None:
    """The system may grant more than it has, and end the process when the pages are touched."""
    for shape in plan.output_shapes:
        if math.prod(size or 1 for size in shape) * plan.dtype.itemsize > (
            machine.usable_memory() if all(shape) else np.iinfo(np.intp).max
        ):
            raise TooLarge(f"A result of shape {list(shape)} does not fit this machine's memory.")


def _line_up(plan: Plan, arrays: dict[str, Array]) -> Call:
    """Gives every array the same rank, without copying."""
    operation, options, rank = plan.operation, plan.options, len(plan.shape)
    inputs = []
    for name in operation.input_names:
        batch = arrays[name].shape[: arrays[name].ndim - len(plan.components)]
        inputs.append(arrays[name].reshape(shapes.padded(operation, batch, rank) + plan.components))
    weight = None
    if operation.with_gradients:
        weight = arrays.get(GRAD_OUTPUT.name, np.ones((), plan.dtype))
        unit_components = (1,) * len(plan.components)
        weight = weight.reshape(shapes.padded(operation, weight.shape, rank) + unit_components)
    return Call(
        kernel=operation.kernel,
        dtype=plan.dtype,
        shape=plan.shape + plan.components,
        has_components=operation.has_components,
        inputs=inputs,
        weight=weight,
        wants_value=options.include_value,
        wants_gradient=[name in plan.wrt for name in operation.input_names],
        is_log=options.is_log,
        check_support=options.check_support,
        simplex_tolerance=simplex_tolerance(plan.dtype.name),
    )


def _nothing(call: Call) -> Outputs:
    """An empty result, whose gradients are sums of no terms."""
    value = np.empty(call.value_shape, call.dtype) if call.wants_value else None
    gradients = [
        np.zeros_like(array) if is_wanted else None
        for array, is_wanted in zip(call.inputs, call.wants_gradient, strict=True)
    ]
    return Outputs(value, gradients, 0)
