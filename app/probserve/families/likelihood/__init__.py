"""`loglik`: log densities summed over the observations, with the parameters' gradients."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.family import Family
from probserve.engine.operation import (
    BaseResult,
    Operation,
    OverPartitions,
    TableRows,
    gradients_of,
)
from probserve.engine.plan import Job, Plan, Result
from probserve.engine.shapes import InputShapes, Layout
from probserve.errors import InvalidInput
from probserve.families.batched.batches import working_bytes
from probserve.families.likelihood import partly_seen
from probserve.families.likelihood.derivatives import hessian, weighted_gradients
from probserve.fields import (
    GRAD_OUTPUT,
    GROUPS,
    NUM_GROUPS,
    OBSERVED,
    PARTLY_SEEN,
    SAMPLE_UPPER,
    WEIGHTS,
    Option,
    Output,
    Role,
)
from probserve.tensors import FLOAT64, Array, Shape

LOGLIK = Output("loglik", "The weighted sum of the log densities, over the sample's last axis.")
INCLUDE_HESSIAN = Option(
    "include_hessian", "Whether to add the second derivatives. Default: false.", default=False
)
HESSIAN = Output(
    "hessian",
    "Each sum's second derivatives, with two last axes for the parameters in their order.",
    on_request=INCLUDE_HESSIAN.name,
    unknowns_axes=2,
)
_BYTES_A_DERIVATIVE = 40  # a sum's own, with the kernel's working copy
_THREE_VECTORS = (0.2, 0.3, 0.5, 0.1, 0.5, 0.4, 0.4, 0.2, 0.4)


@dataclass(frozen=True, eq=False)
class LoglikResult(BaseResult):
    loglik: Array
    gradients: dict[str, Array]
    outside_support: int
    missing: int
    hessian: Array | None = None


class Likelihood(Family):
    name = "loglik"
    description = "Log densities summed over the sample's last axis, or by group."
    table_rows: TableRows = "groups"
    over_partitions: OverPartitions = "added"
    shape_rule = f"{Family.shape_rule} The observations' axis is set aside first."

    def operations(self) -> Iterator[Operation]:
        for each in DISTRIBUTIONS.values():
            meaning = each.sample.meaning.replace("Where to evaluate", "The observations")
            sample = replace(each.sample, meaning=meaning)
            if each.has_components:
                sample = replace(sample, example=_THREE_VECTORS, example_rows=3)
            in_part = PARTLY_SEEN.values() if each.tails else ()
            yield Operation(
                family=self,
                subject=each.name,
                summary=f"Log-likelihood under {each.title}, with gradients",
                formulas=each.formulas,
                inputs=(sample, *each.parameters),
                outputs=(LOGLIK, *gradients_of(each.parameters), HESSIAN),
                result_type=LoglikResult,
                extra_inputs=(WEIGHTS, GROUPS, *each.extra_inputs, *in_part, GRAD_OUTPUT),
                weight=WEIGHTS.name,
                own_options=(NUM_GROUPS, INCLUDE_HESSIAN),
                totals=("outside_support", "missing"),
                result_dtype=FLOAT64,
                foreign_names=each.foreign_names,
            )

    def highest_order(self, options: Mapping[str, Any]) -> int:
        return 2

    def layout(self, inputs: InputShapes) -> Layout:
        if {OBSERVED.name, SAMPLE_UPPER.name} <= inputs.given.keys():
            raise InvalidInput(
                "observed does not go with sample_upper. For a value that is only known to exceed "
                "the sample, make sample_upper NaN or infinite.",
                field=OBSERVED.name,
            )
        layout = inputs.layout(self._sums(inputs))
        parameters = len(inputs.operation.named(Role.PARAMETER))
        return replace(layout, unknowns=parameters * math.prod(layout.components))

    def _sums(self, inputs: InputShapes) -> Shape:
        if inputs.group_count is not None:
            return (inputs.group_count,)
        sample, shapes = inputs.operation.sample, inputs.shapes
        if not shapes[sample]:
            complaint = "needs an axis of observations to sum over"
            raise InvalidInput(f"{sample} {list(inputs.given[sample])} {complaint}.", field=sample)
        # The observations' axis stays last, whatever the parameters' rank.
        shapes |= {name: (*shapes[name], 1) for name in inputs.named(Role.PARAMETER)}
        rank = max(map(len, shapes.values())) - 1
        shapes |= {name: self.padded(each[:-1], rank) + each[-1:] for name, each in shapes.items()}
        return inputs.stretched()[:-1]

    def evaluations(self, plan: Plan) -> int:
        passes = 1 + (GRAD_OUTPUT.name in plan.layout.lined_up)
        others = partly_seen.interval_evaluations(plan, HESSIAN.name in plan.outputs)
        if HESSIAN.name in plan.outputs:
            passes += plan.operation.formulas[0].hessian.cost
            others += math.prod(plan.outputs[HESSIAN.name])
        return passes * super().evaluations(plan) + others

    def extra_bytes(self, job: Job) -> int:
        layout = job.plan.layout
        if partly_seen.is_partly_seen(job.plan):
            groups = job.arrays.get(job.plan.operation.index)
            sums = math.prod(layout.shape) * (layout.unknowns + 1) * _BYTES_A_DERIVATIVE
            return sums + working_bytes(layout, groups, partly_seen.FOOTPRINT)
        is_by_sum = HESSIAN.name in job.plan.outputs or GRAD_OUTPUT.name in job.arrays
        return is_by_sum * math.prod(layout.shape) * (layout.unknowns + 1) * _BYTES_A_DERIVATIVE

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        if partly_seen.is_partly_seen(job.plan):
            return partly_seen.run(job, compute, cancellation)
        result = super().run(job, compute, cancellation)
        if GRAD_OUTPUT.name in job.arrays:
            result.tensors |= weighted_gradients(job, result.tensors, compute)
        if shape := job.plan.outputs.get(HESSIAN.name):
            result.tensors[HESSIAN.name] = hessian(job, compute).reshape(shape)
        return result

    def caution(self, plan: Plan) -> str | None:
        layout, sample = plan.layout, plan.operation.sample
        is_one_axis = len(layout.shape) == 1 and layout.shape[0] > 1 and layout.group_count is None
        if not is_one_axis or plan.shapes[sample] != layout.shape + layout.components:
            return None
        return (
            f"{sample} and the parameters both have length {layout.shape[0]}, so each parameter "
            "set gets a sum over the whole sample. To pair each observation with its own set, "
            f"pass {sample}[:, None]. To keep this meaning without a warning, pass {sample}[None]."
        )
