"""What is refused of weights, exposure and groups."""

import numpy as np
import pytest

import probserve

ROWS = np.ones((2, 3))


@pytest.mark.parametrize("function", [probserve.loglik, probserve.fit])
@pytest.mark.parametrize(
    ("inputs", "field", "index"),
    [
        ({"sample": 1}, "sample", None),
        ({"weights": [1, -1, 1]}, "weights", [1]),
        ({"weights": np.inf}, "weights", []),
        ({"weights": [1, 1]}, "weights", None),
        ({"exposure": [1, 0, -1]}, "exposure", [2]),
        ({"sample": ROWS, "exposure": [1, 1, 1]}, "exposure", None),
        ({"sample": ROWS, "lam": [1, 1, 1]}, "lam", None),
        ({"groups": [0, -1, 0]}, "groups", [1]),
        ({"groups": [0, 0.5, 0]}, "groups", [1]),
        ({"groups": np.array([0, 0, np.nan])}, "groups", [2]),
        ({"groups": [0, 1, 2], "lam": [1, 1]}, "groups", [2]),
        ({"groups": [0, 1, 2], "num_groups": 1}, "groups", [1]),
        ({"groups": [0, 1]}, "groups", None),
        ({"groups": [0, 0], "sample": ROWS}, "groups", None),
        ({"groups": [0], "sample": [1], "weights": [1, 1]}, "weights", None),
        ({"groups": [0, 0, 0], "num_groups": 3, "lam": [1, 1]}, "lam", None),
        ({"groups": [0, 0, 0], "lam": [[1, 1]]}, "lam", None),
        *[
            ({"groups": [0, 0, 0], "num_groups": n}, "num_groups", None)
            for n in (-1, 1.5, True, "2")
        ],
        ({"num_groups": 2}, "num_groups", None),
    ],
)
def test_refusals(function, inputs, field, index):
    with pytest.raises(probserve.InvalidInput) as caught:
        function("poisson", **{"sample": [1, 2, 3], "lam": 1} | inputs)
    assert (caught.value.field, caught.value.index) == (field, index)


def test_only_counts_with_a_mean_take_exposure():
    with pytest.raises(probserve.InvalidInput, match="does not take 'exposure'"):
        probserve.pdf("gamma", 1, alpha=1, beta=1, exposure=2)


@pytest.mark.parametrize(
    ("inputs", "count"),
    [({}, 2), ({"lam": [1, 1, 1]}, 3), ({"num_groups": 4}, 4), ({"lam": [1], "num_groups": 5}, 5)],
)
def test_the_number_of_groups(inputs, count):
    result = probserve.loglik("poisson", [1, 2], groups=[1.0, 0], **{"lam": 1} | inputs)
    assert result.loglik.shape == (count,)


def test_a_vast_index_is_refused_before_allocation():
    with pytest.raises(probserve.TooLarge, match="renumber") as raised:
        probserve.fit("poisson", [1], groups=[2**60])
    assert raised.value.field == "groups"
