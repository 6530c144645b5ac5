"""`compare`: `goodness` for several distributions. Only tables offer it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.distribution import Distribution, parameter
from probserve.engine.operation import Operation
from probserve.engine.plan import Job, Plan, Result
from probserve.engine.planning import make_plan
from probserve.engine.shapes import InputShapes, Layout
from probserve.errors import InvalidInput
from probserve.estimation.outcomes import Reason, Status
from probserve.families.fit import INCLUDE_COVARIANCE, REASON, STATUS
from probserve.families.goodness import STATISTICS, Goodness
from probserve.families.goodness.run import Assessment
from probserve.fields import ANY_NUMBER, EXPOSURE, TRIALS, Option, Output
from probserve.tensors import FLOAT64, Array, dtype_name

_GOODNESS = Goodness()
_TESTS = {each.subject: each for each in _GOODNESS.operations()}
CANDIDATES = [DISTRIBUTIONS[name] for name in _TESTS]
COUNTS, CONTINUOUS = "counts", "continuous"
DISTRIBUTIONS_OPTION = Option(
    "distributions",
    "Names with commas between, or counts, or continuous. Default: all whose support holds the "
    "sample.",
    "list",
    (*_TESTS, COUNTS, CONTINUOUS),
    (),
    example="uniform,normal",
)
# Of the operations that take several distributions at once.
ALL_PARAMETERS = {
    entry.name: parameter(entry.name, "Of each distribution that has it.", ANY_NUMBER, 1)
    for each in CANDIDATES
    for entry in each.parameters
}
ALL_PER = (EXPOSURE, replace(TRIALS, default=None))


def kind_of(distribution: Distribution) -> str:
    return COUNTS if distribution.is_discrete else CONTINUOUS


def candidates(options: Mapping[str, Any]) -> list[Distribution]:
    words = {*options[DISTRIBUTIONS_OPTION.name]} or {COUNTS, CONTINUOUS}
    return [each for each in CANDIDATES if words & {each.name, kind_of(each)}]


def can_take(distribution: Distribution, plan: Plan) -> bool:
    """Trials only bound a count, but a fit that ignored an exposure would be of another mean."""
    return EXPOSURE.name not in plan.shapes or distribution.per is EXPOSURE


def plan_for(operation: Operation, plan: Plan, **more: tuple[int, ...]) -> Plan:
    """One distribution's, with those of the plan's inputs and options that it takes."""
    shapes = {**more, **plan.shapes}
    if plan.layout.group_count is not None:
        shapes[operation.index] = plan.layout.lined_up[operation.index]
    signature = tuple((n, shape, FLOAT64) for n, shape in shapes.items() if n in operation.tensors)
    choices = tuple(plan.options.get(n, usual) for n, usual in operation.default_options.items())
    return make_plan(operation, signature, choices, plan.layout.group_count)


class Compare(Goodness):
    """Each output has a last axis of candidates."""

    name = "compare"
    table_rows = "candidates"

    def operations(self) -> Iterator[Operation]:
        like = _TESTS["normal"]
        estimates = (Output(name, entry.meaning) for name, entry in ALL_PARAMETERS.items())
        outputs = (*STATISTICS, STATUS, REASON, *estimates)
        options = (each for each in like.own_options if each is not INCLUDE_COVARIANCE)
        yield replace(
            like,
            family=self,
            subject="",
            summary="Several distributions, fitted, tested and ranked",
            inputs=(_TESTS["student_t"].inputs[0], *ALL_PARAMETERS.values()),
            optional=tuple(ALL_PARAMETERS),
            extra_inputs=(*like.extra_inputs, *ALL_PER),
            outputs=tuple(replace(each, unknowns_axes=1) for each in outputs),
            own_options=(DISTRIBUTIONS_OPTION, *options),
            foreign_names={},
        )

    def layout(self, inputs: InputShapes) -> Layout:
        if all(each.name in inputs.given for each in ALL_PER):
            raise InvalidInput("No distribution takes both exposure and trials.", field=TRIALS.name)
        return replace(super().layout(inputs), unknowns=len(candidates(inputs.options)))

    def evaluations(self, plan: Plan) -> int:
        return sum(map(_GOODNESS.evaluations, _plans(plan).values()))

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        plan, assessments = job.plan, {}
        arrays = {TRIALS.name: np.ones(()), **job.arrays}
        for place, own in _plans(plan).items():
            one = replace(job, plan=own, arrays=arrays)
            assessments[place] = Assessment(one, self.footprint(own), compute, cancellation)
        total = sum(each.evaluations for each in assessments.values())
        advance = self.admitted(job, total, cancellation)

        blanks = {STATUS.name: Status.NO_ESTIMATE, REASON.name: Reason.NONE}
        tensors: dict[str, Array] = {
            name: np.full(shape, blanks.get(name, np.nan)) for name, shape in plan.outputs.items()
        }
        result = Result(tensors, {"missing": 0, "dtype": dtype_name(plan.dtype), "device": "cpu"})
        for place, assessment in assessments.items():
            found = assessment.run(advance)
            for name in tensors.keys() & found.tensors.keys():
                tensors[name][..., place] = found.tensors[name]
            result.fields, result.warnings = found.fields, found.warnings or result.warnings
        return result


def _plans(plan: Plan) -> dict[int, Plan]:
    """By the candidates' places. With its one trial given, a binomial refuses no count."""
    places = enumerate(candidates(plan.options))
    return {i: plan_for(_TESTS[d.name], plan, trials=()) for i, d in places if can_take(d, plan)}
