"""Tables as R, statistics offices and counting tools save them."""

import pytest

from probserve.errors import InvalidInput
from tests.csv.support import answer, columns, job_for, labels_of, sample_of, warnings_for


@pytest.mark.parametrize(
    "table",
    [
        '"x","site"\n"1",2,"a"\n"2",4.5,"b c"\n',
        '"x" "site"\n"1" 2 "a"\n"2" 4.5 "b c"\n',
        '"x"\n"1" 2\n"2" 4.5\n',
        '"x"\n"1",2\n"2",4.5\n',
        "x\tn\ngene1\t2\t7\ngene2\t4.5\t8\n",
        "x,site\nfirst,2,a\nsecond,4.5,b\n",
        '"x";"n"\r\n"1";2;1\r\n"2";4,5;1\r\n',
        "id      x\n 1    2.0\n10    4.5\n",
        "  id    x  \n   1    2  \n\n  10  4.5  \n",
        "A survey of x\n\nid  x\n1 \t 2\n2\t4.5",
        "     x site\n0  2.0    a\n1  4.5    b\n",
    ],
)
def test_row_names_and_spaces(table):
    assert sample_of(table) == [2, 4.5]


def test_row_names_with_no_quotes_are_warned_of():
    assert "one cell short" in warnings_for("fit/normal", "x\ty\n1\t5\t9\n2\t7\t9\n", sample="x")
    assert not warnings_for("fit/normal", '"x" "y"\n"1" 5 9\n"2" 7 9\n', sample="x")


@pytest.mark.parametrize("end", ["", ","])
def test_a_short_header_that_a_spreadsheet_has_padded_is_warned_of(end):
    table = f"x,site,\n1,2,a{end}\n2,4,b{end}\n"
    assert "move the header" in warnings_for("fit/normal", table, sample="x")
    assert not warnings_for("fit/normal", "x,site,\n2,a,\n4,b,\n", sample="x")


def test_thousands_are_not_row_names():
    assert sample_of("x\n1 234\n2 345\n") == [1234, 2345]
    assert sample_of("x\n1 234,5\n2 345\n678\n") == [1234.5, 2345, 678]


def test_row_names_are_the_column_called_underscore():
    table = "s1 s2\ng1 1 3\ng2 10 30\n"
    found = columns(answer("fit/poisson", table, sample="s1,s2", groups="_"))
    assert (found[""], found["lam"]) == (["g1", "g2"], ["2.0", "20.0"])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,x\na,1,5\nb,2,5\n", "Row 2 goes on past the last column"),
        ("id  w  x\na   1  2\nb      4  \nc   1  2\n", "Row 3 ends before column 'x'"),
        ("id  x\na   1\nNew York  2\nb   3\n", "Row 3 goes on past the last column"),
        ("date,wait x\n2024-01-01 10,5\n", "no column 'x'"),
        ("id,x\na,1\nSource: an office\nb,2\n", "Row 3 ends before column 'x'"),
        ("id,x\na,1\nb\n", "Row 3 ends before column 'x'"),
        ("id,w,x\na,1,1\n\nb,2\n", "Row 4 ends before column 'x'"),
        ("year;x\n2001;1\n2002\n\nSource: an office\n", "Row 3 ends before column 'x'"),
        ("id,x\na,1\nNew York City,12 kg\n", "Row 3, column 'x' is not a number"),
        ("x  y  at\n1.5  2  Jan 1\n2.5  4  Jan 2\n", "no column 'x'"),
        ("x\ty\n1.5\t5\t9\n2.5\t7\t9\n", "Row 2 goes on past the last column"),
        ("id,x\nGET: /a,1\nGET: /a,3x\n", "Row 3, column 'x' is not a number"),
        ("id,at,x\nweb,a,1\nweb,Bank of America\n", "Row 3 ends before column 'x'"),
        ("x\n1\n2\nabc\n", "Row 4, column 'x' is not a number"),
    ],
)
def test_what_could_be_misread_is_refused(table, message):
    with pytest.raises(InvalidInput, match=message):
        sample_of(table)


@pytest.mark.parametrize("header", ["year;x\n2001;1\n2002;2\n", "id,x\na,1\nb,2\n", "x\n1\n2\n"])
@pytest.mark.parametrize(
    ("notes", "count"),
    [
        ("__________\nSource: an office\n", 2),
        ("\nProvisional\n", 1),
        ("Counts are rounded", 1),
        ('"Note: one line\nand another"\n(c) An office\n\n', 3),
        ("# written by a tool\n", 1),
        ("1) Estimated\n", 1),
    ],
)
def test_notes_below_are_skipped_and_reported(header, notes, count):
    assert sample_of(header + notes) == [1, 2]
    assert f"notes below the table: {count}," in warnings_for(
        "fit/normal", header + notes, sample="x"
    )


def test_a_spreadsheet_pads_its_notes():
    table = "id,x,y\na,1,1\nb,2,2\n,,\nSource: an office,,\n"
    assert labels_of(job_for("fit/normal", table, sample="x", groups="id")) == ["a", "b"]


@pytest.mark.parametrize(
    "last", ['"a cell of\nmore than one line",3', "New York City,", "Remark: fine,3"]
)
def test_a_last_row_with_words_is_data(last):
    table = f"id,x\na,1\nb,2\n{last}\n"
    assert len(sample_of(table)) == 3
    assert not warnings_for("fit/normal", table, sample="x")


def test_a_last_row_that_opens_like_a_note_is_data():
    assert sample_of("id,code,x\nGET: /a,200,1\nGET: /b,timeout,3000\n") == [1, 3000]


def test_a_last_cell_of_several_lines_is_data():
    assert sample_of('x,remark\n1,a\n2,"see\nthe note: it is long"\n') == [1, 2]


@pytest.mark.parametrize("dots", ["..", "...", "\N{HORIZONTAL ELLIPSIS}"])
def test_dots_are_missing(dots):
    assert columns(answer("fit/poisson", f"x\n1\n{dots}\n3\n{dots}\n", sample="x"))["lam"] == [
        "2.0"
    ]


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", " ", "   "])
@pytest.mark.parametrize("sample", ["2", "#2"])
def test_no_header(delimiter, sample):
    table = "a,2\nb,4\na,6\n".replace(",", delimiter)
    found = columns(answer("fit/poisson", table, sample=sample, groups=1, header=False))
    assert (found["#1"], found["lam"]) == (["a", "b"], ["4.0", "4.0"])


def test_with_no_header_only_a_sample_or_groups_is_a_bare_integer():
    found = columns(answer("cdf/uniform", "1,4\n", sample=1, low=0, high="#2", header=False))
    assert found == {"#1": ["1"], "#2": ["4"], "probability": ["0.25"]}
    assert sample_of("1,5\n2,5\n", sample=1, header=False, decimal="comma") == [1.5, 2.5]
    with pytest.raises(InvalidInput, match="Row 2, column '#1' is not a number"):
        sample_of("1\nx\n3\n", sample=1, header=False)


def test_a_header_of_numbers_is_a_header_with_a_warning():
    table = "g1\t2\ng2\t4\ng3\t6\n"
    assert sample_of(table, sample=2) == [4, 6]
    assert "header=false" in warnings_for("fit/normal", table, sample=2)
    with pytest.raises(InvalidInput, match="header=false"):
        sample_of(table, sample=1)


@pytest.mark.parametrize("name", ["wait, in hours", "1,2"])
def test_an_exact_name_wins_over_commas(name):
    table = f'"{name}",1,2,wait,in hours\n7,0,0,0,0\n'
    assert sample_of(table, sample=name) == [7]
    assert labels_of(job_for("fit/normal", table, sample="wait", groups=name)) == ["7"]


@pytest.mark.parametrize(
    ("route", "table", "words", "warning"),
    [
        ("fit/poisson", "g,x\nLund,1\nLUND,2\n", {"groups": "g"}, "'Lund' and 'LUND' differ"),
        ("fit/poisson", "g\tx\na\t1\n__no_feature\t9\n__ambiguous\t9\n", {}, "__no_feature, __amb"),
        ("fit/gamma", "x\n0\n1\n2\n", {}, "The fit: an observation has a zero"),
        ("fit/normal", "g,x\na,1\na,1\n", {"groups": "g"}, "Group 'a': the data are constant"),
        ("fit/dirichlet", "a,b\n30,70\n40,60\n", {"sample": "a,b"}, "normalize"),
        ("pdf/dirichlet", "a,b\n.33,.66\n", {"sample": "a,b", "alpha": "1,2"}, "normalize"),
        ("fit/poisson", "g,x\né,1\n".encode() + "é,1\n".encode("cp1252"), {}, "Windows-1252"),
        ("fit/poisson", "g,x\n東京都,1\n".encode("shift_jis"), {}, "another charset"),
    ],
)
def test_warnings(route, table, words, warning):
    assert warning in warnings_for(route, table, **{"sample": "x"} | words)


def test_normalize_divides_each_row_by_its_sum():
    shares, words = "a,b\n0.25,0.75\n0.5,0.5\n0.125,0.875\n", {"sample": "a,b"}
    counts = "a,b\n25,75\n1,1\nNA,3\n1,7\n"
    expected = answer("fit/dirichlet", shares, **words)
    assert answer("fit/dirichlet", counts, normalize=True, **words) == expected
    for row in ("0,0", "-1,-3"):
        found = answer("pdf/dirichlet", f"a,b\n{row}\n", normalize=True, alpha="1,1", **words)
        assert columns(found)["density"] == ["0.0"]


@pytest.mark.parametrize("label", ["µg ± €", "ß", "Œuvre “q”", "😀", "é" * 40, "–"])  # noqa: RUF001
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("end", ["", "\n"])
def test_text_that_is_unlike_prose_is_decoded(label, encoding, end):
    data = f"id,x\n{label},-1e-5{end}".encode(encoding, "replace")
    expected = label.encode(encoding, "replace").decode(encoding)
    assert labels_of(job_for("fit/normal", data, sample="x", groups="id")) == [expected]


@pytest.mark.parametrize(
    "table",
    [
        "time,x,rain\nUTC,degC,mm\n2024-01-01,2,0\n2024-01-02,4.5,1\n",
        "Station 7\nday;x;rain\n;[°C];(mm)\n1;2;0\n2;4,5;1\n",
        "yyyy  mm   x   rain\n         degC   mm\n2024   1   2    0\n2024   2  4.5   1\n",
        '"at","x"\n"TS","m/s"\n"","Avg"\n"2024-01-01",2\n"2024-01-02",4.5\n',
        "x\n1/s\n2\nx\n1/s\n4.5\n",
        "station,x\nID,mm\nKJFK,2\nKLGA,4.5\n",
        "#YY MM x\n#yr mo m/s\n2024 01 2\n2024 02 4.5\n",
        "time,x,cloud,rain,sun\nUTC,K,1,0.1 mm,W m-2\n2024-01-01,2,0,3,9\n2024-01-02,4.5,1,4,8\n",
        "agency\tdate\tx\n5s\t20d\t14n\nUSGS\t2024-01-01\t2\nUSGS\t2024-01-02\t4.5\n",
    ],
)
def test_a_row_of_units_is_skipped_and_reported(table):
    assert sample_of(table) == [2, 4.5]
    assert "skipped as a row of units" in warnings_for("fit/normal", table, sample="x")


@pytest.mark.parametrize(
    "first",
    ["a,12 kg", "a,<5", "a,$3", "a,(5)", "a,#DIV/0!", "b,lost", "a,lost", ",EUR 12", ",ND", ",O.5"],
)
def test_a_first_row_with_a_bad_value_is_no_row_of_units(first):
    with pytest.raises(InvalidInput, match="Row 2, column 'x'"):
        sample_of(f"id,x\n{first}\nb,2\nc,3\n")


def test_rows_keep_their_numbers_below_units():
    with pytest.raises(InvalidInput, match="Row 303, column 'x'"):
        sample_of("x,y\nmm,kg\n" + "1,2\n" * 300 + "lost,2\n")


@pytest.mark.parametrize(
    ("table", "is_warned"),
    [
        ("id,x\na,1.5\nb,2\nc,4\n,7.5\n", True),
        ("x,y\n3,1\n5,1\n40,NA\n48,2\n", True),
        ("year,x\n2001,3\n2002,5\n,8\n", True),
        ("id,x\na,1\nb,2\nc,3\n", False),
        ("year,x\n2001,1\n2002,2\n2003,3\n", False),
        ("id,x\na,1\nb,2\n,4\n", False),
        ("x\n0\n0\n0\n", False),
        ("x\n0\n4\n4\n", False),
    ],
)
def test_an_unlabelled_row_of_sums_is_warned_of(table, is_warned):
    assert ("sum of the rows" in warnings_for("fit/normal", table, sample="x")) == is_warned


@pytest.mark.parametrize(
    "table",
    ["day,x\nUTC,mm\n2024-01-01,\n2024-01-02,\n2024-01-03,3\n", "id,x,n\nA,NA,lost\nB,,1\nC,3,2\n"],
)
def test_first_rows_that_lack_a_value_are_data(table):
    assert str(sample_of(table)) == "[nan, nan, 3.0]"


def test_tabs_win_over_spaces_that_also_cut_evenly():
    rows = "".join(f"{n}\t{n}0\t7{n}\t2024-01-0{n} 10:00\n" for n in (3, 4))
    assert sample_of("Patient ID\tx\tweight\tvisit\n" + rows) == [30, 40]
    job = job_for("fit/normal", "id\tx\nAda King\t1\nAlan Turing\t2\n", sample="x", groups="id")
    assert labels_of(job) == ["Ada King", "Alan Turing"]
