"""What a family of operations provides. Shared code asks it, and never tests which one it has."""

import math
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping

from probserve.backends.protocol import Cancellation, Compute
from probserve.engine.operation import FamilyTraits, Operation, Options
from probserve.engine.plan import Job, Plan, Result
from probserve.engine.shapes import InputShapes, Layout
from probserve.fields import GRADIENTS
from probserve.settings import Limits
from probserve.tensors import Shape, dtype_name

# The names in each of a request's collections. That of a flat list of inputs is "".
Names = Mapping[str, Collection[str]]
Keys = Mapping[tuple[str, str], str]  # from a collection and a name in it, to its input


class Family(FamilyTraits):
    """The defaults suit a distribution's formula, run once for each sample."""

    @abstractmethod
    def operations(self) -> Iterator[Operation]:
        """The family's operations, each with its inputs, options, outputs and result type."""

    def particular(
        self, operation: Operation, options: Options, names: Names, limits: Limits | None
    ) -> tuple[Operation, Keys]:
        """Of an operation that has collections: one that has an input for each name it needs."""
        raise NotImplementedError

    def layout(self, inputs: InputShapes) -> Layout:
        return inputs.layout()

    def shapes(
        self, operation: Operation, given: Mapping[str, Shape], count: int | None, options: Options
    ) -> tuple[Layout, dict[str, Shape]]:
        """From the inputs' shapes and the number of groups, the layout and the outputs' shapes."""
        layout, outputs = self.layout(InputShapes(operation, given, count, options)), {}
        for output in operation.outputs_with(options | dict(given)):
            if output.within == GRADIENTS:
                if output.key in (options.get("wrt") or given):
                    outputs[output.name] = given[output.key]
            elif options.get("include_value", True):
                own = (
                    layout.components
                    if output.within
                    else (layout.unknowns,) * output.unknowns_axes
                )
                outputs[output.name] = (
                    layout.shape + own + (layout.predictions,) * output.is_prediction
                )
        return layout, outputs

    def check(self, plan: Plan, limits: Limits) -> None:
        """Refuses what is over a limit that only this family has."""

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
