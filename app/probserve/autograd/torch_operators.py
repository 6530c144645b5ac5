"""The operators of `probserve.torch`, which are all that a compiled graph holds of it."""

# Where PyTorch is not installed, its decorators are untyped.
# mypy: allow-untyped-decorators

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import torch

from probserve.autograd import graph_text
from probserve.autograd.evaluation import evaluate
from probserve.autograd.expression import keeps_16_bits
from probserve.autograd.steps import Step
from probserve.backends.devices import usable_cupy
from probserve.engine.foreign_arrays import to_array
from probserve.tensors import Array, is_on_card

_ALIGNMENT = 16  # Inductor asserts it of an operator's outputs

# A CUDA graph would not replay what the host does. Older releases cannot be told so.
_TAGS = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}


@torch.library.custom_op(
    "probserve::step", mutates_args=(), schema="(str text, Tensor[] operands) -> Tensor[]", **_TAGS
)
def run_step(text: str, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    # Our autograd.Function carries tangents, and turns forward mode off around this call. A graph
    # has no such function. Its operands cannot show a tangent, which Inductor may have dropped.
    forward_ad = torch.autograd.forward_ad
    if forward_ad._current_level >= 0 and forward_ad._is_fwd_grad_enabled():
        raise NotImplementedError(
            "A compiled or exported graph cannot carry tangents through probserve. "
            "Call torch.func.jvp or jacfwd inside the function that is compiled."
        )
    step = graph_text.read(text)
    with _cupy_for(step, operands) as cupy:
        names = (name for _, name in step.places)
        arrays = [
            _array(step, name, each, cupy) for name, each in zip(names, operands, strict=True)
        ]
        outputs = zip(evaluate(step, arrays), forms(step, operands), strict=True)
        return [_tensor(array, kind) for array, (_, kind) in outputs]


@run_step.register_fake
def _(text: str, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    return [torch.empty(shape, **kind) for shape, kind in forms(graph_text.read(text), operands)]


@run_step.register_autograd
def _(*_: Any) -> NoReturn:
    raise NotImplementedError(
        "An exported graph has no backward pass through probserve. "
        "Differentiate the module itself, which may be under torch.compile."
    )


@torch.library.custom_op("probserve::copy", mutates_args=())
def lasting_copy(tensor: torch.Tensor) -> torch.Tensor:
    """The compiler would remove a `clone`, or put it off until the backward pass."""
    return tensor.clone()


@lasting_copy.register_fake
def _(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(tensor)


def forms(step: Step, operands: Sequence[torch.Tensor]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each output's shape, and its dtype and device. A result is on a card if any input is."""
    devices = (each.device for each in operands[: len(step.slots[0])] if not each.is_cpu)
    result = {"dtype": getattr(torch, step.expression.result_dtype), "device": next(devices, "cpu")}
    for shape, owner in step.output_forms(operands):
        yield shape, result if owner is None else {"dtype": owner.dtype, "device": owner.device}


@contextlib.contextmanager
def _cupy_for(step: Step, operands: Sequence[torch.Tensor]) -> Iterator[Any]:
    """CuPy, on the operands' card and PyTorch's current stream. None if they go to the host."""
    card = next((each.get_device() for each in operands if each.is_cuda), None)
    cupy = usable_cupy() if card is not None and step.expression.client is None else None
    if cupy is None:
        yield None
        return
    # The streams of older releases lack this protocol.
    stream = SimpleNamespace(
        __cuda_stream__=lambda: (0, torch.cuda.current_stream(card).cuda_stream)
    )
    with torch.cuda.device(card), cupy.cuda.Device(card), cupy.cuda.Stream.from_external(stream):
        yield cupy


def _array(step: Step, name: str, tensor: torch.Tensor, cupy: Any) -> Any:
    is_bfloat16 = tensor.dtype == torch.bfloat16  # which our kernels do not read
    if not (cupy and tensor.is_cuda) or (
        is_bfloat16 and keeps_16_bits(step.expression.operation, name)
    ):
        return to_array(tensor, name)
    # DLPack has no place for a negation that PyTorch has put off.
    return cupy.from_dlpack((tensor.float() if is_bfloat16 else tensor).detach().resolve_neg())


def _tensor(array: Array, kind: Mapping[str, Any]) -> torch.Tensor:
    if is_on_card(array):
        tensor = torch.from_dlpack(array)
    else:
        tensor = torch.from_numpy(np.require(array, requirements=("C", "A", "W")))
    tensor = tensor.to(**kind).contiguous()
    return tensor.clone() if tensor.data_ptr() % _ALIGNMENT else tensor
