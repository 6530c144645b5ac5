"""Which kernels there are, and the few lines of source that make each from the headers."""

import functools
import re
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Literal, NamedTuple

from probserve.backends.gpu.launch import LAUNCH
from probserve.backends.protocol import Call
from probserve.distributions import DISTRIBUTIONS
from probserve.fields import FLOAT_DTYPES
from probserve.formulas import Loop
from probserve.operators import OPERATORS
from probserve.tensors import dtype_name

FORMULAS = {formula.name: formula for each in DISTRIBUTIONS.values() for formula in each.formulas}
FORMULAS |= {each.name: each.formula for each in OPERATORS.values()}

_TYPES = {
    "float16": "Half",
    "float32": "float",
    "float64": "double",
    "int8": "Int8",
    "uint8": "UInt8",
    "int32": "Int32",
    "int64": "Int64",
}
_SOURCE = """{includes}
using namespace probserve;
using namespace probserve::PS_ISA;
static_assert(sizeof(Launch) == {launch_bytes}, "launch.py must mirror launch.h");

extern "C" __global__ void __launch_bounds__(block_threads, {resident_blocks})
    {name}(const __grid_constant__ Launch launch) {{
  {function}(launch);
}}
"""


class Kernel(NamedTuple):
    """One GPU kernel. Each is a module of its own, compiled when it is first needed."""

    loop: Loop | Literal["sum", "convert", "check"]  # run_<loop> in kernels/cuda/<loop>.h
    dtype: str = ""
    formula: str = ""
    with_gradients: bool = False
    retries: bool = False  # has the slow path for extreme values; see density.h

    @property
    def name(self) -> str:
        flags = ("grad" * self.with_gradients, "retry" * self.retries)
        return "_".join(filter(None, ("probserve", self.formula or self.loop, self.dtype, *flags)))

    @property
    def is_density(self) -> bool:
        return self.loop in ("density", "vector_density")

    @property
    def variants(self) -> tuple["Kernel", ...]:
        """This kernel, then the one to run in its place if it meets an extreme element."""
        return (self, self._replace(retries=True)) if self.is_density else (self,)

    @property
    def source(self) -> str:
        includes, arguments = [f"cuda/{self.loop}.h"], [_TYPES[self.dtype]] if self.dtype else []
        if self.formula:
            struct = FORMULAS[self.formula].struct
            includes.append(_declarations()[struct])
            flags = [self.with_gradients, self.retries][: 1 + self.is_density]
            arguments = [struct, *arguments, *(str(flag).lower() for flag in flags)]
        return _SOURCE.format(
            includes="".join(f'#include "{header}"\n' for header in includes),
            launch_bytes=LAUNCH.itemsize,
            # Unless it is told how many are enough, ptxas spills registers to fit more.
            resident_blocks=1 if self.retries else 2,
            name=self.name,
            function=f"run_{self.loop}" + (f"<{', '.join(arguments)}>" if arguments else ""),
        )


SUM = Kernel("sum")


def kernel_of(call: Call) -> Kernel:
    return Kernel(
        call.formula.loop, dtype_name(call.dtype), call.formula.name, call.weight is not None
    )


def all_kernels() -> Iterator[Kernel]:
    yield SUM
    for dtype in _TYPES:
        yield from (Kernel("convert", dtype), Kernel("check", dtype))
    for formula in FORMULAS.values():
        for dtype in formula.dtypes:
            for with_gradients in (False, True) if dtype in FLOAT_DTYPES else (False,):
                yield from Kernel(formula.loop, dtype, formula.name, with_gradients).variants


@functools.cache
def headers() -> dict[str, bytes]:
    """The text of each header that the GPU uses, by the path that includes it."""
    with resources.as_file(resources.files("probserve") / "kernels" / "options.h") as landmark:
        root = Path(landmark).parent
    found = {path.relative_to(root).as_posix(): path for path in sorted(root.rglob("*.h"))}
    return {name: path.read_bytes() for name, path in found.items() if not name.startswith("cpu/")}


@functools.cache
def _declarations() -> dict[str, str]:
    """Each formula's header, by the rule that the CPU's build uses."""
    return {
        struct.decode(): name
        for name, text in headers().items()
        if re.fullmatch(r"(distributions|elementwise)/\w+\.h", name)
        for struct in re.findall(rb"\nstruct (\w+)", text)
    }
