"""A table gives the same numbers however it was saved, or an error that says where and why."""

import codecs
import contextlib
import csv
import io
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probserve import InvalidInput
from probserve.errors import Unreadable
from tests.csv.support import answer, columns, job_for, labels_of, sample_of

CLEAN = "site,flight hours,crew\nZürich,1.5,2\nOslo,1200.25,3\nZürich,7,2\nOslo,0.125,4\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


def each_line(change, table=CLEAN):
    return "".join(change(line) + "\n" for line in table.splitlines())


SAME_TABLE = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "quoted decimal commas": each_line(lambda x: '"' + x.replace(";", '","') + '"', GERMAN),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\N{NARROW NO-BREAK SPACE}200"),
    "thousands apostrophes": CLEAN.replace("1200", "1'200"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 with no BOM": CLEAN.encode("utf-16-le"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "titles": '"Fleet" report; spring, 2024\nMade by: me,,\n\n' + CLEAN,
    "a title that is a column's name": "Flight hours\n\n" + CLEAN,
    "a title with commas, over semicolons": "Site, crew, and so on\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "blank lines": each_line(lambda line: f"\n{line}\n  \n,,"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing commas": each_line(lambda line: line + ",,"),
    "trailing commas below the header": HEADER + "\n" + each_line(lambda x: x + ",", BODY),
    "a repeated header": CLEAN.replace("Zürich,7", HEADER + "\nZürich,7"),
}


@pytest.mark.parametrize("table", SAME_TABLE.values(), ids=SAME_TABLE)
def test_each_way_to_save_a_table_gives_the_same_reply(table):
    assert sample_of(table, sample="flight hours") == [1.5, 1200.25, 7, 0.125]
    for route, words in (("fit/gamma", {"groups": "site"}), ("pdf/exponential", {"lam": "crew"})):
        words["sample"] = "flight hours"
        assert answer(route, table, **words) == answer(route, CLEAN, **words)


@pytest.mark.parametrize("name", ["FLIGHT HOURS", " Flight  Hours ", "flight_hours"])
def test_names_match_whatever_their_case_and_spaces(name):
    assert sample_of(f"a,{name}\n1,2\n", sample="Flight hours") == [2]


@pytest.mark.parametrize(
    ("table", "words", "expected"),
    [
        ("x\n1,5\n2\n", {}, [1.5, 2]),
        ("x\n1,\n2,\n", {}, [1, 2]),
        ("x\n1.234\n", {}, [1.234]),
        ("x\n1,234\n0,5\n", {}, [1.234, 0.5]),
        ("x\n1,234\n0.5\n", {}, [1234, 0.5]),
        ("x\n1,234\n", {"decimal": "point"}, [1234]),
        ("x\n1,234\n", {"decimal": "comma"}, [1.234]),
        ("x;y\n1,234;a\n", {}, [1.234]),
        ("x;y\n1.234;0,5\n", {}, [1234]),
        ("x;y\n1.234;0.5\n", {}, [1.234]),
        ("x\ty\n1,234\t0,5\n", {}, [1.234]),
        ('x,y\n"1,234,567",a\n"2,000",b\n', {}, [1234567, 2000]),
        ("x;y\n1.234E+3;a\n", {}, [1234]),
        ("x\n\N{MINUS SIGN}2\n+3\n-inf\nInfinity\n", {}, [-2, 3, -math.inf, math.inf]),
        ("x\n\uff11\uff0e\uff15\n", {}, [1.5]),
        ("id,x\na,1\nb,2,\nc,3\n", {}, [1, 2, 3]),
        ("x,X\n1,2\n", {}, [1]),
        (",x\n0,5\nx,6\n", {}, [5, 6]),
        ("id,2023,2024\na,2024,7\n", {"sample": 2024}, [7]),
        ('id,"mass, kg"\na,7\n', {"sample": "mass, kg"}, [7]),
        ('note,x\n"two\nlines",7\n', {}, [7]),
        ("kind,x\nSum,1\nMean,2\nTotal,7\n", {}, [1, 2, 7]),
        ("rating,x\naverage,1\ngood,3\naverage,2\n", {}, [1, 3, 2]),
        ("rating,x\nlow,1e-9\nhigh,3e-9\naverage,7e-9\n", {}, [1e-9, 3e-9, 7e-9]),
        ("x\n", {}, []),
    ],
)
def test_what_is_read(table, words, expected):
    assert sample_of(table, **words) == expected


@pytest.mark.parametrize(
    "cell",
    [
        *("-0", "-0.0", "-0e0", "007", "+1", "1.", ".5", "1e400", "-1e-400"),
        *("9007199254740993", "9223372036854776833", "18446744073709553665", "1" * 400),
        *("2.4703282292062327e-324", "2.4703282292062328e-324", "1.7976931348623158e308"),
        "1.00000000000000011102230246251565404236316680908203125" + "0" * 900 + "1",
    ],
    ids=lambda cell: cell[:24],
)
def test_a_number_is_rounded_correctly_and_keeps_its_sign(cell):
    assert [value.hex() for value in sample_of(f"x,y\n{cell},a\n")] == [float(cell).hex()]


@pytest.mark.parametrize("cell", ["", '""', " ", "NA", "na", " N/A ", "#N/A", "NaN", "null", "."])
def test_missing_values(cell):
    np.testing.assert_array_equal(sample_of(f"id;x\na;1,5\nb;{cell}\n"), [1.5, math.nan])


def test_one_column_tells_a_missing_value_from_a_blank_line():
    np.testing.assert_array_equal(sample_of('x\n1\n\n  \n""\n2\n'), [1, math.nan, 2])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Title\n\nid,x\n\na,1\nb,1 kg\n", "Row 6, column 'x' is not a number"),
        ("x\n1_000\n", "Row 2, column 'x' is not a number"),
        ("x\n10\N{SUPERSCRIPT TWO}\n", "Row 2, column 'x' is not a number"),
        ("x\n-\n", "Row 2, column 'x' is not a number"),
        ("x\n5%\n", "Row 2, column 'x' is a percentage"),
        ("x\n7\n1,234\n", "Row 3, column 'x' is ambiguous: its comma"),
        ('x,y\n"1,234",a\n', "Row 2, column 'x' is ambiguous: its comma"),
        ("x;y\n1.234;a\n", "Row 2, column 'x' is ambiguous: its point"),
        ("x\ty\n1.234\t0,5\n", "Row 2, column 'x' is ambiguous: its point"),
        ("x;y\n1,5;a\n2.5;b\n", "Row 3, column 'x' is not a number with a decimal comma"),
        ("id,x\na,1\nb,1,5\n", "Row 3 goes on past the last column, 'x'"),
        ("x,note\n1,\n2,5,\n", "Row 3 goes on past the last column"),
        ("x\n(5)\n", "Row 2, column 'x' is not a number; write a negative one with a minus"),
        ("x\n#DIV/0!\n", "Row 2, column 'x' is a comment or a spreadsheet's error"),
        ("id,x,y\na,1,2\n3,4\n", "Row 3 ends before column 'y'"),
        ('id,x\na,1\n"b,2\nc,3\n', "Row 3 has a cell .* starts with a quote"),
        ('Title\nx,"note\n1,a\n', "Row 2 has a cell .* starts with a quote"),
        ("x,x\n1,2\n", "Row 1 names both column 1 and column 2 'x'"),
        ("id,x\na,1\nb,2\nTotal,3\n", "Row 4, column 'x' is the total"),
        ("id,x\na,1\nb,2\nTotal,3\nMean,1.5\nSD,0.7\n", "Row 4, column 'x' is the total"),
        ("id,x\na,1\nb,2\nTotal,3\n,\nSource: a survey,\n", "Row 4, column 'x' is the total"),
        ("Title\nid;xs\na;1\n", "no column 'x' for sample. Row 2 has: id, xs. Did you mean 'xs'"),
        ("1\n2\n", "no column 'x' for sample"),
    ],
)
def test_what_is_refused(table, message):
    with pytest.raises(InvalidInput, match=message) as caught:
        sample_of(table)
    assert not isinstance(caught.value, Unreadable)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"x,a\n1,\x81\n", "not valid utf-8 or cp1252"),
        (b"PK\x03\x04x\n", "workbook"),
        ("x\n1\n".encode("utf-16")[:-1], "not valid utf-16"),
    ],
)
def test_what_is_not_a_table(data, message):
    with pytest.raises(Unreadable, match=message):
        sample_of(data)


def test_a_charset_is_used_only_for_what_is_not_unicode():
    for encoding in ("shift_jis", "utf-8"):
        data = "city,x\n東京都,1\n".encode(encoding)
        table_job = job_for("fit/normal", data, charset="Shift_JIS", sample="x", groups="city")
        assert labels_of(table_job) == ["東京都"]
    with pytest.raises(Unreadable, match="name its charset"):
        sample_of(b"x\n\xff", charset="punycode")


def test_labels_that_look_the_same_are_one_group():
    table = "groups,sample\né ,1\ne\N{COMBINING ACUTE ACCENT},1\né,1\nÉ,1\n"
    assert labels_of(job_for("fit/poisson", table, groups="groups")) == ["é", "É"]


LONG = 80_000  # rows enough for several batches


def test_a_late_cell_settles_the_early_ones():
    assert sample_of("x;y\n" + "1.234;a\n" * LONG + "0,5;b\n") == [1234] * LONG + [0.5]
    assert sample_of("x\n" + "2\n" * LONG + "0,5\n") == [2] * LONG + [0.5]


def test_rows_and_characters_may_straddle_batches():
    table = "note,x\r\n" + "".join(f'"é\r\n€\r\n",{row}\r\n' for row in range(LONG))
    assert sample_of(table) == list(range(LONG))
    with pytest.raises(InvalidInput, match=f"Row {LONG + 2}, column 'x'") as caught:
        sample_of(table + "a,b\r\n")
    assert (caught.value.field, caught.value.index) == ("sample", [LONG])


@pytest.mark.parametrize("row", ["," * 400_000, '"a\n",' * 100_000], ids=["line", "lines"])
def test_a_vast_row_is_not_parsed(row):
    with pytest.raises(InvalidInput, match=r"longer than|too long"):
        sample_of("x,y\n" + "1,2\n" * 300 + row + "\n1,2\n")


@given(
    rows=st.lists(st.tuples(st.text("ab,;\t|\"' \r\né"), st.floats(allow_nan=False)), min_size=1),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
)
def test_any_table_is_read_exactly_or_called_ambiguous(rows, delimiter, mark):
    table = io.StringIO()
    cells = [(note, repr(value).replace(".", mark)) for note, value in rows]
    csv.writer(table, delimiter=delimiter).writerows([("note", "x"), *cells])
    try:
        reply = columns(answer("pdf/normal", table.getvalue(), sample="x", mu=0, sigma=1))
    except InvalidInput as error:
        reply = error.detail
    if isinstance(reply, str):
        assert "ambiguous" in reply
    else:
        assert list(map(float, reply["x"])) == [value for _, value in rows]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'xg,;\t\n\r" .-=e1\0é', "234", "NA", "x,g\n"])).map("".join))
def test_no_text_gives_another_kind_of_error_or_a_ragged_reply(table):
    for route, words in (("pdf/poisson", {"lam": 1}), ("fit/poisson", {"groups": "g"})):
        with contextlib.suppress(InvalidInput):
            reply = answer(route, table, sample="x", **words)
            assert len(set(map(len, csv.reader(io.StringIO(reply, newline=""))))) == 1


@settings(max_examples=300)
@given(
    rows=st.lists(
        st.sampled_from(["1,é", "2,", ",", "", "x,g", "3, b", '4,"c\n"', "5", "6,d,", " 7,e f"])
    ),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    block=st.integers(1, 20),
)
def test_blocks_do_not_change_the_reply(rows, line_end, block):
    def reply():
        try:
            return answer("pdf/poisson", line_end.join(["x,g", *rows, ""]), sample="x", lam=1)
        except InvalidInput as error:
            return error.detail

    expected = reply()
    with mock.patch("probserve.formats.csv.cells.block_size", return_value=block):
        assert reply() == expected
