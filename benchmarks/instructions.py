"""Registers and instructions an element, read from the kernels as NVRTC compiles them for an H100.

It needs CuPy and nvdisasm, but no card. The count is one turn of the loop over 16-byte packs, by
its shortest path: that is the one that ordinary data takes. A row's setup is not in it.
"""

import heapq
import re
import subprocess
import tempfile
from importlib.metadata import files
from typing import NamedTuple

import numpy as np

from benchmarks.timing import table
from probserve.backends.gpu.compiler import Compiler, in_processes
from probserve.backends.gpu.kernels import EACH, Kernel, all_kernels
from probserve.backends.gpu.launch import PACK_BYTES

# An H100 has 132 multiprocessors of 128 lanes at 1.98 GHz, and copies 3.0 TB in a second.
INSTRUCTIONS_A_BYTE = 132 * 128 * 1.98e9 / 3.0e12
COLUMNS = {
    "log density": ("log", False),
    "its gradients": ("log", True),
    "density's gradients": ("plain", True),
    "likelihood": ("likelihood", True),
}


class Cost(NamedTuple):
    registers: int
    loop: list[str]  # the instructions of one turn
    elements: int  # in one turn

    @property
    def instructions(self) -> float:
        return len(self.loop) / self.elements


def allowance(kernel: Kernel) -> float:
    """The instructions that an H100 can issue while an element's bytes go in and out."""
    arrays = (1 if kernel.is_density else 2) + kernel.outputs.count(EACH)
    return INSTRUCTIONS_A_BYTE * arrays * np.dtype(kernel.dtype).itemsize


def costs(kernels: list[Kernel]) -> dict[Kernel, Cost]:
    return dict(zip(kernels, in_processes(_cost, kernels), strict=True))


def _cost(kernel: Kernel) -> Cost:
    compiled = Compiler("sm_90").report(kernel)
    loop = pack_loop(_disassembled(compiled.code))
    return Cost(compiled.registers, loop, PACK_BYTES // np.dtype(kernel.dtype).itemsize)


def main_kernels() -> str:
    kernels = [
        each
        for each in all_kernels()
        if each.loop == "density" and each.dtype != "float16" and "exposed" not in each.formula
        if (each.mode, each.with_gradients) in COLUMNS.values()
    ]
    rows: dict[tuple[str, str], dict[tuple[str, bool], str]] = {}
    for kernel, cost in costs(kernels).items():
        form = kernel.mode, kernel.with_gradients
        shown = f"{cost.instructions:.0f} ({cost.registers})"
        rows.setdefault((f"`{kernel.formula}`", kernel.dtype), {})[form] = shown
        rows.setdefault(("allowance", kernel.dtype), {})[form] = f"{allowance(kernel):.0f}"
    ordered = sorted(rows.items(), key=lambda row: (row[0][1], row[0][0] != "allowance"))
    cells = ([*names, *map(row.get, COLUMNS.values())] for names, row in ordered)
    return table(["instructions (registers)", "dtype", *COLUMNS], cells)


def pack_loop(listing: str) -> list[str]:
    """The shortest path from the first 16-byte load back to itself."""
    code, labels = [], {}
    for label, instruction in re.findall(
        r"^(\S+):$|/\*\w{4,}\*/\s+(.*?) ?;", listing, re.MULTILINE
    ):
        if label:
            labels[label] = len(code)
        else:
            code.append(instruction)

    def successors(at: int) -> list[int]:
        jump = re.fullmatch(r"(@\S+ )?\s*(BRA|EXIT|RET)\S* ?(\S+, )?(?:`\((\S+)\))?.*", code[at])
        if not jump:
            return [at + 1]
        guard, kind, condition, target = jump.groups()
        return [at + 1] * bool(guard or condition) + ([labels[target]] if kind == "BRA" else [])

    start = next(at for at, each in enumerate(code) if re.search(r"LDG\S*\.128", each))
    paths, seen = [(1, [start])], set()
    while True:
        length, path = heapq.heappop(paths)
        for at in set(successors(path[-1])) - seen:
            if at == start:
                return [code[each] for each in path]
            seen.add(at)
            heapq.heappush(paths, (length + 1, [*path, at]))


def _disassembled(cubin: bytes) -> str:
    (program,) = (file for file in files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.check_output([program.locate(), "--print-code", file.name], text=True)
