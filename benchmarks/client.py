"""What the Python clients add to a round trip over http.client or a bare socket."""

import asyncio
import contextlib
import re
import socket
from collections.abc import Callable

import numpy as np

import probserve
from benchmarks.timing import best_times, figure, ratio, table
from benchmarks.wire import Caller, in_binary
from probserve.formats.open_inference import HEADER_LENGTH, write_request
from tests.support.servers import running_server

SIZES = (10, 10**4, 10**6, 10**7)


def _bare(connection: socket.socket, sample: np.ndarray) -> Callable[[], np.ndarray]:
    """The least that any client could do: send prepared bytes, and receive into a new array."""
    inputs = {"lam": np.array(1.5), "sample": sample}
    header, lam, data = write_request(inputs, {"is_log": True})
    head = (
        "POST /v2/models/pdf_exponential/infer HTTP/1.1\r\nhost: bench\r\n"
        f"content-length: {len(header) + len(lam) + len(data)}\r\n"
        f"{HEADER_LENGTH}: {len(header)}\r\n\r\n"
    ).encode() + b"".join([header, lam])

    def call() -> np.ndarray:
        connection.sendall(head)
        connection.sendall(data)
        reply_head, _, start = connection.recv(4096).partition(b"\r\n\r\n")
        body = np.empty(int(re.search(rb"\ncontent-length: (\d+)", reply_head)[1]), np.uint8)
        body.data[: len(start)], rest = start, body.data[len(start) :]
        while rest:
            rest = rest[connection.recv_into(rest) or len(rest) :]
        return body[-sample.nbytes :].view(np.float64)

    return call


def _times(url: str, port: int, sample: np.ndarray) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Runner.run would add the cost of its signal handlers to every call.
        run = stack.enter_context(asyncio.Runner()).get_loop().run_until_complete
        client, twin = stack.enter_context(probserve.Client(url)), probserve.AsyncClient(url)
        stack.callback(lambda: run(twin.aclose()))
        arguments = {"distribution": "exponential", "sample": sample, "lam": 1.5, "is_log": True}
        caller = stack.enter_context(contextlib.closing(Caller(port)))
        request = in_binary("pdf_exponential", {"lam": 1.5, "sample": sample}, is_log=True)
        contenders = {
            "bare socket": _bare(connection, sample),
            "http.client": lambda: np.frombuffer(caller.answer(request)[0])[-sample.size :],
            "Client": lambda: client.pdf(**arguments).density,
            "AsyncClient": lambda: run(twin.pdf(**arguments)).density,
        }
        for call in contenders.values():
            np.testing.assert_allclose(call(), np.log(1.5) - 1.5 * sample, atol=1e-14)
        return best_times(contenders)


def overhead() -> str:
    """Milliseconds for the float64 exponential log density, the cheapest to compute."""
    rows = []
    with running_server() as server:
        for size in SIZES:
            times = _times(str(server.base_url), server.port, np.random.default_rng(0).random(size))
            ratios = {
                f"{name} over {peer}": times[name] / times[peer]
                for peer in ("http.client", "bare socket")
                for name in ("Client", "AsyncClient")
            }
            rows.append([f"{size:,}", *map(figure, times.values()), *map(ratio, ratios.values())])
    return table(["samples", *times, *ratios], rows)
