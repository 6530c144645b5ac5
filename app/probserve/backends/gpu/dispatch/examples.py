"""Calls made from the inputs' examples, to test a backend against SciPy's or to time it."""

import numpy as np

from probserve.backends.gpu.kernels import EACH, FORMULAS, UNWANTED, Kernel
from probserve.backends.positions import Positions
from probserve.backends.protocol import Backend, Call, Cancellation, GpuFailure
from probserve.backends.scipy import ScipyBackend
from probserve.fields import Input, Role
from probserve.formulas import simplex_tolerance
from probserve.tensors import Array, Dtype, Shape

_SAMPLES = 4099  # odd, and enough for every stage of a sum
_ROUNDINGS_ALLOWED = {"float16": 2, "float32": 256, "float64": 256}
_DIFFERENCING_ERROR = 1e-9  # of the scipy backend's derivatives in a shape
_SAMPLING_ERROR = 0.15  # between the means and spreads of two rows of draws


def example_call(kernel: Kernel, evaluations: int = 3 * _SAMPLES) -> Call:
    """A call of `kernel` on rows of example samples. Only with several rows is each sum a sum."""
    dtype, formula = np.dtype(kernel.dtype), FORMULAS[kernel.formula]
    components = formula.inputs[0].example_shape if formula.has_components else ()
    shape = (max(1, evaluations // _SAMPLES), min(evaluations, _SAMPLES), *components)
    of_value, *of_inputs = list(kernel.outputs.ljust(1 + len(formula.inputs), UNWANTED))
    inputs = [
        _example(entry, _shape_for(entry, position, use, shape), dtype)
        for position, (entry, use) in enumerate(
            zip(formula.inputs, of_inputs, strict=True), formula.draws
        )
    ]
    is_likelihood = kernel.mode == "likelihood" or formula.is_hessian
    call = Call(
        formula=formula,
        dtype=dtype,
        shape=shape,
        inputs=inputs,
        weight=np.ones((1,) * len(shape), dtype) if kernel.with_gradients else None,
        wants_value=of_value != UNWANTED,
        wants_gradient=[use != UNWANTED for use in of_inputs],
        simplex_tolerance=simplex_tolerance(kernel.dtype),
        is_log=kernel.mode != "plain" and kernel.loop != "quantile",
        check_support=True,
        summed_to=(shape[0], *[1] * len(shape[1:])) if is_likelihood else None,
        bounds=(),
        prepared={},
        along=1,
    )
    return call.at(Positions.over(shape, 1, seed=1, first=0)) if formula.draws else call


def self_test(backend: Backend) -> None:
    """Tests every mechanism on only a few kernels, because each must be compiled."""
    verify(backend, example_call(Kernel.of("gamma", "float64", "log", "eess")))
    for dtype in ("float16", "float32"):
        call = example_call(Kernel.of("add", dtype))
        call.inputs = [each * np.finfo(dtype).smallest_subnormal for each in call.inputs]
        verify(backend, call)


def verify(backend: Backend, call: Call) -> None:
    """Raises unless the backend agrees with the scipy backend."""
    got, want = (each.run(call, Cancellation()) for each in (backend, ScipyBackend()))
    pairs = zip([got.value, *got.gradients], [want.value, *want.gradients], strict=True)
    agree = all(_agree(*pair, call) for pair in pairs)
    if got.outside_support != want.outside_support or not agree:
        raise GpuFailure(f"{call.formula.name} in {call.dtype} failed its self-test against SciPy")


def _agree(got: Array | None, want: Array | None, call: Call) -> bool:
    dtype = call.dtype
    if got is None or want is None or dtype.kind != "f":
        return np.array_equal(got, want)  # type: ignore[arg-type]
    tolerance = _ROUNDINGS_ALLOWED[dtype.name] * float(np.finfo(dtype).eps)
    if call.formula.draws:  # the two sample in different ways
        got, want = (np.stack([a.mean(1, float), a.std(1, float)]) for a in (got, want))
        tolerance = _SAMPLING_ERROR
    elif call.formula.loop == "tail" and call.weight is not None:
        tolerance = max(tolerance, _DIFFERENCING_ERROR)
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
    return np.allclose(got.astype(float), want.astype(float), 0, tolerance * scale)


def _shape_for(entry: Input, position: int, use: str, shape: Shape) -> Shape:
    """The shape that gives an input's gradient that use."""
    if use == EACH or (use == UNWANTED and entry.role in (Role.SAMPLE, Role.OPERAND)):
        return shape
    return (shape[0], 1, *shape[2:]) if position else (1, *shape[1:])


def _example(entry: Input, shape: Shape, dtype: Dtype) -> Array:
    # The extra number makes both operands vary, and equal in places.
    example = (*entry.example, 3) if entry.role is Role.OPERAND else entry.example
    size = int(np.prod(shape))
    return np.tile(np.array(example, dtype), size // len(example) + 1)[:size].reshape(shape)
