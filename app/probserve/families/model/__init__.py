"""`model_loglik` and `model_fit`: operators and densities, chained in a small language."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from probserve.backends.protocol import Cancellation, Compute
from probserve.engine.family import Family, Keys, Names
from probserve.engine.operation import BaseResult, Operation, Options
from probserve.engine.plan import Job, Plan, Result
from probserve.engine.shapes import Layout
from probserve.errors import InvalidInput, clipped
from probserve.estimation.differences import hessian_at
from probserve.families.fit import COVARIANCE, INCLUDE_COVARIANCE, INCLUDE_REASON, REASON, STATUS
from probserve.families.likelihood import HESSIAN, INCLUDE_HESSIAN
from probserve.families.model import requests
from probserve.families.model.estimates import ENTRIES_AT_ONCE, Estimates
from probserve.families.model.evaluation import Evaluator
from probserve.families.model.model import LOGLIK, MISSING, SIZE, Model, compiled
from probserve.families.model.requests import DATA, OUTPUTS, PARAMETERS, TEXT, key_of
from probserve.families.model.syntax import MODEL, parse
from probserve.fields import ANY_NAME, GRADIENTS, GROUPS, NUM_GROUPS, Option, Output
from probserve.machine import usable_cpus
from probserve.settings import Limits
from probserve.tensors import Array, Shape

_LOGLIK = Output("loglik", "The sum of all the ~ statements.")
_OUTPUTS = Output(ANY_NAME, "Those that were asked for, by name.", OUTPUTS.name)
_GROUPS = replace(GROUPS, meaning="Each row's group. Data of this length are split among them.")
_BYTES_A_STEP = 8 * 6 * 264  # its buffers in one thread
_MATRICES = 24  # as many as a fit or a Hessian holds at once


@dataclass(frozen=True, eq=False)
class ModelLoglikResult(BaseResult):
    loglik: Array
    gradients: dict[str, Array]
    outputs: dict[str, Array]
    missing: int
    hessian: Array | None = None


@dataclass(frozen=True, eq=False)
class ModelFitResult(BaseResult):
    parameters: dict[str, Array]
    standard_errors: dict[str, Array]
    loglik: Array
    aic: Array
    status: Array
    reason: Array
    outputs: dict[str, Array]
    output_errors: dict[str, Array]
    missing: int
    covariance: Array | None = None


class _Models(Family):
    name = MODEL
    description = "Operators and densities chained in a small language, differentiated and fitted."
    subject_kind = "operation"
    devices = ("cpu",)
    planning_bytes = 1 << 20
    if_too_costly = " A model counts its operations times its observations."

    def _operation(
        self,
        subject: str,
        summary: str,
        result: type[BaseResult],
        outputs: tuple[Output, ...],
        *options: Option,
    ) -> Operation:
        return Operation(
            family=self,
            subject=subject,
            summary=summary,
            formulas=(),
            inputs=(),
            outputs=outputs,
            result_type=result,
            extra_inputs=(_GROUPS,),
            collections=(DATA, PARAMETERS),
            own_options=(TEXT, OUTPUTS, NUM_GROUPS, *options),
            totals=("missing",),
            holders=tuple(each.within for each in outputs if each.within),
            dtypes=("float64",),
        )

    def particular(
        self, operation: Operation, options: Options, names: Names, limits: Limits | None
    ) -> tuple[Operation, Keys]:
        if (text := options[MODEL]) is None:
            raise InvalidInput(f"model is missing. {TEXT.meaning}", field=MODEL)
        if limits:
            requests.refuse_if_too_large(text, limits)
        outputs, needs_parameters = options[OUTPUTS.name], not self.is_iterative
        return requests.particular(operation, text, outputs, names, needs_parameters)

    def shapes(
        self, operation: Operation, given: Mapping[str, Shape], count: int | None, options: Options
    ) -> tuple[Layout, dict[str, Shape]]:
        source, index = parse(options[MODEL]), given.get(GROUPS.name, (0,))
        if len(index) != 1:
            raise InvalidInput(f"groups {list(index)} must be a flat list.", field=GROUPS.name)
        shapes = {name: given[key_of(name)] for name in source.data if key_of(name) in given}
        shapes |= {name: shape for name, shape in given.items() if name.startswith("levels(")}
        groups = () if count is None else (count,)
        if groups and index[0] not in (shape[0] for shape in shapes.values() if shape):
            complaint = f"has length {index[0]}, and none of the model's data has that length"
            raise InvalidInput(f"groups {complaint}.", field=GROUPS.name)
        rows = index[0] if groups else None
        get = partial(compiled, options[MODEL], tuple(shapes.items()), rows, options[OUTPUTS.name])
        model = get()
        for name, (own, _, _) in model.parameters.items():
            allowed = [(), own, *[(length, *own) for length in (*groups, 1) if groups or not own]]
            if (shape := given.get(key_of(name), ())) not in allowed:
                stacked = f", or {[*groups, *own]} with one for each group" * bool(groups)
                complaint = f"has the shape {list(shape)}, but is declared as {list(own)}{stacked}"
                raise InvalidInput(f"{clipped(name)} {complaint}.", field=clipped(key_of(name)))
        outputs = {
            each.name: model.shape_of(model.named[each.key], groups)
            if each.within
            else groups + (model.size,) * each.unknowns_axes
            for each in operation.outputs_with(options)
        }
        summed_to = groups or None
        return Layout(
            groups, index, (), {}, count, frozenset(), summed_to, model.size, model=get
        ), outputs

    def check(self, plan: Plan, limits: Limits) -> None:
        if self.is_iterative:
            limits.check(
                "max_model_unknowns", plan.layout.unknowns, "The number of unknowns", MODEL
            )

    @abstractmethod
    def _has_hessians(self, plan: Plan) -> bool: ...

    def evaluations(self, plan: Plan) -> int:
        model: Model = plan.layout.model()
        count = math.prod(plan.layout.shape)
        passes = 1 + 2 * model.size * self._has_hessians(plan)
        return passes * (model.cost(count) + count * model.size)

    def extra_bytes(self, job: Job) -> int:
        model: Model = job.plan.layout.model()
        count, size, program = math.prod(job.plan.layout.shape), model.size, model.whole.program
        steps = max((len(stage.steps) for stage in program.stages), default=0)
        total = usable_cpus() * (steps * _BYTES_A_STEP + 64 * program.memory_size)
        total += 8 * count * (2 * size + program.sum_count + 4)
        if (
            job.plan.layout.shape or program.memory_size > 1024
        ):  # rows are sorted, or blocks are large
            total += 2 * sum(8 * each.size for each in job.arrays.values())
        if self._has_hessians(job.plan):
            kept = (model.shape_of(node, (count,)) for node in model.repeated[0].outputs)
            at_once = min(count * (size + 4) ** 2, max(ENTRIES_AT_ONCE, size * size))
            total += 8 * (sum(map(math.prod, kept)) + 4 * count * size * size)
            total += 8 * _MATRICES * at_once * (1 if size > 40 else 8)
        return total


class ModelLikelihood(_Models):
    def operations(self) -> Iterator[Operation]:
        gradients = Output(ANY_NAME, "By parameter, in its shape.", GRADIENTS, "grad_")
        outputs = _LOGLIK, gradients, _OUTPUTS, HESSIAN
        summary = "A model's log-likelihood, with gradients"
        yield self._operation("loglik", summary, ModelLoglikResult, outputs, INCLUDE_HESSIAN)

    def _has_hessians(self, plan: Plan) -> bool:
        return HESSIAN.name in plan.outputs

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        model: Model = job.plan.layout.model()
        evaluator, shapes = Evaluator(model, job, cancellation), job.plan.outputs
        points, groups = evaluator.given_points(), evaluator.groups_shape
        sums, gradients, outputs = evaluator.run(model.whole, points, None, True)
        evaluator.refuse_faults(sums)
        values, missing = sums[:, LOGLIK], sums[:, MISSING].sum() if groups else sums.item(MISSING)
        if groups or not math.isfinite(values[0]):
            is_unknown = np.isnan(points).any(1)
            gradients[~(values > -np.inf)] = 0
            values = np.where(is_unknown, np.nan, np.fmax(values, -np.inf))
            gradients[is_unknown] = np.nan
        tensors = {_LOGLIK.name: values.reshape(groups)}
        for name, (shape, place, _) in model.parameters.items():
            tensors[f"grad_{name}"] = gradients[:, place].reshape(groups + shape)
        for (name, node), output in zip(model.outputs.items(), outputs, strict=True):
            tensors[name] = evaluator.as_given(node, output)
        if HESSIAN.name in shapes:
            tensors[HESSIAN.name] = _hessians(evaluator, points).reshape(shapes[HESSIAN.name])
        return _result(tensors, int(missing))


@np.errstate(all="ignore")
def _hessians(evaluator: Evaluator, points: Array) -> Array:
    (count, size), sizes = points.shape, evaluator.run(evaluator.model.census, points).sums[:, SIZE]
    hessians, step = np.empty((count, size, size)), max(ENTRIES_AT_ONCE // (size + 4) ** 2, 1)
    for first in range(0, count, step):
        some = np.arange(first, min(first + step, count))
        hessians[some] = hessian_at(evaluator.likelihood, points[some], some, sizes[some]).hessian
    hessians[np.isnan(points).any(1)] = np.nan
    return hessians


class ModelFit(_Models):
    is_iterative = True

    def operations(self) -> Iterator[Operation]:
        outputs = (
            Output(ANY_NAME, "The estimates, by name.", PARAMETERS.name),
            Output(ANY_NAME, "By parameter. NaN where there is none.", "standard_errors", "se_"),
            _LOGLIK,
            Output("aic", "From loglik, and how many numbers were estimated."),
            STATUS,
            REASON,
            _OUTPUTS,
            Output(
                ANY_NAME,
                "Each output's standard error, by the delta method.",
                "output_errors",
                "se_",
            ),
            COVARIANCE,
        )
        summary = "A model's maximum-likelihood parameters"
        always = replace(INCLUDE_REASON, meaning="Changes nothing: this reply always has reason.")
        yield self._operation("fit", summary, ModelFitResult, outputs, INCLUDE_COVARIANCE, always)

    def shapes(
        self, operation: Operation, given: Mapping[str, Shape], count: int | None, options: Options
    ) -> tuple[Layout, dict[str, Shape]]:
        layout, outputs = super().shapes(operation, given, count, options)
        layout.model().refuse_if_nothing_to_fit()
        return layout, outputs

    def _has_hessians(self, plan: Plan) -> bool:
        return True

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        model: Model = job.plan.layout.model()
        evaluator = Evaluator(model, job, cancellation)
        found, groups = Estimates(evaluator, job.progress), evaluator.groups_shape
        aic = 2 * (model.size - found.loglik)
        by_group = {
            "loglik": found.loglik,
            "aic": aic,
            "status": found.status,
            "reason": found.reason,
        }
        tensors = {name: each.reshape(groups) for name, each in by_group.items()}
        for name, (shape, place, _) in model.parameters.items():
            tensors[name] = found.parameters[:, place].reshape(groups + shape)
            tensors[f"se_{name}"] = found.errors[:, place].reshape(groups + shape)
        for name, (value, error) in found.outputs().items():
            tensors[name], tensors[f"se_{name}"] = value, error
        if shape := job.plan.outputs.get(COVARIANCE.name):
            tensors[COVARIANCE.name] = found.covariance().reshape(shape)
        result = _result(tensors, found.missing)
        result.warnings = [*found.cautions()]
        return result


def _result(tensors: dict[str, Array], missing: int) -> Result:
    return Result(tensors, {"missing": missing, "dtype": "float64", "device": "cpu"})
