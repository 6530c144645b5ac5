from collections.abc import Sequence

from probserve.tensors import Array

def instruction_sets() -> list[str]:
    """Those that this processor runs, widest first."""

def run(
    kernel: str,
    dtype: str,
    shape: Sequence[int],
    has_components: bool,
    inputs: list[Array],
    weight: Array | None,
    value: Array | None,
    gradients: list[Array | None],
    is_log: bool,
    check_support: bool,
    simplex_tolerance: float,
    isa: str,
    threads: int,
    cancelled: bytearray,
) -> int:
    """Fill `value` and `gradients`, and return how many samples are outside the support.

    Every array has the rank of `shape`, and stretches along its axes of size 1. Gradients are
    computed if there is a `weight`. One that is smaller than `shape` is a sum: float64 zeros to
    add to. The GIL is released, and the work stops early once `cancelled[0]` is set.
    """
