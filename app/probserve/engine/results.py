"""What the public functions return: the fields of the matching HTTP reply."""

from dataclasses import dataclass, field

from probserve.tensors import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Served:
    dtype: str
    device: str
    refs: dict[str, str] = field(default_factory=dict, repr=False)  # of what a server has kept


@dataclass(frozen=True, eq=False)
class PdfResult(Served):
    density: Array
    outside_support: int


@dataclass(frozen=True, eq=False)
class PdfGradResult(Served):
    density: Array | None
    gradients: dict[str, Array]
    outside_support: int


@dataclass(frozen=True, eq=False)
class ElementwiseResult(Served):
    result: Array


@dataclass(frozen=True, eq=False)
class ElementwiseGradResult(Served):
    result: Array | None
    gradients: dict[str, Array]


@dataclass(frozen=True, eq=False)
class LoglikResult(Served):
    loglik: Array
    gradients: dict[str, Array]
    outside_support: int
    missing: int


@dataclass(frozen=True, eq=False)
class FitResult(Served):
    parameters: dict[str, Array]
    standard_errors: dict[str, Array]
    loglik: Array
    status: Array
    missing: int
