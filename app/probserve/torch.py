"""Densities, likelihoods and operators that PyTorch can differentiate, once.

Each takes the arguments of the library's function of the same name, and returns its value as a
tensor. With `client`, a server computes the value and the gradients.
"""

# Where PyTorch is not installed, its base class and decorator are untyped.
# mypy: allow-subclassing-any, allow-untyped-decorators

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from probserve import library
from probserve.api import with_parameter_help
from probserve.engine.arguments import to_array
from probserve.engine.operation import Operation
from probserve.errors import InvalidInput
from probserve.families import find_operation
from probserve.fields import GRADIENTS
from probserve.tensors import Array

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("probserve.torch needs PyTorch: install probserve with its `torch` extra.")
    raise

if TYPE_CHECKING:
    from probserve.client import Client

__all__ = ["elementwise", "loglik", "pdf"]

_Arguments = Mapping[str, Any]
# From the arguments, the names whose gradients are wanted, and the gradient of the value.
_Backward = Callable[[_Arguments, Sequence[str], Array], Mapping[str, Array]]
_Forward = Callable[[_Arguments], tuple[Array, _Backward]]


@with_parameter_help
def pdf(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> torch.Tensor:
    """The density, or with `is_log` its logarithm. Differentiable in the sample and parameters."""
    service, given = client or library, {"sample": sample, **arguments}
    operation = find_operation("pdf", distribution, with_gradients=True)
    return _record(operation, given, _call_each_way(operation, service.pdf, service.pdf_grad))


@with_parameter_help
def elementwise(
    operator: str, lhs: Any, rhs: Any, *, client: "Client | None" = None, **arguments: Any
) -> torch.Tensor:
    """`operator` on each pair of elements. Differentiable in both."""
    service, given = client or library, {"lhs": lhs, "rhs": rhs, **arguments}
    operation = find_operation("elementwise", operator, with_gradients=True)
    forward = _call_each_way(operation, service.elementwise, service.elementwise_grad)
    return _record(operation, given, forward)


@with_parameter_help
def loglik(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> torch.Tensor:
    """The log-likelihood, differentiable in the parameters. One call serves both directions."""
    service, operation = client or library, find_operation("loglik", distribution)

    def forward(given: _Arguments) -> tuple[Array, _Backward]:
        result = service.loglik(distribution, **given)
        any_gradient = next(iter(result.gradients.values()))
        components = any_gradient.shape[-1:] if operation.has_components else ()
        full = result.loglik.shape + components

        def lined_up(array: Array) -> Array:
            batch = array.shape[: array.ndim - len(components)]
            return array.reshape(operation.family.padded(batch, result.loglik.ndim) + components)

        def backward(given: _Arguments, wrt: Sequence[str], slope: Array) -> Mapping[str, Array]:
            # loglik takes no grad_output, so a parameter that several results share comes back
            # with their gradients added. To weigh them apart, each needs a copy of its own.
            parts = {name: lined_up(result.gradients[name]) for name in wrt}
            own_shapes = {name: part.shape for name, part in parts.items()}
            if any(shape != full for shape in own_shapes.values()):
                copies = {name: np.broadcast_to(lined_up(given[name]), full) for name in wrt}
                parts = service.loglik(distribution, **{**given, **copies}).gradients
            slope = slope.reshape(slope.shape + (1,) * len(components))
            return {
                name: _weighted_sum(slope, parts[name], shape).reshape(given[name].shape)
                for name, shape in own_shapes.items()
            }

        return result.loglik, backward

    return _record(operation, {"sample": sample, **arguments}, forward)


def _call_each_way(
    operation: Operation, value_of: Callable[..., Any], gradients_of: Callable[..., Any]
) -> _Forward:
    """For an operation whose gradients take a `grad_output`."""

    def backward(given: _Arguments, wrt: Sequence[str], slope: Array) -> Any:
        options = {"wrt": wrt, "grad_output": slope, "include_value": False}
        return gradients_of(operation.subject, **given, **options).gradients

    def forward(given: _Arguments) -> tuple[Array, _Backward]:
        return getattr(value_of(operation.subject, **given), operation.value_name), backward

    return forward


def _weighted_sum(weights: Array, terms: Array, shape: Sequence[int]) -> Array:
    """A term of weight 0 adds exactly 0, as in the service's own gradients."""
    with np.errstate(all="ignore"):
        weighted = np.where(weights == 0, 0, weights * terms)
        axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
        return np.asarray(weighted.sum(axes))


@dataclass(frozen=True)
class _Step:
    forward: _Forward
    constants: _Arguments
    tensor_names: Sequence[str]

    def arguments(self, tensors: Sequence[torch.Tensor]) -> _Arguments:
        named = zip(self.tensor_names, tensors, strict=True)
        return {**self.constants, **{name: _array(name, tensor) for name, tensor in named}}


def _record(operation: Operation, arguments: _Arguments, forward: _Forward) -> torch.Tensor:
    tensors = {name: value for name, value in arguments.items() if torch.is_tensor(value)}
    has_gradient = [output.key for output in operation.outputs if output.within == GRADIENTS]
    for name, tensor in tensors.items():
        if tensor.requires_grad and torch.is_grad_enabled() and name not in has_gradient:
            raise InvalidInput(f"There is no gradient for {name} here. Detach it.", field=name)
    constants = {name: value for name, value in arguments.items() if name not in tensors}
    apply: Callable[..., torch.Tensor] = _Function.apply
    return apply(_Step(forward, constants, [*tensors]), *tensors.values())


def _array(name: str, tensor: torch.Tensor) -> Array:
    return to_array(tensor.float() if tensor.dtype == torch.bfloat16 else tensor, name, False)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, step: _Step, *tensors: torch.Tensor) -> torch.Tensor:
        context.step = step
        context.save_for_backward(*tensors)
        value, context.find_gradients = step.forward(step.arguments(tensors))
        return torch.as_tensor(value, device=tensors[0].device if tensors else None)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, slope: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        names, tensors = context.step.tensor_names, context.saved_tensors
        wrt = [
            name for name, needs in zip(names, context.needs_input_grad[1:], strict=True) if needs
        ]
        arguments = context.step.arguments(tensors)
        gradients = context.find_gradients(arguments, wrt, _array("grad_output", slope))
        return None, *(
            torch.as_tensor(gradients[name]).to(tensor) if name in wrt else None
            for name, tensor in zip(names, tensors, strict=True)
        )
