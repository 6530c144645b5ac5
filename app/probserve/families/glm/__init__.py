"""`glm`: a regression for each row or group."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from probserve.backends.protocol import Cancellation
from probserve.distributions import DISTRIBUTIONS
from probserve.domains import bounds_of, refuse_out_of_bounds
from probserve.engine.calls import Compute
from probserve.engine.operation import Operation
from probserve.engine.plan import Job, Plan
from probserve.engine.results import BaseResult, Result
from probserve.engine.shapes import InputShapes, Layout
from probserve.errors import InvalidInput
from probserve.families.fit import COVARIANCE, INCLUDE_COVARIANCE, REASON, STATUS, Fit, estimates_of
from probserve.families.fit.batches import Footprint
from probserve.families.fit.run import checked_inputs, run_in_batches
from probserve.families.glm.batch import Regressions
from probserve.families.glm.estimates import Method
from probserve.families.likelihood import LOGLIK
from probserve.fields import (
    FINITE,
    GROUPS,
    INFORMATION,
    NONNEGATIVE,
    NUM_GROUPS,
    OFFSET,
    POSITIVE,
    WEIGHTS,
    Input,
    Option,
    Output,
    Role,
)
from probserve.tensors import FLOAT64, Array, cast

_DESIGN = Input(
    "design",
    Role.DESIGN,
    "A row for each observation and a column for each coefficient. No intercept is added.",
    (1, 0, 1, 1, 1, 2, 1, 3, 1, 4),
    FINITE,
    example_rows=5,
)
_RIDGE = Input(
    "ridge",
    Role.PER_COEFFICIENT,
    "Half of it times each coefficient's square is a penalty. A scalar, or one for each column.",
    (0.1,),
    NONNEGATIVE,
)
_PRIOR = (
    Input(
        "prior_alpha", Role.PARAMETER, "The median of a lognormal prior on alpha.", (0.5,), POSITIVE
    ),
    Input(
        "prior_width",
        Role.PARAMETER,
        "That prior's standard deviation in ln alpha.",
        (1,),
        POSITIVE,
    ),
)
_COX_REID = Option(
    "cox_reid",
    "Whether sigma or alpha is adjusted for having fitted the coefficients. Default: false.",
    default=False,
)
_INFORMATION = Option(
    "information",
    "What the coefficients' errors come from. Default: observed.",
    "choice",
    INFORMATION,
    "observed",
)
_OF_COEFFICIENTS = (
    Output("coefficients", "With a last axis for the design's columns.", unknowns_axes=1),
    Output("coefficient_errors", "NaN for an infinite coefficient.", unknowns_axes=1),
    Output("p_values", "Two-sided Wald tests, by the normal distribution.", unknowns_axes=1),
)
_FOREIGN_NAMES = dict.fromkeys(("exog", "X", "x", "covariates"), "design holds the covariates")
_PRODUCTS_AN_EVALUATION = 32  # BLAS does about this many in the time of a density
_FACTORISATIONS = 16  # keeps each short, for nothing can interrupt one
_TABLES = 2  # a regression holds this many times a fit's temporaries
_BYTES_A_DESIGN_ELEMENT = 48


@dataclass(frozen=True, eq=False)
class GlmResult(BaseResult):
    coefficients: Array
    coefficient_errors: Array
    p_values: Array
    parameters: dict[str, Array]
    standard_errors: dict[str, Array]
    loglik: Array
    status: Array
    reason: Array
    missing: int
    covariance: Array | None = None


class Glm(Fit):
    name = "glm"
    description = "Regressions of the mean on a design, for each row or group."
    table_rows = "terms"

    def operations(self) -> Iterator[Operation]:
        for fit in super().operations():
            distribution = DISTRIBUTIONS[fit.subject]
            if not (kind := distribution.regression):
                continue
            scale = [each for each in distribution.parameters if each.name == kind.scale_name]
            optional = [*scale, *_PRIOR * (distribution.is_discrete and bool(scale))]
            exposure = [kind.exposure_input] if kind.exposure_input else []
            yield replace(
                fit,
                summary=f"Regression under {distribution.title}",
                inputs=(replace(fit.inputs[0], example=(1, 6, 2, 20, 9)), _DESIGN, *optional),
                outputs=(
                    *_OF_COEFFICIENTS,
                    *estimates_of(scale),
                    LOGLIK,
                    STATUS,
                    REASON,
                    COVARIANCE,
                ),
                result_type=GlmResult,
                extra_inputs=(WEIGHTS, GROUPS, *exposure, OFFSET, _RIDGE),
                optional=tuple(each.name for each in optional),
                own_options=(NUM_GROUPS, _COX_REID, _INFORMATION, INCLUDE_COVARIANCE),
                holders=("parameters", "standard_errors"),
                foreign_names=_FOREIGN_NAMES,
            )

    def layout(self, inputs: InputShapes) -> Layout:
        layout, given = super().layout(inputs), inputs.given
        design, observations = given[_DESIGN.name], layout.space[-1]
        if len(design) != 2 or design[0] != observations:
            raise InvalidInput(
                f"design {list(design)} must be a matrix with a row for each of the "
                f"{observations} observations, which are the last axis of sample "
                f"{list(given['sample'])}, and a column for each coefficient.",
                field=_DESIGN.name,
            )
        if (ridge := given.get(_RIDGE.name, ())) not in ((), (1,), design[1:]):
            complaint = (
                f"must be a scalar, or have a value for each of design's {design[1]} columns"
            )
            raise InvalidInput(f"ridge {list(ridge)} {complaint}.", field=_RIDGE.name)
        if prior := [each.name for each in _PRIOR if each.name in given]:
            if "alpha" in given:
                raise InvalidInput("alpha is held fixed, so it takes no prior.", field=prior[0])
            if lacking := [each.name for each in _PRIOR if each.name not in given]:
                raise InvalidInput(f"{prior[0]} needs {lacking[0]}.", field=lacking[0])
        return replace(layout, unknowns=design[1])

    def evaluations(self, plan: Plan) -> int:
        layout, passes = plan.layout, max(DISTRIBUTIONS[plan.operation.subject].fit_passes, 8)
        observations, fits = math.prod(layout.space), math.prod(layout.shape)
        products = layout.unknowns**2 * (observations + _FACTORISATIONS * fits * layout.unknowns)
        return passes * (observations + products // _PRODUCTS_AN_EVALUATION)

    def footprint(self, plan: Plan) -> Footprint:
        size, is_grouped = plan.layout.unknowns, plan.layout.group_count is not None
        return Footprint(_TABLES + is_grouped * size // 8, size * size)

    def extra_bytes(self, job: Job) -> int:
        return super().extra_bytes(job) + job.arrays[_DESIGN.name].size * _BYTES_A_DESIGN_ELEMENT

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        plan, inputs = job.plan, checked_inputs(job)
        design = _rounded(job, _DESIGN)
        with np.errstate(all="ignore"):  # one quick pass finds each row that is not finite
            means = design @ np.full(design.shape[1], 0.5 / max(design.shape[1], 1))
        if not np.isfinite(means).all():
            _refuse_outside_domain(_DESIGN, design)
            inputs["sample"] = np.where(np.isnan(means), np.nan, inputs["sample"])
        _refuse_outside_domain(_RIDGE, ridge := _rounded(job, _RIDGE))
        is_grouped = plan.layout.group_count is not None
        regressions = Regressions(
            Method(
                DISTRIBUTIONS[plan.operation.subject],
                plan.options[_COX_REID.name],
                plan.options[_INFORMATION.name] == "expected",
                COVARIANCE.name in plan.outputs,
            ),
            np.broadcast_to(ridge, design.shape[1]),
            None if is_grouped else design[None],
        )
        inputs |= {_DESIGN.name: design} if is_grouped else {}
        return run_in_batches(job, inputs, regressions, self.footprint(plan), compute, cancellation)


def _rounded(job: Job, entry: Input) -> Array:
    """An input that does not line up with the sample, in float64. It is 0 if it was not given."""
    array = cast(job.arrays.get(entry.name, np.zeros(())), job.plan.dtype, entry.name)
    return cast(array, FLOAT64, entry.name)


def _refuse_outside_domain(entry: Input, array: Array) -> None:
    refuse_out_of_bounds(bounds_of([entry], {entry.name: array.shape}, array.dtype), [array])
