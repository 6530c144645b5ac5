from collections.abc import Sequence

from probserve.tensors import Array

def instruction_sets() -> list[str]:
    """Those that this processor runs, widest first."""

def run(
    kernel: str,
    dtype: str,
    shape: Sequence[int],
    has_components: bool,
    has_counts: bool,
    inputs: list[Array],
    weight: Array | None,
    groups: Array | None,
    is_grouped: Sequence[bool],
    value: Array | None,
    gradients: list[Array | None],
    is_log: bool,
    check_support: bool,
    is_likelihood: bool,
    simplex_tolerance: float,
    isa: str,
    threads: int,
    cancelled: bytearray,
) -> tuple[int, int]:
    """Fill `value` and `gradients`; count the samples outside the support, and those missing.

    The arguments are those of backends.protocol.Call. An output that is a sum comes as float64
    zeros to add to. The GIL is released, and the work stops early once `cancelled[0]` is set.
    """
