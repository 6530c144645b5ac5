import asyncio
import contextlib

import pytest

import probserve


class _Awaiting:
    """An AsyncClient behind Client's methods, so that one test serves both."""

    def __init__(self, runner, *arguments, **settings):
        self._runner, self._client = runner, probserve.AsyncClient(*arguments, **settings)
        self.keep = self._client.keep

    def __getattr__(self, name):
        method = getattr(self._client, "aclose" if name == "close" else name)
        return lambda *arguments, **named: self._runner.run(method(*arguments, **named))


@pytest.fixture(params=["Client", "AsyncClient"])
def connect(request):
    """Makes each kind of client in turn, and closes them afterwards."""
    with asyncio.Runner() as runner, contextlib.ExitStack() as clients:

        def connect(url, **settings):
            if request.param == "Client":
                client = probserve.Client(str(url), **settings)
            else:
                client = _Awaiting(runner, str(url), **settings)
            clients.callback(client.close)
            return client

        yield connect


@pytest.fixture
def client(connect, server):
    return connect(server.base_url)


@pytest.fixture
def blocking_client(server):
    """Autograd takes no AsyncClient."""
    with probserve.Client(str(server.base_url)) as client:
        yield client


@pytest.fixture(params=["library", "client"])
def service(request):
    """The `client` argument of an autograd function."""
    return request.getfixturevalue("blocking_client") if request.param == "client" else None
