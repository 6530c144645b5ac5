"""What a family of operations provides. Shared code asks it, and never tests which one it has."""

import math
from abc import abstractmethod
from collections.abc import Iterator

from probserve.backends.protocol import Cancellation, Compute
from probserve.engine.operation import FamilyTraits, Operation
from probserve.engine.plan import Job, Plan, Result
from probserve.engine.shapes import InputShapes, Layout
from probserve.tensors import dtype_name


class Family(FamilyTraits):
    """The defaults suit a distribution's formula, run once for each sample."""

    @abstractmethod
    def operations(self) -> Iterator[Operation]:
        """The family's operations, each with its inputs, options, outputs and result type."""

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

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        """By default, the job is a single call. `compute` heeds the cancellation by itself."""
        plan, operation = job.plan, job.plan.operation
        outputs = compute(job.call())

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
    assert isinstance(operation.family, Family)
    return operation.family
