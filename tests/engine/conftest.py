import pytest

import probserve


@pytest.fixture(params=["library", "client"])
def service(request, server):
    with probserve.Client(str(server.base_url)) as client:
        yield client if request.param == "client" else probserve
