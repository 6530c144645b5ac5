"""What a family of operations provides. Shared code asks it, and never tests which one it has."""

import math
from collections.abc import Iterator
from typing import Protocol

from probserve.backends.protocol import Cancellation
from probserve.engine import calls
from probserve.engine.operation import Operation
from probserve.engine.plan import Job, Plan
from probserve.engine.results import Result
from probserve.engine.shapes import InputShapes, Layout
from probserve.engine.traits import FamilyTraits
from probserve.tensors import dtype_name


class Family(FamilyTraits, Protocol):
    """The defaults suit a distribution's formula, run once for each sample."""

    def operations(self) -> Iterator[Operation]:
        """The family's operations, each with its inputs, options, outputs and result type."""
        ...

    def layout(self, inputs: InputShapes) -> Layout:
        return inputs.layout()

    def evaluations(self, plan: Plan) -> int:
        """The cost that limits and queues count."""
        return math.prod(plan.layout.space) * plan.operation.formulas[0].cost

    def caution(self, plan: Plan) -> str | None:
        """A warning for a Python caller whose valid request is probably not what was meant."""
        return None

    def extra_bytes(self, job: Job) -> int:
        """The memory that `run` takes besides the converted inputs and the outputs."""
        return 0

    def run(self, job: Job, compute: calls.Compute, cancellation: Cancellation) -> Result:
        """By default, the job is a single call. `compute` heeds the cancellation by itself."""
        plan, operation = job.plan, job.plan.operation
        outputs = compute(calls.call_of(job))

        tensors, fields, wanted = {}, {}, iter(plan.outputs.items())
        for array in (outputs.value, *outputs.gradients):
            if array is not None:
                name, shape = next(wanted)
                tensors[name] = array.reshape(shape)
        for name in operation.totals:
            fields[name] = getattr(outputs, name)
        fields["dtype"], fields["device"] = dtype_name(plan.dtype), outputs.device
        return Result(tensors, fields, outputs.fell_back)


def family_of(operation: Operation) -> Family:
    """An operation is defined before plans are, so its own type names only the traits."""
    return operation.family  # type: ignore[return-value]
