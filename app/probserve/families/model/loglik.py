"""`model_loglik`: a model's value and derivatives at given parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from probserve.engine.operation import BaseResult, Operation
from probserve.engine.plan import Job, Plan, Result
from probserve.estimation.differences import hessian_at
from probserve.families.likelihood import HESSIAN, INCLUDE_HESSIAN
from probserve.families.model.evaluation import Evaluator
from probserve.families.model.family import ASSIGNED, LOGLIK, ModelFamily
from probserve.families.model.model import MISSING, SIZE, TOTAL
from probserve.fields import ANY_NAME, GRADIENTS, Output
from probserve.tensors import Array

_GRADIENTS = Output(ANY_NAME, "By parameter, in its shape.", GRADIENTS, "grad_")


@dataclass(frozen=True, eq=False)
class ModelLoglikResult(BaseResult):
    loglik: Array
    gradients: dict[str, Array]
    outputs: dict[str, Array]
    missing: int
    hessian: Array | None = None


class ModelLikelihood(ModelFamily):
    def operations(self) -> Iterator[Operation]:
        yield self.operation(
            *("loglik", INCLUDE_HESSIAN),
            summary="A model's log-likelihood, with gradients",
            outputs=(LOGLIK, _GRADIENTS, ASSIGNED, HESSIAN),
            result_type=ModelLoglikResult,
        )

    def has_hessians(self, plan: Plan) -> bool:
        return HESSIAN.name in plan.outputs

    def answer(self, evaluator: Evaluator, job: Job) -> Result:
        model, points, groups = evaluator.model, evaluator.given_points(), evaluator.groups_shape
        sums, gradients, outputs = evaluator.run(model.whole, points, None, True)
        evaluator.refuse_faults(sums)
        values, missing = sums[:, TOTAL], sums[:, MISSING].sum() if groups else sums.item(MISSING)
        if groups or not math.isfinite(values[0]):
            is_unknown = np.isnan(points).any(1)
            gradients[~(values > -np.inf)], gradients[is_unknown] = 0, np.nan
            values = np.where(is_unknown, np.nan, np.fmax(values, -np.inf))
        tensors = {
            LOGLIK.name: values.reshape(groups),
            **evaluator.by_parameter(gradients, "grad_"),
        }
        for (name, node), output in zip(model.outputs.items(), outputs, strict=True):
            tensors[name] = evaluator.as_given(node, output)
        if self.has_hessians(job.plan):
            hessians = _hessians(evaluator, points)
            tensors[HESSIAN.name] = hessians.reshape(job.plan.outputs[HESSIAN.name])
        return Result(tensors, {"missing": int(missing)})


@np.errstate(all="ignore")
def _hessians(evaluator: Evaluator, points: Array) -> Array:
    (count, size), sizes = points.shape, evaluator.run(evaluator.model.census, points).sums[:, SIZE]
    hessians = np.full((count, size, size), np.nan)
    for some in evaluator.batches(np.flatnonzero(~np.isnan(points).any(1))):
        hessians[some] = hessian_at(evaluator.likelihood, points[some], some, sizes[some]).hessian
    return hessians
