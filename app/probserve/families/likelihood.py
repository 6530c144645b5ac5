"""`loglik`: log densities summed over the observations, with the parameters' gradients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from probserve.distributions import DISTRIBUTIONS
from probserve.engine.family import Family
from probserve.engine.operation import Operation, gradients_of
from probserve.engine.plan import Plan
from probserve.engine.results import BaseResult
from probserve.engine.shapes import InputShapes, Layout
from probserve.errors import InvalidInput
from probserve.fields import EXPOSURE, GROUPS, NUM_GROUPS, WEIGHTS, Output, Role
from probserve.tensors import FLOAT64, Array

LOGLIK = Output("loglik", "The weighted sum of the log densities, over the sample's last axis.")
_THREE_VECTORS = (0.2, 0.3, 0.5, 0.1, 0.5, 0.4, 0.4, 0.2, 0.4)


@dataclass(frozen=True, eq=False)
class LoglikResult(BaseResult):
    loglik: Array
    gradients: dict[str, Array]
    outside_support: int
    missing: int


class Likelihood(Family):
    name = "loglik"
    description = "Log densities summed over the sample's last axis, or by group."
    table_rows = "groups"
    shape_rule = f"{Family.shape_rule} The observations' axis is set aside first."

    def operations(self) -> Iterator[Operation]:
        for each in DISTRIBUTIONS.values():
            meaning = each.sample.meaning.replace("Where to evaluate", "The observations")
            sample = replace(each.sample, meaning=meaning)
            if each.has_components:
                sample = replace(sample, example=_THREE_VECTORS, example_rows=3)
            yield Operation(
                family=self,
                subject=each.name,
                summary=f"Log-likelihood under {each.title}, with gradients",
                formulas=each.formulas,
                inputs=(sample, *each.parameters),
                outputs=(LOGLIK, *gradients_of(each.parameters)),
                result_type=LoglikResult,
                extra_inputs=(WEIGHTS, GROUPS, *[EXPOSURE] * each.takes_exposure),
                weight=WEIGHTS.name,
                own_options=(NUM_GROUPS,),
                totals=("outside_support", "missing"),
                result_dtype=FLOAT64,
                foreign_names=each.foreign_names,
            )

    def layout(self, inputs: InputShapes) -> Layout:
        if inputs.group_count is not None:
            return inputs.layout(sums=(inputs.group_count,))
        sample, shapes = inputs.operation.sample, inputs.shapes
        if not shapes[sample]:
            complaint = "needs an axis of observations to sum over"
            raise InvalidInput(f"{sample} {list(inputs.given[sample])} {complaint}.", field=sample)
        # The observations' axis stays last, whatever the parameters' rank.
        shapes |= {name: (*shapes[name], 1) for name in inputs.named(Role.PARAMETER)}
        rank = max(map(len, shapes.values())) - 1
        shapes |= {name: self.padded(each[:-1], rank) + each[-1:] for name, each in shapes.items()}
        return inputs.layout(sums=inputs.stretched()[:-1])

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
