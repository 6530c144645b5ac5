"""Schemathesis on our own OpenAPI document. SCHEMA_EXAMPLES sets how many for each operation."""

import os

import pytest
import schemathesis
from hypothesis import given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from probserve.library import default_engine
from probserve.server.openapi import document

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
EXAMPLES = os.environ.get("SCHEMA_EXAMPLES")
# The schemas all come from one template, so the short run takes one of each kind.
KINDS = ("/v1/pdf/dirichlet/grad", "/v1/elementwise/div", "/v1/fit/poisson", "/v1/info")
PATHS = document(default_engine().cpu)["paths"] if EXAMPLES else KINDS


@pytest.fixture(scope="module")
def schema(server):
    return schemathesis.openapi.from_url(str(server.base_url.join("/openapi.json")))


@pytest.mark.parametrize("path", PATHS)
def test_no_reply_is_a_fault_or_off_its_schema(schema, path):
    [operation] = schema[path].values()
    cases = operation.as_strategy()
    if operation.body:
        cases |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

    @settings(max_examples=int(EXAMPLES or 20))
    @given(cases)
    def holds(case):
        case.call_and_validate(checks=CHECKS, timeout=60)

    holds()
