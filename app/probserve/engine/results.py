"""What the public functions return: the fields of the matching HTTP reply."""

from dataclasses import dataclass

from probserve.tensors import Array


@dataclass(frozen=True, eq=False)
class PdfResult:
    density: Array
    outside_support: int
    dtype: str
    device: str


@dataclass(frozen=True, eq=False)
class PdfGradResult:
    density: Array | None
    gradients: dict[str, Array]
    outside_support: int
    dtype: str
    device: str


@dataclass(frozen=True, eq=False)
class ElementwiseResult:
    result: Array
    dtype: str
    device: str


@dataclass(frozen=True, eq=False)
class ElementwiseGradResult:
    result: Array | None
    gradients: dict[str, Array]
    dtype: str
    device: str


@dataclass(frozen=True, eq=False)
class LoglikResult:
    loglik: Array
    gradients: dict[str, Array]
    outside_support: int
    missing: int
    dtype: str
    device: str


@dataclass(frozen=True, eq=False)
class FitResult:
    parameters: dict[str, Array]
    standard_errors: dict[str, Array]
    loglik: Array
    status: Array
    missing: int
    dtype: str
    device: str
