"""What RFC 9110 and RFC 9112 ask of a server, tried with requests that are written out by hand."""

import gzip
import http.client
import io
import json
import socket

import numpy as np
import pytest

from tests.support.servers import (
    binary_reply,
    binary_request,
    eventually,
    running_server,
)

BODY = b'{"lhs": 1, "rhs": 2}'
LENGTH = f"content-length: {len(BODY)}"
CHUNKED = b"%x\r\n%s\r\n0\r\n" % (len(BODY), BODY)


def written(*headers, body=BODY, target="/v1/elementwise/add", version="1.1"):
    return "\r\n".join([f"POST {target} HTTP/{version}", *headers, "", ""]).encode() + body


def in_binary(model, inputs):
    body, headers = binary_request(inputs)
    lines = [f"{name}: {value}" for name, value in headers.items()]
    target = f"/v2/models/{model}/infer"
    return written("host: a", f"content-length: {len(body)}", *lines, body=body, target=target)


class Received(io.BytesIO):
    """Passes for a socket, and stays open for the next reply."""

    def makefile(self, _):
        return self

    def close(self):
        pass


def everything(server, sent):
    """Sends, half-closes, and reads until the server closes."""
    with socket.create_connection(("127.0.0.1", server.port), 60) as caller:
        caller.sendall(sent)
        caller.shutdown(socket.SHUT_WR)
        return caller.makefile("rb").read()


def replies(server, sent):
    received, found = Received(everything(server, sent)), []
    while received.tell() < len(received.getbuffer()):
        found.append(reply := http.client.HTTPResponse(received))
        reply.begin()
        reply.body = reply.read()
    return found


@pytest.mark.parametrize("size", [1, 20_000, 3_000_000])
@pytest.mark.parametrize("count", [1, 3])
def test_a_caller_that_half_closes_gets_every_reply(server, size, count):
    lhs, rhs = np.arange(float(size))[:, None], np.zeros((1, 1 if count == 1 else 2))
    if count > 1:  # the requests must fit in the sockets' buffers, since no reply is read yet
        lhs, rhs = lhs[:1000], np.zeros((1, size // 1000 + 1))
    sent = [in_binary("elementwise_add", {"lhs": lhs, "rhs": rhs + i}) for i in range(count)]
    found = replies(server, b"".join(sent))
    assert len(found) == count
    for i, reply in enumerate(found):
        assert np.array_equal(binary_reply(reply.body, reply.headers)["result"], lhs + rhs + i)


def test_a_half_close_does_not_stop_long_work():
    with running_server(timeout=1) as server:
        caller = server.begin_endless_work()
        caller.sock.shutdown(socket.SHUT_WR)
        reply = caller.getresponse()
        assert (reply.version, reply.status) == (11, 413)
        assert "too-slow" in reply.headers["probserve-problem"]
        caller.close()


@pytest.mark.parametrize("read", [0, 2])
def test_leaving_after_a_half_close_stops_the_work(read):
    with running_server(timeout=600) as server:
        caller = server.begin_endless_work()
        caller.sock.shutdown(socket.SHUT_WR)
        assert b"".join(caller.sock.recv(1) for _ in range(read)) == b"HTTP"[:read]
        caller.close()
        eventually(lambda: server.metric("requests_total", status="499") == 1)


def test_half_a_request_gets_no_reply(server):
    whole = written("host: a", LENGTH)
    assert replies(server, whole[:-1]) == []
    assert [reply.status for reply in replies(server, whole + whole[:-1])] == [200]


@pytest.mark.parametrize(
    ("version", "hosts", "status"),
    [
        ("1.1", [], 400),
        ("1.1", ["a", "a"], 400),
        ("1.1", ["", ""], 400),
        ("1.0", ["a", "b"], 400),
        ("1.1", ["a b"], 400),
        ("1.1", ["me@a"], 400),
        ("1.1", ["a/b"], 400),
        ("1.1", ["a:b"], 400),
        ("1.0", [], 200),
        ("1.1", [""], 200),
        ("1.1", ["my_service.example:8000 "], 200),
        ("1.1", ["[::1]:8000"], 200),
    ],
)
@pytest.mark.parametrize("offer", [[], ["connection: upgrade", "upgrade: h2c"]], ids=["", "h2c"])
def test_host(server, version, hosts, status, offer):
    lines = [f"host: {host}" for host in hosts]
    [reply] = replies(server, written(*lines, *offer, LENGTH, version=version))
    assert reply.status == status
    assert status == 200 or "Host" in json.loads(reply.body)["detail"]


def test_the_status_routes_need_a_host_too(server):
    assert everything(server, b"GET /healthz HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 400")
    assert everything(server, b"GET /healthz HTTP/1.0\r\n\r\n").startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("codings", [["br"], ["gzip, br"], ["br", "gzip"], ["gzip", "gzip"]])
@pytest.mark.parametrize(
    "path", ["/v1/pdf/gamma", "/v1/csv/fit/gamma", "/v2/models/fit_gamma/infer"]
)
def test_an_unknown_content_encoding_is_a_415(server, path, codings):
    headers = [("content-encoding", coding) for coding in codings]
    reply = server.post(path, content=gzip.compress(BODY), headers=headers)
    assert (reply.status_code, reply.headers["accept-encoding"]) == (415, "gzip, deflate")
    problem = json.loads(reply.headers.get("probserve-problem", reply.text))
    assert problem["type"] == "unknown-encoding"


@pytest.mark.parametrize("codings", [["identity, GZIP"], ["gzip", "identity"], [", x-gzip,"]])
def test_content_encoding_is_a_list(server, codings):
    headers = [("content-encoding", coding) for coding in codings]
    reply = server.post("/v1/elementwise/add", content=gzip.compress(BODY), headers=headers)
    assert reply.json()["result"]["data"] == [3]


@pytest.mark.parametrize(
    ("version", "headers", "status"),
    [
        ("1.1", ["transfer-encoding: Chunked"], 200),
        ("1.0", ["transfer-encoding: chunked"], 400),
        ("1.1", ["transfer-encoding: gzip, chunked"], 400),
        ("1.1", ["transfer-encoding: gzip", "transfer-encoding: chunked"], 400),
        ("1.1", ["transfer-encoding: chunked, gzip"], 400),
        ("1.1", ["transfer-encoding: chunked", LENGTH], 400),
        ("1.1", ["transfer-encoding : chunked"], 400),
        ("1.1", [LENGTH, "content-length: 1"], 400),
    ],
)
def test_framing(server, version, headers, status):
    sent = written("host: a", *headers, body=CHUNKED + b"\r\n", version=version)
    assert [reply.status for reply in replies(server, sent)] == [status]


def test_trailers_are_not_headers(server):
    body = CHUNKED + b"content-encoding: br\r\nhost: b\r\n\r\n"
    [reply] = replies(server, written("host: a", "transfer-encoding: chunked", body=body))
    assert reply.status == 200


def test_http_1_0_gets_no_interim_reply(server):
    sent = written("expect: 100-continue", LENGTH, version="1.0")
    assert everything(server, sent).startswith(b"HTTP/1.1 200")


def test_a_target_may_be_a_whole_url(server):
    [reply] = replies(server, written("host: a", LENGTH, target="http://a/v1/elementwise/add"))
    assert reply.status == 200


@pytest.mark.parametrize(("path", "status"), [("/healthz", 200), ("/v1/pdf/gamma", 405)])
def test_a_reply_to_head_has_no_body(server, path, status):
    received = everything(server, f"HEAD {path} HTTP/1.1\r\nhost: a\r\n\r\n".encode())
    assert received.startswith(b"HTTP/1.1 %d" % status)
    assert received.endswith(b"\r\n\r\n")
