"""Finding CuPy and the driver, and saying how to mend what is absent."""

import ctypes
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

_INSTALL = "Install probserve's cuda13 extra, or cuda12 for a driver older than 580"


class GpuFailure(Exception):
    """Says why the GPU cannot do something, in words fit for a user."""


def check_installed() -> None:
    """Raises if CuPy or the driver is absent, without the time and memory of importing CuPy."""
    if "cupy" in sys.modules:
        return
    if importlib.util.find_spec("cupy") is None:
        raise GpuFailure(f"CuPy is not installed. {_INSTALL}")
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise GpuFailure(
            "NVIDIA's driver was not found (libcuda.so.1). Install it, or give the container a GPU"
        ) from None


def import_cupy() -> Any:
    if "cupy" not in sys.modules and not _has_cupy_cache():
        # CuPy fails to import unless the directory exists. It then never writes there.
        os.environ.update(CUPY_CACHE_DIR=str(Path(__file__).parent), CUPY_CACHE_IN_MEMORY="1")
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        reason = summary(error.__cause__ or error)
        raise GpuFailure(f"CuPy cannot be imported ({reason}). {_INSTALL}") from error


def load_nvrtc(cupy: Any) -> tuple[int, int]:
    """Loads NVRTC, and returns its version."""
    try:
        major, minor = cupy.cuda.nvrtc.getVersion()
    except Exception as error:  # its class differs between CuPy's releases
        raise GpuFailure(f"NVRTC cannot be loaded ({summary(error)}). {_INSTALL}") from error
    return major, minor


def count_cards(cupy: Any) -> int:
    try:
        count: int = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        advice = "Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        if "InsufficientDriver" in str(error):
            advice = "Update the driver, or install probserve's cuda12 extra in place of cuda13"
        raise GpuFailure(f"CUDA finds no card ({summary(error)}). {advice}") from error
    if not count:
        raise GpuFailure("CUDA finds no card")
    return count


def summary(error: BaseException) -> str:
    """The error's message, as one short line."""
    line = next(filter(None, map(str.strip, str(error).splitlines())), "")[:400].rstrip(".")
    return line if isinstance(error, GpuFailure) else f"{type(error).__name__}: {line}"


def _has_cupy_cache() -> bool:
    try:
        default = Path("~/.cupy/kernel_cache").expanduser()
        Path(os.environ.get("CUPY_CACHE_DIR", default)).mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return False
    return True
