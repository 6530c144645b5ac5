"""Calls made from the catalog's examples, to test a backend against SciPy's or to time it."""

import numpy as np

from probserve.backends.gpu.installation import GpuFailure
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.protocol import EXPOSED, Backend, Call, Cancellation
from probserve.catalog.distributions import DISTRIBUTIONS, simplex_tolerance
from probserve.tensors import Array, Dtype, Shape

_SAMPLES = 4099  # odd, and enough for every stage of a sum
_ROUNDINGS_ALLOWED = {"float16": 2, "float32": 256, "float64": 256}


def example_call(kernel: Kernel, evaluations: int = 3 * _SAMPLES) -> Call:
    """Rows of samples, and one parameter set a row."""
    dtype = np.dtype(kernel.dtype)
    distribution = DISTRIBUTIONS.get(kernel.formula.removeprefix(EXPOSED))
    shape: Shape = (max(1, evaluations // _SAMPLES), min(evaluations, _SAMPLES))
    if distribution is None:
        inputs = [_repeated((1, 2, 7), shape, dtype), _repeated((2, 3), shape, dtype)]
    else:
        components = (len(distribution.sample.example),) if distribution.has_components else ()
        examples = [each.example for each in distribution.parameters]
        examples += [(1.5,)] * (kernel.formula != distribution.name)
        parameters = (_repeated(each, (shape[0], 1, *components), dtype) for each in examples)
        shape += components
        inputs = [_repeated(distribution.sample.example, shape, dtype), *parameters]
    return Call(
        kernel=kernel.formula,
        dtype=dtype,
        shape=shape,
        has_components=kernel.loop == "vector_density",
        inputs=inputs,
        weight=np.ones((1,) * len(shape), dtype) if kernel.with_gradients else None,
        wants_value=True,
        wants_gradient=[kernel.with_gradients] * len(inputs),
        is_log=True,
        check_support=True,
        simplex_tolerance=simplex_tolerance(kernel.dtype),
        has_counts=distribution is not None and distribution.is_discrete,
    )


def self_test(backend: Backend) -> None:
    """Few kernels, since each must be compiled, but every mechanism that they share."""
    verify(backend, example_call(Kernel("density", "float64", "gamma", with_gradients=True)))
    for dtype in ("float16", "float32"):
        call = example_call(Kernel("operator", dtype, "add"))
        call.inputs = [each * np.finfo(dtype).smallest_subnormal for each in call.inputs]
        verify(backend, call)


def verify(backend: Backend, call: Call) -> None:
    """Raises unless the backend agrees with the scipy backend."""
    from probserve.backends.scipy import ScipyBackend  # slow to import

    got, want = (each.run(call, Cancellation()) for each in (backend, ScipyBackend()))
    pairs = zip([got.value, *got.gradients], [want.value, *want.gradients], strict=True)
    if got.outside_support != want.outside_support or not all(_agree(*pair) for pair in pairs):
        raise GpuFailure(f"{call.kernel} in {call.dtype} failed its self-test against SciPy")


def _agree(got: Array | None, want: Array | None) -> bool:
    if got is None or want is None or want.dtype.kind != "f":
        return np.array_equal(got, want)  # type: ignore[arg-type]
    tolerance = _ROUNDINGS_ALLOWED[want.dtype.name] * float(np.finfo(want.dtype).eps)
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
    return np.allclose(got.astype(float), want.astype(float), 0, tolerance * scale)


def _repeated(example: tuple[float, ...], shape: Shape, dtype: Dtype) -> Array:
    size = int(np.prod(shape))
    return np.tile(np.array(example, dtype), size // len(example) + 1)[:size].reshape(shape)
