"""What a family of operations provides. Shared code asks it, and never tests which one it has."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Protocol

from probserve.backends.protocol import Cancellation
from probserve.engine import calls
from probserve.engine.operation import Operation
from probserve.engine.options import Options
from probserve.engine.plan import Job, Plan
from probserve.engine.results import Result
from probserve.engine.shapes import InputShapes, Layout
from probserve.tensors import FLOAT64, Dtype, Shape, dtype_name

# What each row of a table of a family's results stands for. None if it takes no tables.
TableRows = Literal["observations", "draws", "groups", "terms"] | None


class Family(Protocol):
    """The defaults suit a distribution's formula, run once for each sample."""

    name: str  # in routes and operation ids
    description: str
    subject_kind: str = "distribution"
    devices: tuple[str, ...] = ("cpu", "gpu")
    table_rows: TableRows = None
    is_iterative: bool = False  # it loops in Python, so even a small job is slow
    shape_rule: str = (
        "Shapes line up from their leading axes, and only an axis of size 1 stretches."
    )

    def operations(self) -> Iterator[Operation]:
        """The family's operations, each with its inputs, options, outputs and result type."""
        ...

    def padded(self, shape: Shape, rank: int) -> Shape:
        """`shape` lined up with a result of `rank` axes. Axes past that rank are cut off."""
        return (shape + (1,) * rank)[:rank]

    def layout(self, inputs: InputShapes) -> Layout:
        return inputs.layout()

    def default_dtype(self, promoted: Dtype) -> Dtype:
        """The dtype to compute in, from NumPy's promotion of the inputs."""
        return promoted if promoted.kind == "f" else FLOAT64

    def evaluations(self, plan: Plan) -> int:
        """The cost that limits and queues count."""
        return math.prod(plan.layout.space) * plan.operation.formulas[0].cost

    def switches(self, options: Options) -> dict[str, Any]:
        """Those of a call's fields that only this family sets."""
        return {}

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
