"""NVRTC, with a cache on disk. CuPy's own would flush subnormals, and miss an edited header."""

import contextlib
import hashlib
import os
import re
import threading
import uuid
from pathlib import Path
from typing import Any, NamedTuple

from probserve.backends.gpu.card import Card
from probserve.backends.gpu.installation import GpuFailure, load_nvrtc
from probserve.backends.gpu.kernels import SUM, Kernel, headers

_OPTIONS = (
    "--std=c++17",
    "--device-as-default-execution-space",
    "--fmad=false",  # the formulas fuse where they mean to; exact sums break if others appear
    "--ftz=false",
    "--prec-div=true",
    "--prec-sqrt=true",
    "--ptxas-options=-v",
)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Compiled(NamedTuple):
    cubin: bytes
    log: str

    @property
    def registers(self) -> int:
        return max(map(int, re.findall(r"Used (\d+) registers", self.log)), default=0)

    @property
    def spilled_bytes(self) -> int:
        return sum(map(int, re.findall(r"(\d+) bytes spill stores", self.log)))


class Compiler:
    """Compiles kernels for one architecture. It needs no card."""

    def __init__(self, cupy: Any, architecture: str, cache: Path | None = None) -> None:
        self._nvrtc = cupy.cuda.nvrtc
        self.version = ".".join(map(str, load_nvrtc(cupy)))
        known = [f"sm_{number}" for number in self._nvrtc.getSupportedArchs()]
        if architecture not in known:
            raise GpuFailure(
                f"NVRTC {self.version} compiles for {', '.join(known)}, but not {architecture}. "
                "A card before sm_75 needs probserve's cuda12 extra, and a new one a newer NVRTC"
            )
        self._options = (*_OPTIONS, f"--gpu-architecture={architecture}")
        self._cache = cache
        self._context = repr((self.version, cupy.__version__, self._options, headers()))

    def compile(self, kernel: Kernel) -> Compiled:
        nvrtc = self._nvrtc
        names, texts = [name.encode() for name in headers()], list(headers().values())
        program = nvrtc.createProgram(kernel.source, f"{kernel.name}.cu", texts, names)
        try:
            nvrtc.compileProgram(program, self._options)
            # CuPy drops the last byte, taking it for the end of a string.
            return Compiled(nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program))
        except nvrtc.NVRTCError as error:
            log = nvrtc.getProgramLog(program)
            first = next((line for line in log.splitlines() if "error" in line), error)
            raise GpuFailure(f"{kernel.name} did not compile: {first}\n{log}") from error
        finally:
            nvrtc.destroyProgram(program)

    def cubin(self, kernel: Kernel) -> bytes:
        if self._cache is None:
            return self.compile(kernel).cubin
        key = hashlib.sha256((self._context + kernel.source).encode()).hexdigest()[:32]
        file = self._cache / f"{kernel.name}-{key}"
        cubin = _read(file)
        if cubin is None:
            cubin = self.compile(kernel).cubin
            _write(file, cubin)
        return cubin


class Functions:
    """The kernels that are loaded on one card."""

    def __init__(self, card: Card, compiler: Compiler) -> None:
        self._card = card
        self._compiler = compiler
        self._loaded: dict[Kernel, Any] = {}
        self._failures: dict[Kernel, str] = {}
        self._locks: dict[Kernel, threading.Lock] = {}

    def __getitem__(self, kernel: Kernel) -> Any:
        if kernel not in self._loaded:
            with self._locks.setdefault(kernel, threading.Lock()):
                if kernel not in self._loaded:
                    self._loaded[kernel] = self._load(kernel)
        return self._loaded[kernel]

    def prepare(self, kernel: Kernel) -> None:
        """Loads a kernel before its launch, and the sum kernel if that may follow it."""
        for each in (kernel, SUM) if kernel.with_gradients else (kernel,):
            self[each]

    def _load(self, kernel: Kernel) -> Any:
        if kernel in self._failures:
            raise GpuFailure(self._failures[kernel])
        try:
            cubin = self._compiler.cubin(kernel)
        except GpuFailure as failure:
            self._failures[kernel] = str(failure)
            raise
        with self._card.current():
            return self._card.load(cubin, kernel.name)


def _read(file: Path) -> bytes | None:
    """The cached cubin. None if it is absent, damaged, or owned by another user."""
    try:
        if file.stat().st_uid not in (0, os.geteuid()):
            return None
        stored = file.read_bytes()
    except OSError:
        return None
    checksum, cubin = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return cubin if checksum == hashlib.sha256(cubin).digest() else None


def _write(file: Path, cubin: bytes) -> None:
    """Ignores failures, which only cost the next process a compile."""
    draft = file.with_name(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(cubin).digest() + cubin)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
