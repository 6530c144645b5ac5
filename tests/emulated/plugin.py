"""Sends the extension's calls to runner.cpp, so that the tests run on another processor's kernels.

pytest -p tests.emulated.plugin --runner 'qemu-aarch64 build/arm/runner' tests/kernels
"""

import ctypes
import shlex
import subprocess
import threading

from numpy.lib.array_utils import byte_bounds

from probserve import _native

_native.instruction_sets = lambda: ["baseline"]


def pytest_addoption(parser):
    parser.addoption("--runner", required=True, help="the command that starts the runner")


def pytest_configure(config):
    runner = Runner(shlex.split(config.getoption("--runner")))
    config.add_cleanup(runner.close)
    _native.run = runner.run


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

    def run(self, kernel, dtype, shape, has_components, has_counts, inputs, *rest):
        weight, groups, is_grouped, value, gradients, *options, isa, threads, _ = rest
        head = (kernel, dtype, isa, threads, has_components, has_counts, *options)
        with self._turn:
            self._process.stdin.write(_words(*head, shape, is_grouped, len(inputs)))
            self._process.stdin.writelines(
                map(_array, (*inputs, weight, groups, value, *gradients))
            )
            self._process.stdin.flush()
            outside_support, missing = map(int, self._process.stdout.readline().split())
            for output in (value, *gradients):
                if output is not None:
                    self._process.stdout.readinto(output.reshape(-1).view("uint8"))
        return outside_support, missing
