import gzip
import json
import re
import zlib

import numpy as np
import pytest

import probserve
from probserve.distributions import DISTRIBUTIONS
from probserve.families import OPERATIONS
from tests.support.distributions import everyday
from tests.support.servers import array, tensor

GOOD = {"sample": [[1, 2], [1, -1]], "alpha": [1, 2], "beta": 1, "is_log": True}
GOOD_TEXT = json.dumps(GOOD)


def assert_good(reply):
    assert reply.status_code == 200, reply.text
    assert reply.json() == {
        "density": {"shape": [2, 2], "data": [-1.0, -2.0, pytest.approx(-1, 1e-15), "-Infinity"]},
        "outside_support": 1,
        "dtype": "float64",
        "device": "cpu",
    }


def test_a_density(server):
    reply = server.post("/v1/pdf/gamma", json=GOOD)
    assert_good(reply)
    phases = re.findall(r"(\w+);dur=[\d.]+", reply.headers["server-timing"])
    assert phases == ["decode", "compute", "encode"]


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize(("dtype", "samples"), [("float64", 9000), ("float32", 5), ("float16", 5)])
def test_replies_have_the_same_bits_as_the_library(server, name, dtype, samples):
    shapes = [(3, samples), (3,), ()]
    inputs = everyday(name, shapes, np.random.default_rng(0)) | {"grad_output": np.arange(3.0)}
    body = {key: tensor(value) for key, value in inputs.items()} | {"dtype": dtype}
    reply = server.post(f"/v1/pdf/{name}/grad", json=body).json()
    want = probserve.pdf_grad(name, **inputs, dtype=dtype)
    np.testing.assert_array_equal(array(reply["density"]), want.density)
    for key, gradient in want.gradients.items():
        np.testing.assert_array_equal(array(reply["gradients"][key]), gradient)


def test_an_operator_keeps_int64_exact(server):
    body = {"lhs": [7, 2**63 - 1], "rhs": [21, 1.0], "dtype": "int64"}
    assert server.post("/v1/elementwise/power", json=body).json() == {
        "result": {"shape": [2], "data": [7**21, 2**63 - 1]},
        "dtype": "int64",
        "device": "cpu",
    }


def test_optional_fields_may_be_null_or_empty(server):
    unset = dict.fromkeys(["grad_output", "include_value", "check_support", "dtype", "device"])
    reply = server.post("/v1/pdf/gamma/grad", json=GOOD | unset | {"wrt": []}).json()
    assert list(reply["gradients"]) == ["sample", "alpha", "beta"]
    chosen = GOOD | {"wrt": ["beta"], "include_value": False}
    reply = server.post("/v1/pdf/gamma/grad", json=chosen).json()
    assert ("density" in reply, list(reply["gradients"])) == (False, ["beta"])


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (GOOD_TEXT, {}),
        (GOOD_TEXT, {"content-type": "application/x-www-form-urlencoded"}),
        (GOOD_TEXT.encode("utf-8-sig"), {}),
        (GOOD_TEXT.encode("utf-16"), {}),
        (json.dumps(GOOD, indent="\t").replace("\n", "\r\n"), {}),
        (gzip.compress(GOOD_TEXT.encode()), {"content-encoding": "GZIP"}),
        (zlib.compress(GOOD_TEXT.encode()), {"content-encoding": "deflate"}),
        (zlib.compress(GOOD_TEXT.encode(), wbits=-15), {"content-encoding": "deflate"}),
        ([GOOD_TEXT[:9].encode(), GOOD_TEXT[9:].encode()], {}),
    ],
    ids=["plain", "form", "bom", "utf-16", "crlf", "gzip", "zlib", "deflate", "chunked"],
)
def test_a_body_is_read_however_it_is_sent(server, content, headers):
    assert_good(server.post("/v1/pdf/gamma", content=content, headers=headers))


def assert_problem(server, reply, status, field=None, says=""):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    assert len(reply.content) < 2048
    problem = reply.json()
    assert {"type", "title", "status", "detail"} <= problem.keys()
    assert (problem["status"], problem.get("field")) == (status, field)
    assert says in problem["detail"]
    assert_good(server.post("/v1/pdf/gamma", json=GOOD))
    return problem


@pytest.mark.parametrize(
    ("change", "field", "index", "says"),
    [
        ({"alpha": [1, 2, 3]}, "alpha", None, "[2, 2]"),
        ({"alpha": [1, -2]}, "alpha", [1], "greater than 0"),
        ({"beta": "Infinity"}, "beta", [], "finite"),
        ({"beta": None}, "beta", None, "missing"),
        ({"sample": [[1, 2], [3]]}, "sample", [1], "ragged"),
        ({"sample": [1, None]}, "sample", [1], "NaN"),
        ({"sample": True}, "sample", [], "boolean"),
        ({"sample": "secret" * 999}, "sample", [], "not a number"),
        ({"scale": 3}, "scale", None, "beta is 1/scale"),
        ({"wrt": ["beta"]}, "wrt", None, "does not take"),
        ({"\ud800\n" + "é" * 9999: 1}, "??" + "é" * 46 + "...", None, "does not take"),
        ({"is_log": "false"}, "is_log", None, "true or false"),
        ({"is_log": 1}, "is_log", None, "true or false"),
        ({"dtype": "int32"}, "dtype", None, "float16, float32, float64"),
        ({"dtype": ["float32"]}, "dtype", None, "one of"),
        ({"device": "tpu"}, "device", None, "auto, cpu, gpu"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_wrong_input_is_a_422(server, change, field, index, says):
    reply = server.post("/v1/pdf/gamma", content=json.dumps(GOOD | change))
    assert assert_problem(server, reply, 422, field, says).get("index") == index
    assert "secret" not in reply.text


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (b"", "identity"),
        (GOOD_TEXT[:-5], "identity"),
        (GOOD_TEXT + "x", "identity"),
        (b'{"sample": "\xff"}', "identity"),
        (GOOD_TEXT, "gzip"),
        (gzip.compress(GOOD_TEXT.encode())[:-9], "gzip"),
        (gzip.compress(GOOD_TEXT.encode()) + b"more", "gzip"),
    ],
    ids=range(7),
)
def test_an_unreadable_body_is_a_400(server, content, encoding):
    reply = server.post("/v1/pdf/gamma", content=content, headers={"content-encoding": encoding})
    assert_problem(server, reply, 400)


def test_a_body_must_be_one_object_with_distinct_keys(server):
    assert_problem(server, server.post("/v1/pdf/gamma", json=[1]), 422, says="object")
    twice = '{"beta": 2, ' + GOOD_TEXT[1:]
    assert_problem(server, server.post("/v1/pdf/gamma", content=twice), 422, "beta", "twice")


def test_a_field_in_the_query_string_is_not_passed_over(server):
    for name in ("check_support", "beta"):
        reply = server.post("/v1/pdf/gamma", params={name: 0}, json=GOOD)
        assert_problem(server, reply, 422, name, "body")
    assert_good(server.post("/v1/pdf/gamma?trace=%ff&&=", json=GOOD))


def test_unknown_names_and_methods(server):
    assert_problem(server, server.post("/v1/pdf/gama", json=GOOD), 404, says="'gamma'")
    assert_problem(server, server.post("/v1/elementwise/ad/grad"), 404, says="'add'")
    assert_problem(server, server.post("/v1/pfd/gamma"), 404, says="'/v1/pdf/gamma'")
    assert_problem(server, server.get("/v1/pdf/gamma"), 405, says="POST")


def test_a_missing_gpu_is_not_passed_over(server):
    if server.get("/v1/info").json()["gpu"]["available"]:
        pytest.skip("this machine has a GPU")
    reply = server.post("/v1/pdf/gamma", json=GOOD | {"device": "gpu"})
    assert assert_problem(server, reply, 422, "device")["type"] == "device-unavailable"


def test_info_and_health(server):
    info = server.get("/v1/info").json()
    assert info["cpu"]["backend"] == "native"
    assert info["limits"]["max_binary_body"] == 256 << 20
    listed = {entry["name"]: entry for entry in info["operations"]}
    assert listed.keys() == OPERATIONS.keys()
    assert len(listed["elementwise_add"]["dtypes"]) == 7
    assert listed["elementwise_add_grad"]["dtypes"] == ["float16", "float32", "float64"]
    assert [server.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200] * 3


@pytest.mark.parametrize("chunk_length", [1, 7, 1 << 20])
def test_gzip_in_several_members(server, chunk_length):
    text = GOOD_TEXT.encode()
    body = b"".join(map(gzip.compress, [b" " * 600_000, text[:9], b"", text[9:]]))
    chunks = (body[at : at + chunk_length] for at in range(0, len(body), chunk_length))
    reply = server.post("/v1/pdf/gamma", content=chunks, headers={"content-encoding": "gzip"})
    assert reply.json() == server.post("/v1/pdf/gamma", content=text).raise_for_status().json()
