"""Compiling kernels, with a cache on disk. CuPy's own would miss an edited header."""

import contextlib
import hashlib
import os
import re
import threading
import uuid
from pathlib import Path
from typing import Any, NamedTuple

from probserve.backends.gpu.card import Card
from probserve.backends.gpu.kernels import SUM, SUMMED, Kernel, headers
from probserve.backends.gpu.vendors import toolchain_for
from probserve.backends.protocol import GpuFailure

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Report(NamedTuple):
    code: bytes
    registers: int
    spilled_bytes: int


class Compiler:
    """Compiles kernels for one architecture. It needs no card."""

    def __init__(self, architecture: str, cache: Path | None = None) -> None:
        self.toolchain = toolchain = toolchain_for(architecture)
        self._cache = cache
        self._context = repr((toolchain.version, toolchain.options, headers()))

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


class Functions:
    """The kernels that are loaded on one card."""

    def __init__(self, card: Card, compiler: Compiler) -> None:
        self.card, self._compiler = card, compiler
        self._loaded: dict[Kernel, Any] = {}  # a function, or why it did not compile
        self._locks: dict[Kernel, threading.Lock] = {}

    def __getitem__(self, kernel: Kernel) -> Any:
        if kernel not in self._loaded:
            with self._locks.setdefault(kernel, threading.Lock()):
                if kernel not in self._loaded:
                    self._loaded[kernel] = self._load(kernel)
        if isinstance(function := self._loaded[kernel], str):
            raise GpuFailure(function)
        return function

    def prepare(self, kernel: Kernel) -> None:
        """Loads a kernel, and the sum kernel if that may follow it. It holds up no other call."""
        for each in (kernel, SUM) if SUMMED in kernel.outputs else (kernel,):
            self[each]

    def _load(self, kernel: Kernel) -> Any:
        try:
            code = self._compiler.code(kernel)
        except GpuFailure as failure:
            return str(failure)
        with self.card.current():
            return self.card.load(code, kernel.name)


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
