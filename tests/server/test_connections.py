"""When the server closes a connection."""

import socket

import pytest

from tests.support.servers import running_server

BODY = b'{"lhs": 1, "rhs": 2}'


def expecting(server, path, length):
    caller = socket.create_connection(("127.0.0.1", server.port), 10)
    head = f"POST {path} HTTP/1.1\r\nhost: a\r\ncontent-length: {length}\r\n"
    caller.sendall(f"{head}expect: 100-Continue\r\n\r\n".encode())
    return caller


@pytest.mark.parametrize(
    ("path", "length", "status"), [("/v1/pdf/gamma", 1 << 30, 413), ("/v1/pdf/weibull", 20, 404)]
)
def test_after_refusing_to_invite_a_body(server, path, length, status):
    with expecting(server, path, length) as caller:
        everything = caller.makefile("rb").read()
    assert everything.startswith(b"HTTP/1.1 %d" % status)
    assert b"connection: close" in everything
    assert everything.endswith(b"}")


def test_not_after_inviting_one(server):
    with expecting(server, "/v1/elementwise/add", len(BODY)) as caller:
        assert caller.recv(4096).startswith(b"HTTP/1.1 100")
        caller.sendall(BODY)
        reply = caller.recv(4096)
    assert reply.startswith(b"HTTP/1.1 200")
    assert b"connection: close" not in reply


def test_when_it_has_been_idle_for_the_keep_alive_time():
    with (
        running_server(keep_alive_timeout=1, stall_timeout=600) as server,
        socket.create_connection(("127.0.0.1", server.port), 60) as caller,
    ):
        caller.sendall(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n")
        assert caller.makefile("rb").read().startswith(b"HTTP/1.1 200")
