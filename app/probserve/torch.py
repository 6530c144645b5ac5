"""Densities, tails, likelihoods and operators that PyTorch can differentiate, compile and map.

Each takes the arguments of the library's function of the same name, and returns its value as a
tensor. With `client`, a server computes the value and the derivatives.
"""

# Where PyTorch is not installed, its base class and decorators are untyped.
# mypy: allow-subclassing-any, allow-untyped-decorators

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from probserve.api import with_parameter_help
from probserve.autograd import graph_text
from probserve.autograd.expression import keeps_16_bits, leaves, read_expression, stacked
from probserve.autograd.steps import Application, Step, check_gradients
from probserve.autograd.two_readings import warn_of_two_readings
from probserve.engine.foreign_arrays import Kept, to_array
from probserve.engine.operation import Operation
from probserve.families import find_operation
from probserve.tensors import widened

try:
    import torch

    from probserve.autograd.torch_operators import forms, lasting_copy, run_step
except ModuleNotFoundError as error:
    error.add_note("probserve.torch needs PyTorch: install probserve with its `torch` extra.")
    raise

if TYPE_CHECKING:
    from probserve.client import Client

__all__ = ["cdf", "elementwise", "loglik", "pdf", "sf"]


@with_parameter_help
def pdf(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> torch.Tensor:
    """The density, or with `is_log` its logarithm. Differentiable in the sample and parameters.

    The logarithm also has second derivatives, in any pair of them.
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
        if isinstance(value, Kept) or (name == "client" and value is not None):
            handles[name] = _handle(value, id(value))
        else:
            plain[name] = _with_copies(value)
    return _record_in_graph(family, subject, plain, handles)


def _with_copies(value: Any) -> Any:
    """PyTorch cannot tell if a NumPy array is refilled before the backward pass reads it."""
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
        return [_with_copies(each) for each in value]
    return _copied(value) if isinstance(value, np.ndarray) else value


@torch.compiler.allow_in_graph
def _copied(array: Any) -> Any:
    """In a graph, the array has become a tensor on the same memory. Outside, `_record` copies."""
    return lasting_copy(array) if torch.is_tensor(array) else array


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
    warn_of_two_readings(__name__, expression, operands)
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
    skips_inputs: bool = False  # it leaves their gradients to a tripwire
    is_tripwire: bool = False  # its outputs are 0, and its derivatives raise


def _apply(application: Application) -> Any:
    step, operands = application
    return _Node.apply(_Task(step), *operands)


def _apply_with_tripwire(application: Application) -> Any:
    """For a gradient that may be differentiated in turn.

    A node must find the gradient of each operand that requires one, even if nobody asked for it.
    But PyTorch runs only the nodes that lead to what was asked for. So derivatives that we lack are
    left to a second node, which leads to the inputs and not to the factors.
    """
    step, operands = application
    count = len(step.slots[0])
    is_tracked = torch.is_grad_enabled() and any(each.requires_grad for each in operands[:count])
    if not is_tracked or step.order < step.expression.highest_order:
        return _apply(application)
    outputs = _Node.apply(_Task(step, skips_inputs=True), *operands)
    wired = [*operands[:count], *(each.detach() for each in operands[count:])]
    return [*map(torch.add, outputs, _Node.apply(_Task(step, is_tripwire=True), *wired))]


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(task: _Task, *operands: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if task.is_tripwire:
            return tuple(torch.zeros(shape, **kind) for shape, kind in forms(task.step, operands))
        return tuple(run_step(graph_text.written(task.step), list(operands)))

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
        needs = zip(operands, context.needs_input_grad[1:], strict=True)
        found = {}
        for position, needed in enumerate(step.by_slot(a if need else None for a, need in needs)):
            if needed and has_cotangent and (position or not context.task.skips_inputs):
                term = step.backward_term(operands, byproducts, cotangents, position, [*needed])
                for name, gradient in zip(needed, _apply_with_tripwire(term), strict=True):
                    found[position, name] = gradient.sum_to_size(needed[name].shape)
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
