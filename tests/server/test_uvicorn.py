"""The private names of uvicorn that server/http/uvicorn_internals.py relies on."""

import inspect
import re
from functools import reduce
from pathlib import Path

import pytest
import uvicorn

from probserve.server.http import uvicorn_internals

CHANGED = f"uvicorn {uvicorn.__version__} has changed {{}}. Adapt uvicorn_internals.py or the pin."
NAMES = {
    "protocols.http.httptools_impl.HttpToolsProtocol": [
        *("connection_made(transport)", "connection_lost(exc)", "data_received(data)"),
        *("on_headers_complete()", "on_message_complete()", "shutdown()", "on_response_complete()"),
        *("_unset_keepalive_if_required()", "send_400_response(msg)"),
        *("cycle", "headers", "loop", "parser", "scope", "transport", "url"),
        *("expect_100_continue", "pipeline"),
    ],
    "protocols.http.httptools_impl.RequestResponseCycle": [
        "more_body",
        "response_complete",
        "response_started",
    ],
    "supervisors.multiprocess.Multiprocess": [
        *("__init__(config, sockets)", "keep_subprocess_alive()", "terminate_all()", "run()"),
        *("processes", "sockets"),
    ],
    "supervisors.multiprocess.Process": ["child_conn", "exitcode"],
}


@pytest.mark.parametrize(("owner", "name"), [(o, name) for o in NAMES for name in NAMES[o]])
def test_each_name_is_there(owner, name):
    found = reduce(lambda at, part: getattr(at, part, None), owner.split("."), uvicorn)
    assert found, CHANGED.format(owner)
    attribute, is_method, parameters = name.rstrip(")").partition("(")
    member = getattr(found, attribute, None)
    if is_method:
        is_there = member and ", ".join([*inspect.signature(member).parameters][1:]) == parameters
    else:
        is_there = member or re.search(rf"self\.{attribute}\b[^=\n]* = ", inspect.getsource(found))
    assert is_there, CHANGED.format(f"{owner}.{name}")


def test_no_other_file_goes_past_the_documented_names():
    internals = Path(uvicorn_internals.__file__)
    for file in set(internals.parents[2].rglob("*.py")) - {internals}:
        imported = re.findall(r"^from (uvicorn.*)", file.read_text(), re.MULTILINE)
        assert set(imported) <= {"uvicorn.config import LOGGING_CONFIG"}, file
