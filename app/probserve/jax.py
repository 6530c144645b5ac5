"""Densities, tails, likelihoods and operators that JAX can differentiate, compile and map.

Each takes the arguments of the library's function of the same name, and returns its value as a JAX
array. With `client`, a server computes the value and the derivatives. Arrays go through the host.
A traced parameter that is outside its domain gives NaN, so that a sampler can reject the step.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from probserve.api import with_parameter_help
from probserve.autograd.expression import keeps_16_bits, leaves, read_expression, stacked
from probserve.autograd.steps import Application, Step
from probserve.autograd.traced_parameters import evaluate_with_nans
from probserve.autograd.two_readings import warn_of_two_readings
from probserve.engine.foreign_arrays import to_array
from probserve.engine.operation import Operation
from probserve.families import find_operation
from probserve.fields import Role
from probserve.tensors import Array, cast, widened

try:
    import jax
    import jax.numpy as jnp
    from jax.extend.core import Primitive
    from jax.interpreters import ad, batching, mlir
except ModuleNotFoundError as error:
    error.add_note("probserve.jax needs JAX: install probserve with its `jax` extra.")
    raise

if TYPE_CHECKING:
    from probserve.client import Client

__all__ = ["cdf", "elementwise", "loglik", "pdf", "sf"]


@with_parameter_help
def pdf(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> jax.Array:
    """The density, or with `is_log` its logarithm. Differentiable in the sample and parameters.

    The logarithm also has second derivatives, in any pair of them.
    """
    return _record("pdf", distribution, client, {"sample": sample, **arguments})


@with_parameter_help
def cdf(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> jax.Array:
    """P(X <= `sample`), or its logarithm. Differentiable once, in the sample and parameters."""
    return _record("cdf", distribution, client, {"sample": sample, **arguments})


@with_parameter_help
def sf(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> jax.Array:
    """P(X > `sample`), or its logarithm. Differentiable once, in the sample and parameters."""
    return _record("sf", distribution, client, {"sample": sample, **arguments})


@with_parameter_help
def loglik(
    distribution: str, sample: Any, *, client: "Client | None" = None, **arguments: Any
) -> jax.Array:
    """The log-likelihood. Differentiable twice, in the parameters."""
    return _record("loglik", distribution, client, {"sample": sample, **arguments})


@with_parameter_help
def elementwise(
    operator: str, lhs: Any, rhs: Any, *, client: "Client | None" = None, **arguments: Any
) -> jax.Array:
    """`operator` on each pair of elements. Differentiable once, in both."""
    return _record("elementwise", operator, client, {"lhs": lhs, "rhs": rhs, **arguments})


def _record(
    family: str, subject: str, client: "Client | None", arguments: Mapping[str, Any]
) -> jax.Array:
    operation = find_operation(family, subject)
    found = {n: _operand(operation, n, v) for n, v in arguments.items() if n in operation.tensors}
    operands = {name: each for name, each in found.items() if each is not None}
    if any(jax.typeof(each).manual_axis_type.varying for each in operands.values()):
        # JAX would take the result to be the same on every device.
        raise NotImplementedError("Inside shard_map, probserve.jax needs check_vma=False.")
    stand_ins = {name: _stand_in(each) for name, each in operands.items()}
    expression = read_expression(operation, client, arguments, stand_ins)
    expression = expression.counted(operands, lambda index: int(np.asarray(index).max()))
    warn_of_two_readings(__name__, expression, operands)
    traced = [n for n in operation.named(Role.PARAMETER) if _is_traced(arguments.get(n))]
    step = Step(replace(expression, traced=traced), [[*operands]])
    return _apply((step, [*operands.values()]))[0]


def _is_traced(value: Any) -> bool:
    return any(isinstance(each, jax.core.Tracer) for each in leaves(value))


def _operand(operation: Operation, name: str, value: Any) -> Any:
    """The value as one JAX array, if it is one or holds any."""
    if isinstance(value, jax.Array):
        return value
    arrays = [each for each in leaves(value) if isinstance(each, jax.Array)]
    if not arrays:
        return None
    is_coarse = keeps_16_bits(operation, name) and all(a.dtype.itemsize == 2 for a in arrays)

    def convert(leaf: Any) -> jax.Array:
        leaf = leaf if isinstance(leaf, jax.Array) else widened(to_array(leaf, name))
        return jnp.asarray(leaf, arrays[0].dtype if is_coarse else float)

    return stacked(value, name, convert, jnp.stack)


def _stand_in(array: jax.Array) -> Any:
    """A traced Python number is weak, and stays so."""
    zero = np.zeros((), array.dtype)
    return zero.item() if jax.typeof(array).weak_type else zero


def _apply(application: Application) -> Any:
    step, operands = application
    step.check()  # while tracing, where the error keeps its class
    return _step.bind(*operands, step=step)


def _output_types(*operands: Any, step: Step) -> list[Any]:
    result_dtype = jax.dtypes.canonicalize_dtype(step.expression.result_dtype)
    return [
        jax.core.ShapedArray(shape, result_dtype if owner is None else owner.dtype)
        for shape, owner in step.output_forms(operands)
    ]


def _on_host(step: Step, types: Sequence[Any], *operands: Any) -> list[Array]:
    outputs = evaluate_with_nans(step, [to_array(each, "array") for each in operands])
    return [cast(np.asarray(a), t.dtype, "result") for a, t in zip(outputs, types, strict=True)]


def _eagerly(*operands: Any, step: Step) -> list[jax.Array]:
    types = _output_types(*map(jax.typeof, operands), step=step)
    outputs = _on_host(step, types, *operands)
    return [jax.device_put(each) for each in outputs]


def _compiled(*operands: Any, step: Step) -> Any:
    types = _output_types(*operands, step=step)
    return jax.pure_callback(functools.partial(_on_host, step, types), types, *operands)


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, step: Step) -> tuple[Any, Any]:
    outputs = _step.bind(*operands, step=step)
    moved = [None if type(each) is ad.Zero else each for each in tangents]
    terms = [_apply(term) for term in step.forward_terms(operands, outputs[1:], moved)]
    totals = [functools.reduce(jnp.add, each) for each in zip(*terms, strict=True)]
    zeros = [ad.Zero(jax.typeof(each).to_tangent_aval()) for each in outputs[len(totals) :]]
    return outputs, totals + zeros


def _transpose(cotangents: Sequence[Any], *operands: Any, step: Step) -> list[Any]:
    """JAX leaves undefined the factor that it wants the gradient of."""
    cotangents = [None if type(each) is ad.Zero else each for each in cotangents]
    unknown = step.by_slot(each if ad.is_undefined_primal(each) else None for each in operands)
    found = {}
    for position, factor in enumerate(unknown):
        if factor and any(each is not None for each in cotangents):
            term = step.backward_term(operands, (), cotangents, position, [*factor])
            for name, gradient in zip(factor, _apply(term), strict=True):
                # Each member of a batch has its own gradient, even for what they all share.
                shared = [
                    axis for axis in range(step.batch_rank) if factor[name].aval.shape[axis] == 1
                ]
                found[position, name] = gradient.sum(shared, keepdims=True) if shared else gradient
    return [found.get(place) for place in step.places]


def _vmap(operands: Sequence[Any], axes: Sequence[int | None], *, step: Step) -> tuple[Any, Any]:
    outputs = _apply(
        step.batched([*map(jnp.asarray, operands)], axes, jnp.moveaxis, jnp.broadcast_to)
    )
    return outputs, [0] * len(outputs)


# A custom_jvp cannot say how its tangent is transposed. Its backward pass would store every partial
# derivative, and a zero cotangent times a NaN would be NaN. So this is a primitive.
_step = Primitive("probserve")
_step.multiple_results = True
_step.def_impl(_eagerly)
_step.def_abstract_eval(_output_types)
mlir.register_lowering(_step, mlir.lower_fun(_compiled, multiple_results=True))
ad.primitive_jvps[_step] = _jvp
ad.primitive_transposes[_step] = _transpose
batching.primitive_batchers[_step] = _vmap
