"""Densities, likelihoods and operators that PyTorch can differentiate, once.

Each takes the arguments of the library's function of the same name, and returns its value as a
tensor. With `client`, a server computes the value and the gradients.
"""

# Where PyTorch is not installed, its base class is untyped.
# mypy: allow-subclassing-any

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from probserve import library
from probserve.api import with_parameter_help
from probserve.engine.foreign_arrays import Snapshot, leaf_types, to_array
from probserve.engine.operation import Operation
from probserve.errors import InvalidInput
from probserve.families import find_operation
from probserve.fields import GRADIENTS
from probserve.tensors import NUMPY_MAX_RANK, Array, widened

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("probserve.torch needs PyTorch: install probserve with its `torch` extra.")
    raise

if TYPE_CHECKING:
    from probserve.client import Client

__all__ = ["elementwise", "loglik", "pdf"]

_Arguments = Mapping[str, Any]
_Backward = Callable[[Array], Mapping[str, Array]]  # from the gradient of the value
# From the arguments, and the names of those whose gradients are wanted.
_Forward = Callable[[_Arguments, Sequence[str]], tuple[Array, _Backward]]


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

    def forward(given: _Arguments, wrt: Sequence[str]) -> tuple[Array, _Backward]:
        result = service.loglik(distribution, **given)
        any_gradient = next(iter(result.gradients.values()))
        components = any_gradient.shape[-1:] if operation.has_components else ()
        full = result.loglik.shape + components

        def lined_up(array: Array) -> Array:
            batch = array.shape[: array.ndim - len(components)]
            return array.reshape(operation.family.padded(batch, result.loglik.ndim) + components)

        # loglik takes no grad_output, so a parameter that several results share comes back with
        # their gradients added. To weigh them apart, each needs a copy of its own.
        parts = {name: lined_up(result.gradients[name]) for name in wrt}
        own_shapes = {name: part.shape for name, part in parts.items()}
        if any(shape != full for shape in own_shapes.values()):
            copies = {name: np.broadcast_to(lined_up(given[name]), full) for name in wrt}
            parts = service.loglik(distribution, **{**given, **copies}).gradients

        def backward(slope: Array) -> Mapping[str, Array]:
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

    def forward(given: _Arguments, wrt: Sequence[str]) -> tuple[Array, _Backward]:
        result = value_of(operation.subject, **given)
        # The caller may refill an array before the backward pass, unseen by autograd.
        constants = [name for name in operation.tensors if name in given and name not in wrt]
        copies = {name: _frozen(given[name], name) for name in constants if wrt}
        again = {**given, **copies, "wrt": wrt, "include_value": False, "dtype": result.dtype}

        def backward(slope: Array) -> Any:
            return gradients_of(operation.subject, **again, grad_output=slope).gradients

        return getattr(result, operation.value_name), backward

    return forward


def _frozen(value: Any, name: str) -> Any:
    is_fixed = value is None or isinstance(value, int | float | dict | Snapshot)
    return value if is_fixed else to_array(value, name).copy("K")


def _weighted_sum(weights: Array, terms: Array, shape: Sequence[int]) -> Array:
    """A term of weight 0 adds exactly 0, as in the service's own gradients."""
    with np.errstate(all="ignore"):
        weighted = np.where(weights == 0, 0, weights * terms)
        axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
        return np.asarray(weighted.sum(axes))


def _record(operation: Operation, arguments: _Arguments, forward: _Forward) -> torch.Tensor:
    arguments = {name: _gathered(operation, name, value) for name, value in arguments.items()}
    tensors = {name: value for name, value in arguments.items() if torch.is_tensor(value)}
    wrt = [name for name, each in tensors.items() if each.requires_grad and torch.is_grad_enabled()]
    has_gradient = [output.key for output in operation.outputs if output.within == GRADIENTS]
    for name in wrt:
        if name not in has_gradient:
            raise InvalidInput(f"There is no gradient for {name} here. Detach it.", field=name)

    def run() -> tuple[Array, _Backward]:
        arrays = {name: to_array(tensor, name) for name, tensor in tensors.items()}
        return forward({**arguments, **arrays}, wrt)

    apply: Callable[..., torch.Tensor] = _Value.apply
    return apply(run, [*tensors], *tensors.values())


def _gathered(operation: Operation, name: str, value: Any) -> Any:
    """A list that holds tensors becomes one tensor, so that gradients reach them."""
    tensors = [*_tensors_in(value)] if isinstance(value, list | tuple) else []
    if not tensors or name not in operation.tensors:
        return value
    as_given = to_array(value, name)  # which refuses a ragged list

    def stacked(part: Any) -> torch.Tensor:
        if isinstance(part, list | tuple) and part:
            return torch.stack([stacked(each) for each in part])
        leaf = part if torch.is_tensor(part) else torch.tensor(widened(to_array(part, name)))
        return leaf.to(tensors[0].device, dtype)

    # A list counts as float64, but a Dirichlet's support depends on how its sample was rounded.
    is_coarse = operation.has_components and name == operation.sample and as_given.itemsize == 2
    dtype = tensors[0].dtype if is_coarse else torch.float64
    return stacked(value)


def _tensors_in(nested: Any, depth: int = NUMPY_MAX_RANK) -> Iterator[torch.Tensor]:
    if torch.is_tensor(nested):
        yield nested
    elif isinstance(nested, list | tuple) and depth and not leaf_types(nested) <= {int, float}:
        for each in nested:
            yield from _tensors_in(each, depth - 1)


class _Value(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, run: Callable[[], Any], names: Sequence[str], *tensors: torch.Tensor
    ) -> torch.Tensor:
        context.save_for_backward(*tensors)
        context.names = names
        value, context.find_gradients = run()
        return torch.as_tensor(value, device=tensors[0].device if tensors else None)

    @staticmethod
    def backward(context: Any, slope: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        apply: Callable[..., tuple[torch.Tensor | None, ...]] = _Gradients.apply
        arguments = context.find_gradients, context.names, slope, *context.saved_tensors
        return None, None, *apply(*arguments)


class _Gradients(torch.autograd.Function):
    """A step of its own in the graph, so that every way of differentiating it raises.

    PyTorch's `once_differentiable` lets `hessian` and `jvp` take the gradients for constants.
    """

    @staticmethod
    def forward(
        _: Any, find: _Backward, names: Sequence[str], slope: torch.Tensor, *tensors: torch.Tensor
    ) -> tuple[torch.Tensor | None, ...]:
        gradients = find(to_array(slope, "grad_output"))
        return tuple(
            torch.as_tensor(gradients[name]).to(tensor) if name in gradients else None
            for name, tensor in zip(names, tensors, strict=True)
        )

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise NotImplementedError(
            "probserve.torch cannot differentiate its gradients, as hessian and jvp would need."
        )
