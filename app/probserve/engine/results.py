"""What running a job gives, and the base of what the public functions return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from probserve.tensors import Array


@dataclass(slots=True)
class Result:
    tensors: dict[str, Array]  # the plan's outputs
    fields: dict[str, Any]  # the rest of a reply: the operation's totals, dtype and device
    fell_back: bool = False  # the GPU failed, and the CPU answered in its place
    warnings: Sequence[str] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseResult:
    """A family adds the other fields of its HTTP reply."""

    dtype: str
    device: str
    refs: dict[str, str] = field(default_factory=dict, repr=False)  # of what a server has kept
