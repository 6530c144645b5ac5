"""Densities, tails, likelihoods and operators that PyTorch can differentiate, compile and map.

Each takes the arguments of the library's function of the same name, and returns its value as a
tensor. With `client`, a server computes the value and the derivatives.
"""

# Where PyTorch is not installed, its base class and decorators are untyped.
# mypy: allow-subclassing-any, allow-untyped-decorators

import contextlib
import functools
import importlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from probserve.api import with_parameter_help
from probserve.autograd import graph_text
from probserve.autograd.evaluation import evaluate
from probserve.autograd.expression import keeps_16_bits, leaves, read_expression, stacked
from probserve.autograd.steps import Application, Step, check_gradients
from probserve.engine.foreign_arrays import Snapshot, to_array
from probserve.engine.operation import Operation
from probserve.families import find_operation
from probserve.tensors import Array, is_on_card, widened

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("probserve.torch needs PyTorch: install probserve with its `torch` extra.")
    raise

if TYPE_CHECKING:
    from probserve.client import Client

__all__ = ["cdf", "elementwise", "loglik", "pdf", "sf"]

_ALIGNMENT = 16  # Inductor asserts it of an operator's outputs


@with_parameter_help
def pdf(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> torch.Tensor:
    """The density, or with `is_log` its logarithm. Differentiable in the sample and parameters.

    The logarithm also has second derivatives in the parameters.
    """
    return _enter("pdf", distribution, client, {"sample": sample, **arguments})


@with_parameter_help
def cdf(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> torch.Tensor:
    """P(X <= `sample`), or its logarithm. Differentiable once, in the sample and parameters."""
    return _enter("cdf", distribution, client, {"sample": sample, **arguments})


@with_parameter_help
def sf(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> torch.Tensor:
    """P(X > `sample`), or its logarithm. Differentiable once, in the sample and parameters."""
    return _enter("sf", distribution, client, {"sample": sample, **arguments})


@with_parameter_help
def loglik(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> torch.Tensor:
    """The log-likelihood. Differentiable twice, in the parameters."""
    return _enter("loglik", distribution, client, {"sample": sample, **arguments})


@with_parameter_help
def elementwise(
    operator: str, lhs: Any, rhs: Any, *, client: "Client | None" = None, **arguments: Any
) -> torch.Tensor:
    """`operator` on each pair of elements. Differentiable once, in both."""
    return _enter("elementwise", operator, client, {"lhs": lhs, "rhs": rhs, **arguments})


# From the arguments to a step. Under torch.compile, Dynamo reads `_enter` and goes no deeper.


def _enter(
    family: str, subject: str, client: "Client | None", arguments: Mapping[str, Any]
) -> torch.Tensor:
    given = {"client": client, **arguments}
    if not torch.compiler.is_compiling():
        return _record(family, subject, given, {})
    plain, handles = {}, {}
    for name, value in given.items():
        if isinstance(value, Snapshot) or (name == "client" and value is not None):
            handles[name] = _handle(value, id(value))
        else:
            plain[name] = value
    return _record_in_graph(family, subject, plain, handles)


@torch.compiler.assume_constant_result
def _handle(value: object, _: int) -> str:
    """Taking the object's id makes Dynamo compile again for another object."""
    return graph_text.handle_of(value)


@torch.compiler.allow_in_graph
def _record_in_graph(*arguments: Any) -> torch.Tensor:
    """Dynamo would refuse `_Node` for its `jvp`. The compiler's later stages trace through it."""
    return _record(*arguments)


@torch.compiler.disable
def _record(
    family: str, subject: str, plain: Mapping[str, Any], handles: Mapping[str, str]
) -> torch.Tensor:
    operation = find_operation(family, subject)
    # A compiler's symbol for an option, such as num_groups, must become its value.
    arguments: dict[str, Any] = {
        name: int(value) if name in operation.options and isinstance(value, torch.SymInt) else value
        for name, value in plain.items()
    } | {name: graph_text.object_of(each) for name, each in handles.items()}
    client = arguments.pop("client")
    found = {n: _operand(operation, n, v) for n, v in arguments.items() if n in operation.tensors}
    operands = {name: each for name, each in found.items() if each is not None}
    stand_ins = {name: _stand_in(arguments[name], each) for name, each in operands.items()}
    # A copy that is made while compiling would not last. Lists are written into the graph.
    copies = not torch.compiler.is_compiling()
    expression = read_expression(operation, client, arguments, stand_ins, copies=copies)
    if torch.is_grad_enabled():
        check_gradients(expression, [n for n, each in operands.items() if each.requires_grad])
    expression = expression.counted(operands, lambda index: int(index.max()))
    return _apply((Step(expression, [[*operands]]), [*operands.values()]))[0]


def _operand(operation: Operation, name: str, value: Any) -> Any:
    """The value as one tensor, if it is one, or is or holds anything that PyTorch tracks."""
    if torch.is_tensor(value):
        return value
    tensors = [each for each in leaves(value) if torch.is_tensor(each)]
    if not tensors and not any(map(_is_symbol, leaves(value))):
        return None
    device = tensors[0].device if tensors else "cpu"
    is_coarse = keeps_16_bits(operation, name) and {t.element_size() for t in tensors} == {2}
    dtype = tensors[0].dtype if is_coarse else torch.float64
    dtype = torch.int64 if isinstance(value, torch.SymInt) else dtype

    def convert(leaf: Any) -> torch.Tensor:
        if _is_symbol(leaf):
            return torch.ones((), dtype=dtype, device=device) * leaf
        leaf = leaf if torch.is_tensor(leaf) else torch.tensor(widened(to_array(leaf, name)))
        return leaf.to(device, dtype)

    return stacked(value, name, convert, torch.stack)


def _is_symbol(value: object) -> bool:
    """Whether it stands for a Python number that changes between a compiled function's calls."""
    return isinstance(value, torch.SymInt | torch.SymFloat)


def _stand_in(given: Any, tensor: torch.Tensor) -> Any:
    if _is_symbol(given):
        return 0 if isinstance(given, torch.SymInt) else 0.0
    # Of the other dtypes, bfloat16 is computed in float32, and the rest are refused when read.
    name = str(tensor.dtype).removeprefix("torch.")
    is_numpys = re.fullmatch(r"bool|(u?int|float)(8|16|32|64)", name)
    return np.zeros((), name if is_numpys else "float32")


# Derivatives and vmap


@dataclass(frozen=True)
class _Task:
    """What one node of the graph does."""

    step: Step
    skipped: Collection[str] = ()  # the inputs whose gradients it leaves to a tripwire
    is_tripwire: bool = False  # its outputs are 0, and its derivatives raise


def _apply(application: Application) -> Any:
    step, operands = application
    return _Node.apply(_Task(step), *operands)


def _apply_with_tripwire(application: Application) -> Any:
    """For a gradient that may be differentiated in turn.

    A node must find the gradient of each operand that requires one, even if nobody asked for it.
    But PyTorch runs only the nodes that lead to what was asked for. So the derivatives that we lack
    are left to a second node, which leads to those inputs alone.
    """
    step, operands = application
    tracked = [name for name, each in step.by_slot(operands)[0].items() if each.requires_grad]
    lacking = [name for name in tracked if not step.has_derivative_in(name)]
    if not (lacking and torch.is_grad_enabled()):
        return _apply(application)
    outputs = _Node.apply(_Task(step, lacking), *operands)
    wired = [
        each if not position and name in lacking else each.detach()
        for (position, name), each in zip(step.places, operands, strict=True)
    ]
    return [*map(torch.add, outputs, _Node.apply(_Task(step, is_tripwire=True), *wired))]


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(task: _Task, *operands: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if task.is_tripwire:
            return tuple(torch.zeros(shape, **kind) for shape, kind in _forms(task.step, operands))
        return tuple(_run(graph_text.written(task.step), list(operands)))

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], outputs: Sequence[torch.Tensor]) -> None:
        context.task, *operands = inputs
        byproducts = outputs[len(context.task.step.wanted) :]
        context.mark_non_differentiable(*byproducts)
        context.set_materialize_grads(False)  # zeros would ask for derivatives that we lack
        context.save_for_backward(*operands, *byproducts)
        context.save_for_forward(*operands, *byproducts)

    @staticmethod
    @torch.compiler.disable
    def backward(context: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        step, operands, byproducts = _saved(context)
        has_cotangent = any(each is not None for each in cotangents)
        needed = {
            place: operand
            for place, operand, needs in zip(
                step.places, operands, context.needs_input_grad[1:], strict=True
            )
            if needs and has_cotangent and (place[0] or place[1] not in context.task.skipped)
        }
        found = {}
        for position, names in _shares(step, needed):
            term = step.backward_term(operands, byproducts, cotangents, position, names)
            for name, gradient in zip(names, _apply_with_tripwire(term), strict=True):
                found[position, name] = gradient.sum_to_size(needed[position, name].shape)
        return None, *map(found.get, step.places)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        step, operands, byproducts = _saved(context)
        terms = map(_apply, step.forward_terms(operands, byproducts, tangents))
        totals = [functools.reduce(_Add.apply, each) for each in zip(*terms, strict=True)]
        return *totals, *(None for _ in byproducts)

    @staticmethod
    def vmap(_: Any, axes: Sequence[int | None], task: _Task, *operands: torch.Tensor) -> Any:
        step, batched = task.step.batched(operands, axes[1:], torch.movedim, torch.broadcast_to)
        outputs = _Node.apply(replace(task, step=step), *batched)
        return outputs, (0,) * len(outputs)


def _saved(context: Any) -> tuple[Step, Sequence[torch.Tensor], Sequence[torch.Tensor]]:
    step, tensors = context.task.step, context.saved_tensors
    return step, tensors[: len(step.places)], tensors[len(step.places) :]


def _shares(step: Step, places: Iterable[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
    """The gradients that one step can find together, by slot.

    The parameters' may be differentiated again, so then they do not share a step with the sample's.
    """
    is_sample_apart = torch.is_grad_enabled() and step.expression.has_hessian
    shares: dict[tuple[int, bool], list[str]] = {}
    for position, name in places:
        is_apart = is_sample_apart and name == step.expression.operation.sample
        shares.setdefault((position, is_apart), []).append(name)
    return ((position, names) for (position, _), names in shares.items())


class _Add(torch.autograd.Function):
    """Inside a `jvp`, PyTorch's own operators drop the tangents of an outer `jvp`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(lhs: torch.Tensor, rhs: torch.Tensor) -> torch.Tensor:
        return lhs + rhs

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def backward(_: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return cotangent, cotangent

    @staticmethod
    def jvp(_: Any, lhs: torch.Tensor, rhs: torch.Tensor) -> torch.Tensor:
        return _Add.apply(lhs, rhs)


# The operator, which is all that a compiled graph holds of us


# A CUDA graph would not replay what the host does. Older releases cannot be told so.
_TAGS = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}


@torch.library.custom_op(
    "probserve::step", mutates_args=(), schema="(str text, Tensor[] operands) -> Tensor[]", **_TAGS
)
def _run(text: str, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    step = graph_text.read(text)
    with _cupy_for(step, operands) as cupy:
        names = (name for _, name in step.places)
        arrays = [
            _array(step, name, each, cupy) for name, each in zip(names, operands, strict=True)
        ]
        outputs = zip(evaluate(step, arrays), _forms(step, operands), strict=True)
        return [_tensor(array, kind) for array, (_, kind) in outputs]


@_run.register_fake
def _(text: str, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    return [torch.empty(shape, **kind) for shape, kind in _forms(graph_text.read(text), operands)]


def _forms(step: Step, operands: Sequence[torch.Tensor]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each output's shape, and its dtype and device. A result is on a card if any input is."""
    devices = (each.device for each in operands[: len(step.slots[0])] if not each.is_cpu)
    result = {"dtype": getattr(torch, step.expression.result_dtype), "device": next(devices, "cpu")}
    for shape, owner in step.output_forms(operands):
        yield shape, result if owner is None else {"dtype": owner.dtype, "device": owner.device}


@contextlib.contextmanager
def _cupy_for(step: Step, operands: Sequence[torch.Tensor]) -> Iterator[Any]:
    """CuPy, on the operands' card and PyTorch's current stream. None if they go to the host."""
    card = next((each.get_device() for each in operands if each.is_cuda), None)
    cupy = None
    if card is not None and step.expression.client is None:
        with contextlib.suppress(ImportError):
            cupy = importlib.import_module("cupy")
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
