"""The description of an operation's inputs, options and outputs."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from probserve.tensors import Array, Dtype

FLOAT_DTYPES = ("float16", "float32", "float64")
INTEGER_DTYPES = ("int8", "uint8", "int32", "int64")


@dataclass(frozen=True)
class Domain:
    """An interval, perhaps without 0. Infinity is never in it."""

    text: str
    low: float = -math.inf
    high: float = math.inf
    includes_low: bool = False
    includes_high: bool = False
    excludes_zero: bool = False

    def excludes(self, values: Array | float) -> Any:
        """False for NaN, which means missing."""
        below = values < self.low if self.includes_low else values <= self.low
        above = values > self.high if self.includes_high else values >= self.high
        return below | above | (self.excludes_zero and values == 0)

    def ends(self, dtype: Dtype) -> tuple[float, float]:
        """The least and the greatest number of a float dtype that are in it."""
        low, high = dtype.type(self.low), dtype.type(self.high)
        with np.errstate(under="ignore"):
            return (
                float(low if self.includes_low else np.nextafter(low, high)),
                float(high if self.includes_high else np.nextafter(high, low)),
            )


FINITE = Domain("finite")
POSITIVE = Domain("finite and greater than 0", low=0)
NONNEGATIVE = Domain("finite and at least 0", low=0, includes_low=True)
PROBABILITY = Domain("greater than 0 and at most 1", low=0, high=1, includes_high=True)


@dataclass(frozen=True)
class Input:
    name: str
    meaning: str
    example: tuple[float, ...]
    domain: Domain | None = None
    integer_domain: Domain | None = None  # in place of `domain`, for an integer dtype
    exceeds: str | None = None  # another input that each element must be greater than
    is_index: bool = False  # int64, whatever the operation's dtype
    example_rows: int | None = None  # if the example is a matrix

    @property
    def example_shape(self) -> tuple[int, ...]:
        rows = self.example_rows
        return (rows, len(self.example) // rows) if rows else (len(self.example),)


@dataclass(frozen=True)
class Option:
    name: str
    meaning: str
    kind: Literal["flag", "count", "choice", "list"] = "flag"
    choices: tuple[str, ...] = ()  # of a choice or a list


@dataclass(frozen=True)
class Output:
    """A tensor in a reply: the field `key`, or the entry `key` of the field `within`."""

    key: str
    meaning: str
    within: str | None = None
    prefix: str = ""
    is_integer: bool = False

    @property
    def name(self) -> str:
        """What /v2 and CSV call it."""
        return self.prefix + self.key
