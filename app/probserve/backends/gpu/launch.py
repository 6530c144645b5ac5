"""The kernels' argument. kernels/cuda/launch.h explains its fields."""

from typing import NamedTuple

import numpy as np

WARP_THREADS = 32
BLOCK_THREADS = 256
PACK_BYTES = 16
MAX_INPUTS = 5
_MAX_ROW_AXES = 31

WEIGHT = MAX_INPUTS
VALUE = WEIGHT + 1
FIRST_GRADIENT = VALUE + 1
SLOT_COUNT = FIRST_GRADIENT + MAX_INPUTS


def _integers(names: str) -> list[tuple[str, str]]:
    return [(name, "i8") for name in names.split()]


_OPERAND = np.dtype(
    [
        *_integers("data kind itemsize is_sum is_gathered column_stride component_stride"),
        ("row_strides", "i8", _MAX_ROW_AXES),
    ]
)
LAUNCH = np.dtype(
    [
        *_integers("counts index rows row_axes columns part_length parts team_log2"),
        *_integers("components component_log2 setup_varies may_pack"),
        *_integers("is_log check_support is_likelihood is_upper is_inclusive along is_whole"),
        *_integers("seed first draw_bits"),
        *((name, "f8") for name in ("simplex_tolerance", "lowest", "highest")),
        ("row_shape", "i8", _MAX_ROW_AXES),
        ("operands", _OPERAND, SLOT_COUNT),
    ]
)


class Counts(NamedTuple):
    outside: int = 0
    missing: int = 0
    unsure: int = 0
    faults: int = 0


def _address_words() -> np.ndarray:
    numbered = np.arange(LAUNCH.itemsize // 8).view(LAUNCH)[0]
    return np.array([numbered["counts"], numbered["index"], *numbered["operands"]["data"]])


_ADDRESS_WORDS = _address_words()
# CuPy reads an argument's __array_interface__, where NumPy would spell out every field each time.
_WITHOUT_FIELDS = np.dtype((np.void, LAUNCH.itemsize))


def addressed(template: np.ndarray, counts: int, index: int, operands: list[int]) -> np.ndarray:
    """A copy of a launch, with its pointers filled in."""
    words = template.view(np.int64).copy()
    words[_ADDRESS_WORDS] = (counts, index, *operands)
    return words.view(_WITHOUT_FIELDS)
