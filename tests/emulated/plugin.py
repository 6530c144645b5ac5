"""Sends the extension's calls to runner.cpp, so that the tests run on another processor's kernels.

pytest -p tests.emulated.plugin --runner 'qemu-aarch64 build/arm/runner' tests/kernels
"""

import ctypes
import shlex
import struct
import subprocess
import threading
from functools import partial
from types import SimpleNamespace

from numpy.lib.array_utils import byte_bounds

from probserve import _native

_native.instruction_sets = lambda: ["baseline"]


def pytest_addoption(parser):
    parser.addoption("--runner", required=True, help="the command that starts the runner")


def pytest_configure(config):
    runner = Runner(shlex.split(config.getoption("--runner")))
    config.add_cleanup(runner.close)
    _native.Kernel = lambda *settings: SimpleNamespace(run=partial(runner.run, settings))


def _words(*values):
    flat = [v for x in values for v in ((len(x), *x) if isinstance(x, list | tuple) else (x,))]
    return " ".join(str(int(v) if isinstance(v, bool) else v) for v in flat).encode() + b" "


def _array(array):
    if array is None:
        return _words(0)
    low, high = byte_bounds(array)
    described = _words(
        array.itemsize, array.shape, array.strides, array.ctypes.data - low, high - low
    )
    return described + ctypes.string_at(low, high - low)


class Runner:
    def __init__(self, command):
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._turn = threading.Lock()

    def close(self):
        self._process.communicate()

    def run(self, settings, inputs, weight, groups, value, gradients, *_watch):
        loop, name, isa, dtype, *head, bounds, options, threads, strides, first, stream = settings
        # The ends go as bits, because printing a subnormal gives 0 in a thread that flushes them.
        each_bound = (
            word
            for slot, lowest, highest, *rest in bounds
            for word in (slot, *struct.unpack("2q", struct.pack("2d", lowest, highest)), *rest)
        )
        with self._turn:
            self._process.stdin.write(
                _words(loop, name, isa, *dtype, *head, len(bounds), *each_bound)
            )
            self._process.stdin.write(
                _words(*options, threads, strides, first, *stream, len(inputs))
            )
            self._process.stdin.writelines(
                map(_array, (*inputs, weight, groups, value, *gradients))
            )
            self._process.stdin.flush()
            *counts, refused_tiles = map(int, self._process.stdout.readline().split())
            for output in (value, *gradients):
                if output is not None:
                    self._process.stdout.readinto(output.reshape(-1).view("uint8"))
        return None if refused_tiles else counts
