"""What the benchmark and its peers use of CuPy beyond the backend's needs, through NumPy."""

import sys

import numpy as np

from tests.gpu.shim.cupy import Cupy, ndarray


def through_numpy(function):
    def on_card(*arguments, **keywords):
        on_host = (each._view if isinstance(each, ndarray) else each for each in arguments)
        return sys.modules["cupy"].asarray(np.asarray(function(*on_host, **keywords)))

    return on_card


class Array(ndarray, np.lib.mixins.NDArrayOperatorsMixin):
    sum = through_numpy(np.sum)

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return through_numpy(getattr(ufunc, method))(*inputs, **keywords)


class CupyWithArithmetic(Cupy):
    ndarray = Array
    log = np.log
    tile, where = (staticmethod(through_numpy(each)) for each in (np.tile, np.where))

    def from_dlpack(self, array):
        return array

    def copyto(self, dst, src):
        dst._view[...] = src._view
