"""The server under more load than it can take. Linux only.

Each request's reply is first compared with the library's answer, and every later reply with that.
"""

import contextlib
import gzip
import itertools
import json
import random
import resource
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter, sleep

import numpy as np

import probserve
from benchmarks import workloads
from benchmarks.timing import figure, table
from benchmarks.wire import MIB, Caller, Request, in_binary, in_json, memory
from tests.support.servers import Server, array, binary_reply, running_server

BUDGET = 512 * MIB


@dataclass
class Job:
    request: Request
    reply: bytes

    def send(self, caller: Caller) -> int:
        """The status. Fails on anything but the right answer, or a 503 that says when to retry."""
        reply = caller.ask(self.request)
        if reply.status == 503 and reply.headers["retry-after"] and reply.read():
            return 503
        for start in range(0, len(self.reply), MIB):
            assert reply.read(MIB) == self.reply[start : start + MIB], "A reply is wrong."
        assert not reply.read()
        return reply.status


def _job(server: Server, request: Request, output: str, want: np.ndarray) -> Job:
    with contextlib.closing(Caller(server.port)) as caller:
        body, headers = caller.answer(request)
    is_binary = request.path.startswith("/v2")
    got = binary_reply(body, headers)[output] if is_binary else array(json.loads(body)[output])
    np.testing.assert_array_equal(got, want)
    return Job(request, body)


def _density_job(server: Server, rows: int, form: str, samples: int = 1000) -> Job:
    inputs = workloads.draw("gamma", "float64", rows, samples)
    if form == "short JSON":  # the most numbers that a text can hold
        inputs["sample"] = np.minimum(np.ceil(inputs["sample"]), 9).astype(int)
    request = (
        in_json("/v1/pdf/gamma", **inputs) if "JSON" in form else in_binary("pdf_gamma", inputs)
    )
    if form == "gzip":
        zipped = gzip.compress(request.body, 1)
        request = Request(request.path, zipped, {**request.headers, "content-encoding": "gzip"})
    return _job(server, request, "density", probserve.pdf("gamma", **inputs).density)


@contextlib.contextmanager
def _load(
    server: Server, callers: int, seconds: float, turn: Callable[[Caller], object]
) -> Iterator[tuple[Counter, Callable[[], bool]]]:
    """Each caller takes turns until the time is up. Gives a tally, and whether time is left."""
    end, tally = perf_counter() + seconds, Counter()

    def keep_calling() -> Counter:
        with contextlib.closing(Caller(server.port)) as caller:
            turns = itertools.takewhile(lambda _: perf_counter() < end, itertools.count())
            return Counter(turn(caller) for _ in turns)

    with ThreadPoolExecutor(callers) as threads:
        running = [threads.submit(keep_calling) for _ in range(callers)]
        yield tally, lambda: perf_counter() < end
        for each in running:
            tally.update(each.result())


def _fill_the_cache(server: Server) -> None:
    """With tensors of many sizes, which leave holes in the heap when they go."""
    with contextlib.closing(Caller(server.port)) as caller:
        for size in range(10_000, 400_000, 2000):
            inputs = {"sample": np.ones(size), "lam": 1.0}
            caller.answer(in_binary("loglik_poisson", inputs, keep="sample"))


@contextlib.contextmanager
def _stalled_uploads(server: Server) -> Iterator[None]:
    """Each declares a large body, and sends a byte or 64 KiB of it."""
    path, headers = "/v2/models/pdf_gamma/infer", {"inference-header-content-length": "2"}
    with contextlib.ExitStack() as held:
        for declared, sent in itertools.product([240 * MIB] + [2 * MIB] * 64, [1, 1 << 16]):
            caller = server.begin_post(path, declared, headers, bytes(sent))
            held.callback(caller.close)
        yield


def overload() -> str:
    rows = []
    for form, size in (("binary", 8000), ("gzip", 8000), ("JSON", 3400)):
        with running_server(memory_budget=BUDGET, stall_timeout=60) as server:
            idle = memory(server.process.pid)
            job, small = _density_job(server, size, form), _density_job(server, 1, "JSON", 16)
            _fill_the_cache(server)
            with _stalled_uploads(server), _load(server, 32, 20, job.send) as (tally, is_running):
                prober = Caller(server.port)
                while is_running():
                    assert small.send(prober) == 200, "A small request was turned away."
                    sleep(0.1)
            sizes = (idle, memory(server.process.pid, "VmHWM"), (BUDGET + idle) * 1.25)
            rows.append([form, str(tally[200]), str(tally[503]), *(figure(n / MIB) for n in sizes)])
    return table(["64 MB of", "right answers", "503s", "idle, MiB", "peak", "allowed"], rows)


def probes() -> str:
    rows = []
    for form, size in (("binary", 33_000), ("JSON", 3500), ("short JSON", 8300)):
        with running_server() as server:
            job, small = _density_job(server, size, form), _density_job(server, 1, "JSON", 16)
            prober, times = Caller(server.port), {"health": [], "small": []}
            with _load(server, 4, 20, job.send) as (_, is_running):
                while is_running():
                    times["health"].append(_timed(server.get, "/healthz"))
                    times["small"].append(_timed(small.send, prober))
                    sleep(0.01)
            health, small_one = (np.percentile(each, 99) * 1e3 for each in times.values())
            rows.append([form, *map(figure, (len(job.request.body) / MIB, health, small_one))])
    return table(["during", "body, MiB", "`/healthz` p99, ms", "16 samples p99, ms"], rows)


def _timed(call: Callable, *arguments: object) -> float:
    started = perf_counter()
    call(*arguments)
    return perf_counter() - started


def _over_limits() -> Iterator[tuple[str, str, object, Mapping[str, str]]]:
    add, infer = "/v1/elementwise/add", "/v2/models/elementwise_add/infer"
    binary, zipped = {"inference-header-content-length": "2"}, {"content-encoding": "gzip"}
    piece = bytes(MIB)
    yield "text body of 65 MiB", add, bytes(65 * MIB), {}
    yield "the same, chunked", add, iter([piece] * 65), {}
    yield "binary body of 257 MiB", infer, bytes(257 * MIB), binary
    yield "the same, chunked", infer, iter([piece] * 257), binary
    bomb = gzip.compress(bytes(1024 * MIB))
    yield "gzip that inflates to 1 GiB, as text", add, bomb, zipped
    yield "the same, as binary", infer, bomb, binary | zipped
    yield (
        "lists nested 30 million deep",
        add,
        b'{"lhs":%s}' % (b"[" * 30 * MIB + b"]" * 30 * MIB),
        {},
    )
    yield "objects nested 10 million deep", add, b'{"a":' * 10 * MIB, {}
    yield "20 million empty objects", add, b'{"lhs":[%s1]}' % (b"{}," * 20 * MIB), {}
    zeros = b"0," * 30 * MIB
    yield "30 million numbers for a JSON reply", add, b'{"lhs":[%s0],"rhs":1}' % zeros, {}
    yield "the same, declared as 3", add, b'{"lhs":{"shape":[3],"data":[%s0]},"rhs":1}' % zeros, {}
    vast = {"shape": [10**6, 10**6], "data": [1]}
    yield "a declared shape of 10¹²", *in_json(add, lhs=vast, rhs=1)
    column, row = np.ones((50_000, 1)), np.ones((1, 50_000))
    yield (
        "a broadcast result of 2.5 billion",
        *in_binary("elementwise_add", {"lhs": column, "rhs": row}),
    )
    yield "2.5 billion evaluations", *in_binary("loglik_poisson", {"sample": row, "lam": row[0]})
    yield "10¹² groups", *in_json("/v1/fit/poisson", sample=[1], groups=[10**12])
    yield "rank 9", *in_json(add, lhs=np.ones((1,) * 9), rhs=1)


def refusals() -> str:
    rows = []
    with running_server(memory_budget=BUDGET) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (1024 * MIB,) * 2)
        for name, *request in _over_limits():
            with contextlib.closing(Caller(server.port)) as caller:
                started = perf_counter()
                reply = caller.ask(Request(*request))
                took = perf_counter() - started
                assert reply.status in (413, 422), reply.read()
            rows.append([name, str(reply.status), figure(took * 1e3)])
        rows.append(
            ["peak resident memory, MiB", "", figure(memory(server.process.pid, "VmHWM") / MIB)]
        )
    return table(["input", "status", "ms, upload included"], rows)


def _mixed_turns(server: Server) -> list[Callable[[Caller], object]]:
    forms = [(1, "JSON", 16), (20, "JSON"), (300, "JSON"), (20, "binary"), (100, "gzip")]
    jobs = [_density_job(server, *form) for form in (*forms, (1000, "binary"), (4000, "binary"))]
    counts = {"sample": workloads.draw("negative_binomial", "float64", 200, 50)["sample"]}
    fitted = probserve.fit("generalized_negative_binomial", **counts).loglik
    jobs.append(
        _job(server, in_binary("fit_generalized_negative_binomial", counts), "loglik", fitted)
    )
    large = jobs[-2].request

    def be_refused(caller: Caller) -> int:
        reply = caller.ask(large._replace(path=large.path.replace("gamma", "normal")))
        assert reply.status in (422, 503), reply.read()
        reply.read()
        return reply.status

    def leave(_: Caller) -> str:
        sent = large.body[: random.choice([MIB, None])]
        server.begin_post(large.path, len(large.body), large.headers, sent).close()
        return "left"

    def keep_and_use(caller: Caller) -> int:
        lhs = np.arange(random.randrange(1, 500_000)) + random.random()
        reply = caller.ask(in_binary("elementwise_add", {"lhs": lhs, "rhs": 1.0}, keep="lhs"))
        body = reply.read()
        if reply.status == 200:
            ref = binary_reply(body, reply.headers)["ref_lhs"]
            reply = caller.ask(in_binary("elementwise_mul", {"rhs": 3.0}, ref_lhs=ref))
            body = reply.read()
        if reply.status not in (404, 503):
            assert (binary_reply(body, reply.headers)["result"] == 3 * lhs).all()
        return reply.status

    return [*(job.send for job in jobs), be_refused, leave, keep_and_use]


def soak(minutes: int = 10) -> str:
    with running_server(memory_budget=BUDGET) as server:
        turns, resident = _mixed_turns(server), []
        with _load(server, 8, 60 * minutes, lambda caller: random.choice(turns)(caller)) as load:
            tally, is_running = load
            while is_running():
                resident.append(memory(server.process.pid) / MIB)
                sleep(0.5)
        assert "Traceback" not in server.log()
        peak = memory(server.process.pid, "VmHWM") / MIB
    medians = [figure(statistics.median(each)) for each in np.array_split(resident, minutes)]
    outcomes = ", ".join(f"{outcome}: {count:,}" for outcome, count in tally.most_common())
    by_minute = table(["minute", *map(str, range(1, minutes + 1))], [["resident MiB", *medians]])
    return f"{by_minute}\n\nPeak: {figure(peak)} MiB. Turns by outcome: {outcomes}."
