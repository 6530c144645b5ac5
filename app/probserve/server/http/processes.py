"""Running the service: in this process, or in workers that this one watches over."""

import contextlib
import logging
import math
import multiprocessing
import os
import signal
import sys
import tempfile
import threading

import uvicorn
from fastapi import FastAPI
from uvicorn.config import LOGGING_CONFIG

from probserve import environment, machine
from probserve.errors import Error
from probserve.server.app import create_app
from probserve.server.http.uvicorn_internals import STARTUP_FAILURE, Connection, Supervisor
from probserve.server.telemetry import metrics
from probserve.server.telemetry.request_log import RequestLog
from probserve.settings import ServerSettings

_SHARED_MEMORY = "/dev/shm"  # writable in a container whose root is not

_logger = logging.getLogger("probserve")


def run(settings: ServerSettings) -> None:
    """Returns after a signal, once requests have drained. Raises if the service cannot start."""
    own_logger = {"probserve": {"handlers": ["default"], "level": "INFO", "propagate": False}}
    config = uvicorn.Config(
        f"{__name__}:create_worker",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        http=Connection,
        ws="none",
        access_log=False,
        server_header=False,
        log_config=LOGGING_CONFIG | {"loggers": LOGGING_CONFIG["loggers"] | own_logger},
        timeout_keep_alive=math.ceil(settings.keep_alive_timeout),
        timeout_graceful_shutdown=settings.seconds_to_finish,
        timeout_worker_healthcheck=30,
    )
    warn_if_open(settings)
    if settings.workers == 1:
        # Having drained, uvicorn raises the signal again, for whoever handled it before.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run()
    else:
        parent = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
        with tempfile.TemporaryDirectory(prefix="probserve-metrics-", dir=parent) as directory:
            os.environ[metrics.DIRECTORY_VARIABLE] = directory
            Supervisor(config).run()


def warn_if_open(settings: ServerSettings) -> None:
    if not settings.api_keys and not machine.is_loopback(settings.host):
        _logger.warning(
            "Listening on %s with no API key: anyone who can reach it can use it. "
            "Set PROBSERVE_API_KEYS.",
            settings.host,
        )


def create_worker() -> FastAPI:
    try:
        settings = environment.read(ServerSettings)
        Connection.stall_timeout = settings.stall_timeout
        RequestLog.is_alone = settings.workers == 1
        if settings.workers > 1:
            threading.Thread(target=_stop_with_supervisor, daemon=True).start()
        return create_app()
    except Error as error:
        _logger.error("probserve cannot start. %s", error.detail)
        # The status tells the supervisor not to try again. An orderly exit stops answering its
        # health check first, and could be killed for that before it has a status.
        os._exit(STARTUP_FAILURE)


def _stop_with_supervisor() -> None:
    """A worker that outlived a killed supervisor would keep the port from its successor."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)
