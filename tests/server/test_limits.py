import contextlib
import gzip
import http.client
import json
import urllib.error
import urllib.request
from itertools import pairwise

import numpy as np
import pytest

from tests.support.servers import running_server, tensor


@pytest.fixture(scope="module")
def strict():
    with running_server(
        max_text_body="1MiB",
        max_binary_body="2MiB",
        max_elements=50_000,
        max_json_reply_elements=1000,
        max_rank=3,
    ) as server:
        yield server


def crossed(rows, columns, **more):
    return {"sample": tensor(np.ones((1, columns))), "lam": [1] * rows, **more}


def assert_over(reply, setting):
    assert reply.status_code == 413, reply.text
    assert f"PROBSERVE_{setting}" in reply.text


@pytest.mark.parametrize(
    ("body", "setting"),
    [
        (crossed(1, 50_001), "MAX_ELEMENTS"),
        (crossed(300, 300), "MAX_ELEMENTS"),
        ({"sample": {"shape": [0, 50_001], "data": []}, "lam": 1}, "MAX_ELEMENTS"),
        (crossed(10, 91), "MAX_JSON_REPLY_ELEMENTS"),
        (crossed(50_000, 50_000, include_value=False), "MAX_EVALUATIONS"),
        ({"sample": [[[[1]]]], "lam": 1}, "MAX_RANK"),
        ({"sample": {"shape": [1] * 4, "data": [1]}, "lam": 1}, "MAX_RANK"),
    ],
    ids=range(7),
)
def test_sizes(strict, body, setting):
    assert_over(strict.post("/v1/pdf/poisson/grad", json=body), setting)


@pytest.mark.parametrize(
    ("size", "setting"), [(1001, "MAX_JSON_REPLY_ELEMENTS"), (10**29, "MAX_ELEMENTS")]
)
def test_a_draws_size_counts(strict, size, setting):
    assert_over(strict.post("/v1/draw/poisson", json={"lam": 1, "size": size}), setting)


def test_a_tail_counts_as_several_evaluations(strict):
    body = crossed(20_000, 20_000, include_value=False)
    assert_over(strict.post("/v1/cdf/poisson/grad", json=body), "MAX_EVALUATIONS")


def test_what_is_just_inside_is_served(strict):
    assert strict.post("/v1/pdf/poisson", json=crossed(10, 100)).status_code == 200
    unsent_value = crossed(300, 300, include_value=False)
    assert strict.post("/v1/pdf/poisson/grad", json=unsent_value).status_code == 200


def test_bodies_declared_chunked_and_compressed(strict):
    body = json.dumps(crossed(1, 1)).encode().ljust((1 << 20) + 1)
    assert strict.post("/v1/pdf/poisson", content=body[:-1]).status_code == 200
    assert_over(strict.post("/v1/pdf/poisson", content=body), "MAX_TEXT_BODY")
    assert_over(strict.post("/v1/pdf/poisson", content=iter([body])), "MAX_TEXT_BODY")
    zipped = {"content": gzip.compress(body), "headers": {"content-encoding": "gzip"}}
    assert_over(strict.post("/v1/pdf/poisson", **zipped), "MAX_TEXT_BODY")
    infer = "/v2/models/pdf_poisson/infer"
    assert_over(strict.post(infer, content=body), "MAX_TEXT_BODY")
    binary = {"inference-header-content-length": "2"}
    assert_over(strict.post(infer, content=body * 2, headers=binary), "MAX_BINARY_BODY")


def test_a_body_that_is_mostly_spaces_fits_a_budget_of_seven_times_its_length():
    with running_server(memory_budget="56MiB") as server:
        body = json.dumps(crossed(1, 1)).encode().ljust(8 << 20)
        assert server.post("/v1/pdf/poisson", content=body).status_code == 200


def test_chunks_of_any_size_make_one_body(server):
    lhs = np.arange(200_000)
    text = json.dumps({"lhs": lhs.tolist(), "rhs": 0}).encode()
    cuts = [0, *np.cumsum([70_000, 1, 70_000, 70_000, 5, 300_000] * 2), None]
    framed = b"".join(
        b"%x\r\n%s\r\n" % (len(text[start:end]), text[start:end]) for start, end in pairwise(cuts)
    )
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as caller:
        caller.request(
            "POST", "/v1/elementwise/add", framed + b"0\r\n\r\n", {"transfer-encoding": "chunked"}
        )
        assert json.load(caller.getresponse())["result"]["data"] == lhs.tolist()


def test_a_caller_who_reads_only_after_uploading_gets_the_refusal(strict):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as caught:
        opener.open(f"{strict.base_url}/v1/pdf/poisson", bytes(40 << 20))
    assert caught.value.code == 413


def test_work_stops_at_the_deadline():
    with running_server(timeout=0.05, threads=1, device="cpu") as server:
        reply = server.begin_endless_work().getresponse()
        problem = json.loads(reply.headers["probserve-problem"])
        assert (reply.status, problem["type"]) == (413, "too-slow")


def test_by_default_a_vast_broadcast_is_refused(server):
    body = {"lhs": tensor(np.ones((100_000, 1))), "rhs": tensor(np.ones((1, 100_000)))}
    assert_over(server.post("/v1/elementwise/add", json=body), "MAX_ELEMENTS")


@pytest.mark.parametrize("form", ["[%s]", '{"shape": [40001], "data": [%s]}'])
def test_a_reply_that_would_be_too_long_is_refused_before_the_numbers_are_read(strict, form):
    numbers = "1.125," * 40_000
    unreadable, readable = (
        f'{{"lam": 1, "sample": {form % (numbers + last)}}}' for last in ("1.2.3", "1")
    )
    assert_over(strict.post("/v1/pdf/exponential", content=unreadable), "MAX_JSON_REPLY_ELEMENTS")
    assert strict.post("/v1/loglik/exponential", content=readable).status_code == 200


@pytest.mark.parametrize(
    ("route", "body", "setting"),
    [
        ("glm/poisson", {"sample": [1], "design": [[1] * 900], "ridge": 1}, "MAX_EVALUATIONS"),
        (
            "glm/poisson",
            {"sample": [1], "design": [[1] * 40], "include_covariance": True},
            "MAX_JSON_REPLY_ELEMENTS",
        ),
        (
            "loglik/dirichlet",
            {"sample": [[1 / 300] * 300], "alpha": [1] * 300, "include_hessian": True},
            "MAX_ELEMENTS",
        ),
        (
            "fit/dirichlet",
            {"sample": [[1 / 300] * 300], "include_covariance": True},
            "MAX_ELEMENTS",
        ),
    ],
    ids=range(4),
)
def test_columns_and_matrices_count(strict, route, body, setting):
    assert_over(strict.post(f"/v1/{route}", json=body), setting)


def test_a_regressions_passes_count_against_the_limit():
    route, design = "/v1/glm/generalized_negative_binomial", [[1, x] for x in range(6)]
    with running_server(max_evaluations=600) as server:
        usual = server.post(route, json={"sample": [3, 0, 9, 40, 12, 90], "design": design})
        extreme = {"sample": [45, 0, 0, 6.6e118, 3.6e85, 0], "design": design}
        assert usual.status_code == 200
        assert_over(server.post(route, json=extreme), "MAX_EVALUATIONS")
