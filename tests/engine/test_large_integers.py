"""No default dtype rounds an integer operand, and no integer dtype takes a fraction."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import probserve

EVEN, ODD = 2**53, 2**53 + 1
# Each has ODD as its last element.
UNHELD = {
    "list": [ODD],
    "tuple": (1, ODD),
    "nested": [[1, 2], (3, ODD)],
    "mixed": [1.0, ODD],
    "nested mixed": [[1.0], [ODD]],
    "NumPy's integers": [np.float32(1), np.int64(ODD)],
    "arrays in a list": [np.ones(1), np.array([ODD])],
    "columns in a list": [pd.Series([1.0]), pd.Series([ODD], dtype=object)],
    "objects": pd.Series([1, ODD], dtype=object),
}


def assert_refused(call, *operands, element="lhs"):
    with pytest.raises(probserve.InvalidInput, match=rf"^{element}.*dtype.*int64") as raised:
        call("equal", *operands)
    assert raised.value.field == "dtype"


@pytest.mark.parametrize("is_kept", [False, True])
@pytest.mark.parametrize("lhs", UNHELD.values(), ids=UNHELD)
def test_integers_that_float64_cannot_hold_need_a_dtype(service, lhs, is_kept):
    lhs = probserve.Client().keep(lhs) if is_kept else lhs
    for _ in range(2):  # a kept tensor goes by its id the second time
        for rhs in ([EVEN], EVEN, 1.0, np.array([EVEN])):
            assert_refused(service.elementwise, lhs, rhs)
        assert_refused(service.elementwise_grad, 1.0, lhs, element="rhs")
        assert service.elementwise("sub", lhs, [EVEN], dtype="int64").result.flat[-1] == 1
        assert service.elementwise("sub", lhs, [EVEN], dtype="float64").result.flat[-1] == 0


@pytest.mark.parametrize(
    "number", [ODD, -ODD, 2**63 - 1, 2**64 - 1, 10**23, -(10**400)], ids=range(6)
)
def test_the_first_such_integer_is_named(service, number):
    assert_refused(
        service.elementwise, [[1e300, np.nan], [number, ODD]], 1, element=r"lhs\[1, 0\] "
    )
    assert_refused(service.elementwise, [2**60, number], 1, element=r"lhs\[1\] ")
    for floats in (1.0, [1], np.float32([1])):
        assert_refused(service.elementwise, floats, number, element="rhs ")


@pytest.mark.parametrize(
    "lhs",
    [np.array([ODD]), np.ma.array([1, ODD], mask=[1, 0]), pa.array([None, ODD])],
    ids=range(3),
)
def test_an_integer_array_is_not_rounded_for_the_sake_of_other_integers(service, lhs):
    for rhs in ([EVEN], np.uint64([EVEN])):
        assert_refused(service.elementwise, lhs, rhs)
    assert service.elementwise("sub", lhs, EVEN).result[-1] == 1
    assert service.elementwise("mul", lhs, 0.5).result[-1] == EVEN / 2


def test_what_float64_holds_and_what_is_no_operand_need_no_dtype(service):
    held = [EVEN, EVEN + 2, -(2**63), 2**100, 1e23]
    assert service.elementwise("add", held, 0).result.tolist() == held
    assert service.elementwise("sub", ODD, EVEN).result == 1
    assert service.elementwise("add", np.ma.array([1, ODD], mask=[0, 1]), [1]).result[0] == 2
    assert service.elementwise_grad("add", [1], [1], grad_output=[ODD]).gradients["lhs"] == EVEN
    want = probserve.pdf("poisson", 1e17, lam=1e17).density
    for count in (10**17 + 1, [10**17 + 1], probserve.Client().keep([10**17 + 1])):
        assert service.pdf("poisson", count, lam=10**17 + 1).density == want


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
@pytest.mark.parametrize("neighbour", [np.float64([1]), np.uint64([1])], ids=["float", "unsigned"])
def test_a_column_of_integers_is_exact_beside_other_columns(service, table, neighbour):
    lhs = table({"a": [ODD], "b": neighbour})
    assert service.elementwise("add", lhs, 0, dtype="int64").result.tolist() == [[ODD, 1]]


@pytest.mark.parametrize(
    "lhs", [ODD, [[0.5], [ODD]], {"shape": [1, 1], "data": [ODD]}, [10**23]], ids=range(4)
)
def test_json_operands_need_a_dtype_too(server, lhs):
    for path in ("/v1/elementwise/equal", "/v1/elementwise/equal/grad"):
        reply = server.post(path, json={"lhs": lhs, "rhs": EVEN, "dtype": None})
        assert (reply.status_code, reply.json()["field"]) == (422, "dtype")
        assert server.post(path, json={"lhs": lhs, "rhs": EVEN, "dtype": "float64"}).is_success
    assert server.post("/v1/pdf/poisson", json={"sample": lhs, "lam": ODD}).is_success


def test_kept_and_typed_integers_need_one_where_the_default_is_a_float(server):
    body = {"lhs": [ODD], "rhs": [EVEN], "dtype": "int64", "keep": ["lhs"]}
    exact = server.post("/v1/elementwise/equal", json=body).json()
    assert exact["result"]["data"] == [0]
    again = server.post(
        "/v1/elementwise/equal", json={"lhs": {"ref": exact["refs"]["lhs"]}, "rhs": 1}
    )
    assert (again.status_code, again.json()["field"]) == (422, "dtype")

    inputs = [
        {"name": name, "datatype": datatype, "shape": [1], "data": [ODD]}
        for name, datatype in (("lhs", "INT64"), ("rhs", "UINT64"))
    ]
    mixed = server.post("/v2/models/elementwise_equal/infer", json={"inputs": inputs})
    assert (mixed.status_code, "dtype" in mixed.json()["error"]) == (422, True)


@pytest.mark.parametrize(
    "text", ["4503599627370496.5", "9007199254740993.5", "1.0000000000000000001", "1e-400", "1e19"]
)
def test_no_route_takes_a_hidden_fraction_for_an_integer(server, text):
    tensor = {"shape": [1], "datatype": "INT64", "data": ["?"]}
    operands = [tensor | {"name": "lhs"}, tensor | {"name": "rhs", "data": [0]}]
    for path, body in (
        *(
            ("/v1/elementwise/add", {"lhs": lhs, "rhs": 0, "dtype": dtype})
            for lhs in ("?", ["?"])
            for dtype in ("int8", "uint8", "int32", "int64")
        ),
        ("/v1/fit/poisson", {"sample": [1], "groups": ["?"]}),
        ("/v1/draw/poisson", {"lam": 1, "seed": "?"}),
        ("/v2/models/elementwise_add/infer", {"inputs": operands}),
    ):
        template = json.dumps(body)
        assert server.post(path, content=template.replace('"?"', "1.0")).is_success
        assert server.post(path, content=template.replace('"?"', text)).status_code == 422
