"""The public functions' signatures and meanings, written once.

Each only describes a request. The library and the two clients each wrap them with a way to answer.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar, get_args

from numpy.typing import ArrayLike, DTypeLike

from probserve.catalog.operations import Operation, find_operation
from probserve.engine.results import (
    ElementwiseGradResult,
    ElementwiseResult,
    FitResult,
    LoglikResult,
    PdfGradResult,
    PdfResult,
    Served,
)
from probserve.tensors import Array

P = ParamSpec("P")
R = TypeVar("R", bound=Served)
_Function = TypeVar("_Function", bound=Callable[..., Any])

Tensor: TypeAlias = ArrayLike | dict[str, str]  # to a server, {"ref": id} names one that it keeps


@dataclass(slots=True)
class Request(Generic[R]):
    """The arguments as the caller gave them: nothing is converted or checked yet."""

    result_class: type[R]
    operation: Operation
    tensors: Mapping[str, object]
    options: Mapping[str, object]

    def result(self, outputs: Mapping[str, Array], fields: Mapping[str, Any]) -> R:
        """From a reply's tensors, by their /v2 names, and its other fields."""
        given = {self.operation.value_name: None, **self.operation.nested(outputs), **fields}
        known = self.result_class.__dataclass_fields__  # a newer server may say more
        return self.result_class(**{name: value for name, value in given.items() if name in known})


def described_by(describe: Callable[..., Any], function: _Function, owner: str = "") -> _Function:
    """Gives `function`, or a method of the class `owner`, the name and help of `describe`."""
    signature = inspect.signature(describe)
    first = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)] if owner else []
    function.__name__, function.__doc__ = describe.__name__, describe.__doc__
    function.__qualname__ = f"{owner}.{describe.__name__}".lstrip(".")
    vars(function)["__signature__"] = signature.replace(
        parameters=[*first, *signature.parameters.values()],
        return_annotation=get_args(signature.return_annotation)[0],
    )
    return function


def pdf(
    distribution: str,
    sample: Tensor,
    *,
    is_log: bool = False,
    check_support: bool = True,
    groups: Tensor | None = None,
    num_groups: int | None = None,
    exposure: Tensor | None = None,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    keep: Sequence[str] | None = None,
    **parameters: Tensor,
) -> Request[PdfResult]:
    """The density of `sample`, or its logarithm.

    Parameters line up with the sample's leading axes, so `sample [B, S]` with `mu [B]` is one
    parameter set a row. `dtype` defaults to NumPy's promotion of the sample and parameters.
    """
    return Request(
        PdfResult,
        find_operation("pdf", distribution),
        {"sample": sample, **parameters, "groups": groups, "exposure": exposure},
        {"is_log": is_log, "check_support": check_support, "num_groups": num_groups}
        | {"dtype": dtype, "device": device, "keep": keep},
    )


def pdf_grad(
    distribution: str,
    sample: Tensor,
    *,
    is_log: bool = False,
    check_support: bool = True,
    groups: Tensor | None = None,
    num_groups: int | None = None,
    exposure: Tensor | None = None,
    grad_output: Tensor | None = None,
    wrt: Sequence[str] | None = None,
    include_value: bool = True,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    keep: Sequence[str] | None = None,
    **parameters: Tensor,
) -> Request[PdfGradResult]:
    """As `pdf`, with gradients for the inputs named in `wrt` (default: all).

    Each is the sum of `grad_output` times the partial derivative, in its input's own shape.
    """
    return Request(
        PdfGradResult,
        find_operation("pdf", distribution, with_gradients=True),
        {"sample": sample, **parameters}
        | {"groups": groups, "exposure": exposure, "grad_output": grad_output},
        {"is_log": is_log, "check_support": check_support, "num_groups": num_groups}
        | {"wrt": wrt, "include_value": include_value}
        | {"dtype": dtype, "device": device, "keep": keep},
    )


def elementwise(
    operator: str,
    lhs: Tensor,
    rhs: Tensor,
    *,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    keep: Sequence[str] | None = None,
) -> Request[ElementwiseResult]:
    """`operator` on each pair of elements, broadcast by NumPy's rule.

    `dtype` defaults to NumPy's promotion of `lhs` and `rhs`.
    """
    return Request(
        ElementwiseResult,
        find_operation("elementwise", operator),
        {"lhs": lhs, "rhs": rhs},
        {"dtype": dtype, "device": device, "keep": keep},
    )


def elementwise_grad(
    operator: str,
    lhs: Tensor,
    rhs: Tensor,
    *,
    grad_output: Tensor | None = None,
    wrt: Sequence[str] | None = None,
    include_value: bool = True,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    keep: Sequence[str] | None = None,
) -> Request[ElementwiseGradResult]:
    """As `elementwise`, in a float dtype, with gradients as `pdf_grad` has them."""
    return Request(
        ElementwiseGradResult,
        find_operation("elementwise", operator, with_gradients=True),
        {"lhs": lhs, "rhs": rhs, "grad_output": grad_output},
        {
            "wrt": wrt,
            "include_value": include_value,
            "dtype": dtype,
            "device": device,
            "keep": keep,
        },
    )


def loglik(
    distribution: str,
    sample: Tensor,
    *,
    weights: Tensor | None = None,
    groups: Tensor | None = None,
    num_groups: int | None = None,
    exposure: Tensor | None = None,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    keep: Sequence[str] | None = None,
    **parameters: Tensor,
) -> Request[LoglikResult]:
    """The log density summed over the sample's last axis, or by group, with its gradients.

    A NaN sample or a zero weight drops the observation. Results are float64.
    """
    return Request(
        LoglikResult,
        find_operation("loglik", distribution),
        {
            "sample": sample,
            **parameters,
            "weights": weights,
            "groups": groups,
            "exposure": exposure,
        },
        {"num_groups": num_groups, "dtype": dtype, "device": device, "keep": keep},
    )


def fit(
    distribution: str,
    sample: Tensor,
    *,
    weights: Tensor | None = None,
    groups: Tensor | None = None,
    num_groups: int | None = None,
    exposure: Tensor | None = None,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    keep: Sequence[str] | None = None,
    **parameters: Tensor,
) -> Request[FitResult]:
    """The parameters that maximise `loglik`, for each row or group. Those given are held fixed.

    `status` is 0 for converged, 1 on the domain's boundary, 2 where no estimate exists and 3 for
    not converged.
    """
    return Request(
        FitResult,
        find_operation("fit", distribution),
        {
            "sample": sample,
            **parameters,
            "weights": weights,
            "groups": groups,
            "exposure": exposure,
        },
        {"num_groups": num_groups, "dtype": dtype, "device": device, "keep": keep},
    )
