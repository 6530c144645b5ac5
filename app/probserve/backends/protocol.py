"""The one interface between the engine and its backends."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from probserve.tensors import Array, Dtype, Shape

FLOAT64 = np.dtype(np.float64)
EXPOSED = "exposed_"  # before the name of a kernel whose last input is an exposure


@functools.cache
def struct_name(kernel: str) -> str:
    """What the headers call it."""
    return kernel.title().replace("_", "")


@dataclass(slots=True)
class Groups:
    """Chooses a parameter set for each position along the first axis."""

    index: Array  # int64, in range, and lined up like an input
    count: int
    inputs: list[bool]  # for each input: whether its first axis runs over the groups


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
    has_counts: bool = False  # the samples are mostly whole numbers
    groups: Groups | None = None
    # If set, this is a likelihood: the value is weighted too, and summed to this shape (by group,
    # if there are any). A NaN sample or a zero weight drops out.
    summed_to: Shape | None = None
    kept: Sequence[Array] = ()  # long-lived and immutable; the arrays above may be views of them

    @property
    def value_shape(self) -> Shape:
        if self.summed_to is not None:
            return self.summed_to
        return (*self.shape[:-1], 1) if self.has_components else self.shape

    @property
    def output_dtype(self) -> Dtype:
        return self.dtype if self.summed_to is None else FLOAT64

    def is_summed(self, position: int) -> bool:
        """Whether the gradient of the input at `position` is accumulated, in float64."""
        return (
            self.summed_to is not None
            or (self.groups is not None and self.groups.inputs[position])
            or self.inputs[position].size < math.prod(self.shape)
        )


@dataclass(slots=True)
class Outputs:
    """In the call's rank and output dtype. What was not wanted is None."""

    value: Array | None
    gradients: list[Array | None]
    outside_support: int
    missing: int = 0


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


class Bounds(NamedTuple):
    """What a float array must meet, unless it is NaN. The weight comes after the inputs."""

    position: int
    lowest: float
    highest: float
    floor: int  # the position of an array that it must exceed, or -1


# Takes inputs and a weight. Gives None if one of them is out of bounds.
PreparedCall = Callable[[list[Array], Array | None], Outputs | None]


@runtime_checkable
class PreparingBackend(Backend, Protocol):
    def prepare(self, call: Call, bounds: Sequence[Bounds]) -> PreparedCall:
        """For running a call that has no groups on other arrays, of the same shapes."""
        ...
