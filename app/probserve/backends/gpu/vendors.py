"""What differs between NVIDIA's cards and AMD's: their architectures and compilers."""

import ctypes
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from probserve.backends.gpu.installation import INSTALL, import_cupy, summary
from probserve.backends.protocol import GpuFailure

Sources = Mapping[str, bytes]  # the headers, by the path that includes each


def architecture_of(properties: Mapping[str, Any]) -> str:
    """As the compilers name it: sm_90, or gfx90a:sramecc+:xnack-."""
    if "gcnArchName" in properties:
        return str(properties["gcnArchName"].decode())
    return f"sm_{properties['major']}{properties['minor']}"


def toolchain_for(architecture: str) -> "Nvrtc | Hiprtc":
    return Hiprtc(architecture) if architecture.startswith("gfx") else Nvrtc(architecture)


class Nvrtc:
    """Called directly, because CuPy's own compile would flush subnormals."""

    name = "NVRTC"
    registers, spills = r"Used (\d+) registers", r"(\d+) bytes spill stores"  # in the log
    bytes_a_spill = 1

    def __init__(self, architecture: str) -> None:
        self._nvrtc = import_cupy().cuda.nvrtc
        try:
            version = self._nvrtc.getVersion()
        except Exception as error:  # its class differs between CuPy's releases
            raise GpuFailure(f"NVRTC cannot be loaded ({summary(error)}). {INSTALL}") from error
        self.version = ".".join(map(str, version))
        known = [f"sm_{number}" for number in self._nvrtc.getSupportedArchs()]
        if architecture not in known:
            raise GpuFailure(
                f"NVRTC {self.version} compiles for {', '.join(known)}, but not {architecture}. "
                "A card before sm_75 needs probserve's cuda12 extra, and a new one a newer NVRTC"
            )
        self.options = (
            "--std=c++17",
            "--device-as-default-execution-space",
            "--fmad=false",  # the formulas fuse where they mean to; exact sums break on others
            "--ftz=false",
            "--prec-div=true",
            "--prec-sqrt=true",
            "--ptxas-options=-v",
            *["--no-cache"] * (version >= (12, 9)),  # a hit in its own cache leaves no log
            f"--gpu-architecture={architecture}",
        )

    def compile(self, name: str, source: str, headers: Sources) -> tuple[bytes | None, str]:
        """The code, or None if it did not compile; and the log."""
        nvrtc, paths = self._nvrtc, [path.encode() for path in headers]
        program = nvrtc.createProgram(source, name, list(headers.values()), paths)
        try:
            nvrtc.compileProgram(program, self.options)
            # CuPy drops the last byte, taking it for the end of a string.
            return nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program)
        except nvrtc.NVRTCError as error:
            return None, nvrtc.getProgramLog(program) or f"error: {error}"
        finally:
            nvrtc.destroyProgram(program)


class Hiprtc:
    """Loaded from ROCm itself, so that it works without CuPy."""

    name = "hipRTC"
    registers, spills = r" VGPRs: (\d+)", r"VGPRs Spill: (\d+)"
    bytes_a_spill = 4

    def __init__(self, architecture: str) -> None:
        library = _rocm_library("libhiprtc")
        self._hiprtc = _load(library)
        self.version = library.resolve().name.partition(".so.")[2]  # hiprtcVersion is its API's
        known = _amd_architectures()  # hipRTC crashes on any other
        processor, *features = architecture.split(":")
        is_known = all(re.fullmatch(r"(sramecc|xnack)[+-]", each) for each in features)
        if processor not in known or not is_known:
            raise GpuFailure(f"hipRTC compiles for {', '.join(known)}, but not {architecture}")
        self.options = (
            "-std=c++17",
            "-ffp-contract=off",
            "-fno-gpu-flush-denormals-to-zero",
            "-Rpass-analysis=kernel-resource-usage",
            f"--offload-arch={architecture}",
        )

    def compile(self, name: str, source: str, headers: Sources) -> tuple[bytes | None, str]:
        hiprtc, program = self._hiprtc, ctypes.c_void_p()
        included = _strings(headers.values()), _strings(map(str.encode, headers))
        hiprtc.hiprtcCreateProgram(
            ctypes.byref(program), source.encode(), name.encode(), len(headers), *included
        )
        try:
            options = _strings(map(str.encode, self.options))
            status = hiprtc.hiprtcCompileProgram(program, len(options), options)
            log = self._read(program, "ProgramLog").decode(errors="replace")
            return None if status else self._read(program, "Code"), log
        finally:
            hiprtc.hiprtcDestroyProgram(ctypes.byref(program))

    def _read(self, program: ctypes.c_void_p, product: str) -> bytes:
        size = ctypes.c_size_t()
        self._hiprtc[f"hiprtcGet{product}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        self._hiprtc[f"hiprtcGet{product}"](program, buffer)
        return buffer.raw[: size.value]


def _rocm_library(name: str) -> Path:
    root = Path(os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm")
    return min(root.glob(f"lib*/{name}.so*"), default=root / "lib" / f"{name}.so")


def _load(library: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(library))
    except OSError as error:
        advice = "Install ROCm, and set ROCM_PATH to its folder"
        raise GpuFailure(f"hipRTC cannot be loaded ({error}). {advice}") from error


def _amd_architectures() -> list[str]:
    comgr = _load(_rocm_library("libamd_comgr"))
    count, name = ctypes.c_size_t(), ctypes.c_char_p()
    comgr.amd_comgr_get_isa_count(ctypes.byref(count))
    found = []
    for index in range(count.value):
        comgr.amd_comgr_get_isa_name(ctypes.c_size_t(index), ctypes.byref(name))
        found.append((name.value or b"").decode().partition("--")[2])
    return found


def _strings(texts: Iterable[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    listed = list(texts)
    return (ctypes.c_char_p * len(listed))(*listed)
