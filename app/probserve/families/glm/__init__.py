"""`glm`: a regression for each row or group."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions import DISTRIBUTIONS
from probserve.domains import bounds_of, refuse_out_of_bounds
from probserve.engine.operation import BaseResult, Operation
from probserve.engine.plan import Job, Plan, Result
from probserve.engine.shapes import InputShapes, Layout
from probserve.errors import InvalidInput
from probserve.families.batched.batches import Footprint
from probserve.families.batched.run import checked_inputs, run_in_batches
from probserve.families.fit import COVARIANCE, INCLUDE_COVARIANCE, REASON, STATUS, Fit, estimates_of
from probserve.families.glm.batch import MEANS, OVERDISPERSION, Regressions
from probserve.families.glm.inference import Method, overdispersion_warnings
from probserve.families.likelihood import LOGLIK
from probserve.fields import (
    FINITE,
    GROUPS,
    INFORMATION,
    NONNEGATIVE,
    NUM_GROUPS,
    OFFSET,
    POSITIVE,
    TESTS,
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
_NEW_DESIGN = replace(
    _DESIGN,
    name="new_design",
    role=Role.NEW_DESIGN,
    meaning="Rows with the design's columns, for each of which to predict the mean.",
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
    "What the coefficients' errors come from; robust is the sandwich. Default: observed.",
    "choice",
    INFORMATION,
    "observed",
)
_TEST = Option(
    "test",
    "What the p-values come from; likelihood_ratio refits without each column. Default: wald.",
    "choice",
    TESTS,
    "wald",
)
_LEVEL = Option(
    "level", "The confidence of a prediction's interval. Default: 0.95.", "fraction", default=0.95
)
_OF_PREDICTIONS = tuple(
    Output(name, meaning, on_request=_NEW_DESIGN.name, is_prediction=True)
    for name, meaning in zip(
        MEANS,
        (
            "For each row of new_design, at one unit of exposure or one trial, and no offset.",
            "The lower end of each mean's confidence interval.",
            "The upper end.",
        ),
        strict=True,
    )
)
_OF_COEFFICIENTS = (
    Output(
        "coefficients", "For each column. NaN if the data do not determine it.", unknowns_axes=1
    ),
    Output("coefficient_errors", "NaN for an infinite coefficient.", unknowns_axes=1),
    Output(
        "p_values", "Two-sided, and by Student's t if a variance is estimated.", unknowns_axes=1
    ),
)
_FOREIGN_NAMES = dict.fromkeys(("exog", "X", "x", "covariates"), "design holds the covariates")
_PRODUCTS_AN_EVALUATION = 32  # BLAS does about this many in the time of a density
_PASSES_A_REFIT = 8  # at a given scale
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
    means: Array | None = None
    means_lower: Array | None = None
    means_upper: Array | None = None


class Glm(Fit):
    name = "glm"
    description = "Regressions of the mean on a design, for each row or group."
    table_rows = "terms"
    over_partitions = "gathered"

    def operations(self) -> Iterator[Operation]:
        for fit in super().operations():
            distribution = DISTRIBUTIONS[fit.subject]
            if not (kind := distribution.regression):
                continue
            scale = [each for each in distribution.parameters if each.name == kind.scale_name]
            optional = [*scale, *_PRIOR * (distribution.is_discrete and bool(scale))]
            of_each = (replace(e, drops_nan=True) for e in (WEIGHTS, *kind.own_inputs, OFFSET))
            example = (0, 1, 0, 1, 1) if kind.link.has_two_ends else (1, 6, 2, 20, 9)
            hints = fit.foreign_names.items()
            of_per = {name: hint for name, hint in hints if fit.per and hint.startswith(fit.per)}
            yield replace(
                fit,
                summary=f"Regression under {distribution.title}",
                inputs=(replace(fit.inputs[0], example=example), _DESIGN, *optional),
                outputs=(
                    *_OF_COEFFICIENTS,
                    *estimates_of(scale),
                    LOGLIK,
                    STATUS,
                    REASON,
                    COVARIANCE,
                    *_OF_PREDICTIONS,
                ),
                result_type=GlmResult,
                extra_inputs=(*of_each, GROUPS, _RIDGE, _NEW_DESIGN),
                optional=tuple(each.name for each in optional),
                own_options=(
                    NUM_GROUPS,
                    _COX_REID,
                    _INFORMATION,
                    INCLUDE_COVARIANCE,
                    _TEST,
                    _LEVEL,
                ),
                holders=("parameters", "standard_errors"),
                foreign_names=_FOREIGN_NAMES | of_per,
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
        new = given.get(_NEW_DESIGN.name, (0, design[1]))
        if new[1:] != design[1:]:
            complaint = f"must be a matrix with design's {design[1]} columns"
            raise InvalidInput(f"new_design {list(new)} {complaint}.", field=_NEW_DESIGN.name)
        if inputs.options[_INFORMATION.name] == "robust" and inputs.options[_TEST.name] != "wald":
            raise InvalidInput(
                "likelihood_ratio trusts the distribution, so it does not go with robust. "
                "Leave one of them out.",
                field=_TEST.name,
            )
        return replace(layout, unknowns=design[1], predictions=new[0])

    def evaluations(self, plan: Plan) -> int:
        layout = plan.layout
        passes = max(DISTRIBUTIONS[plan.operation.subject].fit_passes, _PASSES_A_REFIT)
        observations, fits = math.prod(layout.space), math.prod(layout.shape)
        products = layout.unknowns**2 * (observations + _FACTORISATIONS * fits * layout.unknowns)
        if plan.options[_TEST.name] == "likelihood_ratio":
            passes += _PASSES_A_REFIT * layout.unknowns
        a_prediction = len(MEANS) + 2 * layout.unknowns**2 // _PRODUCTS_AN_EVALUATION
        predictions = fits * layout.predictions * a_prediction
        return passes * (observations + products // _PRODUCTS_AN_EVALUATION) + predictions

    def footprint(self, plan: Plan) -> Footprint:
        size, is_grouped = plan.layout.unknowns, plan.layout.group_count is not None
        a_fit = size * size + plan.layout.predictions * (size + 8) // 4
        return Footprint(_TABLES + is_grouped * size // 8, a_fit)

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
        _refuse_outside_domain(_NEW_DESIGN, new_design := _rounded(job, _NEW_DESIGN))
        is_grouped = plan.layout.group_count is not None
        options = plan.options
        distribution = DISTRIBUTIONS[plan.operation.subject]
        regressions = Regressions(
            Method(distribution, options[_COX_REID.name], options[_INFORMATION.name]),
            options,
            np.broadcast_to(ridge, design.shape[1]),
            None if is_grouped else design[None],
            new_design if _NEW_DESIGN.name in job.arrays else None,
        )
        inputs |= {_DESIGN.name: design} if is_grouped else {}
        outputs = {**plan.outputs, OVERDISPERSION: plan.layout.shape}
        # Its products have BLAS's threads.
        work = replace(job, plan=replace(plan, outputs=outputs), threads=1), inputs, regressions
        result = run_in_batches(*work, self.footprint(plan), compute, cancellation)
        remedy = regressions.method.kind.if_overdispersed
        result.warnings = [*overdispersion_warnings(result.tensors.pop(OVERDISPERSION), remedy)]
        return result


def _rounded(job: Job, entry: Input) -> Array:
    """An input that does not line up with the sample, in float64. It is 0 if it was not given."""
    array = cast(job.arrays.get(entry.name, np.zeros(())), job.plan.dtype, entry.name)
    return cast(array, FLOAT64, entry.name)


def _refuse_outside_domain(entry: Input, array: Array) -> None:
    refuse_out_of_bounds(bounds_of([entry], {entry.name: array.shape}, array.dtype), [array])
