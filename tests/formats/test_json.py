import json
import math
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from probserve.errors import Error, InvalidInput, TooLarge, Unreadable
from probserve.formats import json_document, json_tensors
from probserve.formats.json_document import read_object
from probserve.settings import Limits
from probserve.tensors import from_nested
from tests.fuzz.scanner import agrees_with_python, in_short_pieces

LIMITS = Limits()
shapes = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


def read(text, exact_integers=False, **ways):
    body = f'{{"a": [1], "n\\"[": NaN, "x": {text}, "z]": ["b:]"]}}'.encode()
    node = read_object(body, threads=3)["x"]
    return json_tensors.read_tensor(node, "x", LIMITS, exact_integers=exact_integers, **ways)


@pytest.fixture(params=["no extension", "short", "long"])
def size(request, monkeypatch):
    """Every text is read and written in the way that one of this size is."""
    if request.param == "no extension":
        monkeypatch.setattr(json_document, "_native", None)
    if request.param == "long":
        monkeypatch.setattr(json_document, "_arrays_in", in_short_pieces)
        monkeypatch.setattr(json_tensors, "_ELEMENTS_A_PIECE", 2)


def assert_identical(got, want):
    assert got.shape == want.shape
    assert repr(got.tolist()) == repr(want.tolist())


@given(arrays.arrays(st.sampled_from(["float64", "float32", "float16", "int64", "int8"]), shapes))
def test_what_is_written_reads_back_exactly(size, array):
    text = b"".join(json_tensors.write_document({"shape": array.shape, "data": array})).decode()
    assert "null" not in text
    json.loads(text, parse_constant=pytest.fail)
    assert_identical(read(text, array.dtype.kind == "i").astype(array.dtype), array)


@given(arrays.arrays("float64", shapes), st.sampled_from([None, 1, "\t"]))
def test_nested_lists_with_bare_words(size, array, indent):
    assert_identical(read(json.dumps(array.tolist(), indent=indent)), np.array(array.tolist()))


TOKENS = ["[", "[", "]", "]", ",", ",", "1", "-0", "2.5", " ", "NaN", '"-Infinity"', "-", '"', "e"]
lists = st.recursive(st.sampled_from([1, 2.5, "NaN"]), lambda inner: st.lists(inner, max_size=3))


@settings(max_examples=700)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | lists.map(json.dumps))
def test_the_fast_path_agrees_with_the_standard_parser(size, middle):
    text = f"[{middle}]"
    try:
        want = from_nested(json.loads(text, parse_int=float), "x", exact_integers=False)
    except ValueError:
        with pytest.raises(Error):
            read(text)
    else:
        assert_identical(read(text), want)


DIGITS = st.text("0123456789", min_size=1, max_size=22)
numbers = st.one_of(
    st.floats().map(json.dumps),
    st.integers(-(2**64), 2**64).map(str),
    st.tuples(
        st.sampled_from(["", "-"]),
        DIGITS | st.sampled_from(["0", str(2**53 + 1), str(2**63 - 1), str(2**63)]),
        st.sampled_from(["", ".", ".0", ".000"]) | DIGITS.map(".{}".format),
        st.sampled_from(["", "e"]) | st.integers(-330, 330).map("{:+}".format).map("E{}".format),
    ).map("".join),
    st.builds(
        lambda whole, shift: f"{Decimal(whole).scaleb(-shift):f}e{shift}",
        st.integers(-(2**63) - 2, 2**63 + 2),
        st.integers(-5, 25),
    ),
    st.floats(allow_nan=False, allow_infinity=False).map(int).map(str),
    st.builds(
        "{}.{}{}".format,
        st.integers(-20, 20) | st.integers(2**51, 2**54),
        st.builds(str.__mul__, st.sampled_from("09"), st.integers(0, 22)),
        st.integers(0, 9),
    ),
)


@settings(max_examples=1500)
@given(st.lists(numbers, min_size=1, max_size=2))
def test_each_number_is_the_one_that_python_reads(texts):
    agrees_with_python(b'{"x": [%s]}' % ",".join(texts).encode())


leaves = st.sampled_from([1, -2.5, math.nan, "Infinity", None, True, "[,", '"', "\\", "NaN]", "é"])
values = st.recursive(
    leaves | arrays.arrays("int8", shapes).map(np.ndarray.tolist),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab["), inner),
)


@settings(max_examples=1500)
@given(values, st.integers(0, 999), st.integers(0, 1), st.sampled_from(["", *'[]{},:"\\ 1N']))
def test_a_document_with_a_slip_is_read_or_refused_as_python_does(value, place, cut, slip):
    text = json.dumps({"x": value}, ensure_ascii=False)
    place %= len(text)
    agrees_with_python(text.encode())
    agrees_with_python((text[:place] + slip + text[place + cut :]).encode())


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ('{"a": [1,\n 2],\n "b": [3, 4] "c": [5, 6]}', "line 3, column 14"),
        ('{"a": [1], "x": [1,\n 2,\n 3 4]}', "line 3, column 4"),
        pytest.param("a,b,12:00\n" * 5000, "line 1, column 1", id="CSV"),
        pytest.param('{"a": 1, "b": [2]}\n' * 5000, "line 2, column 1", id="NDJSON"),
        pytest.param('{"x": %s 1]}' % ("1," * 5000), "line 1, column 9", id="no opening"),
        ('{"a": [10, 20] [30, 40]}', "line 1, column 16"),
    ],
)
def test_broken_json_is_placed_in_the_whole_body(size, text, where):
    with pytest.raises(Unreadable, match=where):
        json_tensors.read_tensor(read_object(text.encode())["x"], "x", LIMITS, exact_integers=False)


def test_a_list_that_is_never_closed_is_placed():
    with pytest.raises(Unreadable, match="line 2, column 7"):
        read_object(b'{"a": [1],\n "x": [1, 2, "y": 0}')


@pytest.mark.parametrize("items", ['"a",' * 1000, '0, {"a": "%s"},' % ("b" * 30_000)], ids=range(2))
def test_lists_that_are_no_tensors_share_one_limit(items):
    body = json.dumps(dict.fromkeys("abcde", json.loads(f"[{items} 0]")))
    *first, last = read_object(body.encode()).values()
    assert all(map(json_document.plain, first))
    with pytest.raises(TooLarge):
        json_document.plain(last)


def test_null_can_stand_for_nan(size):
    node = read_object(b'{"x": [[1, null], [null, 2]]}')["x"]
    got = json_tensors.read_elements(node, "x", LIMITS, exact_integers=False, null_is_nan=True)
    assert_identical(got, np.array([[1, np.nan], [np.nan, 2]]))
    with pytest.raises(InvalidInput, match=r"x\[0, 1\] is not a whole number"):
        json_tensors.read_elements(node, "x", LIMITS, exact_integers=True, null_is_nan=True)


@pytest.mark.parametrize(
    "text", ['[1, NaN, "-Infinity", 2e-0]', "[[1, -0], [3, Infinity]]", '{"data": [[[7.0]]]}']
)
def test_everyday_tensors_never_become_python_objects(text, monkeypatch):
    monkeypatch.setattr(json_tensors, "from_nested", pytest.fail)
    assert read(text).size


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("-0", -0.0),
        ("[-0, 0, 1e-0, -0e0, -0.5]", [-0.0, 0.0, 1.0, -0.0, -0.5]),
        ("[100000000000000000000, 1]", [1e20, 1.0]),
        ("[18446744073709551615]", [2.0**64]),
        ("[1e999, -1e999]", [np.inf, -np.inf]),
        ("9" * 5000, np.inf),
        ('"NaN"', np.nan),
        ('["\\u004eaN"]', [np.nan]),
        ("[[], []]", [[], []]),
        ('{"data": [1, 2]}', [1.0, 2.0]),
        ('{"shape": null, "data": [1]}', [1.0]),
        ('{"shape": [], "data": [1, 2]}', [1.0, 2.0]),
        ('{"shape": [], "data": [1]}', 1.0),
        ('{"data": [1, 2], "shape": [2.0, 1]}', [[1.0], [2.0]]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_spellings(size, text, want):
    assert_identical(read(text), np.array(want))


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("[7.0, 1e2]", [7, 100]),
        ("[9223372036854775807, -9223372036854775808]", [2**63 - 1, -(2**63)]),
        ("[9007199254740993, 1.0]", [2**53 + 1, 1]),
        ("9007199254740993.0", 2**53 + 1),
        ("[1.00000000000000000000, -0.000000000, 0e-99999999999999999999]", [1, 0, 0]),
        ("[0.00000000000000000012e20, 9.007199254740993e15]", [12, 2**53 + 1]),
    ],
)
def test_integers_are_exact(size, text, want):
    assert read(text, exact_integers=True).tolist() == want


@pytest.mark.parametrize(
    "text", ["[1, 9223372036854775808]", "[1, NaN]", "[1, 1e99999999999999999999]"]
)
def test_what_no_integer_holds_is_refused(size, text):
    with pytest.raises(InvalidInput) as caught:
        read(text, exact_integers=True)
    assert caught.value.index == [1]


@pytest.mark.parametrize(
    "text",
    [
        "4503599627370496.5",
        "9007199254740993.5",
        "-45035996273704975e-1",
        "1.0000000000000000001",
        "0.99999999999999999999",
        "1e-324",
        "-1e-99999999999999999999",
    ],
)
def test_a_fraction_that_rounding_hides_is_no_integer(size, text):
    for form in (text, f"[1, {text}]"):
        assert repr(float(read(form).flat[-1])) == repr(float(text))
        with pytest.raises(InvalidInput, match="not a whole number"):
            read(form, exact_integers=True)


@pytest.mark.parametrize(
    "number", [2**53 + 1, -(2**63) + 1, 2**64 - 1, 10**23, "9" * 5000], ids=range(5)
)
def test_rounding_an_integer_can_be_refused(size, number):
    held = f"{2**53 + 2}, {-(2**63)}, {2**1023}, 1e23, 9007199254740993.0, Infinity"
    assert_identical(read(f"[{held}]", rounds_integers=False), read(f"[{held}]"))
    for text, element in ((number, "x "), (f"[[{held},\n {number}]]", "x[0, 6] ")):
        with pytest.raises(InvalidInput) as caught:
            read(text, rounds_integers=False)
        assert (caught.value.field, caught.value.detail[: len(element)]) == ("dtype", element)


@pytest.mark.parametrize(
    ("text", "index", "advice"),
    [
        ("[[1, 2, 3], [4], [5, 6]]", [1], "ragged"),
        ("[[1, [2]], [3, 4]]", [0, 1], "ragged"),
        ("[1, [2]]", [1], "ragged"),
        ("[[1], []]", [1], "ragged"),
        ("[[1, 2], [3, null]]", [1, 1], '"NaN"'),
        ("[true]", [0], "1 or 0"),
        ('[1, "2"]', [1], "not a number"),
        ('[1, "nan"]', [1], "not a number"),
        ('[1, {"a": [2]}]', [1], "not a number"),
        ('{"shape": [3], "data": [1, 2]}', None, "declares the shape [3]"),
        ('{"shape": [2, 1], "data": [[1, 2]]}', None, "declares the shape"),
        ('{"shape": [-1], "data": [1]}', None, "none negative"),
        ('{"shape": [1.5], "data": [1]}', None, "whole numbers"),
        ('{"shape": [true], "data": [1]}', None, "whole numbers"),
        ('{"values": [1]}', None, '"data"'),
    ],
)
def test_faults_are_explained(size, text, index, advice):
    with pytest.raises(InvalidInput) as caught:
        read(text)
    assert (type(caught.value), caught.value.field) == (InvalidInput, "x")
    assert caught.value.index == index
    assert advice in caught.value.detail


@pytest.mark.parametrize(
    "text",
    [
        "[1 2]",
        "[1,]",
        "[01]",
        "[1NaN]",
        "[-NaN]",
        "[[1]2]",
        "[1",
        "[.5]",
        "[[1], [2,]]",
        "[[], [,]]",
    ],
)
def test_broken_json_is_unreadable(size, text):
    with pytest.raises(Unreadable):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "[" * 9 + "1" + "]" * 9,
        "[" * 100_000 + "]" * 100_000,
        "[1," * 100_000 + "1" + "]" * 100_000,
        '{"a":' * 100_000 + "1" + "}" * 100_000,
        "[" + "{}," * 100_000 + "1]",
        '{"shape": [0, 100000000], "data": []}',
    ],
    ids=range(6),
)
def test_what_is_too_deep_or_too_many_is_refused(text):
    with pytest.raises(TooLarge):
        read(text)


@pytest.mark.parametrize(
    ("text", "kind", "says"),
    [
        (b'{"x": [%s', Unreadable, "not properly closed"),
        (b'{"x": [[%s 1], "y": 1}', Unreadable, "not properly closed"),
        (b'{"x": [%s {}]}', InvalidInput, "x[100000] is not a number"),
        (b'{"x": ["1", %s 1]}', InvalidInput, "x[0] is not a number"),
        (b'{"x": {"shape": [3], "data": [%s 1]}}', InvalidInput, "its data has [100001]"),
        (b'{"x": [%s null]}', InvalidInput, "x[100000] is null"),
        (b'{"x": [[%s 1], [1]]}', InvalidInput, "x[1] differs in length"),
    ],
)
def test_a_fault_in_a_long_list_is_named_as_in_a_short_one(text, kind, says):
    with pytest.raises(Error) as caught:
        json_tensors.read_tensor(
            read_object(text % (b"1.5," * 100_000))["x"], "x", LIMITS, exact_integers=False
        )
    assert (type(caught.value), says in caught.value.detail) == (kind, True)


@pytest.mark.parametrize(
    "tensor",
    [b"[%s0]" % (b"0," * 10**6), b"[%s[0]]" % (b"[0]," * 10**6), b"[%s1]" % (b"NaN,1.5," * 10**5)],
    ids=["flat", "nested", "words"],
)
@pytest.mark.parametrize("note", ["a", "\N{GAME DIE}"])
@pytest.mark.parametrize("way", ["utf-8", "utf-16", "no extension"])
def test_reading_takes_no_more_than_was_reserved(tensor, note, way, monkeypatch):
    text = f'{{"x": {tensor.decode()}, "note": "{note}"}}'
    if way == "no extension":
        monkeypatch.setattr(json_document, "_native", None)
        text = text.replace("0," * 1000, "0,").replace("[0]," * 100, "[0],")  # it is slow to trace
    body = memoryview(text.encode("utf-16" if way == "utf-16" else "utf-8"))
    tracemalloc.start()
    json_tensors.read_tensor(read_object(body)["x"], "x", LIMITS, exact_integers=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak <= json_document.reading_bytes(body)
