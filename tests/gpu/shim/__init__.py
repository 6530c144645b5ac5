"""A stand-in for CuPy that runs the real CUDA source on the host.

The backend cannot tell it from CuPy, so every line of the backend runs in the tests. It is stricter
than a card where it can be: streams do nothing until they are waited for, new memory holds NaN, a
stray access faults, and a barrier that not every thread reaches is an error.
"""

from tests.gpu.shim.cupy import Cupy
from tests.gpu.shim.nvrtc import AMD
from tests.gpu.shim.runtime import CUDARuntimeError

__all__ = ["AMD", "CUDARuntimeError", "Cupy"]
