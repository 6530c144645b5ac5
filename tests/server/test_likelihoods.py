"""Likelihoods, fits and regressions over both protocols give the library's bits."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from numpy.testing import assert_array_equal

import probserve
from probserve.families import OPERATIONS
from tests.server.test_v2 import inputs as triton_inputs
from tests.support.distributions import everyday
from tests.support.servers import array, tensor

SUMS = [each for each in OPERATIONS.values() if each.family.name in ("loglik", "fit", "glm")]


def options_for(operation):
    flags = {
        out.on_request: True for out in operation.outputs if out.on_request in operation.options
    }
    others = {"level": 0.8, "test": "likelihood_ratio"} if "level" in operation.options else {}
    return {"num_groups": 4} | flags | others


def case(operation):
    """Inputs with a missing value and an empty group, and the library's result."""
    rng, name = np.random.default_rng(0), operation.subject
    drawn = everyday(name, [(60,), (4,), ()], rng)
    drawn["design"] = np.column_stack([np.ones(60), rng.normal(size=60)])
    inputs = {key: np.asarray(drawn[key], float) for key in operation.required}
    inputs["sample"][7] = np.nan
    inputs |= {"groups": rng.integers(0, 3, 60), "weights": rng.integers(0, 4, 60) / 2}
    if "exposure" in operation.tensors:
        inputs["exposure"] = rng.uniform(0.5, 2, 60)
    if "new_design" in operation.tensors:
        inputs["new_design"] = drawn["design"][:3]
    if "average_of" in operation.tensors:
        inputs["average_of"] = rng.uniform(0.5, 2, 60)
    if "grad_output" in operation.tensors:
        inputs["grad_output"] = rng.normal(size=4)
    return inputs, getattr(probserve, operation.family.name)(
        name, **inputs, **options_for(operation)
    )


def assert_same(operation, want, output_of, totals):
    for output in operation.outputs:
        expected = getattr(want, output.within or output.key)
        expected = expected[output.key] if output.within else expected
        assert_array_equal(output_of(output).ravel(), expected.ravel())
    assert {name: totals[name] for name in operation.totals} == {
        name: getattr(want, name) for name in operation.totals
    }


@pytest.mark.parametrize("operation", SUMS, ids=lambda each: each.name)
def test_in_json(server, operation):
    inputs, want = case(operation)
    body = json.dumps(
        {key: tensor(value) for key, value in inputs.items()} | options_for(operation)
    )
    reply = server.post(f"/v1/{operation.family.name}/{operation.subject}", content=body).json()
    assert_same(operation, want, lambda out: array(reply.get(out.within, reply)[out.key]), reply)


@pytest.mark.parametrize("operation", SUMS, ids=lambda each: each.name)
def test_through_tritonclient(server, operation):
    inputs, want = case(operation)
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        reply = client.infer(
            operation.name, triton_inputs(**inputs), parameters=options_for(operation)
        )
    totals = reply.get_response()["parameters"]
    assert_same(operation, want, lambda out: reply.as_numpy(out.name), totals)


@pytest.mark.parametrize(
    ("more", "status", "field", "index"),
    [
        ({"groups": [0, 2], "num_groups": 2}, 422, "groups", [1]),
        ({"groups": [0, -1]}, 422, "groups", [1]),
        ({"groups": [0, 0.5]}, 422, "groups", [1]),
        ({"groups": [0, 10**12]}, 413, "groups", None),
        ({"groups": [0, 90_000_000]}, 413, "groups", None),
        ({"groups": [0, 1], "num_groups": 10**20}, 413, "num_groups", None),
        ({"groups": [0, 1], "num_groups": 2**22}, 413, "num_groups", None),
    ],
)
def test_groups_are_checked_and_count_against_the_limits(server, more, status, field, index):
    problem = server.post("/v1/fit/poisson", json={"sample": [1, 2], **more}).json()
    assert (problem["status"], problem.get("field"), problem.get("index")) == (status, field, index)
    assert "lam" not in problem["detail"]


def test_a_reason_comes_only_on_request(server):
    assert "reason" not in server.post("/v1/fit/poisson", json={"sample": [0, 0]}).json()
    assert "reason" not in server.get("/v2/models/fit_poisson").text


def test_a_fits_iterations_count_as_evaluations(server):
    body = {"sample": [[1] * 40_000], "weights": [[1]] * 40_000}  # 1.6 billion in one pass
    assert "PROBSERVE_MAX_EVALUATIONS" in server.post("/v1/fit/negative_binomial", json=body).text


def test_info_says_where_a_fit_runs(server):
    listed = {each["name"]: each for each in server.get("/v1/info").json()["operations"]}
    assert listed["fit_gamma"]["devices"] == ["cpu"]


def test_overdispersion_is_a_header_on_every_route_and_a_warning_in_the_client(server):
    y, design = [0, 90, 3, 200], [[1]] * 4
    replies = [
        server.post("/v1/glm/poisson", json={"sample": y, "design": design}),
        server.post("/v1/csv/glm/poisson?formula=y~1", content="y\n0\n90\n3\n200\n"),
    ]
    with probserve.Client(str(server.base_url)) as client, pytest.warns(UserWarning) as caught:  # noqa: PT030
        client.glm("poisson", y, design)
    [warning] = caught
    assert str(warning.message).startswith("The counts are overdispersed")
    assert [each.headers["probserve-warning"] for each in replies] == [str(warning.message)] * 2
    robust = server.post("/v1/csv/glm/poisson?formula=y~1&information=robust", content="y\n0\n90\n")
    assert (robust.status_code, robust.headers.get("probserve-warning")) == (200, None)
