"""Stopping, and losing a worker."""

import json
import os
import signal
import socket
import sys

import pytest

from tests.support.servers import eventually, paused, running_server

PATH, BODY = "/v1/elementwise/add", b'{"lhs": 1, "rhs": 2}'
# The supervisor says when it checks a worker's health, and never gives a worker up as hung.
PATIENT_SUPERVISOR = """
import os
from uvicorn.supervisors.multiprocess import Process
from probserve.cli import app

def ping(worker, _, ping=Process.ping):
    os.write(2, b"checking %d\\n" % worker.pid)
    return ping(worker, None)

Process.ping = ping
app()
"""


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) == 0


def test_while_draining_it_is_not_ready_but_still_answers():
    with running_server(drain_delay=600) as server:
        server.process.terminate()
        eventually(lambda: server.get("/readyz").status_code == 503)
        assert server.get("/healthz").status_code == 200
        reply = server.post(PATH, content=BODY)
        assert (reply.status_code, reply.headers["connection"]) == (200, "close")
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0


@pytest.mark.one_case
@pytest.mark.parametrize("workers", [1, 2])
def test_a_request_in_flight_outlasts_sigterm(workers):
    with running_server(workers=workers) as server:
        server.workers(workers)
        caller = server.begin_post(PATH, 20_000 + len(BODY), start=b" " * 20_000)
        eventually(lambda: server.metric("reserved_bytes") > 0)
        server.process.terminate()
        eventually(lambda: not is_listening(server))
        caller.send(BODY)
        assert json.load(caller.getresponse())["result"]["data"] == [3]
        assert server.process.wait(60) == 0
        posts = [line for line in server.logged_requests() if line["method"] == "POST"]
        assert [line["operation"] for line in posts] == ["elementwise_add"]


def test_a_dead_worker_is_replaced_and_its_counts_are_kept():
    with running_server(workers=2, memory_budget="100MiB") as server:
        server.headers["connection"] = "close"
        doomed = server.workers(2)
        server.post(PATH, content=BODY)
        eventually(lambda: server.metric("elements_total") == 1)
        for pid in doomed:
            os.kill(pid, signal.SIGKILL)
        server.workers(4)
        assert server.post(PATH, content=BODY).status_code == 200
        eventually(lambda: server.metric("elements_total") == 2)
        assert server.metric("budget_bytes") == 100 << 20


def test_sighup_renews_the_workers_and_the_old_ones_leave_the_gauges():
    with running_server(workers=2, memory_budget="100MiB") as server:
        server.workers(2)
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: server.log().count("Finished server process") == 2)
        assert server.metric("budget_bytes") == 100 << 20


def test_a_worker_that_dies_during_its_health_check_is_not_waited_for():
    with running_server([sys.executable, "-c", PATIENT_SUPERVISOR, "serve"], workers=2) as server:
        doomed, _ = server.workers(2)
        with paused(doomed):
            eventually(lambda: server.log().rpartition("checking ")[2].startswith(f"{doomed}\n"))
            os.kill(doomed, signal.SIGKILL)
        server.workers(3)


def test_workers_stop_when_their_supervisor_is_killed():
    with running_server(workers=2) as server:
        server.workers(2)
        server.process.kill()
        eventually(lambda: server.log().count("Finished server process") == 2)
        assert not is_listening(server)
