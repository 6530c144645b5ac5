"""Running a plan: convert, check the values, choose the device, compute."""

import math
from dataclasses import dataclass

import numpy as np

from probserve import machine
from probserve.backends.gpu.installation import GpuFailure
from probserve.backends.protocol import Backend, Call, Cancellation, Outputs, PreparingBackend
from probserve.engine import calls, card_arrays
from probserve.engine.dispatch.dispatcher import Answer, Dispatcher
from probserve.engine.dispatch.gpu import Gpu, GpuSettings
from probserve.engine.domains import admitted
from probserve.engine.plan import Plan
from probserve.errors import DeviceUnavailable, TooLarge, TooSlow
from probserve.tensors import Array, dtype_name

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
    def __init__(self, cpu: Backend, gpu: Gpu | None = None) -> None:
        self._cpu = cpu
        self._preparing_cpu = cpu if isinstance(cpu, PreparingBackend) else None
        self._gpu = gpu or Gpu(GpuSettings(device="cpu"))
        self._dispatcher = Dispatcher(cpu, self._gpu)

    def describe(self) -> dict[str, object]:
        """This and `devices` wait for the GPU's self-test, if it is still running."""
        return {"cpu": self._cpu.describe(), "gpu": self._gpu.describe()}

    def devices(self) -> list[str]:
        return ["cpu", "gpu"] if self._gpu.describe()["available"] else ["cpu"]

    def require_device(self, device: str) -> None:
        if device == "gpu":
            try:
                self._gpu.backend()
            except GpuFailure as cause:
                raise DeviceUnavailable(f"No GPU is available: {cause}.", field="device") from None

    def backend_to_prepare(self, plan: Plan) -> PreparingBackend | None:
        """The one that will answer every plan like this, if that is certain and it can prepare."""
        is_certain = self._dispatcher.rules_out_gpu(plan.evaluations, plan.options.device)
        return self._preparing_cpu if is_certain else None

    def run(self, plan: Plan, cancellation: Cancellation | None = None) -> Result:
        operation, device = plan.operation, plan.options.device
        if "gpu" not in operation.devices:
            if device == "gpu":
                raise DeviceUnavailable(f"{operation.name} runs on the CPU only.", field="device")
            device = "cpu"
        self.require_device(device)
        try:
            if (card := card_arrays.card_of(plan)) is not None:
                return self._from_card(plan, device, card)
            return self._from_host(plan, device, cancellation or Cancellation())
        except MemoryError:
            raise TooLarge("There is not enough free memory for this request.") from None

    def _from_host(self, plan: Plan, device: str, cancellation: Cancellation) -> Result:
        def compute(call: Call) -> Answer:
            if not all(call.shape):
                return Answer(calls.empty_outputs(call), "gpu" if device == "gpu" else "cpu")
            answer = self._dispatcher.run(call, device, cancellation)
            if cancellation.is_cancelled:
                raise TooSlow("The request ran past its time limit. Send it in smaller batches.")
            return answer

        _check_memory(plan)
        arrays = admitted(plan, plan.arrays)
        if plan.operation.family != "fit":
            return _result(plan, compute(calls.make_call(plan, arrays)))

        from probserve.engine.fits.run import run_fit  # SciPy is slow to import

        tensors, missing = run_fit(plan, arrays, lambda call: compute(call).outputs)
        return Result(tensors, {"missing": missing}, dtype_name(plan.dtype), "cpu")

    def _from_card(self, plan: Plan, device: str, card: int) -> Result:
        """The results are on that card too, whichever device computes them."""

        def in_place() -> Outputs | None:
            return card_arrays.run_in_place(self._gpu.backend(card), plan)

        tries_gpu = device != "cpu" and plan.evaluations > 0
        if tries_gpu and (outputs := self._dispatcher.attempt(in_place, device)):
            return _result(plan, Answer(outputs, "gpu"))
        device = "gpu" if device == "gpu" else "cpu"
        result = self._from_host(card_arrays.on_host(plan), device, Cancellation())
        result.tensors, result.fell_back = card_arrays.on_card(result.tensors, card), tries_gpu
        return result


def _result(plan: Plan, answer: Answer) -> Result:
    outputs = answer.outputs
    counts = {"outside_support": outputs.outside_support, "missing": outputs.missing}
    totals = {name: counts[name] for name in plan.operation.totals}
    tensors = calls.named_outputs(plan, outputs)
    return Result(tensors, totals, dtype_name(plan.dtype), answer.device, answer.fell_back)


def _check_memory(plan: Plan) -> None:
    """The system may grant more than it has, and end the process when the pages are touched."""
    item_size = 8 if plan.operation.sums_observations else plan.dtype.itemsize
    for shape in plan.outputs.values():
        room = machine.usable_memory() if all(shape) else _LARGEST_ARRAY
        if math.prod(filter(None, shape)) * item_size > room:
            raise TooLarge(f"A result of shape {list(shape)} does not fit this machine's memory.")
