"""`cupy.cuda.nvrtc` and `cupy.cuda.Module`, on the host's C++ compiler."""

# ruff: noqa: N802  (the names are CuPy's)

import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
import threading
import zlib
from pathlib import Path
from types import SimpleNamespace

from probserve.backends.gpu.kernels import headers
from tests.gpu.shim.runtime import CUDARuntimeError

HERE = Path(__file__).parent
SOURCES = {
    name: (HERE / name).read_bytes() for name in ("builtins.h", "blocks.cpp", "cuda/intrinsics.h")
}
AMD = "-D__HIP__"  # the real cuda/intrinsics.h, on wavefronts of 64
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-shared", "-ffp-contract=off", "-pthread"]
# A misaligned access is a fault on a card.
KERNEL_FLAGS = [
    *("-include", "builtins.h", "-fno-strict-aliasing"),
    *("-fsanitize=alignment,shift-exponent", "-fsanitize-undefined-trap-on-error"),
]
_ONE_GRID_AT_A_TIME = threading.Lock()


class NVRTCError(RuntimeError):
    pass


def build(files, main, flags):
    """A shared library's bytes, or None; and the compiler's messages."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (SOURCES | files if AMD in flags else files | SOURCES).items():
            (Path(folder) / name).parent.mkdir(parents=True, exist_ok=True)
            (Path(folder) / name).write_bytes(text)
        command = [
            os.environ.get("CXX", "c++"),
            *FLAGS,
            *flags,
            "-I.",
            "-xc++",
            main,
            "-o",
            "built",
        ]
        environment = os.environ | {"LD_PRELOAD": ""}
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        return None if run.returncode else (Path(folder) / "built").read_bytes(), run.stderr


@functools.cache
def _loaded():
    """The files stay, for a debugger or a sanitizer to read their symbols."""
    return tempfile.TemporaryDirectory(prefix="probserve-shim-")


def load(library, mode=ctypes.DEFAULT_MODE):
    file = Path(_loaded().name) / f"{hashlib.sha256(library).hexdigest()}.so"
    if not file.exists():
        file.write_bytes(library)
    return ctypes.CDLL(str(file), mode)


@functools.cache
def grid_runner(flags):
    library, log = build(headers(), "blocks.cpp", [each for each in flags if each != AMD])
    assert library, log
    run_grid = load(library, ctypes.RTLD_GLOBAL).run_grid
    run_grid.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint]
    run_grid.restype = ctypes.c_bool
    return run_grid


class Nvrtc:
    NVRTCError = NVRTCError
    ptxas_log = "0 bytes spill stores\nUsed 0 registers"

    def __init__(self, flags):
        self.flags = flags
        self._fingerprint = zlib.crc32(repr((SOURCES, FLAGS, KERNEL_FLAGS, flags)).encode())

    def getVersion(self):
        return 13, 0, self._fingerprint  # which keeps each shim's kernels apart in the cache

    def getSupportedArchs(self):
        return 75, 90

    def createProgram(self, src, name, headers, include_names):
        files = {key.decode(): text for key, text in zip(include_names, headers, strict=True)}
        return SimpleNamespace(files=files | {name: src.encode()}, name=name)

    def compileProgram(self, prog, options):
        vendor = [] if AMD in self.flags else ["-D__CUDACC__"]
        prog.library, prog.log = build(prog.files, prog.name, [*KERNEL_FLAGS, *self.flags, *vendor])
        if prog.library is None:
            raise NVRTCError("NVRTC_ERROR_COMPILATION (6)")
        prog.log += self.ptxas_log

    def getCUBIN(self, prog):
        assert prog.library[-1] == 0
        return prog.library[:-1]

    def getProgramLog(self, prog):
        return prog.log

    def destroyProgram(self, prog):
        del prog.files


class Module:
    def __init__(self, runtime, flags):
        self._runtime, self._flags = runtime, flags

    def load(self, cubin):
        with _ONE_GRID_AT_A_TIME:
            self._run_grid, self._library = grid_runner(self._flags), load(cubin)
        self._device = self._runtime.getDevice()

    def get_function(self, name):
        address = ctypes.cast(self._library[name], ctypes.c_void_p)

        def function(grid, block, args, shared_mem=0, stream=None):
            ((blocks,), (argument,)) = grid, args
            assert (block, argument.size) == ((256,), 1)
            assert argument.nbytes <= 4096
            assert 0 < blocks < 2**31
            assert self._device == self._runtime.getDevice()
            self._runtime.launched.append(name)
            self._runtime.calls["launches"] += 1
            stream.enqueue(functools.partial(self._run, address, argument.tobytes(), blocks))

        return function

    def _run(self, address, argument, blocks):
        with _ONE_GRID_AT_A_TIME:
            if not self._run_grid(address, argument, blocks):
                raise CUDARuntimeError(702)
