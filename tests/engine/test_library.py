import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.support.distributions import ENTRIES, example
from tests.support.servers import environment

inf, nan = np.inf, np.nan


def refusal(function, *arguments, **keywords):
    with pytest.raises(probserve.InvalidInput) as caught:
        function(*arguments, **keywords)
    return caught.value


def python(code, **settings):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True)


def test_the_library_loads_no_web_stack():
    run = python(
        "import sys, probserve; probserve.pdf('normal', 0, mu=0, sigma=1);"
        "print(sorted({'fastapi', 'starlette', 'uvicorn', 'pydantic', 'scipy'} & set(sys.modules)))"
    )
    assert run.stdout.strip() == "[]"


def test_without_the_extension_it_works_and_says_what_was_lost():
    run = python(
        "import sys; sys.modules['probserve._native'] = None; import probserve;"
        "print(probserve.pdf('uniform', 1, low=0, high=2).density)"
    )
    assert run.stdout.strip() == "0.5"
    assert "native extension is missing" in run.stderr
    assert "textbook accuracy" in run.stderr


@pytest.mark.parametrize("setting", ["isa", "threads", "cpu_backend"])
def test_a_bad_setting_is_named(setting):
    run = python("import probserve; probserve.elementwise('add', 1, 2)", **{setting: "lots"})
    assert f"PROBSERVE_{setting.upper()}" in run.stderr


@pytest.mark.parametrize(
    ("sample", "lam", "dtype"),
    [
        (np.ones(2, "float32"), 2.5, "float32"),
        (np.ones(2, "float16"), 2, "float16"),
        (np.ones(2, "float32"), np.float64(2), "float64"),
        (np.ones(2, "float32"), [2], "float64"),
        (np.ones(2, "int32"), np.float32(2), "float64"),
        (np.ones(2, "uint8"), np.int8(2), "float64"),
        (np.ones(2, ">f4"), 2, "float32"),
        (np.ones(2, bool), 10**30, "float64"),
        (1, 2, "float64"),
    ],
)
def test_a_density_has_the_promoted_dtype(sample, lam, dtype):
    result = probserve.pdf("poisson", sample, lam=lam, is_log=True)
    assert (result.dtype, result.density.dtype, result.device) == (dtype, dtype, "cpu")
    mean = np.float64(lam).item()
    np.testing.assert_allclose(result.density, np.log(mean) - mean, rtol=1e-3)


@pytest.mark.parametrize(
    ("lhs", "rhs", "dtype"),
    [
        (np.int8([1]), 2, "int8"),
        (np.int8([1]), 2.0, "float64"),
        (np.int32([1]), np.uint8([2]), "int32"),
        (np.int32([1]), [2], "float64"),
        (1, 2, "int64"),
    ],
)
def test_an_operator_has_the_promoted_dtype(lhs, rhs, dtype):
    result = probserve.elementwise("add", lhs, rhs).result
    assert (result.dtype, result.item()) == (dtype, 3)


def test_integers_in_lists_stay_exact():
    result = probserve.elementwise("add", [2**62 + 1, 1.0], 1, dtype=np.int64).result
    assert result.tolist() == [2**62 + 2, 2]


def test_a_masked_element_is_missing():
    density = probserve.pdf("uniform", np.ma.array([1, 1], mask=[0, 1]), low=0, high=2).density
    np.testing.assert_array_equal(density, [0.5, nan])


@pytest.mark.parametrize(
    ("operator", "lhs", "rhs", "dtype", "field", "index"),
    [
        ("add", [1, 300], 1, "int8", "lhs", [1]),
        ("add", np.int8([1]), 300, None, "rhs", []),
        ("add", 1, [[0, -1]], "uint8", "rhs", [0, 1]),
        ("add", np.array([1, 1.5]), 1, "int32", "lhs", [1]),
        ("add", np.array([nan]), 1, "int32", "lhs", [0]),
        ("add", np.array([2.0**63]), 1, "int64", "lhs", [0]),
        ("add", np.float16([inf]), 1, "int64", "lhs", [0]),
        ("add", np.uint64([2**63]), 1, "int64", "lhs", [0]),
        ("add", [0, -(2**63) - 1], 1, "int64", "lhs", [1]),
        ("div", 1, [[-1, 0], [0, 1]], "int64", "rhs", [0, 1]),
        ("mod", [1, 2], 0, "uint8", "rhs", []),
        ("power", 2, [1, -1], "int32", "rhs", [1]),
        ("add", [[1, 2], [3]], 1, None, "lhs", [1]),
        ("add", [1, None], 1, None, "lhs", [1]),
        ("add", ["1"], 1, None, "lhs", [0]),
        ("add", 1j, 1, None, "lhs", None),
        ("add", 1, None, None, "rhs", None),
    ],
)
def test_a_bad_operand_is_named_with_its_index(operator, lhs, rhs, dtype, field, index):
    error = refusal(probserve.elementwise, operator, lhs, rhs, dtype=dtype)
    assert (error.field, error.index) == (field, index)


@pytest.mark.parametrize(
    ("function", "operator", "operand"),
    [
        (probserve.elementwise, "hypot", np.int32(1)),
        (probserve.elementwise, "add", np.int16(1)),
        (probserve.elementwise_grad, "add", np.int64(1)),
    ],
)
def test_an_unsupported_dtype_lists_the_supported_ones(function, operator, operand):
    for dtype in (None, operand.dtype):
        error = refusal(function, operator, operand, operand, dtype=dtype)
        assert error.field == "dtype"
        assert "float16, float32, float64" in str(error)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_parameter_outside_its_domain_is_named_with_its_index(name):
    for parameter in DISTRIBUTIONS[name].parameters:
        infinities = [-inf] if parameter.name == "df" else [inf, -inf]
        for bad in (*infinities, *ENTRIES[name].refused.get(parameter.name, (-1, 0))):
            values = np.stack([example(name)[parameter.name]] * 4)
            values[0], values[2:] = nan, bad
            error = refusal(probserve.pdf, name, **example(name) | {parameter.name: values})
            assert (error.field, error.index[0]) == (parameter.name, 2)


def test_a_parameter_is_judged_as_rounded():
    error = refusal(probserve.pdf, "normal", 0, mu=0, sigma=1e-60, dtype="float32")
    assert "once rounded to float32" in str(error)


@pytest.mark.parametrize(
    ("low", "high", "index"),
    [(1, 1, []), ([0, nan, 5], 4, []), (2, [3, nan, 2], [2]), ([[0, 2]], [3, 1], [1])],
)
def test_high_must_exceed_low(low, high, index):
    error = refusal(probserve.pdf, "uniform", 0, low=low, high=high)
    assert (error.field, error.index) == ("high", index)


def test_a_mismatch_names_both_shapes():
    error = refusal(probserve.pdf, "normal", np.ones((2, 3)), mu=np.ones(3), sigma=1)
    assert "mu [3] does not line up with sample [2, 3]" in str(error)
    error = refusal(probserve.elementwise, "add", np.ones((2, 3)), np.ones(2))
    assert "rhs [2] does not line up with lhs [2, 3]" in str(error)


@pytest.mark.parametrize(
    ("sample", "alpha", "field"),
    [(1, [1, 2], "sample"), ([1], [1], "sample"), ([1, 0], 2, "alpha"), ([1, 0], [1] * 3, "alpha")],
)
def test_dirichlet_needs_matching_components(sample, alpha, field):
    assert refusal(probserve.pdf, "dirichlet", sample, alpha=alpha).field == field


@pytest.mark.parametrize("shape", [(3,), (2, 2), (2, 1, 4)])
def test_grad_output_may_not_enlarge_the_result(shape):
    error = refusal(probserve.pdf_grad, "poisson", [[1], [2]], lam=1, grad_output=np.ones(shape))
    assert error.field == "grad_output"


def test_a_result_beyond_memory_is_refused_before_any_allocation():
    column = np.ones((10**6, 1))
    tracemalloc.start()
    with pytest.raises(probserve.TooLarge):
        probserve.elementwise("add", column, column.T, dtype="float32")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < column.nbytes / 10


def test_wrt_and_include_value_choose_the_outputs():
    result = probserve.pdf_grad("gamma", 1, alpha=2, beta=1, wrt=["beta"], include_value=False)
    assert (result.density, list(result.gradients)) == (None, ["beta"])
    assert len(probserve.pdf_grad("gamma", 1, alpha=2, beta=1, wrt=[]).gradients) == 3
    assert refusal(probserve.pdf_grad, "gamma", 1, alpha=2, beta=1, wrt=["mu"]).field == "wrt"


def test_wrong_names_get_advice():
    assert "'gamma'" in str(refusal(probserve.pdf, "gama", 1))
    assert "beta is 1/scale" in str(refusal(probserve.pdf, "gamma", 1, alpha=1, scale=2))
    assert "Did you mean sigma" in str(refusal(probserve.pdf, "normal", 1, mu=1, sigam=2))
    assert refusal(probserve.pdf, "gamma", 1, alpha=1).field == "beta"


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(refusal(probserve.pdf, "poisson", 1, lam=[1, -1])))
    assert (type(error), error.field, error.index) == (probserve.InvalidInput, "lam", [1])


def test_a_result_can_be_pickled():
    assert pickle.loads(pickle.dumps(probserve.fit("poisson", [1, 3]))).parameters["lam"] == 2


def test_an_empty_gradient_may_have_a_vast_axis():
    empty = np.empty((0, 2**60), "float32")
    assert probserve.elementwise_grad("add", empty, 1.0).gradients["lhs"].shape == empty.shape
