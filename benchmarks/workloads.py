"""Parameter sets with shapes and means from 0.5 to 20, and samples drawn from each."""

import numpy as np

COMPONENTS = 4


def draw(
    name: str, dtype: str, rows: int = 1000, samples: int = 1000, mean_scale: float = 1
) -> dict[str, np.ndarray]:
    """Inputs by name. Each parameter has a sample axis of size 1."""
    rng, size = np.random.default_rng(0), (rows, samples)
    shape, mean = rng.uniform(0.5, 20, (2, rows, 1))
    mean = mean * mean_scale
    p = shape / (shape + mean)
    if name == "dirichlet":
        alpha = rng.uniform(0.5, 20, (rows, 1, COMPONENTS))
        parts = rng.gamma(alpha, size=(*size, COMPONENTS))
        # On a grid of 2^-24 a float32 sample sums to exactly 1, which SciPy insists on.
        counts = np.maximum(np.floor(parts / parts.sum(-1, keepdims=True) * (2**24 - 8)), 1)
        counts[..., -1] = 2**24 - counts[..., :-1].sum(-1)
        return {"sample": (counts / 2**24).astype(dtype), "alpha": alpha.astype(dtype)}
    sample, parameters = {
        "uniform": lambda: (
            mean + shape * rng.uniform(0.001, 0.999, size),
            {"low": mean, "high": mean + shape},
        ),
        "normal": lambda: (rng.normal(mean, shape, size), {"mu": mean, "sigma": shape}),
        "gamma": lambda: (
            rng.gamma(shape, mean / shape, size),
            {"alpha": shape, "beta": shape / mean},
        ),
        "exponential": lambda: (rng.exponential(mean, size), {"lam": 1 / mean}),
        "poisson": lambda: (rng.poisson(mean, size), {"lam": mean}),
        "negative_binomial": lambda: (rng.negative_binomial(shape, p, size), {"k": shape, "p": p}),
        "generalized_negative_binomial": lambda: (
            rng.negative_binomial(shape, p, size),
            {"mu": mean, "alpha": 1 / shape},
        ),
    }[name]()
    return {key: value.astype(dtype) for key, value in {"sample": sample, **parameters}.items()}
