"""pandas inputs whose labels would pair them otherwise than their positions do are refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import probserve
from probserve.engine.arguments import read_arguments
from probserve.families import OPERATIONS
from probserve.fields import Role

# Every axis has the same labels, so only its meaning tells which are paired.
LABELS = ["a", "b", "c"]
COUNTS = pd.Series([1.0, 4, 2], LABELS)
GROUPS = pd.Series([0, 1, 2], LABELS)
TABLE = pd.DataFrame([[1.0, 2, 5], [3, 1, 1], [2, 6, 3]], LABELS, LABELS)
SHARES = TABLE.div(TABLE.sum(axis=1), axis=0)
ROWS, COLUMNS = "index", "columns"

# The function, its subject, the inputs, and the sets of axes that are paired. Others are free.
CASES = {
    "series": (
        "pdf",
        "normal",
        {"sample": COUNTS, "mu": COUNTS, "sigma": COUNTS},
        ["sample mu sigma"],
    ),
    "rows": (
        "cdf",
        "poisson",
        {"sample": TABLE, "lam": COUNTS, "exposure": TABLE},
        ["sample lam exposure", "sample.T exposure.T"],
    ),
    "frames": (
        "sf_grad",
        "poisson",
        {"sample": TABLE, "lam": TABLE, "grad_output": COUNTS},
        ["sample lam grad_output", "sample.T lam.T"],
    ),
    "quantile": (
        "quantile",
        "poisson",
        {"probability": COUNTS / 5, "lam": COUNTS},
        ["probability lam"],
    ),
    "draw": ("draw", "poisson", {"lam": TABLE, "exposure": COUNTS}, ["lam exposure"]),
    "operands": (
        "elementwise_grad",
        "mul",
        {"lhs": TABLE, "rhs": COUNTS, "grad_output": TABLE},
        ["lhs grad_output", "lhs.T rhs grad_output.T"],
    ),
    "components": (
        "pdf_grad",
        "dirichlet",
        {"sample": SHARES, "alpha": COUNTS, "grad_output": COUNTS},
        ["sample grad_output", "sample.T alpha"],
    ),
    "vectors": (
        "pdf",
        "dirichlet",
        {"sample": SHARES, "alpha": TABLE},
        ["sample alpha", "sample.T alpha.T"],
    ),
    "sums": (
        "loglik",
        "poisson",
        {"sample": TABLE, "lam": COUNTS, "weights": TABLE, "grad_output": COUNTS},
        ["sample lam weights grad_output", "sample.T weights.T"],
    ),
    "one sample": (
        "loglik",
        "poisson",
        {"sample": COUNTS, "lam": TABLE, "exposure": COUNTS},
        ["sample exposure"],
    ),
    "summed vectors": (
        "loglik",
        "dirichlet",
        {"sample": SHARES, "alpha": COUNTS, "weights": COUNTS},
        ["sample weights", "sample.T alpha"],
    ),
    "groups": (
        "pdf_grad",
        "normal",
        {"sample": COUNTS, "groups": GROUPS, "mu": COUNTS, "sigma": COUNTS, "grad_output": COUNTS},
        ["sample groups grad_output", "mu sigma"],
    ),
    "summed groups": (
        "loglik",
        "dirichlet",
        {"sample": SHARES, "groups": GROUPS, "alpha": TABLE, "grad_output": COUNTS},
        ["sample groups", "alpha grad_output", "sample.T alpha.T"],
    ),
    "fit": (
        "fit",
        "gamma",
        {"sample": TABLE, "alpha": COUNTS, "weights": TABLE},
        ["sample alpha weights", "sample.T weights.T"],
    ),
    "regression": (
        "glm",
        "poisson",
        {"sample": COUNTS, "design": TABLE, "offset": COUNTS, "ridge": COUNTS},
        ["sample design offset", "design.T ridge"],
    ),
    "regressions": (
        "glm",
        "gamma",
        {"sample": TABLE, "design": TABLE, "alpha": COUNTS, "exposure": TABLE},
        ["sample alpha exposure", "sample.T design exposure.T"],
    ),
    "grouped regression": (
        "glm",
        "gamma",
        {"sample": COUNTS, "design": TABLE, "groups": GROUPS, "alpha": COUNTS},
        ["sample design groups"],
    ),
}


def reversed_along(inputs, axes):
    """`axes` are names, with .T for a frame's columns."""
    changed = dict(inputs)
    for axis in axes:
        name = axis.removesuffix(".T")
        changed[name] = changed[name].reindex(**{ROWS if name == axis else COLUMNS: LABELS[::-1]})
    return changed


@pytest.mark.parametrize(("function", "subject", "inputs", "paired"), CASES.values(), ids=CASES)
def test_only_paired_axes_must_agree(service, function, subject, inputs, paired):
    call, paired = getattr(service, function), [each.split() for each in paired]
    for axis in [name + end for name, each in inputs.items() for end in ("", ".T")[: each.ndim]]:
        partners = next((each for each in paired if axis in each), [axis])
        call(subject, **reversed_along(inputs, partners))
        if len(partners) > 1:
            with pytest.raises(probserve.InvalidInput, match="in another order") as raised:
                call(subject, **reversed_along(inputs, [axis]))
            name = axis.removesuffix(".T")
            assert f"{name}.{ROWS if name == axis else COLUMNS}" in str(raised.value)


def test_every_input_of_a_regression_follows_its_role():
    for operation in OPERATIONS.values():
        if not operation.named(Role.DESIGN):
            continue
        given = {"sample": COUNTS, "design": TABLE}
        for name in operation.named(Role.PER_OBSERVATION):
            with pytest.raises(probserve.InvalidInput, match=rf"{name}\.index"):
                read_arguments(operation, given | {name: COUNTS[::-1]})
        for name in operation.named(Role.NEW_DESIGN):
            assert name in read_arguments(operation, given | {name: TABLE[::-1]}).arrays
            with pytest.raises(probserve.InvalidInput, match=rf"{name}\.columns"):
                read_arguments(operation, given | {name: TABLE[LABELS[::-1]]})


def test_the_refusal_says_how_to_align(service):
    design = pd.DataFrame({"one": 1.0, "x": np.arange(8.0)})
    counts = pd.Series([1.0, 2, 2, 4, 5, 9, 11, 17])
    sample = counts.sample(frac=1, random_state=0)
    with pytest.raises(probserve.InvalidInput, match=r"design\.reindex\(index=sample\.index\)"):
        service.glm("poisson", sample, design=design)
    aligned = service.glm("poisson", sample, design=design.reindex(index=sample.index))
    assert aligned.coefficients == pytest.approx(
        service.glm("poisson", counts, design=design).coefficients
    )


DAYS = pd.date_range("2024-01-01", periods=3, tz="UTC")
INDEXES = {
    "range": pd.RangeIndex(3),
    "repeats": pd.Index(["a", "a", "b"]),
    "NaN": pd.Index([np.nan, 1, 2]),
    "NaN last": pd.Index([1, 2, np.nan]),
    "nulls": pd.Index([None, "a", 1], dtype=object),
    "nullable": pd.Index([1, 2, None], dtype="Int64"),
    "days": DAYS,
    "NaT": pd.DatetimeIndex([None, "2024-01-01", "2024-01-02"]),
    "categories": pd.CategoricalIndex(LABELS),
    "intervals": pd.interval_range(0, 3),
    "tuples": pd.Index([(1, 2), (1, 3), (2, 2)], tupleize_cols=False),
    "levels": pd.MultiIndex.from_arrays([["a", "a", "b"], [1, 2, 1]]),
    "levels with NaN": pd.MultiIndex.from_arrays([["a", "a", "a"], [np.nan, np.nan, 1]]),
}


def add(first, second):
    return probserve.elementwise("add", *(pd.Series([1.0, 2, 3], each) for each in (first, second)))


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_every_kind_of_index(index):
    for reordered in (index[::-1], index[[2, 0, 1]], index[::-1].to_flat_index().astype(object)):
        for pair in ((index, reordered), (reordered, index)):
            with pytest.raises(probserve.InvalidInput, match="in another order"):
                add(*pair)
    same = (index, index[[0, 1, 2]], index.to_flat_index().astype(object))
    for other in (*same, *INDEXES.values()):
        if any(other is each for each in same) or not _could_match(index, other):
            assert add(index, other).result.tolist() == [2, 4, 6]


def _could_match(index, other):
    return all(each.to_flat_index().hasnans for each in (index, other))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["a", "a", "b"], ["b", "b", "a"]),
        ([0, 1, 2], [2, 1, 3]),
        (DAYS, DAYS.tz_convert("Asia/Tokyo")),
        (pd.Index([[1], [2], [3, 4]]), pd.Index([[2], [1], [3, 5]])),
        (
            pd.MultiIndex.from_arrays([["a", "b", "b"], [1, 2, 3]]),
            pd.MultiIndex.from_arrays([["b", "a", "b"], [1, 2, 3]]),
        ),
    ],
)
def test_other_labels_pair_by_position(first, second):
    assert add(first, second).result.tolist() == [2, 4, 6]


def test_labels_count_in_lists_and_kept_tensors_and_beside_a_ref(server):
    rows, backward = [COUNTS, COUNTS[::-1]], COUNTS[::-1]
    with probserve.Client(str(server.base_url)) as client:
        ref = {"ref": client.pdf("poisson", COUNTS, lam=1, keep=["sample"]).refs["sample"]}
        for inputs, words in (
            ({"sample": rows, "design": TABLE}, r"sample\[1\]\.index"),
            ({"sample": client.keep(backward), "design": client.keep(TABLE)}, r"sample\.index"),
            ({"sample": ref, "design": TABLE, "weights": backward}, r"weights\.index"),
        ):
            with pytest.raises(probserve.InvalidInput, match=words):
                client.glm("poisson", **inputs)
    assert_array_equal(probserve.elementwise("sub", rows, rows).result, np.zeros((2, 3)))
