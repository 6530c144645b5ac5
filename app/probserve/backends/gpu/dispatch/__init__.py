"""Choosing between the CPU and the GPU. Other layers need nothing else of the GPU's backend."""

from probserve.backends.gpu.dispatch.dispatcher import Dispatcher
from probserve.backends.gpu.dispatch.state import Gpu
from probserve.backends.gpu.installation import GpuFailure, import_cupy
from probserve.backends.gpu.resident import NotInPlace

__all__ = ["Dispatcher", "Gpu", "GpuFailure", "NotInPlace", "import_cupy"]
