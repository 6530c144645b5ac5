"""Values, gradients and Hessians of random models, against JAX's."""

import jax
import jax.scipy.special
import numpy as np
import pytest

import probserve
from tests.models.random_models import RandomModel

jax.config.update("jax_enable_x64", True)


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(8, 120))]
)
def test_a_random_model_agrees_with_jax(seed):
    model = RandomModel(seed, jax.numpy, jax.scipy.special)
    at = model.parameters
    ours = probserve.model_loglik(model.text, model.data, at, include_hessian=True)

    def loglik(flat):
        parts = jax.numpy.split(flat, np.cumsum([each.size for each in at.values()])[:-1])
        return model.loglik({n: x.reshape(at[n].shape) for n, x in zip(at, parts, strict=True)})

    def with_value(flat):
        value, gradient = jax.value_and_grad(loglik)(flat)
        return gradient, (value, gradient)

    flat = np.hstack([*at.values()])
    hessian, (value, gradient) = jax.jit(jax.jacfwd(with_value, has_aux=True))(flat)
    np.testing.assert_allclose(ours.loglik, value, rtol=1e-12)
    found = np.hstack([*ours.gradients.values()])
    np.testing.assert_allclose(found, gradient, rtol=0, atol=1e-11 * np.abs(gradient).max())
    np.testing.assert_allclose(ours.hessian, hessian, rtol=0, atol=1e-7 * np.abs(hessian).max())
