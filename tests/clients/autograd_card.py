"""A stand-in for PyTorch and CuPy sharing a card: the shim, with DLPack, streams and arithmetic.

Our kernels run from their CUDA source. CuPy's own arithmetic is NumPy's, but refuses a host array.
"""

import contextlib
from types import SimpleNamespace

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.gpu.shim import cupy as shim
from tests.gpu.shim.runtime import Stream

CARD = 1  # not the one that is current by default


def _by_numpy(function):
    """`function` on the arrays' memory. Its result is a new array on the card."""

    def unwrapped(value):
        assert not isinstance(value, np.ndarray), "CuPy takes no host arrays"
        if isinstance(value, tuple):
            return tuple(map(unwrapped, value))
        return value._view if isinstance(value, shim.ndarray) else value

    def on_card(*arguments):
        like = next(each for each in arguments if isinstance(each, shim.ndarray))
        result = function(*map(unwrapped, arguments))
        return None if result is None else Array(np.asarray(result), None, like.device)

    return on_card


class Array(shim.ndarray, NDArrayOperatorsMixin):
    sum, any, take = (_by_numpy(each) for each in (np.sum, np.any, np.take))
    __setitem__ = _by_numpy(np.ndarray.__setitem__)
    __hash__ = None

    def __array_ufunc__(self, ufunc, method, *inputs):
        return _by_numpy(getattr(ufunc, method))(*inputs)

    def __dlpack__(self, **options):
        return self._view.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._view.__dlpack_device__()

    def reshape(self, shape):
        return Array(self._view.reshape(shape), self._memory, self.device)


class Cupy(shim.Cupy):
    ndarray = Array
    where, isnan = (staticmethod(_by_numpy(each)) for each in (np.where, np.isnan))
    add = np.add

    def __init__(self):
        super().__init__(cards=2)
        self.torchs_stream = Stream(self.cuda.runtime)
        self.imported = []  # the address of each tensor that came by DLPack
        self.cuda.Stream.from_external = self._made_current

    @contextlib.contextmanager
    def _made_current(self, foreign):
        stream = self.cuda.runtime.streams[foreign.__cuda_stream__()[1]]
        before, self.cuda.get_current_stream = self.cuda.get_current_stream, lambda: stream
        yield
        self.cuda.get_current_stream = before

    def from_dlpack(self, tensor):
        assert self.cuda.get_current_stream() is self.torchs_stream
        assert self.cuda.runtime.getDevice() == CARD
        self.imported.append(tensor.data_ptr())
        return Array(np.from_dlpack(tensor), tensor, self.cuda.Device(CARD))

    def asarray(self, array, dtype=None):
        if isinstance(array, Array):
            return Array(np.asarray(array._view, dtype), array._memory, array.device)
        return super().asarray(np.asarray(array, dtype))

    def zeros(self, shape):
        return self.asarray(np.zeros(shape))


def pretend_cuda(monkeypatch, stream):
    """Every tensor but a scalar claims to be on the card, where `stream` is the current one."""
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: tensor.ndim > 0))
    monkeypatch.setattr(torch.Tensor, "get_device", lambda _: CARD)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(
        torch.cuda, "current_stream", {CARD: SimpleNamespace(cuda_stream=stream.ptr)}.get
    )
