"""Running a plan: convert, check the values, choose the device, compute."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from probserve import machine
from probserve.backends.protocol import Backend, Call, Cancellation, Outputs
from probserve.catalog.operations import GROUPS
from probserve.engine import calls
from probserve.engine.domains import check_domains
from probserve.engine.groups import checked_index
from probserve.engine.plan import Plan
from probserve.errors import DeviceUnavailable, TooLarge, TooSlow
from probserve.tensors import Array, cast, dtype_name

NO_GPU = "this version of probserve has no GPU backend"
_LARGEST_ARRAY = np.iinfo(np.intp).max


@dataclass(slots=True)
class Result:
    tensors: dict[str, Array]  # the plan's outputs
    totals: dict[str, int]
    dtype: str
    device: str
    fell_back: bool = False  # the GPU failed, and the CPU answered in its place

    @property
    def fields(self) -> dict[str, object]:
        """What a reply holds besides its tensors."""
        return {**self.totals, "dtype": self.dtype, "device": self.device}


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
        operation = plan.operation
        if plan.options.device not in ("auto", *operation.devices):
            raise DeviceUnavailable(f"{operation.name} runs on the CPU only.", field="device")
        self.require_device(plan.options.device)
        _check_memory(plan)
        cancellation = cancellation or Cancellation()

        def compute(call: Call) -> Outputs:
            outputs = self._cpu.run(call, cancellation) if all(call.shape) else None
            if cancellation.is_cancelled:
                raise TooSlow("The request ran past its time limit. Send it in smaller batches.")
            return outputs or calls.empty_outputs(call)

        try:
            arrays = _checked_and_lined_up(plan)
            if operation.family == "fit":
                from probserve.engine.fits.run import run_fit  # SciPy is slow to import

                tensors, missing = run_fit(plan, arrays, compute)
                counts = {"missing": missing}
            else:
                outputs = compute(calls.make_call(plan, arrays))
                tensors = calls.named_outputs(plan, outputs)
                counts = {"outside_support": outputs.outside_support, "missing": outputs.missing}
        except MemoryError:
            raise TooLarge("There is not enough free memory for this request.") from None
        totals = {name: counts[name] for name in operation.totals}
        return Result(tensors, totals, dtype_name(plan.dtype), "cpu")


def _check_memory(plan: Plan) -> None:
    """The system may grant more than it has, and end the process when the pages are touched."""
    item_size = 8 if plan.operation.sums_observations else plan.dtype.itemsize
    for shape in plan.outputs.values():
        room = machine.usable_memory() if all(shape) else _LARGEST_ARRAY
        if math.prod(filter(None, shape)) * item_size > room:
            raise TooLarge(f"A result of shape {list(shape)} does not fit this machine's memory.")


def _checked_and_lined_up(plan: Plan) -> Mapping[str, Array]:
    layout = plan.layout
    arrays = {
        name: checked_index(array, layout.group_count or 0)
        if name == GROUPS.name
        else cast(array, plan.dtype, name)
        for name, array in plan.arrays.items()
    }
    check_domains(plan.operation, arrays)
    return {name: array.reshape(layout.lined_up[name]) for name, array in arrays.items()}
