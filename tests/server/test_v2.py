import json

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http as triton
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import probserve
from probserve.distributions import DISTRIBUTIONS
from probserve.families import OPERATIONS
from probserve.operators import OPERATORS
from tests.support.distributions import everyday
from tests.support.servers import binary_reply, binary_request


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as connected:
        yield connected


def inputs(binary=True, **arrays):
    return [
        triton.InferInput(name, a.shape, np_to_triton_dtype(a.dtype)).set_data_from_numpy(a, binary)
        for name, a in arrays.items()
    ]


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("pdf_gamma", "1")
    assert not client.is_model_ready("pdf_gama")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert {model["name"] for model in client.get_model_repository_index()} == OPERATIONS.keys()
    outputs = client.get_model_metadata("pdf_poisson_grad")["outputs"]
    assert [output["name"] for output in outputs] == ["density", "grad_sample", "grad_lam"]
    assert [each["name"] for each in client.get_model_config("elementwise_add")["input"]] == [
        "lhs",
        "rhs",
    ]


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_densities_have_the_same_bits_as_the_library(client, name, dtype):
    shapes = [(5, 20_001), (5,), ()]
    arrays = {
        k: v.astype(dtype) for k, v in everyday(name, shapes, np.random.default_rng(0)).items()
    }
    reply = client.infer(f"pdf_{name}_grad", inputs(**arrays), parameters={"is_log": True})
    want = probserve.pdf_grad(name, **arrays, is_log=True)
    assert_array_equal(reply.as_numpy("density"), want.density, strict=True)
    for key, gradient in want.gradients.items():
        assert_array_equal(reply.as_numpy(f"grad_{key}").ravel(), gradient.ravel(), strict=True)
    totals = {"outside_support": want.outside_support, "dtype": dtype, "device": "cpu"}
    assert reply.get_response()["parameters"] == totals


@pytest.mark.parametrize("dtype", OPERATORS["add"].dtypes)
def test_operators_in_every_dtype(client, dtype):
    lhs, rhs = np.array([[1], [9]], dtype), np.array([2, 3, 4], dtype)
    reply = client.infer("elementwise_mul", inputs(lhs=lhs, rhs=rhs))
    assert_array_equal(reply.as_numpy("result"), lhs * rhs, strict=True)


def test_json_and_binary_tensors_mix_both_ways(client):
    sent = inputs(False, sample=np.array([1, np.nan, -1])) + inputs(lam=np.float32([1]))
    outputs = [
        triton.InferRequestedOutput("grad_lam"),
        triton.InferRequestedOutput("density", False),
    ]
    reply = client.infer(
        "pdf_exponential_grad",
        sent,
        outputs=outputs,
        request_id="é-7",
        priority=2,
        timeout=5,
        request_compression_algorithm="gzip",
        response_compression_algorithm="gzip",
        parameters={"is_log": True, "wrt": "lam, sample"},
    )
    assert reply.get_response()["id"] == "é-7"
    assert [output["name"] for output in reply.get_response()["outputs"]] == ["grad_lam", "density"]
    assert reply.get_output("density")["data"] == [-1, "NaN", "-Infinity"]
    assert_array_equal(reply.as_numpy("density"), [-1, np.nan, -np.inf])


def test_empty_tensors(client):
    reply = client.infer("pdf_poisson", inputs(sample=np.empty((0, 3)), lam=np.empty(0)))
    assert reply.as_numpy("density").shape == (0, 3)


@pytest.mark.parametrize(
    ("model", "keywords", "status", "says"),
    [
        ("pdf_poison", {}, "404", "pdf_poisson"),
        ("pdf_poisson", {"model_version": "2"}, "404", "version"),
        ("pdf_poisson", {}, "422", "lam[1]"),
        ("pdf_poisson", {"parameters": {"log": True}}, "422", "is_log"),
        ("pdf_poisson", {"outputs": [triton.InferRequestedOutput("x")]}, "422", "density"),
        ("pdf_poisson", {"query_params": {"is_log": "true"}}, "422", "query string"),
        ("pdf_gamma", {}, "422", "'lam'"),
    ],
)
def test_errors_reach_the_client(client, model, keywords, status, says):
    with pytest.raises(InferenceServerException) as caught:
        client.infer(model, inputs(sample=np.ones(2), lam=np.array([1, -1])), **keywords)
    assert caught.value.status() == status
    assert says in caught.value.message()


def post(server, change=(), tail=bytes(16), header_length=None):
    lhs = {"name": "lhs", "datatype": "FP64", "shape": [2], "parameters": {"binary_data_size": 16}}
    rhs = {"name": "rhs", "datatype": "INT8", "shape": [], "data": [3]}
    header = json.dumps({"inputs": [lhs | dict(change), rhs]}).encode()
    headers = {"Inference-Header-Content-Length": str(header_length or len(header))}
    return server.post("/v2/models/elementwise_add/infer", content=header + tail, headers=headers)


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({"tail": bytes(15)}, 400),
        ({"tail": bytes(17)}, 400),
        ({"header_length": 9999}, 400),
        ({"header_length": 20}, 400),
        ({"header_length": -1}, 400),
        ({"header_length": "many"}, 400),
        ({"change": {"shape": [3]}}, 400),
        ({"change": {"parameters": {"binary_data_size": 8}}}, 400),
        ({"change": {"parameters": {"binary_data_size": "16"}}}, 400),
        ({"change": {"shape": [2**40]}}, 413),
        ({"change": {"shape": [-2]}}, 422),
        ({"change": {"shape": None}}, 422),
        ({"change": {"datatype": "BYTES"}}, 422),
        ({"change": {"datatype": ["FP64"]}}, 422),
        ({"change": {"name": "rhs"}}, 422),
        ({"change": {"name": 1}}, 422),
        ({"change": {"data": [1, 2]}}, 422),
        ({"change": {"parameters": 1}}, 422),
        ({"change": {"parameters": None, "data": [1]}, "tail": b""}, 422),
        ({"change": {"parameters": None, "data": [1, 300], "datatype": "INT8"}, "tail": b""}, 422),
    ],
    ids=str,
)
def test_a_bad_body_is_refused_and_the_next_is_served(server, fault, status):
    reply = post(server, **fault)
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
    assert post(server).json()["outputs"][0]["data"] == [3, 3]


def add(server, **fields):
    given = [
        {"name": name, "datatype": "FP64", "shape": [], "data": [1]} for name in ("lhs", "rhs")
    ]
    return server.post("/v2/models/elementwise_add/infer", json={"inputs": given, **fields}).json()


def test_optional_fields_may_be_null(server):
    outputs = [{"name": "result", "parameters": {"binary_data": None}}]
    parameters = dict.fromkeys(["binary_data_output", "dtype", "ref_lhs"])
    assert add(server, id=None, outputs=outputs, parameters=parameters) == add(server)


def test_null_in_json_data_is_nan_as_mlserver_writes_it(server):
    reply = post(server, {"parameters": None, "data": [None, 1]}, b"")
    assert reply.json()["outputs"][0]["data"] == ["NaN", 4]
    reply = post(server, {"parameters": None, "data": [1, None], "datatype": "INT8"}, b"")
    assert (reply.status_code, "lhs[1] is not a whole number" in reply.text) == (422, True)


def test_of_several_unknown_names_the_first_is_reported(server):
    names = [f"x{number}" for number in range(100)]
    assert "'x0'" in add(server, **dict.fromkeys(names))["error"]
    assert "'x0'" in add(server, outputs=[{"name": name} for name in names])["error"]


def test_an_unknown_route_gets_the_protocols_error(server):
    reply = server.post("/v2/model/pdf_gamma/infer")
    assert (reply.status_code, list(reply.json())) == (404, ["error"])
    assert "/v2/models/{model}/infer" in reply.json()["error"]


@pytest.mark.parametrize("length", range(8))
def test_binary_outputs_start_at_a_multiple_of_eight_bytes(server, length):
    body, headers = binary_request({"lhs": np.ones(10**length // 100), "rhs": 1.0})
    reply = server.post("/v2/models/elementwise_add/infer", content=body, headers=headers)
    assert int(reply.headers["inference-header-content-length"]) % 8 == 0
    assert (binary_reply(reply.content, reply.headers)["result"] == 2).all()


def test_a_request_from_mlservers_codec(server):
    marked = {"parameters": {"content_type": "np"}}
    sent = [
        {"name": name, "shape": [2, 1], "datatype": "FP64", "data": [1, 2], **marked}
        for name in ("lhs", "rhs")
    ]
    reply = server.post("/v2/models/elementwise_add/infer", json={"inputs": sent, **marked})
    assert reply.json()["outputs"][0]["data"] == [2, 4]


def test_tritons_other_extensions_are_refused(client):
    sent = inputs(lhs=np.ones(3), rhs=np.ones(3))
    classes = triton.InferRequestedOutput("result", class_count=2)
    with pytest.raises(InferenceServerException, match="classification"):
        client.infer("elementwise_add", sent, outputs=[classes])
    shared = triton.InferRequestedOutput("result")
    shared.set_shared_memory("results", 24)
    with pytest.raises(InferenceServerException, match="shared_memory_region"):
        client.infer("elementwise_add", sent, outputs=[shared])
    sent[0].set_shared_memory("operands", 24)
    with pytest.raises(InferenceServerException, match="shared_memory_region"):
        client.infer("elementwise_add", sent)


def test_bfloat16_is_computed_as_float32(client):
    lhs = np.array([1.5, -300], ml_dtypes.bfloat16)
    reply = client.infer("elementwise_add", inputs(lhs=lhs, rhs=lhs))
    assert_array_equal(reply.as_numpy("result"), np.float32([3, -600]), strict=True)
