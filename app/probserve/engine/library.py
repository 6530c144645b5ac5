"""The public functions."""

import functools
from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike, DTypeLike

from probserve.catalog.operations import Operation, find_operation
from probserve.engine.arguments import plan_call
from probserve.engine.factory import library_engine
from probserve.engine.results import (
    ElementwiseGradResult,
    ElementwiseResult,
    PdfGradResult,
    PdfResult,
)
from probserve.engine.runner import Result


def pdf(
    distribution: str,
    sample: ArrayLike,
    *,
    is_log: bool = False,
    check_support: bool = True,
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
        {"sample": sample, **parameters},
        {"is_log": is_log, "check_support": check_support, "dtype": dtype, "device": device},
    )
    assert result.value is not None
    return PdfResult(result.value, result.outside_support, result.dtype, result.device)


def pdf_grad(
    distribution: str,
    sample: ArrayLike,
    *,
    is_log: bool = False,
    check_support: bool = True,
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
        {"sample": sample, **parameters, "grad_output": grad_output},
        {
            "is_log": is_log,
            "check_support": check_support,
            "wrt": wrt,
            "include_value": include_value,
            "dtype": dtype,
            "device": device,
        },
    )
    return PdfGradResult(
        result.value, result.gradients, result.outside_support, result.dtype, result.device
    )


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
    assert result.value is not None
    return ElementwiseResult(result.value, result.dtype, result.device)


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
    return ElementwiseGradResult(result.value, result.gradients, result.dtype, result.device)


def _run(
    operation: Operation, tensors: Mapping[str, object], options: Mapping[str, object]
) -> Result:
    return default_engine().run(plan_call(operation, tensors, options))


default_engine = functools.cache(library_engine)
