"""The facts about a family that need no plan. `family.py` adds what it does with one."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol

from probserve.tensors import FLOAT64, Dtype, Shape

# What each row of a table of a family's results stands for. None if it takes no tables.
TableRows = Literal["observations", "draws", "groups", "terms"] | None
# How it runs on a table that is in partitions: on each alone, on each with its first row's place,
# by adding up their results, by passes over them all, or only with each group's rows in one.
OverPartitions = Literal["alone", "placed", "added", "passes", "gathered"]


class FamilyTraits(Protocol):
    name: str  # in routes and operation ids
    description: str
    subject_kind: str = "distribution"
    devices: tuple[str, ...] = ("cpu", "gpu")
    table_rows: TableRows = None
    over_partitions: OverPartitions = "alone"
    is_iterative: bool = False  # it loops in Python, so even a small job is slow
    shape_rule: str = (
        "Shapes line up from their leading axes, and only an axis of size 1 stretches."
    )

    def padded(self, shape: Shape, rank: int) -> Shape:
        """`shape` lined up with a result of `rank` axes. Axes past that rank are cut off."""
        return (shape + (1,) * rank)[:rank]

    def default_dtype(self, promoted: Dtype) -> Dtype:
        """The dtype to compute in, from NumPy's promotion of the inputs."""
        return promoted if promoted.kind == "f" else FLOAT64

    def switches(self, options: dict[str, Any]) -> dict[str, Any]:
        """Those of a call's fields that only this family sets."""
        return {}

    def highest_order(self, options: Mapping[str, Any]) -> int:
        """Of the derivatives that autograd can have. `options` may leave out the defaults."""
        return 1
