"""Two replicas behind nginx, set up by deploy/nginx.conf. Run by `make test-deploy`."""

import contextlib
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest

import probserve
from tests.support.servers import Server, array, free_port, running_server

SITE = Path(__file__).parents[2] / "deploy" / "nginx.conf"
CALLERS, REQUESTS_EACH = 8, 150
MAIN = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    log_format upstreams $upstream_addr;
    access_log upstreams.log upstreams;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    include site.conf;
}
"""


@contextlib.contextmanager
def nginx(folder, replicas):
    ports = [free_port(), *(replica.port for replica in replicas)]
    site = SITE.read_text()
    for shown, port in enumerate(ports, 8000):
        site = site.replace(f"127.0.0.1:{shown}", f"127.0.0.1:{port}")
    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(MAIN)
    command = ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with (folder / "errors.log").open("w+b") as log, Server(ports[0], log) as front:
        front.process = subprocess.Popen(command, stderr=log)
        try:
            front.wait_until_ready()
            yield front
        finally:
            front.process.terminate()
            front.process.wait(60)


def call(front, caller, under_way, stopped):
    """Small and large requests, none like another, with no retries."""
    random = np.random.default_rng(caller)
    with httpx.Client(base_url=front.base_url, timeout=60, trust_env=False) as client:
        for number in range(REQUESTS_EACH):
            sample = random.gamma(2, size=20_000 if number % 10 == caller else 5)
            reply = client.post(
                "/v1/pdf/gamma", json={"sample": sample.tolist(), "alpha": 2, "beta": 3}
            )
            assert reply.status_code == 200, reply.text
            expected = probserve.pdf("gamma", sample, alpha=2, beta=3).density
            np.testing.assert_array_equal(array(reply.json()["density"]), expected)
            if number == REQUESTS_EACH // 3:
                under_way.set()
            if number == REQUESTS_EACH - 10:  # however quick the callers are, some come after it
                assert stopped.wait(120)


@pytest.fixture
def replicas():
    with running_server(threads=1) as first, running_server(threads=1) as second:
        yield first, second


def test_no_request_is_lost_when_a_replica_stops(replicas, tmp_path):
    leaving, staying = replicas
    under_way, stopped = threading.Event(), threading.Event()
    with nginx(tmp_path, replicas) as front, ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(call, front, each, under_way, stopped) for each in range(CALLERS)]
        assert under_way.wait(120)
        leaving.process.send_signal(signal.SIGTERM)
        assert leaving.process.wait(60) == 0
        stopped.set()
        for caller in callers:
            caller.result()

    # A line lists the replicas that were tried, and ends with the one that answered.
    tried = (tmp_path / "upstreams.log").read_text().splitlines()
    answered_by = [int(line.rpartition(":")[2]) for line in tried]
    assert answered_by.count(leaving.port) > CALLERS
    assert answered_by[-1] == staying.port
    assert any("," in line for line in tried), "no request met the replica as it stopped"
