"""When the server closes a connection."""

import contextlib
import resource
import select
import socket

import pytest

import probserve
from tests.support.servers import eventually, running_server

BODY = b'{"lhs": 1, "rhs": 2}'


def expecting(server, path, length):
    caller = socket.create_connection(("127.0.0.1", server.port), 10)
    head = f"POST {path} HTTP/1.1\r\nhost: a\r\ncontent-length: {length}\r\n"
    caller.sendall(f"{head}expect: 100-Continue\r\n\r\n".encode())
    return caller


@pytest.mark.parametrize(
    ("path", "length", "status"), [("/v1/pdf/gamma", 1 << 30, 413), ("/v1/pdf/cauchy", 20, 404)]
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


@pytest.mark.one_case
@pytest.mark.parametrize(
    "sent", [b"", b"POST /v1/pdf/gamma HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n{"]
)
def test_the_stalest_before_descriptors_run_out(sent):
    with running_server(stall_timeout=600) as server, contextlib.ExitStack() as held:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (256, 256))
        working, silent = held.enter_context(contextlib.closing(server.begin_endless_work())), []
        eventually(lambda: server.metric("reserved_bytes") > 1 << 20)
        for _ in range(400):
            silent.append(held.enter_context(socket.create_connection(("127.0.0.1", server.port))))
            silent[-1].sendall(sent)
            assert server.get("/healthz").status_code == 200
        with probserve.Client(str(server.base_url), retries=0) as newcomer:
            assert newcomer.fit("gamma", [1, 2, 4]).status == 0
        closed, _, _ = select.select([working.sock, silent[0], silent[-1]], [], [], 60)
        assert closed == [silent[0]]


def test_a_caller_that_has_stopped_sending_gets_the_reply(server):
    for _ in range(20):
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as caller:
            caller.sendall(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n")
            caller.shutdown(socket.SHUT_WR)
            assert caller.recv(4096).startswith(b"HTTP/1.1 200")
