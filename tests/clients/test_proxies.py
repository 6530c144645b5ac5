"""What stands between a client and its server: proxies, TLS, and what they may send."""

import asyncio
import contextlib
import inspect
import select
import socket
import socketserver
import ssl
import threading
import time
import traceback
import warnings

import httpx
import numpy as np
import pytest
import trustme

import probserve
from tests.clients.test_connections import double, relay
from tests.support.stand_ins import forwarded, stand_in

INTERIM = {
    100: b"HTTP/1.1 100 Continue\r\n\r\n",
    102: b"HTTP/1.1 102 Processing\r\n\r\n",
    103: b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n",
}
FAR = "behind-the-proxy.invalid"


@pytest.fixture(autouse=True)
def _no_proxy_but_ours(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def secure_url(server, authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", FAR).configure_cert(context)
    with stand_in(lambda request: forwarded(request, server), context) as url:
        yield url


@pytest.fixture
def trusting(authority):
    authority.configure_trust(context := ssl.create_default_context())
    return context


@contextlib.contextmanager
def after_the_head(act):
    """Yields the address of a server that reads a request's head, and calls `act(socket, head)`."""

    class Handler(socketserver.StreamRequestHandler):
        rbufsize = 0

        def handle(self):
            act(self.request, b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n")))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()


@pytest.mark.parametrize("pause", [0, 0.02])
@pytest.mark.parametrize("statuses", [[100], [102], [103], [100, 102, 102, 103, 103]], ids=str)
def test_interim_replies_are_passed_over(connect, server, statuses, pause):
    ports = set()

    def answer(request):
        ports.add(request.extensions["port"])
        reply = forwarded(request, server)
        for status in statuses:
            request.extensions["write"](INTERIM[status])
            time.sleep(pause)
        return reply

    with stand_in(answer) as url:
        client = connect(url, retries=0)
        assert [double(client, i) for i in range(3)] == [0, 2, 4]
        assert (double(client, np.ones(200_000)) == 2).all()
    assert len(ports) == 1


def test_interim_replies_put_off_the_timeout(connect, server):
    def answer(request):
        reply = forwarded(request, server)
        for _ in range(25):
            request.extensions["write"](INTERIM[102])
            time.sleep(0.1)
        return reply

    with stand_in(answer) as url:
        assert double(connect(url, timeout=2)) == 42


@pytest.mark.parametrize(
    ("size", "sent"),
    [
        (1, INTERIM[102]),
        (1, b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{"),
        (4_000_000, b""),
    ],
    ids=["after an interim reply", "in the reply", "in the upload"],
)
def test_silence_times_out(connect, size, sent):
    released = threading.Event()
    with after_the_head(lambda caller, _: (caller.sendall(sent), released.wait(60))) as address:
        with pytest.raises(probserve.Unavailable, match="timed out"):
            double(connect(f"http://{address}", timeout=0.3, retries=0), np.ones(size))
        released.set()


def test_a_reply_that_nobody_asked_for_is_not_the_next_calls(connect, server):
    writers = []

    def answer(request):
        writers.append(request.extensions["write"])
        return forwarded(request, server)

    with stand_in(answer) as url:
        client = connect(url, retries=0)
        assert double(client, 1) == 2
        writers[0](b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
        time.sleep(0.2)
        assert double(client, 2) == 4


def test_a_refusal_is_read_though_the_upload_was_cut_off(connect):
    def refuse(caller, _):
        caller.sendall(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")

    with after_the_head(refuse) as address:
        client, values = connect(f"http://{address}", retries=0), np.ones(4_000_000)
        for _ in range(30):
            with pytest.raises(probserve.TooLarge):
                double(client, values)


def test_a_reply_in_chunks(connect, server):
    def answer(request):
        reply, write = forwarded(request, server), request.extensions["write"]
        write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n")
        write(b"%s: %s\r\n\r\n" % next(h for h in reply.headers.raw if b"inference" in h[0]))
        for piece in (reply.content[:9], reply.content[9:], b""):
            write(b"%x\r\n%s\r\n" % (len(piece), piece))

    with stand_in(answer) as url:
        assert double(connect(url, retries=0)) == 42


def test_whom_tls_trusts(connect, secure_url, authority, trusting, monkeypatch):
    with pytest.raises(probserve.Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
        double(connect(secure_url, retries=0))
    assert double(connect(secure_url, verify=False)) == 42
    assert (double(connect(secure_url, verify=trusting), np.ones(500_000)) == 2).all()
    with authority.cert_pem.tempfile() as path:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        assert double(connect(secure_url)) == 42


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_the_environments_proxy_is_used(connect, server, monkeypatch, variable):
    seen = []
    with relay(server, seen=seen) as proxy:
        monkeypatch.setenv(variable, proxy.replace("http://", "me:secret@"))
        assert double(connect(f"http://{FAR}", api_key="key")) == 42
    [request] = seen
    assert request.url.host == FAR
    assert request.headers["proxy-authorization"] == "Basic bWU6c2VjcmV0"
    assert request.headers["authorization"] == "Bearer key"


def test_a_tunnel_hides_the_key(connect, secure_url, trusting, monkeypatch):
    heads = []

    def tunnel(caller, head):
        heads.append(head)
        with socket.create_connection(("127.0.0.1", httpx.URL(secure_url).port)) as far:
            caller.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([caller, far], [], [])[0][0]).recv(1 << 16):
                (far if ready is caller else caller).sendall(data)

    with after_the_head(tunnel) as address:
        monkeypatch.setenv("https_proxy", f"http://{address}")
        assert double(connect(f"https://{FAR}", api_key="secret", verify=trusting)) == 42
    [head] = heads
    assert head.startswith(f"CONNECT {FAR}:443 ".encode())
    assert b"secret" not in head


def test_a_refused_tunnel_does_not_show_the_proxys_password(connect, monkeypatch):
    refusal = b"HTTP/1.1 407 Who Are You\r\ncontent-length: 0\r\n\r\n"
    with after_the_head(lambda caller, _: caller.sendall(refusal)) as address:
        monkeypatch.setenv("https_proxy", f"http://me:secret@{address}")
        with pytest.raises(probserve.Unavailable, match="407") as raised:
            double(connect(f"https://{FAR}", retries=0))
    assert "secret" not in "".join(traceback.format_exception(raised.value))


def test_this_machine_is_never_reached_through_a_proxy(connect, server, secure_url, monkeypatch):
    seen = []
    with relay(server, seen=seen) as proxy:
        monkeypatch.setenv("all_proxy", proxy)
        for url in (server.base_url, f"http://me:secret@localhost:{server.port}", secure_url):
            assert double(connect(url, verify=False, retries=0)) == 42
    assert not seen


@pytest.mark.parametrize("exception", ["*", FAR, f"other, {FAR}:80", ".invalid"])
def test_a_socks_proxy_is_refused_unless_the_server_is_excepted(monkeypatch, exception):
    monkeypatch.setenv("all_proxy", "socks5://127.0.0.1:1080")
    with pytest.raises(probserve.InvalidInput, match="NO_PROXY"):
        probserve.Client(f"http://{FAR}")
    monkeypatch.setenv("no_proxy", exception)
    probserve.Client(f"http://{FAR}").close()


@pytest.mark.parametrize("text", ["Plain.", "Å\\n, 東京\nand more", "long " * 4000], ids=range(3))
def test_a_replys_warning_is_raised_at_the_callers_line(server, text):
    def answer(request):
        reply = forwarded(request, server)
        reply.headers["Probserve-Warning"] = text.strip().encode("unicode_escape").decode()
        return reply

    async def call_both(url):
        async with probserve.AsyncClient(url) as awaited:
            with probserve.Client(url) as client:
                assert client.elementwise("mul", 1, 2).result == 2
                assert (await awaited.elementwise("mul", 1, 2)).result == 2
                return inspect.currentframe().f_lineno

    with stand_in(answer) as url, pytest.warns(UserWarning) as caught:  # noqa: PT030
        last = asyncio.run(call_both(url))
    assert [(str(each.message), each.filename, each.lineno) for each in caught] == [
        (text.strip(), __file__, line) for line in (last - 2, last - 1)
    ]


def test_most_replies_have_no_warning(client):
    with warnings.catch_warnings(action="error"):
        assert double(client) == 42
