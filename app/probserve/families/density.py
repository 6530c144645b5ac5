"""`pdf` and `pdf_grad`: a density for each sample."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.family import Family
from probserve.engine.operation import BaseResult, Operation, with_gradients
from probserve.engine.plan import Job, Plan, Result
from probserve.engine.shapes import InputShapes, Layout
from probserve.errors import InvalidInput
from probserve.fields import GROUPS, NUM_GROUPS, Option, Output
from probserve.tensors import Array

_SWITCHES = (
    Option("is_log", "Whether to return the log density. Default: false.", default=False),
    Option(
        "check_support", "If false, the formula is applied anywhere. Default: true.", default=True
    ),
)
_ALONG = "Differentiate the log density's gradients once more, in this input. Default: none."


@dataclass(frozen=True, eq=False)
class PdfResult(BaseResult):
    density: Array
    outside_support: int


@dataclass(frozen=True, eq=False)
class PdfGradResult(BaseResult):
    density: Array | None
    gradients: dict[str, Array]
    outside_support: int


class Density(Family):
    name = "pdf"
    description = "Densities. Parameters line up with the sample's leading axes."
    table_rows = "observations"

    def operations(self) -> Iterator[Operation]:
        for each in DISTRIBUTIONS.values():
            density = Operation(
                family=self,
                subject=each.name,
                summary=f"Density of {each.title}",
                formulas=each.formulas,
                inputs=(each.sample, *each.parameters),
                outputs=(Output("density", "The density, or with is_log its logarithm."),),
                result_type=PdfResult,
                extra_inputs=(GROUPS, *each.extra_inputs),
                own_options=(*_SWITCHES, NUM_GROUPS),
                totals=("outside_support",),
                foreign_names=each.foreign_names,
            )
            gradients = with_gradients(density, PdfGradResult)
            along = Option("along", _ALONG, "choice", density.input_names)
            yield from (density, replace(gradients, own_options=(*gradients.own_options, along)))

    def highest_order(self, options: Mapping[str, Any]) -> int:
        """Second derivatives are of logarithms, within the support."""
        return 2 if options.get("is_log") and options.get("check_support", True) else 1

    def layout(self, inputs: InputShapes) -> Layout:
        if inputs.options.get("along") and self.highest_order(inputs.options) < 2:
            raise InvalidInput("along needs is_log and check_support.", field="along")
        return inputs.layout()

    def evaluations(self, plan: Plan) -> int:
        passes = plan.operation.formulas[0].hessian.cost if plan.options.get("along") else 1
        return passes * super().evaluations(plan)

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        if not (along := job.plan.options.get("along")):
            return super().run(job, compute, cancellation)
        position = job.plan.operation.input_names.index(along)
        return super().run(job, lambda call: compute(call.hessian_row(position)), cancellation)
