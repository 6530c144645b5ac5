"""A tensor that is sent once, and then named."""

from numpy.typing import ArrayLike

from probserve.engine.foreign_arrays import Snapshot
from probserve.tensors import BFLOAT16


class Kept(Snapshot):
    """What `Client.keep` returns. It stands for its array anywhere, in the library too.

    It holds a copy, so that a server which has forgotten it gets the same values again.
    """

    def __init__(self, values: ArrayLike) -> None:
        super().__init__(values)
        self.ref: str | None = None  # the server's id for it, after its first use

    def __repr__(self) -> str:
        dtype = "bfloat16" if self._array.dtype == BFLOAT16 else self._array.dtype
        return f"<Kept {dtype} {list(self._array.shape)}>"
