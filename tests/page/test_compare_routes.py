"""The routes behind the page at /compare."""

import numpy as np
import pytest
from scipy import stats

from probserve.server.routes.compare_page import MOST_GROUPS

WAITS = stats.gamma(3, scale=2).rvs(300, random_state=0)
TABLE = "site,wait\n" + "\n".join(f"{'ab'[i % 2]},{x}" for i, x in enumerate(WAITS))
QUERY = {"sample": "wait", "groups": "site", "replicates": 99}


def listed(server, table, **query):
    return server.post("/compare/columns", params=query, content=table).raise_for_status().json()


@pytest.mark.parametrize(
    ("table", "names", "cells"),
    [
        ("a,b\nx,1.5\ny,2\n", ["a", "b"], ["1.5", "2"]),
        ("Waits, in hours\n\na;b\nx;1,5\ny;2\n", ["a", "b"], ["1,5", "2"]),
        ("site name\twait, ms\nx y\t1\nz\t2\n", ["site name", "wait, ms"], ["1", "2"]),
        ("wait\n1,5\n2,25\n", ["wait"], ["1,5", "2,25"]),
        ("é,ü\nx,1\n".encode("utf-16"), ["é", "ü"], ["1"]),
    ],
)
def test_the_columns_are_those_that_compare_finds(server, table, names, cells):
    *_, last = columns = listed(server, table)["columns"]
    assert [each["name"] for each in columns] == names
    assert last["cells"] == cells
    assert [each for each in columns if each["hasNumbers"]] == [last]
    query = {"sample": last["word"], "replicates": 0}
    assert server.post("/v1/csv/compare", params=query, content=table).status_code == 200


def test_a_first_row_of_numbers_is_doubted(server):
    assert listed(server, "2023,2024\n1,2\n")["numberInHeader"] == "2023"
    assert listed(server, "2023,2024\n1,2\n")["columns"][1]["word"] == "`2024`"
    assert listed(server, "7.5\n1\n", header="false")["columns"][0]["cells"] == ["7.5", "1"]
    assert not listed(server, TABLE)["numberInHeader"]


def test_the_table_is_the_csv_routes_and_the_picture_is_of_the_ranking_asked_for(server):
    reply = server.post("/compare/rankings/1", params=QUERY, content=TABLE).json()
    assert reply["table"] == server.post("/v1/csv/compare", params=QUERY, content=TABLE).text
    assert [each["title"] for each in reply["rankings"]] == ["a", "b"]

    picture, waits = reply["picture"], WAITS[1::2]
    histogram, place = picture["histogram"], picture["distributions"].index("gamma")
    assert histogram["heights"] == pytest.approx(
        np.histogram(waits, histogram["edges"], density=True)[0]
    )
    peer = stats.gamma(*stats.gamma.fit(waits, floc=0))
    assert histogram["curves"][place] == pytest.approx(peer.pdf(histogram["points"]), rel=1e-3)
    levels = (np.sort(waits).searchsorted(picture["quantiles"]["data"]) + 0.5) / len(waits)
    assert picture["quantiles"]["fitted"][place] == pytest.approx(peer.ppf(levels), rel=1e-3)


def test_an_infinite_parameter_can_be_sent_back(server):
    table, query = "x\n1.5\n2\n2.5\n3\n3.5", {"sample": "x", "distributions": "student_t"}
    reply = server.post("/compare/rankings/0", params=query, content=table).json()
    (fit,) = reply["rankings"][0]["fits"]
    assert fit["parameters"]["df"] == "Infinity"
    tail = server.post("/v1/sf/student_t", json={"sample": 2.5, **fit["parameters"]}).json()
    assert tail["probability"]["data"] == [pytest.approx(0.5)]


@pytest.mark.parametrize(
    ("route", "table", "words"),
    [
        ("columns", "", "empty"),
        ("columns", b"PK\x03\x04\x14\0", "a workbook"),
        ("rankings/0", "site,wait\n", "no rows"),
        ("rankings/2", TABLE, "from 0 to 1"),
        (
            "rankings/0",
            "site,wait\n" + "".join(f"{n},1\n" for n in range(MOST_GROUPS + 1)),
            "1,001",
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_refusal_names_its_cause(server, route, table, words):
    reply = server.post(f"/compare/{route}", params=QUERY, content=table)
    assert reply.is_client_error
    assert words in reply.json()["detail"]
