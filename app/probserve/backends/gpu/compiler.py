"""Compiling kernels, with a cache on disk. CuPy's own would miss an edited header."""

import contextlib
import hashlib
import multiprocessing
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from probserve import machine
from probserve.backends.gpu.kernels import Kernel, headers
from probserve.backends.gpu.vendors import toolchain_for
from probserve.backends.protocol import GpuFailure

T = TypeVar("T")

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Report(NamedTuple):
    code: bytes
    registers: int
    spilled_bytes: int


class Compiler:
    """Compiles kernels for one architecture. It needs no card."""

    def __init__(self, architecture: str, cache: Path | None = None) -> None:
        self.toolchain = toolchain = toolchain_for(architecture)
        self._architecture, self._cache = architecture, cache
        self._context = repr((toolchain.version, toolchain.options, headers()))

    def __reduce__(self) -> tuple[object, ...]:
        return Compiler, (self._architecture, self._cache)  # a toolchain cannot be pickled

    def report(self, kernel: Kernel) -> Report:
        """Compiles afresh. Raises if the log has no counts, which must not pass for zeros."""
        code, log = self._compile(kernel)
        toolchain = self.toolchain
        registers, spills = re.findall(toolchain.registers, log), re.findall(toolchain.spills, log)
        if not registers or not spills:
            raise GpuFailure(f"{toolchain.name} gave no register count for {kernel.name}")
        spilled_bytes = sum(map(int, spills)) * toolchain.bytes_a_spill
        return Report(code, max(map(int, registers)), spilled_bytes)

    def code(self, kernel: Kernel) -> bytes:
        if self._cache is None:
            return self._compile(kernel)[0]
        key = hashlib.sha256((self._context + kernel.source).encode()).hexdigest()[:32]
        file = self._cache / f"{kernel.name}-{key}"
        code = _read(file)
        if code is None:
            code, _ = self._compile(kernel)
            _write(file, code)
        return code

    def _compile(self, kernel: Kernel) -> tuple[bytes, str]:
        code, log = self.toolchain.compile(f"{kernel.name}.cu", kernel.source, headers())
        if code is None:
            first = next((line for line in log.splitlines() if "error" in line), "")
            raise GpuFailure(f"{kernel.name} did not compile: {first}\n{log}")
        return code, log


def in_processes(work: Callable[[Kernel], T], kernels: Iterable[Kernel]) -> Iterator[T]:
    """As `map`, for compiling many kernels: within a process, each compiler holds a global lock.

    The children are forked, so `work` may use a compiler, but never a card.
    """
    with ProcessPoolExecutor(machine.usable_cpus(), multiprocessing.get_context("fork")) as pool:
        yield from pool.map(work, kernels)


def _read(file: Path) -> bytes | None:
    """The cached code. None if it is absent, damaged, or owned by another user."""
    try:
        if file.stat().st_uid not in (0, os.geteuid()):
            return None
        stored = file.read_bytes()
    except OSError:
        return None
    checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return code if checksum == hashlib.sha256(code).digest() else None


def _write(file: Path, code: bytes) -> None:
    """Ignores failures, which only cost the next process a compile."""
    draft = file.with_name(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
