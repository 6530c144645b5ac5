"""Connections, keys, timeouts and retries, with stand-ins for a network that misbehaves."""

import asyncio
import gc
import gzip
import multiprocessing
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import httpx
import numpy as np
import pytest

import probserve
from probserve.client import remote_call
from probserve.formats.open_inference import HEADER_LENGTH
from tests.support.servers import eventually, free_port, running_server
from tests.support.stand_ins import forwarded, stand_in

BUSY = httpx.Response(503)
CUT_SHORT = httpx.Response(200, headers={"content-length": "9", "connection": "close"}, text="{")


@pytest.fixture(scope="module")
def strict_server():
    with running_server(api_keys="right", max_binary_body=1000) as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    """The waits between tries, which are noted in place of being taken."""
    noted, decide = [], remote_call._pause

    def pause(*arguments):
        if (seconds := decide(*arguments)) is None:
            return None
        noted.append(seconds)
        return 0

    monkeypatch.setattr(remote_call, "_pause", pause)
    return noted


def relay(server, *first_replies, seen=None, prefix=""):
    """Gives those replies, and after them the server's."""
    replies = list(first_replies)

    def answer(request):
        if seen is not None:
            seen.append(request)
        return replies.pop(0) if replies else forwarded(request, server, prefix)

    return stand_in(answer)


def double(client, value=21):
    return client.elementwise("mul", value, 2).result


def test_one_connection_serves_many_calls_behind_a_prefix(connect, server):
    seen = []
    with relay(server, seen=seen, prefix="/lab/stats") as url:
        client = connect(f"{url}/lab/stats")
        assert double(client) == 42
        with pytest.raises(probserve.InvalidInput):
            client.elementwise("div", 1, 0)
        assert double(client) == 42
    assert len(seen) == 3
    assert len({request.extensions["port"] for request in seen}) == 1


def test_keys_and_limits(connect, strict_server):
    for key in (None, "wrong"):
        with pytest.raises(probserve.Unauthorized):
            double(connect(strict_server.base_url, api_key=key))
    client = connect(strict_server.base_url, api_key="right\n", retries=0)
    with pytest.raises(probserve.TooLarge, match="MAX_BINARY_BODY"):
        double(client, np.ones(2_000_000))
    assert double(client) == 42


def test_results_are_aligned_and_writable(client):
    for size in range(1000, 1003):
        result = double(client, np.ones(size))
        assert (result.flags.aligned, result.flags.writeable, result.sum()) == (
            True,
            True,
            2 * size,
        )


def test_a_call_leaves_no_array_to_the_garbage_collector(server):
    with probserve.Client(str(server.base_url)) as client:
        double(client)
        gc.disable()
        tracemalloc.start()
        try:
            double(client, np.ones(2_000_000))
            eventually(lambda: tracemalloc.get_traced_memory()[0] < 4_000_000)
        finally:
            tracemalloc.stop()
            gc.enable()


def test_passing_faults_are_retried_after_growing_pauses(connect, server, pauses):
    with relay(server, BUSY, None, CUT_SHORT, httpx.Response(502)) as url:
        assert double(connect(url, retries=4)) == 42
    assert len(pauses) == 4
    assert 0 < pauses[0] <= pauses[1] <= pauses[2] <= pauses[3] < 2


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(connect, server, pauses, as_date):
    wait = formatdate(time.time() + 100, usegmt=True) if as_date else "100"
    with relay(server, httpx.Response(503, headers={"retry-after": wait})) as url:
        assert double(connect(url)) == 42
    assert (40 if as_date else 100) <= pauses[0] < 101


def test_the_pause_is_really_taken(connect, server):
    with relay(server, BUSY) as url:
        client, started = connect(url), time.monotonic()
        assert double(client) == 42
        assert time.monotonic() - started >= 0.1


@pytest.mark.parametrize(
    ("reply", "kind", "tries"),
    [
        (BUSY, probserve.Unavailable, 3),
        (None, probserve.Unavailable, 3),
        (httpx.Response(503, headers={"retry-after": "soon"}), probserve.Unavailable, 3),
        (httpx.Response(503, headers={"retry-after": "86400"}), probserve.Unavailable, 1),
        (httpx.Response(413, html="<h1>Too large</h1>"), probserve.TooLarge, 1),
        (httpx.Response(403), probserve.Unauthorized, 1),
        (httpx.Response(307, headers={"location": "/elsewhere"}), probserve.Error, 1),
        (httpx.Response(200, headers={"content-length": "many"}), probserve.Unavailable, 3),
        (httpx.Response(500, headers={"probserve-problem": "[]"}), probserve.Error, 1),
        (httpx.Response(200, html="<h1>Welcome</h1>"), probserve.Error, 1),
        (httpx.Response(200, json={"outputs": [], "parameters": {}}), probserve.Error, 1),
    ],
)
def test_lasting_faults_end_in_one_of_our_errors(connect, server, pauses, reply, kind, tries):
    seen = []
    with relay(server, *[reply] * 9, seen=seen) as url, pytest.raises(probserve.Error) as raised:
        double(connect(url, retries=2))
    assert (raised.type, len(seen)) == (kind, tries)


def test_no_server(connect, pauses):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(probserve.Unavailable, match=address) as raised:
        double(connect(f"http://me:secret@{address}"))
    assert "secret" not in str(raised.value)
    assert len(pauses) == 3


def test_a_timeout_is_not_retried(connect, pauses):
    released = threading.Event()
    with stand_in(lambda _: released.wait(60) and None) as url:
        with pytest.raises(probserve.Unavailable, match="timed out"):
            double(connect(url, timeout=0.05))
        released.set()
    assert not pauses


def test_a_reply_that_a_proxy_compressed(connect, server):
    def compress(request):
        reply = forwarded(request, server)
        headers = {HEADER_LENGTH: reply.headers[HEADER_LENGTH], "content-encoding": "gzip"}
        compressed = httpx.Response(200, content=gzip.compress(reply.content))
        compressed.headers.update(headers)
        return compressed

    with stand_in(compress) as url:
        assert double(connect(url)) == 42


def test_a_load_balancers_cookie_is_sent_back(connect, server, pauses):
    seen, sticky = [], httpx.Response(503, headers={"set-cookie": "replica=2; Path=/"})
    with relay(server, sticky, seen=seen) as url:
        assert double(connect(url)) == 42
    assert [request.headers.get("cookie") for request in seen] == [None, "replica=2"]


def test_a_password_in_the_url_is_sent(connect, server):
    seen = []
    with relay(server, seen=seen) as url:
        assert double(connect(url.replace("//", "//me:secret@"))) == 42
    assert seen[0].headers["authorization"] == "Basic bWU6c2VjcmV0"


def test_a_closed_client_says_so(client):
    client.close()
    with pytest.raises(RuntimeError, match="has been closed"):
        double(client)


def test_a_client_serves_several_event_loops_and_works_inside_one(server):
    async def blocking():
        with probserve.Client(str(server.base_url)) as client:
            return double(client)

    client = probserve.AsyncClient(str(server.base_url))
    assert [asyncio.run(client.elementwise("mul", i, 2)).result for i in (1, 2)] == [2, 4]
    assert asyncio.run(blocking()) == 42


@pytest.mark.parametrize("is_closed", [True, False])
def test_no_thread_outlives_its_client(server, is_closed):
    before, client = set(threading.enumerate()), probserve.Client(str(server.base_url))
    double(client)
    [thread] = set(threading.enumerate()) - before
    if is_closed:
        client.close()
    else:
        del client
        gc.collect()
    eventually(lambda: not thread.is_alive())


def test_closing_lets_a_call_finish(server):
    def close_and_answer(request):
        client.close()
        return forwarded(request, server)

    with stand_in(close_and_answer) as url:
        client = probserve.Client(url)
        assert double(client) == 42


def test_threads_share_a_client(server):
    with probserve.Client(str(server.base_url)) as client, ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda i: double(client, i), range(200))) == list(range(0, 400, 2))


def test_tasks_share_a_client(server):
    async def doubles():
        async with probserve.AsyncClient(str(server.base_url)) as client:
            return await asyncio.gather(*(client.elementwise("mul", i, 2) for i in range(20)))

    assert [each.result for each in asyncio.run(doubles())] == list(range(0, 40, 2))


@pytest.mark.parametrize("size", [1, 4_000_000])
def test_a_cancelled_call_hangs_up(size):
    async def cancel():
        arrived, ended = asyncio.Event(), asyncio.Event()

        async def never_answer(reader, writer):
            await reader.read(1)
            arrived.set()
            await reader.read()
            writer.close()
            ended.set()

        listener = await asyncio.start_server(never_answer, "127.0.0.1", 0)
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        async with asyncio.timeout(60), listener, probserve.AsyncClient(url) as client:
            call = asyncio.create_task(client.elementwise("add", np.ones(size), 2))
            await arrived.wait()
            call.cancel()
            await ended.wait()
        assert call.cancelled()

    asyncio.run(cancel())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_makes_its_own_connection(server):
    seen = []
    with relay(server, seen=seen) as url, probserve.Client(url) as client:
        double(client)
        child = multiprocessing.get_context("fork").Process(target=double, args=[client])
        child.start()
        child.join(60)
        double(client)
    first, forked, last = (request.extensions["port"] for request in seen)
    assert first == last != forked


ENDINGS = {
    "a child that exits in good order": """
double()
if not os.fork():
    client.close(), gc.collect(), sys.exit()
os.wait()
double()
""",
    "a thread that outlives the main one": """
threading.Thread(target=lambda: (double(), threading.main_thread().join(), double(other))).start()
""",
    "an exit handler": "double(); atexit.register(double)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_at_the_end_of_a_process(server, ending):
    script = f"""
import atexit, gc, os, sys, threading, probserve
client, other = (probserve.Client("http://localhost:{server.port}", retries=0) for _ in "ab")
def double(client=client):
    print(client.elementwise("mul", 21, 2).result, flush=True)
"""
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", script + ENDINGS[ending]]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.stdout.split(), ended.stderr) == (["42", "42"], "")


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "localhost:8000"},
        {"url": "http://"},
        {"url": "http://a:65536"},
        {"verify": "authorities.pem"},
        {"timeout": 0},
        {"retries": None},
        {"url": "http://a:b"},
        {"api_key": "a\r\nb: c"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(probserve.InvalidInput) as raised:
        probserve.Client(**settings)
    assert [raised.value.field] == list(settings)
