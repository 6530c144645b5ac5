import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import probserve
from probserve.operators import OPERATORS
from tests.support.operators import NUMPY_NAMES

pytestmark = pytest.mark.usefixtures("backend")
NAMES = [name for name, operator in OPERATORS.items() if name == operator.name]
COMBINATIONS = [(name, dtype) for name in NAMES for dtype in OPERATORS[name].dtypes]


@np.errstate(all="ignore")
def from_numpy(name, a, b):
    if name == "div" and a.dtype.kind != "f":
        floored = a // b
        return floored + ((a % b != 0) & ((a < 0) != (b < 0))).astype(a.dtype)
    result = getattr(np, NUMPY_NAMES.get(name, name))(a, b).astype(a.dtype)
    return np.where(a == b, a, result) if name in ("maximum", "minimum") else result


def in_order(x):
    """Integers that count the floats from zero."""
    return np.abs(x).view(f"i{x.itemsize}").astype(np.int64)


def assert_matches_numpy(name, a, b):
    if a.dtype.kind != "f" and name in ("div", "mod", "power"):
        is_allowed = b >= 0 if name == "power" else b != 0
        a, b = a[is_allowed], b[is_allowed]
    got, want = probserve.elementwise(name, a, b).result, from_numpy(name, a, b)
    assert got.dtype == a.dtype
    if a.dtype.kind != "f":
        assert_array_equal(got, want)
        return
    ulps = 2 if name in ("power", "hypot") else 0
    is_near = (abs(in_order(got) - in_order(want)) <= ulps) & (np.signbit(got) == np.signbit(want))
    wrong = np.flatnonzero(~np.where(np.isnan(want), np.isnan(got), is_near & ~np.isnan(got)))[:5]
    assert not wrong.size, f"{a[wrong]} {name} {b[wrong]}: {got[wrong]}, not {want[wrong]}"


def every_pair(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def special_values(dtype):
    if np.dtype(dtype).kind != "f":
        info = np.iinfo(dtype)
        values = [
            info.min,
            info.min + 1,
            -7,
            -2,
            -1,
            0,
            1,
            2,
            3,
            21,
            63,
            64,
            info.max - 1,
            info.max,
        ]
        return np.array([v for v in values if v >= info.min], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny / 3, info.tiny, 0.1, 0.5, 1 - info.epsneg, 1]
    sizes += [1 + info.eps, 2, 3, 7.5, 1 / info.eps + 1, 2 / info.eps, info.max, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)], dtype)


@pytest.mark.parametrize(("name", "dtype"), COMBINATIONS)
def test_every_pair_of_special_values(name, dtype):
    assert_matches_numpy(name, *every_pair(special_values(dtype)))


@pytest.mark.parametrize(("name", "dtype"), [c for c in COMBINATIONS if c[1].endswith("int8")])
def test_every_pair_of_bytes(name, dtype):
    assert_matches_numpy(name, *every_pair(np.arange(256).astype(dtype)))


@pytest.mark.grid
@pytest.mark.parametrize("dtype", OPERATORS["add"].dtypes)
@settings(max_examples=40)
@given(data=st.data())
def test_drawn_values(dtype, data):
    a, b = data.draw(arrays.arrays(dtype, st.tuples(st.just(2), st.integers(1, 70))))
    for name in NAMES:
        if dtype in OPERATORS[name].dtypes:
            assert_matches_numpy(name, a, b)


@pytest.mark.parametrize(("name", "dtype"), COMBINATIONS)
def test_random_bit_patterns(name, dtype):
    patterns = np.random.default_rng(0).bytes(2 * 20_000 * np.dtype(dtype).itemsize)
    a, b = np.frombuffer(patterns, dtype).reshape(2, -1)
    # IEEE 754 lets a signalling NaN outrank the special cases, so make them quiet.
    assert_matches_numpy(name, *(np.where(x != x, np.nan, x).astype(dtype) for x in (a, b)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_over_the_whole_range_of_results(dtype):
    rng, reach = np.random.default_rng(0), np.log(np.finfo(dtype).max) * 1.1
    a = np.exp(rng.normal(size=200_000) * 10.0 ** rng.uniform(-5, 1, 200_000)).astype(dtype)
    a = a[a != 1]
    assert_matches_numpy("power", a, (rng.uniform(-reach, reach, a.size) / np.log(a)).astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_that_fit_are_exact(dtype):
    pairs = itertools.product(range(-200, 201), range(54))
    pairs = [(a, b) for a, b in pairs if abs(a**b) <= 2 ** (np.finfo(dtype).nmant + 1)]
    result = probserve.elementwise("power", *zip(*pairs, strict=True), dtype=dtype).result
    assert result.tolist() == [a**b for a, b in pairs]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_remainders_next_to_whole_quotients(dtype):
    rng = np.random.default_rng(0)
    b = rng.normal(size=50_000).astype(dtype)
    a = b * np.round(2.0 ** rng.uniform(0, np.finfo(dtype).nmant + 3, b.size)).astype(dtype)
    for dividend in (a, -a, np.nextafter(a, 0), np.nextafter(a, 2 * a)):
        assert_matches_numpy("mod", dividend, b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_remainders_of_any_two_sizes(dtype):
    random_bytes = np.random.default_rng(0).bytes(80_000)
    a, b = np.frombuffer(random_bytes, dtype).reshape(2, -1)
    subnormal = np.arange(len(b), dtype=dtype) * np.finfo(dtype).smallest_subnormal
    for divisor in (b, subnormal):
        assert_matches_numpy("mod", a, divisor)


def test_every_float16_survives_conversion_and_rounds_to_even():
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    for factor in (1, 0.5, 1.5, 1.001, 2**-10):
        assert_matches_numpy("mul", halves, np.full_like(halves, factor))


@pytest.mark.parametrize("alias", sorted(OPERATORS.keys() - set(NAMES)))
def test_aliases(alias):
    a, b = every_pair(np.arange(3.0))
    assert_array_equal(
        probserve.elementwise(alias, a, b).result, from_numpy(OPERATORS[alias].name, a, b)
    )
