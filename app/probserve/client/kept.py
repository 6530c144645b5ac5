"""A tensor that is sent once, and then named."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from probserve.engine.arguments import to_array
from probserve.tensors import Array


class Kept:
    """What `Client.keep` returns. It stands for its array anywhere, in the library too.

    It holds a copy, so that a server which has forgotten it gets the same values again.
    """

    def __init__(self, values: ArrayLike) -> None:
        dtype = np.float64 if isinstance(values, list | tuple) else None
        self._array = np.array(to_array(values, "array", False), dtype, order="C")
        self._array.flags.writeable = False
        self.ref: str | None = None  # the server's id for it, after its first use

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Kept {self._array.dtype} {list(self._array.shape)}>"
