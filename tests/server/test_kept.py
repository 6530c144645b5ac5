import numpy as np
import pytest
from numpy.testing import assert_array_equal

import probserve
from probserve.engine.options import read_options
from probserve.engine.planning import make_job
from probserve.errors import UnknownRef
from probserve.families import OPERATIONS
from probserve.server.resources.kept_tensors import KeptInputs, KeptTensors
from tests.support.servers import array, binary_reply, binary_request, running_server, tensor

MIB = 1 << 20
PATH = "/v1/loglik/poisson"
COUNTS = {"sample": [0, 3, 1, 7], "lam": 2.5}


def infer(server, model, inputs, **parameters):
    body, headers = binary_request(inputs, **parameters)
    reply = server.post(f"/v2/models/{model}/infer", content=body, headers=headers)
    return binary_reply(reply.content, reply.headers) if reply.is_success else reply


def ref_of(server, sample, **options):
    body = {"sample": sample, "lam": 1, "keep": ["sample"], **options}
    return server.post("/v1/pdf/poisson", json=body).json()["refs"]["sample"]


@pytest.fixture(scope="module")
def small():
    with running_server(memory_budget="32MiB", api_keys="ours,theirs") as server:
        server.headers["authorization"] = "Bearer ours"
        yield server


def test_a_ref_stands_for_any_input(server):
    body = COUNTS | {"weights": [1, 2, 0, 1], "groups": [1, 0, 1, 1], "exposure": [1, 2, 3, 4]}
    first = server.post(PATH, json=body | {"keep": list(body)}).json()
    refs = first.pop("refs")
    assert server.post(PATH, json=body).json() == first
    by_ref = {name: {"ref": ref} for name, ref in refs.items()}
    assert server.post(PATH, json=by_ref).json() == first
    assert server.post(PATH, json=by_ref | {"keep": ["lam"]}).json()["refs"] == {"lam": refs["lam"]}


def test_the_id_is_of_dtype_shape_and_content(server):
    assert ref_of(server, [1, 2]) == ref_of(server, tensor([1.0, 2.0]))
    others = [ref_of(server, each) for each in ([1, 2], [[1, 2]], [1, 3], [], [[]], 1, [1])]
    others.append(ref_of(server, [1, 2], dtype="float32"))
    assert len(set(others)) == len(others)


def test_both_protocols_share_the_cache(server):
    sample = np.arange(50_000.0)
    ref = infer(server, "pdf_poisson", {"sample": sample, "lam": 1.0}, keep="sample")["ref_sample"]
    assert ref == ref_of(server, sample.tolist())
    reply = server.post("/v1/elementwise/add", json={"lhs": {"ref": ref}, "rhs": {"ref": ref}})
    assert_array_equal(array(reply.json()["result"]), 2 * sample)


def test_a_binary_tensor_keeps_its_own_dtype(server):
    lhs = np.array([2**62 + 1, 3])
    ref = infer(server, "pdf_poisson", {"sample": lhs, "lam": 1.0}, keep="sample")["ref_sample"]
    total = infer(server, "elementwise_add", {"rhs": 1}, ref_lhs=ref)["result"]
    assert_array_equal(total, lhs + 1, strict=True)
    for dtype in ("float32", "float64", "float32"):
        got = infer(server, "pdf_poisson", {"lam": 2.0}, ref_sample=ref, dtype=dtype)["density"]
        assert_array_equal(
            got, probserve.pdf("poisson", lhs, lam=2, dtype=dtype).density, strict=True
        )


@pytest.mark.parametrize("unset", [None, []])
def test_what_generated_clients_send_unasked_is_accepted(server, unset):
    ref = ref_of(server, COUNTS["sample"])
    body = {"sample": {"ref": ref, "shape": unset, "data": unset}, "keep": unset}
    body["lam"] = {"data": [2.5], "shape": [], "ref": None}
    assert server.post(PATH, json=body).json() == server.post(PATH, json=COUNTS).json()


@pytest.mark.parametrize(
    ("change", "status", "field"),
    [
        ({"sample": {"ref": "0" * 64}}, 404, "sample"),
        ({"sample": {"ref": 7}}, 422, "sample"),
        ({"sample": {"ref": "0", "data": [1]}}, 422, "sample"),
        ({"sample": {"ref": None}}, 422, "sample"),
        ({"keep": ["weights"]}, 422, "keep"),
        ({"keep": ["loglik"]}, 422, "keep"),
    ],
)
def test_faults_name_their_field(server, change, status, field):
    problem = server.post(PATH, json=COUNTS | change).json()
    assert (problem["status"], problem["field"]) == (status, field)
    assert (problem["type"] == "unknown-ref") == (status == 404)


def test_faults_in_binary(server):
    unknown = infer(server, "loglik_poisson", {"lam": 1.0}, ref_sample="0")
    assert (unknown.status_code, list(unknown.json())) == (404, ["error"])
    assert unknown.headers["probserve-problem"] == '{"type": "unknown-ref", "field": "sample"}'
    assert infer(server, "loglik_poisson", COUNTS, ref_sample="0").status_code == 422


def test_each_key_has_tensors_of_its_own(small):
    body = {"sample": {"ref": ref_of(small, [4, 2])}, "lam": 1}
    assert (
        small.post(PATH, json=body, headers={"authorization": "Bearer theirs"}).status_code == 404
    )
    assert small.post(PATH, json=body).status_code == 200


def test_the_least_recently_used_make_room_for_others_and_for_requests(small):
    def keep(value):
        inputs = {"sample": np.full(5 * MIB // 8, value), "lam": 1.0}
        return infer(small, "loglik_poisson", inputs, keep="sample")["ref_sample"]

    def is_kept(ref):
        return small.post(PATH, json={"sample": {"ref": ref}, "lam": 1}).status_code == 200

    first, second, third = keep(1.0), keep(2.0), keep(3.0)
    assert is_kept(first)
    fourth = keep(4.0)
    assert [is_kept(ref) for ref in (first, second, third, fourth)] == [True, False, True, True]
    assert 15 * MIB < small.metric("kept_bytes") <= 16 * MIB

    assert (
        infer(small, "elementwise_add", {"lhs": np.ones(12 * MIB // 8), "rhs": 1.0})["result"] == 2
    ).all()
    assert [is_kept(ref) for ref in (first, third, fourth)] == [False, False, True]


def planned(kept_inputs, sample, **options):
    arrays = {"sample": sample, "lam": np.ones(())}
    operation = OPERATIONS["loglik_poisson"]
    job = make_job(operation, arrays, read_options(operation, options))
    kept_inputs.use_kept_copies(job)
    return job


def test_the_engine_gets_the_same_read_only_array_each_time():
    kept = KeptTensors(MIB)
    keeper, user = KeptInputs(kept, 0), KeptInputs(kept, 0)
    unaligned = np.frombuffer(bytes(81), np.int64, offset=1)
    first = planned(keeper, unaligned, keep=["sample"])
    keeper.commit()
    [copy] = planned(user, user.borrow("sample", keeper.refs(first)["sample"])).kept
    assert copy is first.arrays["sample"]
    assert copy.dtype == np.float64
    assert (copy.flags.aligned, copy.flags.owndata, copy.flags.writeable) == (True, True, False)


def test_a_tensor_in_use_is_not_dropped():
    kept = KeptTensors(MIB)
    kept_inputs = KeptInputs(kept, 0)
    ref = kept_inputs.refs(planned(kept_inputs, np.ones(9), keep=["sample"]))["sample"]
    kept_inputs.commit()
    kept_inputs.borrow("sample", ref)
    assert not kept.shrink_to(0)
    kept_inputs.end()
    assert kept.shrink_to(0)
    with pytest.raises(UnknownRef):
        kept_inputs.borrow("sample", ref)
