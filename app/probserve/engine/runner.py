"""Running a job: its family says what to compute, and the devices say where."""

import contextlib
import functools
from typing import cast

from probserve.backends.devices import Devices
from probserve.backends.protocol import Cancellation, NotInPlace
from probserve.engine import card_arrays
from probserve.engine.family import family_of
from probserve.engine.plan import Job, Plan, Result
from probserve.errors import DeviceUnavailable, TooLarge
from probserve.tensors import FLOAT64


class Engine:
    def __init__(self, devices: Devices) -> None:
        self.devices, self.cpu = devices, devices.cpu
        self.threads = cast(int, self.cpu.describe()["threads"])

    def scratch_bytes(self, plan: Plan) -> int:
        """What the CPU needs besides the job's `working_bytes`. It grows only with long vectors."""
        if not plan.operation.has_components:
            return 0
        gradients = sum(name.startswith("grad_") for name in plan.outputs)
        is_heavy = plan.operation.formulas[0].is_heavy
        is_staged = is_heavy or plan.layout.group_count is not None
        dtype = FLOAT64 if is_heavy else plan.dtype
        return self.cpu.scratch_bytes(plan.layout.space, dtype, is_staged, gradients)

    def run(self, job: Job, cancellation: Cancellation | None = None) -> Result:
        cancellation = cancellation or Cancellation()
        operation, device = job.plan.operation, job.plan.options["device"]
        if "gpu" not in operation.family.devices:
            if device == "gpu":
                raise DeviceUnavailable(f"{operation.name} runs on the CPU only.", field="device")
            device = "cpu"
        card = card_arrays.card_of(job.arrays)
        if device == "gpu":
            self.devices.require_gpu(card)
        try:
            if card is not None:
                return self._from_card(job, device, card, cancellation)
            return self._from_host(job, device, cancellation)
        except MemoryError:
            raise TooLarge("There is not enough free memory for this request.") from None

    def _from_host(self, job: Job, device: str, cancellation: Cancellation) -> Result:
        # The system may grant more than it has, and end the process when the pages are touched.
        if shape := job.plan.oversized_output:
            cause = f"A result of shape {list(shape)} does not fit this machine's memory."
            raise job.plan.explained(TooLarge(cause))
        job.cpu = self.cpu
        compute = functools.partial(self.devices.run, device, cancellation)
        return family_of(job.plan.operation).run(job, compute, cancellation)

    def _from_card(self, job: Job, device: str, card: int, cancellation: Cancellation) -> Result:
        """The results are on that card too, whichever device computes them."""
        if tries_gpu := device != "cpu" and all(job.plan.layout.space):
            in_place = functools.partial(self.devices.run_in_place, device, card)
            with contextlib.suppress(NotInPlace):
                return family_of(job.plan.operation).run(job, in_place, cancellation)
        on_host = Job(job.plan, card_arrays.on_host(job.arrays))
        # A job that asked for the GPU comes here if it is empty, or to have a bad element named.
        is_empty_on_gpu = device == "gpu" and not tries_gpu
        result = self._from_host(on_host, "gpu" if is_empty_on_gpu else "cpu", cancellation)
        result.tensors, result.fell_back = card_arrays.on_card(result.tensors, card), tries_gpu
        return result
