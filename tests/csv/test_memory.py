"""What a CSV route reserves is enough."""

from functools import partial
from urllib.parse import urlencode

import pytest

from probserve.backends.protocol import Cancellation
from probserve.library import default_engine
from probserve.server.exchange import Head, NeedsMemory
from probserve.server.routes.compare_page import ColumnsExchange, RankingsExchange
from probserve.server.routes.csv import CsvExchange
from probserve.settings import Limits
from tests.support.memory import peak_of


def rows(row, count=20_000):
    return "\n".join(["x,y,z", *(row.format(n, n % 40) for n in range(count))])


WIDE = ",".join(["x", *(f"c{n}" for n in range(3000))]) + ("\n1" + "," * 3000) * 3


def head_of(words, **path):
    return Head(path, {}, urlencode(words).encode(), Limits(), 1, None, Cancellation())


def assert_reserved(route, table, words, kind=None):
    family, subject = route.split("/")
    head = head_of(words, subject=subject, drawn=0)
    body, asked = memoryview(table.encode()), []

    def decoded():
        exchange = (kind or partial(CsvExchange, family))(head)
        asked[:] = [exchange.decoding_bytes(body)]
        while True:
            try:
                return exchange, exchange.decode(body)
            except NeedsMemory as more:
                asked.append(more.size)

    decoded()  # so that no import is counted
    (exchange, job), peak = peak_of(decoded)
    assert peak < sum(asked)
    result = default_engine().run(job)
    assert peak_of(lambda: exchange.encode(job, result))[1] < exchange.encoding_bytes(job)


@pytest.mark.parametrize(
    ("route", "table", "words"),
    [
        ("pdf/poisson", rows("{},0,é"), {"lam": 1}),
        ("pdf/poisson", rows("1,,="), {"lam": 1}),
        ("pdf/poisson", WIDE, {"lam": 1}),
        ("fit/poisson", rows("1,{} ,a"), {"groups": "y"}),
        ("fit/poisson", rows("1,2,a"), {"sample": "x,y,x,y", "groups": "z", "weights": "y"}),
        ("loglik/poisson", rows("1,{},a"), {"lam": "y"}),
        ("fit/poisson", rows("1,{0},A{0}"), {"groups": "y,z", "exposure": "x"}),
        ("fit/poisson", rows("1,{},😀"), {"groups": "z,x"}),
        ("fit/dirichlet", rows("1,{},a"), {"sample": "x,y", "normalize": True}),
        ("fit/gamma", rows("1,{},a"), {"sample": "y", "observed": "x", "truncated_above": "1e9"}),
        ("compare/", rows("1,{},a{}", 2000), {"sample": "y", "groups": "y", "replicates": "0"}),
        (
            "quantile/best",
            "distribution,lam\n" + "poisson,1\n" * 20_000,
            {"sample": None, "probability": "0.5"},
        ),
        ("draw/poisson", rows("1,{},a", 500), {"sample": None, "lam": "x", "size": 200}),
        ("glm/poisson", rows("1,{0},a{1}"), {"sample": None, "formula": "x ~ y * z"}),
        ("glm/poisson", rows("1,{},a"), {"sample": None, "formula": "x ~ cr(y, df=20)"}),
        ("glm/poisson", rows("1,{0},a{1}"), {"design": "1,y,x", "groups": "z"}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_grows_with_the_table(route, table, words, monkeypatch):
    # Small blocks, so that they are little of the estimate.
    monkeypatch.setattr("probserve.formats.csv.cells.BLOCK", 1 << 10)
    monkeypatch.setattr("probserve.formats.csv.cells._BLOCK_A_COLUMN", 1 << 12)
    words = {name: word for name, word in ({"sample": "x"} | words).items() if word}
    assert_reserved(route, table, words)


@pytest.mark.parametrize("row", ["1,,", " 1,", '"1",', "1,,,,,,,,"])
def test_a_block_of_tiny_untidy_rows(row):
    table = "x,y\n" + "1,1\n" * 300 + f"{row}\n" * 20_000
    assert_reserved("pdf/poisson", table, {"sample": "x", "lam": 1})


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (rows("{}.5,1,a", 100_000), {"distributions": "normal,gamma"}),
        (rows("{}.5,{},a", 20_000), {"distributions": "weibull", "sample_upper": "1e9"}),
        (rows("{},{},a", 5000), {"exposure": "y"}),
        (rows("{0},{0},a", 1000), {"groups": "y"}),
    ],
    ids=["exact", "censored", "exposed", "labels"],
)
def test_the_pages_rankings(table, words):
    kind = partial(RankingsExchange, default_engine())
    assert_reserved("compare/", table, {"sample": "x", "replicates": 0} | words, kind)


@pytest.mark.parametrize("table", [WIDE, "x" + "," * 30_000 + "y\n1", rows("{},0,é")], ids=len)
def test_the_pages_list_of_columns(table):
    exchange, body = ColumnsExchange(head_of({})), memoryview(table.encode())
    exchange.decode(body)
    assert peak_of(lambda: exchange.decode(body))[1] < exchange.decoding_bytes(body)
