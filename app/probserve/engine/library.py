"""The public functions."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from probserve.catalog.operations import Operation, find_operation
from probserve.engine.arguments import plan_call
from probserve.engine.factory import library_engine
from probserve.engine.results import (
    ElementwiseGradResult,
    ElementwiseResult,
    FitResult,
    LoglikResult,
    PdfGradResult,
    PdfResult,
)


def pdf(
    distribution: str,
    sample: ArrayLike,
    *,
    is_log: bool = False,
    check_support: bool = True,
    groups: ArrayLike | None = None,
    num_groups: int | None = None,
    exposure: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    **parameters: ArrayLike,
) -> PdfResult:
    """The density of `sample`, or its logarithm.

    Parameters line up with the sample's leading axes, so `sample [B, S]` with `mu [B]` is one
    parameter set a row. `dtype` defaults to NumPy's promotion of the sample and parameters.
    """
    result = _run(
        find_operation("pdf", distribution, with_gradients=False),
        {"sample": sample, **parameters, "groups": groups, "exposure": exposure},
        {
            "is_log": is_log,
            "check_support": check_support,
            "num_groups": num_groups,
            "dtype": dtype,
            "device": device,
        },
    )
    return PdfResult(**result)


def pdf_grad(
    distribution: str,
    sample: ArrayLike,
    *,
    is_log: bool = False,
    check_support: bool = True,
    groups: ArrayLike | None = None,
    num_groups: int | None = None,
    exposure: ArrayLike | None = None,
    grad_output: ArrayLike | None = None,
    wrt: Sequence[str] | None = None,
    include_value: bool = True,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    **parameters: ArrayLike,
) -> PdfGradResult:
    """As `pdf`, with gradients for the inputs named in `wrt` (default: all).

    Each is the sum of `grad_output` times the partial derivative, in its input's own shape.
    """
    result = _run(
        find_operation("pdf", distribution, with_gradients=True),
        {
            "sample": sample,
            **parameters,
            "groups": groups,
            "exposure": exposure,
            "grad_output": grad_output,
        },
        {
            "is_log": is_log,
            "check_support": check_support,
            "num_groups": num_groups,
            "wrt": wrt,
            "include_value": include_value,
            "dtype": dtype,
            "device": device,
        },
    )
    return PdfGradResult(result.pop("density", None), **result)


def elementwise(
    operator: str,
    lhs: ArrayLike,
    rhs: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    device: str = "auto",
) -> ElementwiseResult:
    """`operator` on each pair of elements, broadcast by NumPy's rule.

    `dtype` defaults to NumPy's promotion of `lhs` and `rhs`.
    """
    result = _run(
        find_operation("elementwise", operator, with_gradients=False),
        {"lhs": lhs, "rhs": rhs},
        {"dtype": dtype, "device": device},
    )
    return ElementwiseResult(**result)


def elementwise_grad(
    operator: str,
    lhs: ArrayLike,
    rhs: ArrayLike,
    *,
    grad_output: ArrayLike | None = None,
    wrt: Sequence[str] | None = None,
    include_value: bool = True,
    dtype: DTypeLike | None = None,
    device: str = "auto",
) -> ElementwiseGradResult:
    """As `elementwise`, in a float dtype, with gradients as `pdf_grad` has them."""
    result = _run(
        find_operation("elementwise", operator, with_gradients=True),
        {"lhs": lhs, "rhs": rhs, "grad_output": grad_output},
        {"wrt": wrt, "include_value": include_value, "dtype": dtype, "device": device},
    )
    return ElementwiseGradResult(result.pop("result", None), **result)


def loglik(
    distribution: str,
    sample: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    num_groups: int | None = None,
    exposure: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    **parameters: ArrayLike,
) -> LoglikResult:
    """The log density summed over the sample's last axis, or by group, with its gradients.

    A NaN sample or a zero weight drops the observation. Results are float64.
    """
    result = _run(
        find_operation("loglik", distribution),
        {
            "sample": sample,
            **parameters,
            "weights": weights,
            "groups": groups,
            "exposure": exposure,
        },
        {"num_groups": num_groups, "dtype": dtype, "device": device},
    )
    return LoglikResult(**result)


def fit(
    distribution: str,
    sample: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    num_groups: int | None = None,
    exposure: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    **parameters: ArrayLike,
) -> FitResult:
    """The parameters that maximise `loglik`, for each row or group. Those given are held fixed.

    `status` is 0 for converged, 1 on the domain's boundary, 2 where no estimate exists and 3 for
    not converged.
    """
    result = _run(
        find_operation("fit", distribution),
        {
            "sample": sample,
            **parameters,
            "weights": weights,
            "groups": groups,
            "exposure": exposure,
        },
        {"num_groups": num_groups, "dtype": dtype, "device": device},
    )
    return FitResult(**result)


def _run(
    operation: Operation, tensors: Mapping[str, object], options: Mapping[str, object]
) -> dict[str, Any]:
    result = default_engine().run(plan_call(operation, tensors, options))
    return operation.nested(result.tensors) | result.fields


default_engine = functools.cache(library_engine)
