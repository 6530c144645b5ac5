"""What is particular to tails, quantiles and draws on the wire."""

import numpy as np
import pytest

import probserve
from tests.support.servers import tensor


def test_a_log_probability_may_be_minus_infinity(server):
    body = {"probability": ["-Infinity", -1000, 0], "lam": 2, "is_log": True, "upper": True}
    reply = server.post("/v1/quantile/exponential", json=body).json()
    assert reply == {
        "quantile": {"shape": [3], "data": ["Infinity", 500, 0]},
        "dtype": "float64",
        "device": "cpu",
    }


def test_both_protocols_give_a_seed_that_the_library_repeats(server):
    first = server.post("/v1/draw/poisson", json={"lam": [3, 90], "size": 4}).json()
    inputs = [{"name": "lam", "datatype": "FP64", **tensor(np.array([3.0, 90]))}]
    body = {"inputs": inputs, "parameters": {"size": 4}}
    second = server.post("/v2/models/draw_poisson/infer", json=body).json()
    for sample, seed in (
        (first["sample"], first["seed"]),
        (second["outputs"][0], second["parameters"]["seed"]),
    ):
        again = probserve.draw("poisson", 4, lam=[3, 90], seed=seed).sample
        assert (sample["shape"], sample["data"]) == ([2, 4], again.ravel().tolist())


@pytest.mark.parametrize(
    ("path", "fields", "field", "words"),
    [
        ("draw", {"seed": 2**53}, "seed", "below 9007199254740992"),
        ("draw", {"first": 2**53}, "first", "below"),
        ("draw", {"seed": -1}, "seed", "whole number"),
        ("draw", {"size": 1.5}, "size", "whole number"),
        ("draw", {"size": [2, 3]}, "size", "whole number"),
        ("draw", {"groups": [0]}, "groups", "does not take"),
        ("draw", {"lam": [1, 2], "exposure": [1, 2, 3]}, "exposure", "does not line up"),
        ("quantile", {"probability": [0.5, 95]}, "probability", "probability[1] must be from 0 to"),
        ("quantile", {"probability": 0.5, "is_log": True}, "probability", "at most 0"),
        ("cdf", {"sample": 1, "inclusive": True}, "inclusive", "does not take"),
    ],
)
def test_a_mistake_is_named(server, path, fields, field, words):
    reply = server.post(f"/v1/{path}/poisson", json={"lam": 1} | fields)
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert words in reply.json()["detail"]


def test_the_dirichlet_has_only_draws(server):
    reply = server.post("/v1/cdf/dirichlet", json={"sample": [0.5, 0.5], "alpha": [1, 1]})
    assert reply.status_code == 404
    assert "dirichlet has no cdf" in reply.json()["detail"]
