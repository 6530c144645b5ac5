"""Finding CuPy and the driver, and saying how to mend what is absent."""

import ctypes
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from probserve.backends.protocol import GpuFailure

INSTALL = "Install probserve's cuda13 extra, cuda12 for a driver older than 580, or rocm for AMD"
_AMD_DRIVER = Path("/dev/kfd")
_OLDEST_CUPY = 14  # the first with Stream.from_external


def check_installed() -> None:
    """Raises if CuPy or the driver is absent, without the time and memory of importing CuPy."""
    if "cupy" in sys.modules:
        return
    if importlib.util.find_spec("cupy") is None:
        raise GpuFailure(f"CuPy is not installed. {INSTALL}")
    if _AMD_DRIVER.exists():
        return
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise GpuFailure(
            f"A GPU driver was not found (NVIDIA's libcuda.so.1, or AMD's {_AMD_DRIVER}). "
            "Install one, or give the container a GPU"
        ) from None


def import_cupy() -> Any:
    if "cupy" not in sys.modules and not _has_cupy_cache():
        # CuPy fails to import unless the directory exists. It then never writes there.
        os.environ.update(CUPY_CACHE_DIR=str(Path(__file__).parent), CUPY_CACHE_IN_MEMORY="1")
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        reason = summary(error.__cause__ or error)
        raise GpuFailure(f"CuPy cannot be imported ({reason}). {INSTALL}") from error
    if int(cupy.__version__.partition(".")[0]) < _OLDEST_CUPY:
        raise GpuFailure(f"CuPy {cupy.__version__} is older than {_OLDEST_CUPY}. {INSTALL}")
    return cupy


def count_cards(cupy: Any) -> int:
    try:
        count: int = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        advice = "Check nvidia-smi or rocm-smi, and CUDA_VISIBLE_DEVICES"
        if "cudaErrorInsufficientDriver" in str(error):
            advice = "Update the driver, or install probserve's cuda12 extra in place of cuda13"
        raise GpuFailure(f"CuPy finds no card ({summary(error)}). {advice}") from error
    if not count:
        raise GpuFailure("CuPy finds no card")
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
