"""Choosing between the CPU and the GPU. The engine needs nothing else of the GPU's backend."""

from probserve.backends.gpu.dispatch.dispatcher import Dispatcher
from probserve.backends.gpu.dispatch.state import Gpu
from probserve.backends.gpu.resident import NotInPlace

__all__ = ["Dispatcher", "Gpu", "NotInPlace"]
