"""The elementwise operators in process, beside NumPy and PyTorch's autograd."""

import numpy as np
import torch

import probserve
from benchmarks import peers  # noqa: F401  (sets PyTorch's thread count)
from benchmarks.timing import best_times, figure, ratio, table
from probserve.operators import OPERATORS
from tests.support.operators import NUMPY_NAMES

ELEMENTS = 4_000_000
DTYPES = ("float64", "float32", "float16")


def _operands(dtype: str) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 3, ELEMENTS).astype(dtype) for _ in range(3)]


def _compared(times: dict[str, float]) -> str:
    ours, theirs = times.values()
    return f"{figure(ours)} / {figure(theirs)} = **{ratio(theirs / ours)}**"


def _value_cell(name: str, a: np.ndarray, b: np.ndarray) -> str:
    function = getattr(np, NUMPY_NAMES.get(name, name))
    contenders = {
        "probserve": lambda: probserve.elementwise(name, a, b).result,
        # NumPy's comparisons give booleans, and the result is in the inputs' dtype.
        "NumPy": lambda: function(a, b).astype(a.dtype, copy=False),
    }
    np.testing.assert_array_max_ulp(*(call() for call in contenders.values()), maxulp=2)
    return _compared(best_times(contenders))


def values() -> str:
    operands = [_operands(dtype)[:2] for dtype in DTYPES]
    names = [name for name, operator in OPERATORS.items() if name == operator.name]
    rows = [[name, *(_value_cell(name, *pair) for pair in operands)] for name in names]
    return table(["probserve / NumPy", *DTYPES], rows)


def _gradient_cell(name: str, a: np.ndarray, b: np.ndarray, weight: np.ndarray) -> str:
    function = getattr(torch, "pow" if name == "power" else name)
    leaves = [torch.from_numpy(operand).requires_grad_() for operand in (a, b)]

    def ours() -> list[np.ndarray]:
        result = probserve.elementwise_grad(name, a, b, grad_output=weight)
        return [result.result, *result.gradients.values()]

    def theirs() -> list[torch.Tensor]:
        result = function(*leaves)
        return [result.detach(), *torch.autograd.grad(result, leaves, torch.from_numpy(weight))]

    for got, want in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(got, want.numpy(), rtol=32 * np.finfo(a.dtype).eps)
    return _compared(best_times({"probserve": ours, "PyTorch": theirs}))


def gradients() -> str:
    operands = [_operands(dtype) for dtype in DTYPES[:2]]
    names = ("mul", "div", "power", "hypot")
    rows = [[name, *(_gradient_cell(name, *each) for each in operands)] for name in names]
    return table(["probserve / PyTorch", *DTYPES[:2]], rows)
