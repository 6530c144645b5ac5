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
from probserve.fields import FLOAT_DTYPES, Role
from probserve.formulas import Formula, Loop
from probserve.operators import OPERATORS
from probserve.tensors import dtype_name

FORMULAS = {
    formula.name: formula
    for each in DISTRIBUTIONS.values()
    for formula in (
        *each.formulas,
        *(density.hessian for density in each.formulas),
        *each.tail_formulas,
        *each.quantile_formulas,
        *each.draw_formulas,
    )
}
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
_SHARED_HEADERS = {  # any other loop has a header of its own name
    **dict.fromkeys(("density", "hessian", "tail", "quantile", "draw"), "evaluated"),
    "vector_hessian": "vector_density",
}
_SOURCE = """{includes}
using namespace probserve;
using namespace probserve::PS_ISA;
static_assert(sizeof(Launch) == {launch_bytes}, "launch.py must mirror launch.h");

extern "C" __global__ void __launch_bounds__(block_threads, {resident_blocks})
    {name}(PS_LAUNCH_PARAMETER launch) {{
  {function}(launch);
}}
"""

UNWANTED, EACH, SUMMED = "nes"  # the uses of an output: none, one for each element, or a sum
Mode = Literal["plain", "log", "likelihood", "retry"]


class Kernel(NamedTuple):
    """One GPU kernel. Each is a module of its own, compiled when it is first needed."""

    loop: Loop | Literal["sum", "convert", "check"]  # run_<loop> in kernels/cuda/
    dtype: str = ""
    formula: str = ""
    mode: Mode = "plain"  # see kernels/cuda/form.h
    outputs: str = EACH  # the use of the value, and then of each gradient if any is wanted

    @classmethod
    def of(cls, formula: str, dtype: str, mode: Mode = "plain", outputs: str = EACH) -> "Kernel":
        kernel = cls(FORMULAS[formula].loop, dtype, formula, mode, outputs)
        return kernel._retrying() if FORMULAS[formula].is_heavy else kernel

    @property
    def name(self) -> str:
        form = (self.mode * self.is_density, self.outputs * self.with_gradients)
        return "_".join(filter(None, ("probserve", self.formula or self.loop, self.dtype, *form)))

    @property
    def is_density(self) -> bool:
        return self.loop in ("density", "vector_density")

    @property
    def has_setup(self) -> bool:
        """Whether it is a distribution's, and so works on its parameters before its samples."""
        return bool(self.formula) and self.loop != "operator"

    @property
    def with_gradients(self) -> bool:
        return len(self.outputs) > 1

    @property
    def retries(self) -> bool:
        return self.mode == "retry"

    @property
    def variants(self) -> tuple["Kernel", ...]:
        """This kernel, then the one to run in its place if it meets an extreme element."""
        return (self, self._retrying()) if self.is_density else (self,)

    def _retrying(self) -> "Kernel":
        """It is slow to compile, so one kernel serves every mode and use."""
        outputs = SUMMED * len(self.outputs) if self.with_gradients else EACH
        return self._replace(mode="retry", outputs=outputs)

    @property
    def source(self) -> str:
        header = _SHARED_HEADERS.get(self.loop, self.loop)
        includes, arguments = [f"cuda/{header}.h"], [_TYPES[self.dtype]] if self.dtype else []
        if self.formula:
            struct = FORMULAS[self.formula].struct
            includes.append(_declarations()[struct])
            form = f"Form<Mode::{self.mode}, {self._mask(EACH + SUMMED)}, {self._mask(SUMMED)}>"
            arguments = [struct, *arguments, form]
        return _SOURCE.format(
            includes="".join(f'#include "{header}"\n' for header in includes),
            launch_bytes=LAUNCH.itemsize,
            # Unless it is told how many are enough, ptxas spills registers to fit more.
            resident_blocks=1 if self.retries else 2,
            name=self.name,
            function=f"run_{self.loop}" + (f"<{', '.join(arguments)}>" if arguments else ""),
        )

    def _mask(self, uses: str) -> int:
        return sum(1 << output for output, use in enumerate(self.outputs) if use in uses)


SUM = Kernel("sum")


def kernel_of(call: Call) -> Kernel:
    formula, is_likelihood = call.formula, call.summed_to is not None
    outputs = UNWANTED if not call.wants_value else SUMMED if is_likelihood else EACH
    if call.weight is not None:
        for position, is_wanted in enumerate(call.wants_gradient):
            outputs += UNWANTED if not is_wanted else SUMMED if call.is_summed(position) else EACH
    is_log = call.is_log and formula.loop != "operator"
    mode: Mode = "likelihood" if is_likelihood else "log" if is_log else "plain"
    return Kernel.of(formula.name, dtype_name(call.dtype), mode, outputs)


def all_kernels() -> Iterator[Kernel]:
    """Each formula in each dtype and mode, for the usual layout and with every gradient."""
    yield SUM
    yield from (Kernel("convert", dtype) for dtype in _TYPES)
    yield from (Kernel("check", dtype) for dtype in FLOAT_DTYPES)
    for formula in FORMULAS.values():
        for dtype in formula.dtypes:
            forms = [Kernel.of(formula.name, dtype, *form) for form in _forms(formula, dtype)]
            yield from dict.fromkeys(each for form in forms for each in form.variants)


def _forms(formula: Formula, dtype: str) -> Iterator[tuple[Mode, str]]:
    of_others = "".join(
        UNWANTED if entry.role is Role.PER_OBSERVATION else SUMMED for entry in formula.inputs[1:]
    )
    is_density = formula.loop in ("density", "vector_density")
    modes: list[Mode] = ["plain", "log"] if is_density else ["plain"]
    for mode in [] if formula.is_hessian else modes:
        yield mode, EACH
        if dtype in FLOAT_DTYPES and formula.loop != "quantile" and not formula.draws:
            yield mode, EACH + EACH + of_others
    if is_density or formula.is_hessian:
        yield "likelihood", SUMMED + UNWANTED + of_others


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
        for struct in re.findall(rb"\n(?:struct|using) (\w+)", text)
    }
