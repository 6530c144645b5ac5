"""Round trips over loopback, beside SciPy in process and beside other ways to serve it."""

import contextlib
import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter

import jax
import numpy as np
import torch
import tritonclient.grpc
import tritonclient.http

import probserve
from benchmarks import peers, serving_peers, workloads
from benchmarks.timing import ROUNDS, best_times, figure, ratio, table
from benchmarks.wire import MIB, Caller, Request, in_binary, in_json, memory
from tests.support.servers import Server, array, running_server, tensor

assert_close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-6)


@contextlib.contextmanager
def _client() -> Iterator[probserve.Client]:
    with running_server(device="cpu") as server, probserve.Client(str(server.base_url)) as client:
        yield client


def _compared(times: dict[str, float]) -> list[str]:
    """Our time, then each peer's time and its ratio to ours."""
    ours, *others = times.values()
    return [figure(ours), *(f"{figure(each)} ({ratio(each / ours)})" for each in others)]


def binary() -> str:
    rows = []
    with _client() as client:
        for name in ("gamma", "poisson", "negative_binomial"):
            inputs = workloads.draw(name, "float64")
            remote = partial(client.pdf, name, **inputs, is_log=True)
            local = partial(peers.SCIPY[name], *inputs.values())
            assert_close(remote().density, local())
            times = best_times({"remote": remote, "local": local})
            rows.append([name, *_compared(times)])
    return table(["log density, ms", "probserve over HTTP", "SciPy in process"], rows)


@contextlib.contextmanager
def _json_services() -> Iterator[dict[str, Server]]:
    with (
        running_server(device="cpu") as ours,
        serving_peers.plain_service("plain") as plain,
        serving_peers.plain_service("tuned") as tuned,
    ):
        yield {"probserve": ours, "plain FastAPI": plain, "tuned FastAPI": tuned}


def _ask(port: int, request: Request) -> bytes:
    with contextlib.closing(Caller(port)) as caller:
        return caller.answer(request)[0]


def _checked_request(services: dict[str, Server], inputs: dict[str, np.ndarray]) -> Request:
    flat = {name: inputs[name].ravel() for name in ("alpha", "beta")}
    request = in_json("/v1/pdf/gamma", sample=tensor(inputs["sample"]), **flat, is_log=True)
    for server in services.values():
        density = array(json.loads(_ask(server.port, request))["density"])
        assert_close(density, peers.SCIPY["gamma"](*inputs.values()))
    return request


def large_json() -> str:
    """From sending the request's bytes to having the reply's."""
    rows, inputs = [], workloads.draw("gamma", "float64")
    with _json_services() as services:
        for case, outside in (("all finite", slice(0)), ("1% at -inf", slice(0, None, 100))):
            inputs["sample"][:, outside] = -1
            request = _checked_request(services, inputs)
            calls = {name: partial(_ask, each.port, request) for name, each in services.items()}
            times = best_times(calls)
            rows.append([case, *_compared(times)])
    return table(["JSON round trip, ms", *services], rows)


def _requests_a_second(server: Server, request: Request) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(
            f'wrk.method = "POST"\nwrk.body = [=[{request.body.decode()}]=]\n'
            'wrk.headers["content-type"] = "application/json"\n'
        )
        script.flush()
        url = str(server.base_url.join(request.path))
        command = ["wrk", "-t1", "-c16", "-d1s", "-s", script.name, url]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    return float(re.search(r"Requests/sec:\s*([\d.]+)", report)[1])


def small_json() -> str:
    """Needs wrk."""
    with _json_services() as services, serving_peers.plain_service("bare") as bare:
        request = _checked_request(services, workloads.draw("gamma", "float64", 1, 16))
        services["bare ASGI"] = bare
        turns = [
            [_requests_a_second(each, request) for each in services.values()]
            for _ in range(3 * ROUNDS)
        ]
    ours, *others = np.max(turns, axis=0)
    cells = [f"{figure(each)} ({ratio(ours / each)})" for each in others]
    return table(["16 samples", *services], [["requests a second", figure(ours), *cells]])


def _through_triton(protocol: object, port: int, inputs: dict[str, np.ndarray]) -> Callable:
    client = protocol.InferenceServerClient(f"127.0.0.1:{port}")

    def call() -> np.ndarray:
        sent = [
            protocol.InferInput(name, each.shape, "FP64").set_data_from_numpy(each)
            for name, each in inputs.items()
        ]
        return client.infer("pdf_gamma", sent, parameters={"is_log": True}).as_numpy("density")

    return call


def mlserver() -> str:
    """Binary is HTTP for us and gRPC for MLServer, both through tritonclient."""
    inputs = workloads.draw("gamma", "float64")
    want = peers.SCIPY["gamma"](*inputs.values())
    entries = [{"name": name, "datatype": "FP64", **tensor(each)} for name, each in inputs.items()]
    text = in_json("/v2/models/pdf_gamma/infer", inputs=entries, parameters={"is_log": True})
    with running_server(device="cpu") as ours, serving_peers.mlserver() as (http_port, grpc_port):
        as_json = {port: partial(_ask, port, text) for port in (ours.port, http_port)}
        as_binary = {
            "ours": _through_triton(tritonclient.http, ours.port, inputs),
            "theirs": _through_triton(tritonclient.grpc, grpc_port, inputs),
        }
        for call in as_json.values():
            assert_close(json.loads(call())["outputs"][0]["data"], want.ravel())
        for call in as_binary.values():
            assert_close(call(), want)
        rows = [
            ["binary", *_compared(best_times(as_binary))],
            ["JSON", *_compared(best_times(as_json))],
        ]
    return table(["gamma round trip, ms", "probserve", "MLServer with SciPy"], rows)


def _likelihood_contenders(client: probserve.Client, name: str) -> dict[str, Callable]:
    drawn = workloads.draw(name, "float64", rows=1, samples=10**6)
    sample = drawn.pop("sample")[0]
    parameters = {key: value.item() for key, value in drawn.items()}
    kept, on_torch, on_jax = client.keep(sample), torch.from_numpy(sample), jax.device_put(sample)
    jitted = jax.jit(jax.value_and_grad(lambda at, x: peers.JAX[name](x, *at).sum()))

    def remote() -> list:
        result = client.loglik(name, kept, **parameters)
        return [result.loglik, *result.gradients.values()]

    def with_torch() -> list:
        leaves = [
            torch.tensor(each, dtype=torch.float64, requires_grad=True)
            for each in parameters.values()
        ]
        total = peers.TORCH[name](on_torch, *leaves).sum()
        return [total.detach(), *torch.autograd.grad(total, leaves)]

    def with_jax() -> list:
        total, gradients = jax.block_until_ready(jitted(list(parameters.values()), on_jax))
        return [total, *gradients]

    return {
        "probserve over HTTP": remote,
        "PyTorch in process": with_torch,
        "JAX in process": with_jax,
    }


def kept_likelihood() -> str:
    rows = []
    with _client() as client:
        for name in ("gamma", "poisson", "negative_binomial", "generalized_negative_binomial"):
            contenders = _likelihood_contenders(client, name)
            ours, *others = (list(map(float, call())) for call in contenders.values())
            for theirs in others:
                assert_close(theirs, ours)
            rows.append([name, *_compared(best_times(contenders))])
    return table(["loglik and gradients, ms", *contenders], rows)


def footprint() -> str:
    small, starts = in_binary("pdf_gamma", workloads.draw("gamma", "float64", 1, 16)), []
    for _ in range(ROUNDS):
        started = perf_counter()
        with running_server() as server:
            _ask(server.port, small)
            starts.append(perf_counter() - started)
    rows = [["from `probserve serve` to the first answer", f"{figure(min(starts))} s"]]
    for millions in (1, 10):
        request = in_binary("pdf_gamma", workloads.draw("gamma", "float64", 1000 * millions))
        with running_server(device="cpu") as server:
            idle = memory(server.process.pid)
            moved = len(request.body) + max(len(_ask(server.port, request)) for _ in range(ROUNDS))
            extra = memory(server.process.pid, "VmHWM") - idle
        case = f"peak memory over idle, for a request and reply of {moved / MIB:.0f} MiB together"
        rows.append([case, f"{extra / MIB:.0f} MiB ({ratio(extra / moved)})"])
    return table(["server", "measured"], rows)
