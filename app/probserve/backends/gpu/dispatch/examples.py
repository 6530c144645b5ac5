"""Calls made from the inputs' examples, to test a backend against SciPy's or to time it."""

import numpy as np

from probserve.backends.gpu.installation import GpuFailure
from probserve.backends.gpu.kernels import FORMULAS, Kernel
from probserve.backends.protocol import Backend, Call, Cancellation
from probserve.backends.scipy import ScipyBackend
from probserve.fields import Input, Role
from probserve.formulas import simplex_tolerance
from probserve.tensors import Array, Dtype, Shape

_SAMPLES = 4099  # odd, and enough for every stage of a sum
_ROUNDINGS_ALLOWED = {"float16": 2, "float32": 256, "float64": 256}


def example_call(kernel: Kernel, evaluations: int = 3 * _SAMPLES) -> Call:
    """A call of `kernel` on rows of example samples, with one parameter set a row."""
    dtype, formula = np.dtype(kernel.dtype), FORMULAS[kernel.formula]
    components = formula.inputs[0].example_shape if formula.has_components else ()
    shape = (max(1, evaluations // _SAMPLES), min(evaluations, _SAMPLES), *components)
    return Call(
        formula=formula,
        dtype=dtype,
        shape=shape,
        inputs=[_example(entry, shape, dtype) for entry in formula.inputs],
        weight=np.ones((1,) * len(shape), dtype) if kernel.with_gradients else None,
        wants_value=True,
        wants_gradient=[kernel.with_gradients] * len(formula.inputs),
        simplex_tolerance=simplex_tolerance(kernel.dtype),
        is_log=True,
        check_support=True,
        summed_to=None,
        bounds=(),
        prepared={},
    )


def self_test(backend: Backend) -> None:
    """Tests every mechanism on only a few kernels, because each must be compiled."""
    verify(backend, example_call(Kernel("density", "float64", "gamma", with_gradients=True)))
    for dtype in ("float16", "float32"):
        call = example_call(Kernel("operator", dtype, "add"))
        call.inputs = [each * np.finfo(dtype).smallest_subnormal for each in call.inputs]
        verify(backend, call)


def verify(backend: Backend, call: Call) -> None:
    """Raises unless the backend agrees with the scipy backend."""
    got, want = (each.run(call, Cancellation()) for each in (backend, ScipyBackend()))
    pairs = zip([got.value, *got.gradients], [want.value, *want.gradients], strict=True)
    if got.outside_support != want.outside_support or not all(_agree(*pair) for pair in pairs):
        raise GpuFailure(f"{call.formula.name} in {call.dtype} failed its self-test against SciPy")


def _agree(got: Array | None, want: Array | None) -> bool:
    if got is None or want is None or want.dtype.kind != "f":
        return np.array_equal(got, want)  # type: ignore[arg-type]
    tolerance = _ROUNDINGS_ALLOWED[want.dtype.name] * float(np.finfo(want.dtype).eps)
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
    return np.allclose(got.astype(float), want.astype(float), 0, tolerance * scale)


def _example(entry: Input, shape: Shape, dtype: Dtype) -> Array:
    if entry.role not in (Role.SAMPLE, Role.OPERAND):
        shape = (shape[0], 1, *shape[2:])
    # The extra number makes both operands vary, and equal in places.
    example = (*entry.example, 3) if entry.role is Role.OPERAND else entry.example
    size = int(np.prod(shape))
    return np.tile(np.array(example, dtype), size // len(example) + 1)[:size].reshape(shape)
