"""The request log and the metrics."""

import asyncio
import dataclasses
import subprocess

import httpx

from probserve.engine.runner import Engine
from probserve.server import create_app
from probserve.server.telemetry.metrics import _Histogram
from tests.support.servers import (
    SERVE,
    Server,
    environment,
    eventually,
    free_port,
    paused,
    running_server,
)

GAMMA = {"sample": [123456.5, 2, 3], "alpha": 2, "beta": 1}


def line_of(server, reply):
    request_id = reply.headers["x-request-id"]
    [line] = eventually(
        lambda: [each for each in server.logged_requests() if each["request_id"] == request_id]
    )
    return line


def test_a_request_has_one_line_and_its_payload_is_not_in_it(server):
    reply = server.post("/v1/pdf/gamma", json=GAMMA)
    line = line_of(server, reply)
    assert (line["status"], line["operation"], line["elements"]) == (200, "pdf_gamma", 3)
    assert (line["bytes_in"], line["bytes_out"]) == (len(reply.request.content), len(reply.content))
    assert {"upload", "decode", "compute", "encode", "total"} <= line["microseconds"].keys()
    refused = line_of(server, server.post("/v1/pdf/gamma", json=GAMMA | {"private-name": 1}))
    assert (refused["status"], refused["problem"]) == (422, "invalid-input")
    assert "123456.5" not in server.log()
    assert "private-name" not in server.log()


def test_a_callers_text_stays_text(server):
    assert (
        server.get("/healthz", headers={"x-request-id": "job-7"}).headers["x-request-id"] == "job-7"
    )
    reply = server.get('/%0A{"forged": 1}', headers={"x-request-id": '"} {'})
    assert line_of(server, reply)["path"] == '/\n{"forged": 1}'
    assert '"' not in reply.headers["x-request-id"]


def test_labels_do_not_come_from_callers(server):
    for path in ("/v1/pdf/made_up", "/v2/models/made_up/infer", "/made_up"):
        assert server.post(path, json={}).status_code == 404
    assert "made_up" not in server.get("/metrics").text
    assert server.metric("requests_total", route="/v1/pdf/{subject}", status="404") >= 1


def test_a_batch_fills_a_histogram_as_single_observations_do():
    amounts = [0.5, 1, 1, 0, 7, 2.5, 2]
    together, singly = (_Histogram("h", "", registry=None, buckets=[1, 2, 3]) for _ in range(2))
    together.observe_all(amounts[:5])
    together.observe_all(amounts[5:])
    for amount in amounts:
        singly.observe(amount)
    assert together.collect()[0].samples[:6] == singly.collect()[0].samples[:6]


def test_every_request_of_a_burst_is_counted_and_logged():
    with running_server() as server:
        for _ in range(300):
            server.post("/v1/pdf/gamma", json=GAMMA)
        assert server.metric("requests_total", route="/v1/pdf/{subject}", status="200") == 300
        assert server.metric("elements_total") == 900
        server.process.terminate()
        server.process.wait(60)
        assert sum(each["operation"] == "pdf_gamma" for each in server.logged_requests()) == 300


def test_metrics_add_up_across_workers():
    with running_server(workers=2, memory_budget="100MiB") as server:
        eventually(lambda: server.metric("budget_bytes") == 100 << 20)
        for worker in server.workers(2):
            with paused(worker), httpx.Client(base_url=server.base_url, trust_env=False) as caller:
                assert caller.post("/v1/pdf/gamma", json=GAMMA, timeout=60).status_code == 200
        eventually(lambda: server.metric("requests_total", operation="pdf_gamma") == 2)
        eventually(lambda: server.metric("phase_seconds_count", phase="total") == 2)
        assert server.metric("elements_total", device="cpu") == 6


def test_a_log_that_nobody_reads_does_not_stop_the_service():
    port = free_port()
    command = [*SERVE, "--port", str(port)]
    with (
        subprocess.Popen(
            command, env=environment(drain_delay=0), stdout=subprocess.PIPE
        ) as process,
        Server(port, None) as server,
    ):
        server.process = process
        try:
            server.wait_until_ready()
            server.headers["x-request-id"] = "x" * 128  # so that the lines soon fill the pipe
            assert {server.get("/healthz").status_code for _ in range(300)} == {200}
        finally:
            process.terminate()
        assert process.wait(60) == 0


def in_process(monkeypatch, run):
    """The reply to one request, and then the metrics, with `run` in the engine's place."""
    monkeypatch.setattr(Engine, "run", run)
    monkeypatch.setenv("PROBSERVE_REQUEST_LOG", "false")  # its thread would write into a later test

    async def ask():
        transport = httpx.ASGITransport(create_app())
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return await client.post("/v1/pdf/gamma", json=GAMMA), await client.get("/metrics")

    return asyncio.run(ask())


def test_a_fallback_is_counted(monkeypatch):
    def falling_back(*arguments, run=Engine.run):
        return dataclasses.replace(run(*arguments), fell_back=True)

    _, metrics = in_process(monkeypatch, falling_back)
    assert "probserve_fallbacks_total 1.0" in metrics.text


def test_a_fault_is_a_problem_that_points_to_the_log(monkeypatch, caplog):
    reply, metrics = in_process(monkeypatch, lambda *_: 1 / 0)
    assert (reply.status_code, reply.json()["type"]) == (500, "internal")
    assert reply.headers["x-request-id"] in caplog.text
    assert "ZeroDivisionError" in caplog.text
    assert "probserve_reserved_bytes 0.0" in metrics.text
