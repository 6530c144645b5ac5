"""A server with little memory, and callers who stall, leave, or ask for too much."""

import gzip
import http.client
import json
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.servers import binary_reply, binary_request, eventually, running_server

MIB = 1 << 20
ADD = "/v2/models/elementwise_add/infer"
TINY = {"url": "/v1/elementwise/add", "json": {"lhs": 1, "rhs": 2}}


@pytest.fixture(scope="module")
def _cramped():
    with running_server(
        memory_budget="64MiB", queue_timeout=0.1, stall_timeout=60, threads=1, device="cpu"
    ) as server:
        yield server


@pytest.fixture
def cramped(_cramped):
    yield _cramped
    eventually(lambda: _cramped.metric("reserved_bytes") == 0)
    assert "Traceback" not in _cramped.log()


@pytest.fixture(scope="module")
def impatient():
    with running_server(stall_timeout=1) as server:
        yield server


def addition(mebibytes):
    return binary_request({"lhs": np.ones(mebibytes * MIB // 8), "rhs": 1.0})


def test_a_full_budget_turns_large_requests_away_and_lets_small_ones_through(cramped):
    body, headers = addition(24)
    holder = cramped.begin_post(ADD, len(body), headers, body[:-1])
    eventually(lambda: cramped.metric("reserved_bytes") == len(body) - 1)

    # This client reads nothing until it has sent everything, and wants the connection closed.
    late = cramped.begin_post(ADD, len(body), headers | {"connection": "close"}, body).getresponse()
    assert (late.status, late.headers["retry-after"]) == (503, "1")
    assert json.loads(late.headers["probserve-problem"]) == {"type": "unavailable"}
    assert cramped.post(**TINY).json()["result"]["data"] == [3]

    holder.send(body[-1:])
    served = holder.getresponse()
    assert (binary_reply(served.read(), served.headers)["result"] == 2).all()


@pytest.mark.parametrize(("count", "declared"), [(1, 29 * MIB), (64, MIB // 2)])
@pytest.mark.parametrize("sent", [1, 20_000])
def test_stalled_uploads_hold_only_what_they_sent(cramped, count, declared, sent):
    body, headers = binary_request({"sample": np.ones(MIB // 2), "lam": 1.0}, keep="sample")
    cramped.post("/v2/models/loglik_poisson/infer", content=body, headers=headers)
    kept = cramped.metric("kept_bytes")
    stalled = [cramped.begin_post(ADD, declared, headers, bytes(sent)) for _ in range(count)]
    eventually(lambda: cramped.metric("reserved_bytes") == (count * sent if sent > 1 else 0))
    assert cramped.metric("kept_bytes") == kept > 0

    assert cramped.post(**TINY).status_code == 200
    body, headers = addition(20)
    assert cramped.post(ADD, content=body, headers=headers).status_code == 200
    for caller in stalled:
        caller.close()


def test_uploads_that_would_not_fit_together_take_turns():
    body, headers = addition(20)

    def slowly():
        for start in range(0, len(body), MIB):
            yield body[start : start + MIB]
            time.sleep(0.01)

    def status(_):
        reply = server.begin_post(ADD, len(body), headers, slowly()).getresponse()
        reply.read()
        return reply.status

    with (
        running_server(memory_budget="64MiB", queue_timeout=60) as server,
        ThreadPoolExecutor(6) as threads,
    ):
        assert list(threads.map(status, range(6))) == [200] * 6


@pytest.mark.parametrize(
    "request_",
    [
        lambda: {"content": bytes(61 * MIB)},
        lambda: {"content": iter([bytes(MIB)] * 61)},
        lambda: {
            "content": gzip.compress(bytes(61 * MIB)),
            "headers": {"content-encoding": "gzip"},
        },
        lambda: {"content": b'{"lhs": [%s0], "rhs": 1}' % (b"0," * 7 * MIB)},
        lambda: {"json": {"lhs": [[1]] * 2000, "rhs": [1] * 2000}},
    ],
    ids=["body", "chunked", "compressed", "parsing", "reply"],
)
def test_what_could_never_fit_is_not_told_to_try_again(cramped, request_):
    reply = cramped.post("/v1/elementwise/add", **request_())
    assert (reply.status_code, reply.json()["type"]) == (413, "too-large")
    assert "PROBSERVE_MEMORY_BUDGET" in reply.text


@pytest.mark.parametrize(("components", "status"), [(2**20, 200), (2**22, 413)])
def test_the_copies_of_a_long_vector_are_counted(cramped, components, status):
    sample, alpha = np.full((2, components), 1 / components), np.ones(components)
    body, headers = binary_request({"sample": np.float16(sample), "alpha": np.float16(alpha)})
    reply = cramped.post("/v2/models/pdf_dirichlet/infer", content=body, headers=headers)
    assert reply.status_code == status


def test_long_work_has_a_lane_of_its_own_and_stops_when_its_callers_leave(cramped):
    callers = [cramped.begin_endless_work() for _ in range(3)]
    # Two are at work, so the first reply is the third's.
    answered, _, _ = select.select([caller.sock for caller in callers], [], [], 60)
    assert answered[0].recv(12) == b"HTTP/1.1 503"
    body, headers = addition(1)
    assert cramped.post(ADD, content=body, headers=headers).status_code == 200

    for caller in callers:
        caller.close()
    left = {"operation": "pdf_negative_binomial_grad"}
    eventually(lambda: cramped.metric("requests_total", **left, status="499") == 2)
    assert cramped.metric("elements_total", **left) == 0


def test_a_caller_who_leaves_in_mid_upload_holds_nothing(cramped):
    caller = cramped.begin_post(ADD, 10 * MIB, start=bytes(MIB))
    eventually(lambda: cramped.metric("reserved_bytes") > 0)
    caller.close()


def test_a_stalled_upload_is_told_so_and_freed(impatient):
    reply = impatient.begin_post("/v1/elementwise/add", MIB, start=b"{").getresponse()
    assert (reply.status, json.load(reply)["type"]) == (408, "stalled")
    assert reply.will_close
    eventually(lambda: impatient.metric("reserved_bytes") == 0)


def test_an_unread_reply_is_given_up(impatient):
    body, headers = binary_request({"lhs": np.ones((2000, 1)), "rhs": np.ones(4000)})
    caller = impatient.begin_post(ADD, len(body), headers, body)
    eventually(
        lambda: impatient.metric("requests_total", operation="elementwise_add", status="200")
    )
    assert impatient.metric("reserved_bytes") == 0
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        caller.getresponse().read()


@pytest.mark.parametrize("sent", [b"", b"POST /v1/pdf/gamma HTTP/1.1\r\nHost: a"])
def test_a_connection_that_asks_nothing_is_closed(impatient, sent):
    with socket.create_connection(("127.0.0.1", impatient.port), timeout=60) as caller:
        caller.sendall(sent)
        assert caller.recv(1) == b""


def test_a_head_without_end_is_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as caller:
        caller.sendall(b"GET /healthz HTTP/1.1\r\n")
        with pytest.raises(ConnectionError):
            caller.sendall(b"a: b\r\n" * 10 * MIB)
