"""Tensors that are sent once."""

import itertools

import numpy as np
import pytest

import probserve
from tests.support.servers import paused, running_server
from tests.support.stand_ins import forwarded, stand_in

SEEDS = itertools.count()


def fresh_sample():
    """One that no server has kept yet."""
    return np.random.default_rng(next(SEEDS)).random(10_000, np.float32)


def assert_right(client, handle, sample, **more):
    served = client.loglik("gamma", handle, alpha=2, beta=0.1, device="cpu", **more)
    local = probserve.loglik("gamma", sample, alpha=2, beta=0.1, device="cpu", **more)
    assert (served.loglik, served.dtype) == (local.loglik, local.dtype)


@pytest.fixture(scope="module")
def replica():
    with running_server() as server:
        yield server


def test_each_replica_gets_the_tensors_once(connect, server, replica):
    turns = iter([server, server, replica, replica, server, replica])
    uploads = []

    def balance(request):
        uploads.append(len(request.content) // 40_000)
        return forwarded(request, next(turns))

    with stand_in(balance) as url:
        client, sample = connect(url, retries=0), fresh_sample()
        handle, weights = client.keep(sample), client.keep(fresh_sample())
        for _ in range(5):
            assert_right(client, handle, sample, weights=weights)
    assert uploads == [2, 0, 0, 2, 0, 0]


def test_two_workers_and_a_restart():
    sample = fresh_sample()
    with running_server(workers=2) as server:
        url = str(server.base_url)
        client = probserve.Client(url, retries=0)
        handle = client.keep(sample)
        assert_right(client, handle, sample)
        for worker in server.workers(2):
            with paused(worker), probserve.Client(url, retries=0) as other:
                assert_right(other, handle, sample)
    with client, running_server(port=server.port):
        assert_right(client, handle, sample)


def test_a_handle_is_a_copy_and_has_the_librarys_dtype(client):
    values = np.int32([1, 2])
    handle = client.keep(values)
    values += 10
    for service in (client, client, probserve):
        result = service.elementwise("mul", handle, 2)
        assert (result.result.tolist(), result.dtype) == ([2, 4], "int32")
    assert client.elementwise("mul", client.keep([1, 2]), 2).dtype == "float64"


def test_refs_holds_only_what_the_caller_asked_to_keep(client):
    handle = client.keep([1, 2])
    for _ in range(2):
        assert list(client.elementwise("add", handle, 3, keep=["rhs"]).refs) == ["rhs"]


def test_bare_ids(client):
    refs = client.elementwise("add", [1, 2], 0.5, keep=["lhs"]).refs
    assert client.elementwise("mul", {"ref": refs["lhs"]}, 3).result.tolist() == [3, 6]
    with pytest.raises(probserve.UnknownRef) as raised:
        client.elementwise("mul", client.keep([1]), {"ref": "0" * 64})
    assert raised.value.field == "rhs"
    with pytest.raises(probserve.InvalidInput, match="ref"):
        client.elementwise("mul", {"id": refs["lhs"]}, 3)


def test_the_library_keeps_nothing():
    with pytest.raises(probserve.InvalidInput, match="Client"):
        probserve.elementwise("add", 1, 2, keep=["lhs"])
