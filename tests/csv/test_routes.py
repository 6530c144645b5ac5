import gzip
import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from probserve.families import find_operation
from probserve.library import default_engine
from probserve.limits import Limits
from probserve.tables import estimates
from probserve.tables.request import read_request
from tests.csv.support import columns, job_for, numbers, written
from tests.support.memory import peak_of
from tests.support.servers import running_server

DATA = Path(__file__).parents[3] / "shared" / "data"
TABLE = "Pumps\r\n\r\nSite;Hours\r\nBø;0,5\r\nBø;-1\r\nÅs;NA\r\n"


def test_pdf(server):
    url = "/v1/csv/pdf/uniform?sample=hours&low=0&high=0.2e+1"
    reply = server.post(url, content=TABLE.encode("utf-16"))
    assert reply.content == "Site,Hours,density\nBø,0.5,0.5\nBø,-1,0.0\nÅs,NA,NaN\n".encode()
    assert reply.headers["content-type"] == "text/csv; charset=utf-8"
    assert reply.headers["probserve-outside-support"] == "1"
    assert reply.headers["probserve-dtype"] == "float64"
    assert "compute" in reply.headers["server-timing"]


def test_a_compressed_fit_in_a_named_charset(server):
    reply = server.post(
        "/v1/csv/fit/poisson?sample=件数&groups=都市",
        content=gzip.compress("都市,件数\n東京都,1\n東京都,\n東京都,4\n".encode("euc-jp")),
        headers={"content-encoding": "gzip", "content-type": 'text/csv; charset="EUC-JP"'},
    )
    assert reply.text.startswith("都市,lam,se_lam,loglik,status\n東京都,2.5,")
    assert reply.headers["probserve-missing"] == "1"


@pytest.mark.parametrize(
    ("url", "status", "detail"),
    [
        ("fit/gama?sample=hours", 404, "gamma"),
        ("elementwise/add", 404, "no route"),
        ("fit/gamma?sample=site", 422, "Row 4, column 'Site' is not a number"),
        ("fit/gamma?sample=hours&sample=site", 422, "twice"),
        ("fit/gamma?sample=hours&keep=sample", 422, "does not take 'keep'"),
        ("fit/gamma?sample=%ff", 400, "UTF-8"),
    ],
)
def test_problems(server, url, status, detail):
    reply = server.post(f"/v1/csv/{url}", content=TABLE)
    assert (reply.status_code, reply.json()["status"]) == (status, status)
    assert detail in reply.json()["detail"]


def test_a_form_is_not_taken_for_a_table(server):
    reply = server.post("/v1/csv/fit/normal?sample=hours", files={"file": TABLE.encode()})
    assert reply.status_code == 400
    assert "--data-binary" in reply.json()["detail"]


def test_an_error_is_short_and_repeats_no_cell(server):
    header = ",".join(f"{'😀' * 60}{number}" for number in range(500))
    for table in (f"{header}\n", "sample\n" + "secret" * 1000):
        reply = server.post("/v1/csv/fit/normal", content=table)
        assert reply.status_code == 422
        assert len(reply.content) < 2048
        assert "secret" not in reply.text


def test_keys_and_limits_apply():
    limits = {"max_text_body": 1000, "max_elements": 100, "max_json_reply_elements": 40}
    with running_server(api_keys="key", **limits) as server:

        def post(url, rows):
            table = "sample\n" + "".join(f"{row}\n" for row in range(rows))
            return server.post(f"/v1/csv/{url}", content=table)

        assert post("fit/poisson", 1).status_code == 401
        server.headers["authorization"] = "Bearer key"
        assert post("fit/poisson", 100).status_code == 200
        for url, rows, limit in (
            ("fit/poisson", 500, "MAX_TEXT_BODY"),
            ("fit/poisson", 101, "MAX_ELEMENTS"),
            ("fit/poisson?sample=sample,sample", 51, "MAX_ELEMENTS"),
            ("fit/poisson?groups=sample", 11, "MAX_JSON_REPLY_ELEMENTS"),
        ):
            reply = post(url, rows)
            assert reply.status_code == 413
            assert limit in reply.json()["detail"]


@pytest.mark.parametrize(
    ("route", "row", "words"),
    [
        ("pdf/poisson", "{},0,é", {"lam": 1}),
        ("pdf/poisson", "1,,=", {"lam": 1}),
        ("fit/poisson", "1,{} ,a", {"groups": "y"}),
        ("fit/poisson", "1,2,a", {"sample": "x,y,x,y", "groups": "z", "weights": "y"}),
        ("loglik/poisson", "1,{},a", {"lam": "y"}),
        ("fit/poisson", "1,{0},A{0}", {"groups": "y,z"}),
        ("fit/poisson", "1,{},😀", {"groups": "z,x"}),
        ("fit/dirichlet", "1,{},a", {"sample": "x,y", "normalize": True}),
    ],
)
def test_the_memory_that_is_reserved_is_enough(route, row, words, monkeypatch):
    # Small batches, so that what grows with the table is most of the estimate.
    monkeypatch.setattr("probserve.formats.csv.text.BLOCK", 1 << 10)
    monkeypatch.setattr(estimates, "BLOCK", 1 << 10)
    data = "\n".join(["x,y,z", *map(row.format, range(20_000))]).encode()
    words = {"sample": "x"} | {name: str(word) for name, word in words.items()}
    request = read_request(find_operation(*route.split("/")), words)

    table_job, peak = peak_of(lambda: job_for(route, data, **words))
    assert peak < estimates.to_read(request, memoryview(data), Limits())
    result = default_engine().run(table_job.job)
    assert peak_of(lambda: written(table_job, result))[1] < estimates.to_write(len(data), table_job)


@pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")
def test_real_data_gives_the_reference_fits(server):
    for entry in json.loads((DATA / "index.json").read_text()):
        words = {"sample": ",".join(entry["columns"])}
        if "per_gene_file" in entry["mle"]:
            words["groups"] = "gene_id"
        url, table = f"/v1/csv/fit/{entry['distribution']}", (DATA / entry["file"]).read_bytes()
        reply = columns(server.post(url, params=words, content=table).text)
        assert_allclose(numbers(reply["loglik"]).sum(), entry["loglik"], rtol=1e-9)


def test_tails_quantiles_and_several_labels(server):
    def reply(route, table="a,b,x\np,q,1\np,r,2\np,q,3\n"):
        return columns(server.post(f"/v1/csv/{route}", content=table).text)

    assert reply("cdf/uniform?sample=x&low=0&high=4")["probability"] == ["0.25", "0.5", "0.75"]
    assert reply("sf/uniform?sample=x&low=0&high=4")["probability"] == ["0.75", "0.5", "0.25"]
    assert reply("quantile/uniform?probability=1&low=0&high=4&header=false", "0.5\n")[
        "quantile"
    ] == ["2.0"]
    fits = reply("fit/normal?sample=x&groups=a,b&include_reason=true")
    assert (fits["a"], fits["b"], fits["reason"]) == (["p", "p"], ["q", "r"], ["0", "2"])


def test_a_warning_is_a_header_in_which_a_label_stays_text(server):
    table = 'groups,sample\n"é\r\nSet-Cookie: a",1\n"É\r\nSet-Cookie: a",2\n'
    reply = server.post("/v1/csv/fit/poisson", content=table)
    assert "'\\xe9" in reply.headers["probserve-warning"]
    assert "set-cookie" not in reply.headers
    assert (
        "probserve-warning" not in server.post("/v1/csv/fit/poisson", content="sample\n1\n").headers
    )
