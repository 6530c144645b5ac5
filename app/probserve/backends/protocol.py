"""The one interface between the engine and its backends."""

from dataclasses import dataclass
from typing import Protocol

from probserve.tensors import Array, Dtype, Shape


@dataclass(slots=True)
class Call:
    """Every array has the rank of `shape`, and stretches along its axes of size 1."""

    kernel: str
    dtype: Dtype
    shape: Shape  # not empty; with the components' axis last, if there is one
    has_components: bool
    inputs: list[Array]
    weight: Array | None  # None when no gradient is wanted
    wants_value: bool
    wants_gradient: list[bool]
    is_log: bool
    check_support: bool
    simplex_tolerance: float

    @property
    def value_shape(self) -> Shape:
        return (*self.shape[:-1], 1) if self.has_components else self.shape


@dataclass(slots=True)
class Outputs:
    """In the call's dtype and rank. What was not wanted is None."""

    value: Array | None
    gradients: list[Array | None]
    outside_support: int


class Cancellation:
    """Lets another thread stop a call, whose outputs then mean nothing."""

    def __init__(self) -> None:
        self.flag = bytearray(1)

    def cancel(self) -> None:
        self.flag[0] = 1

    @property
    def is_cancelled(self) -> bool:
        return bool(self.flag[0])


class Backend(Protocol):
    def run(self, call: Call, cancellation: Cancellation) -> Outputs: ...

    def describe(self) -> dict[str, object]:
        """Its entry in /v1/info."""
        ...
