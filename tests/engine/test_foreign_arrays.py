"""Arrays as callers hold them give the plain array's result, in the library and in a client."""

import collections
import datetime
import decimal
import warnings

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve.operators import OPERATORS

ROW = np.ma.masked_equal([2, 4, 999, 6], 999)
GAPS = [2, 4, None, 6]
PLAIN = np.array([2, 4, nan, 6])
TRUTHS = [True, False, None, True]


class Column(np.ma.MaskedArray):
    pass


class Variable:
    """As netCDF's are."""

    def __array__(self, dtype=None, copy=None):
        return ROW


def keep(values):
    return probserve.Client().keep(values)


INTEGERS_WITH_GAPS = {
    "masked": ROW,
    "subclass": ROW.view(Column),
    "wrapped": Variable(),
    "kept": keep(ROW),
    "Int64": pd.Series(GAPS, dtype="Int64"),
    "UInt16": pd.array(GAPS, dtype="UInt16"),
    "Index": pd.Index(GAPS, dtype="Int32"),
    "Arrow in pandas": pd.Series(GAPS, dtype="int64[pyarrow]"),
    "Arrow": pa.array(GAPS),
    "chunked": pa.chunked_array([GAPS[:1], GAPS[1:]]),
}
HELD = {
    **{name: (each, PLAIN) for name, each in INTEGERS_WITH_GAPS.items()},
    "rows": ([ROW, ROW], [PLAIN, PLAIN]),
    "deep rows": (([ROW], [[1, 2, 3, 4]]), [[PLAIN], [[1, 2, 3, 4]]]),
    "named rows": (collections.namedtuple("Pair", "a b")(ROW, PLAIN), [PLAIN, PLAIN]),
    "masked elements": (list(ROW), PLAIN),
    "columns in a list": ([pd.Series(GAPS, dtype="Int64"), pa.array(GAPS)], [PLAIN, PLAIN]),
    "masked float32": (ROW.astype("f4"), PLAIN.astype("f4")),
    "masked objects": (np.ma.array([2, "n/a"], object, mask=[0, 1]), [2, nan]),
    "Float32": (pd.Series(GAPS, dtype="Float32"), PLAIN.astype("f4")),
    "objects": (pd.Series([decimal.Decimal(2), 4, pd.NA, 6.0]), PLAIN),
    "categories": (pd.Series(GAPS, dtype="category"), PLAIN),
    "nullable booleans": (pd.Series(TRUTHS, dtype="boolean"), [1, 0, nan, 1]),
    "object booleans": (pd.Series(TRUTHS), [1, 0, nan, 1]),
    "Arrow booleans": (pa.array(TRUTHS), [1, 0, nan, 1]),
    "all null": (pa.array([None, None]), [nan, nan]),
    "nullable frame": (
        pd.DataFrame({"a": GAPS, "b": TRUTHS}).convert_dtypes(),
        [[2, 1], [4, 0], [nan, nan], [6, 1]],
    ),
    "mixed frame": (pd.DataFrame({"a": [1.0, 2], "b": [True, False]}), [[1, 1], [2, 0]]),
    "table": (pa.table({"a": GAPS, "b": TRUTHS}), [[2, 1], [4, 0], [nan, nan], [6, 1]]),
    "batch": (pa.record_batch({"a": [1, 2], "b": [0.0, None]}), [[1, 0], [2, nan]]),
    "booleans": (np.array([True, False]), np.uint8([1, 0])),
    "bfloat16": (PLAIN.astype(ml_dtypes.bfloat16)[::-1], PLAIN.astype("f4")[::-1]),
    "bfloat16 scalar": (ml_dtypes.bfloat16(3), np.float32(3)),
    "masked bfloat16": (
        np.ma.array(ROW.data.astype(ml_dtypes.bfloat16), mask=ROW.mask),
        PLAIN.astype("f4"),
    ),
    "kept bfloat16": (keep(PLAIN.astype(ml_dtypes.bfloat16)), PLAIN.astype("f4")),
    "sparse matrix": (scipy.sparse.csr_matrix([[0, 3], [1, 0]]), [[0, 3], [1, 0]]),
    "sparse array": (scipy.sparse.coo_array(np.eye(2, dtype="f4")), np.eye(2, dtype="f4")),
}


@pytest.mark.parametrize(("held", "plain"), HELD.values(), ids=HELD)
def test_the_result_is_the_plain_arrays(service, held, plain):
    for _ in range(2):  # a kept tensor goes by its id the second time
        for inputs in (lambda x: {"sample": x, "lam": 3}, lambda x: {"sample": 1, "lam": x}):
            got, want = (
                each.pdf("poisson", **inputs(x))
                for each, x in ((service, held), (probserve, plain))
            )
            assert_array_equal(got.density, want.density, strict=True)


def test_masked_rows_in_a_list_are_fitted_without_the_masked_values(service):
    result = service.fit("poisson", [ROW, ROW])
    assert (result.parameters["lam"].tolist(), result.missing) == ([4, 4], 2)


@pytest.mark.parametrize("held", INTEGERS_WITH_GAPS.values(), ids=INTEGERS_WITH_GAPS)
def test_integers_with_gaps_still_truncate(service, held):
    service.pdf("poisson", held, lam=1)  # a server may now keep it, with a NaN
    result = service.elementwise("div", held, np.int8(-4))
    assert_array_equal(result.result, [0, -1, nan, -1])
    assert result.dtype == result.result.dtype == "float64"
    assert_array_equal(service.elementwise("div", held, 4.0).result, PLAIN / 4)
    assert np.isnan(service.pdf("poisson", held, lam=1).density[2])


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - {"hypot"}))
def test_a_masked_integer_changes_no_other_result(service, name, dtype):
    lhs, rhs = np.array([np.iinfo(dtype).max, 3, 7, 1], dtype), np.array([2, 5, 1, 1], dtype)
    want = probserve.elementwise(name, lhs, rhs).result.astype(float)
    want[2:] = probserve.elementwise(name, [7, nan], [nan, 1]).result
    rhs[2] = 0
    masked = np.ma.array(lhs, mask=[0, 0, 0, 1]), np.ma.array(rhs, mask=[0, 0, 1, 0])
    assert_array_equal(service.elementwise(name, *masked).result, want, strict=True)
    assert_array_equal(service.elementwise(name, *masked, dtype=dtype).result, want, strict=True)


def test_masked_integers_keep_the_integers_refusals_and_gain_the_floats_operations(service):
    with pytest.raises(probserve.InvalidInput, match=r"rhs\[1\] must be nonzero"):
        service.elementwise("div", ROW, np.array([1, 0, 1, 1]))
    with pytest.raises(probserve.InvalidInput, match="missing integers"):
        service.elementwise("div", ROW, 2, keep=["lhs"])
    assert_array_equal(service.elementwise("hypot", ROW, 0).result, PLAIN)
    assert service.elementwise_grad("div", ROW, 4).gradients["lhs"][0] == 0.25


def test_booleans_count_as_uint8(service):
    truths = np.array([True, False])
    assert_array_equal(
        service.elementwise("add", truths, True).result, np.uint8([2, 1]), strict=True
    )
    assert service.elementwise("sub", truths, 1).result.tolist() == [0, -1]


@pytest.mark.parametrize("dtype", [np.float16, ">f2", ml_dtypes.bfloat16])
def test_a_sample_given_in_16_bits_is_on_the_simplex(service, dtype):
    exact = np.random.default_rng(0).dirichlet([2, 3, 4], 50)
    sample, alpha = exact.astype(dtype), np.float32([2, 3, 4])
    want = probserve.pdf(
        "dirichlet", sample.astype(float), alpha=alpha, check_support=False
    ).density
    kept = keep(sample)
    for given in (sample, list(sample), kept, kept):
        assert_allclose(service.pdf("dirichlet", given, alpha=alpha).density, want, rtol=1e-4)
        assert service.loglik("dirichlet", given, alpha=[2, 3, 4]).outside_support == 0
        assert service.fit("dirichlet", given, dtype="float64").status == 0
    assert service.pdf("dirichlet", sample.astype("f4"), alpha=alpha.astype(dtype)).outside_support


@pytest.mark.parametrize("rows", [3, 5])
def test_a_parameter_for_each_column_of_a_frame_is_refused(service, rows):
    frame = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 2, 3], rows), columns=[*"abc"])
    for means in (frame.mean(), frame.mean()[::-1]):
        with pytest.raises(probserve.InvalidInput, match=r"sample\.T") as raised:
            service.pdf("normal", frame, mu=means, sigma=1)
        assert raised.value.field == "mu"
    by_column = service.pdf("normal", frame.T, mu=frame.mean(), sigma=1, is_log=True).density.T
    assert_allclose(by_column, -((frame - frame.mean()) ** 2 + np.log(2 * np.pi)) / 2)
    assert service.pdf("normal", frame, mu=frame.mean(axis=1), sigma=1).density.shape == (rows, 3)
    assert service.pdf("dirichlet", frame, alpha=frame.mean()).density.shape == (rows,)


def test_a_flat_sample_beside_as_many_parameters_warns(service):
    sample, lam = np.array([0, 1, 5]), [1, 2, 3]
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"sample\[:, None\]") as caught:
            every_pair = service.loglik("poisson", sample, lam=lam).loglik
        assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="length 2"):
        service.loglik("dirichlet", [[0.5, 0.5]] * 2, alpha=[[1, 2], [3, 4]])
    with warnings.catch_warnings(action="error"):
        assert_array_equal(service.loglik("poisson", sample[None], lam=lam).loglik, every_pair)
        paired = service.loglik("poisson", sample[:, None], lam=lam).loglik
        assert_allclose(paired, probserve.pdf("poisson", sample, lam=lam, is_log=True).density)
        service.loglik("poisson", sample, lam=lam, groups=[0, 1, 2])
        service.loglik("poisson", sample, lam=lam[:2])
        service.loglik("poisson", [1], lam=[1])
        service.loglik("dirichlet", [[0.5, 0.5]] * 2, alpha=[1, 2])


@pytest.mark.parametrize(
    ("held", "words"),
    [
        ({1, 2}, "of type set.*a list or an array"),
        ((x for x in [1]), "of type generator.*a list or an array"),
        (np.array([1j]), "complex128.*real part"),
        (np.timedelta64(1, "s"), "timedelta64.*Divide"),
        (pd.Series(pd.to_timedelta([1, 2], "s")), "of type Series.*timedelta64.*Divide"),
        (pd.DataFrame({"n": [1], "day": pd.to_datetime(["2024-01-01"])}), "datetime64.*Subtract"),
        (pd.DataFrame({"n": [1], "host": ["a"]}), r"sample\[0, 1\].*of type DataFrame.*factorize"),
        (pa.array([None, "a"]), r"sample\[1\].*of type StringArray.*factorize"),
        (np.zeros(2, "f8,f8"), "Choose one field"),
        (np.zeros(2, ml_dtypes.float8_e4m3fn), "float8_e4m3fn.*astype"),
        ([1, datetime.date(2024, 1, 1)], r"sample\[1\].*of type date"),
        ([ROW, ROW[:2]], "ragged"),
    ],
)
def test_anything_else_is_refused_by_type_with_a_remedy(service, held, words):
    with pytest.raises(probserve.InvalidInput, match=words) as raised:
        service.pdf("poisson", held, lam=1)
    assert raised.value.field == "sample"


def test_a_sparse_matrix_too_large_to_fill_in_is_refused():
    with pytest.raises(probserve.TooLarge, match="dense"):
        probserve.pdf("poisson", scipy.sparse.coo_array((10**8, 10**8)), lam=1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("level", "is_log"),
    [(0.99999999, False), (1e-50, False), (-1e-50, True), (-1e50, True), (-(10**6), True)],
)
def test_the_parameters_dtype_never_narrows_a_probability(service, dtype, level, is_log):
    want = probserve.quantile("normal", [level], mu=0, sigma=1, is_log=is_log).quantile
    assert np.isfinite(want)
    narrow = {"mu": np.zeros(1, dtype), "sigma": np.ones(1, dtype), "is_log": is_log}
    for given in (level, [level], np.float64(level), decimal.Decimal(level), keep(level)):
        assert_array_equal(service.quantile("normal", given, **narrow).quantile, want, strict=True)


def test_a_narrow_probability_or_a_given_dtype_still_narrows_a_quantile(service):
    mu = np.float32(0)
    assert service.quantile("normal", np.float32(0.9), mu=mu, sigma=1).dtype == "float32"
    assert service.quantile("normal", 0.9, mu=mu, sigma=1, dtype="float32").dtype == "float32"
    assert service.quantile("normal", 0.99999999, mu=mu, sigma=1).quantile == pytest.approx(
        5.612, 1e-4
    )
    with pytest.raises(probserve.InvalidInput, match="from 0 to 1"):
        service.quantile("normal", 1.00000001, mu=mu, sigma=1)


@pytest.mark.parametrize("datatype", ["FP16", "FP32"])
def test_nor_does_a_parameters_datatype_narrow_a_probability(server, datatype):
    inputs = [
        {"name": name, "datatype": kind, "shape": [1], "data": [number]}
        for name, kind, number in (
            ("probability", "FP64", 0.99999999),
            ("mu", datatype, 0),
            ("sigma", datatype, 1),
        )
    ]
    reply = server.post("/v2/models/quantile_normal/infer", json={"inputs": inputs}).json()
    assert reply["outputs"][0]["data"] == pytest.approx([5.612], 1e-4)
