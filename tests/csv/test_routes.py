import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probserve
from tests.csv.support import columns, numbers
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
    assert reply.text.startswith("都市,lam,se_lam,loglik,status,distribution\n東京都,2.5,")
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
    reply = server.post("/v1/csv/fit/poisson?groups=groups", content=table)
    assert "'\\xe9" in reply.headers["probserve-warning"]
    assert "set-cookie" not in reply.headers
    assert (
        "probserve-warning" not in server.post("/v1/csv/fit/poisson", content="sample\n1\n").headers
    )


def test_a_draw_says_its_seed(server):
    url, table = "/v1/csv/draw/poisson?size=3", "site,lam\na,5\nb,500\n"
    reply = server.post(url, content=table)
    seed = int(reply.headers["probserve-seed"])
    found = columns(reply.text)
    assert (found["site"], found["draw"]) == ([*"aaabbb"], [*"012012"])
    expected = probserve.draw("poisson", lam=[5.0, 500], size=3, seed=seed).sample
    assert numbers(found["sample"]).tolist() == expected.ravel().tolist()
    assert server.post(f"{url}&seed={seed}", content=table).text == reply.text


def test_a_regression(server):
    table = "y,arm,hours\n2,a,1\n6,a,3\n30,b,5\n6,b,1\n"
    query = {"formula": "y ~ arm + offset(log(hours))"}
    found = columns(server.post("/v1/csv/glm/poisson", params=query, content=table).text)
    assert found["term"] == ["Intercept", "arm[T.b]"]
    assert_allclose(numbers(found["coefficient"]), np.log([2, 3]))
    assert server.post("/v1/csv/fit/poisson", params=query, content=table).status_code == 422


def test_what_a_url_does_to_pluses_and_quotes(server):
    table = "y,a,weights\n1,2,70\n3,4,80\n"
    detail = server.post("/v1/csv/glm/poisson?formula=y~1+a&weights=", content=table).json()[
        "detail"
    ]
    assert detail.endswith("between `1` and `a`. In a URL, write + as %2B.")
    reply = server.post('/v1/csv/fit/poisson?sample=y&weights=""', content=table)
    assert columns(reply.text)["lam"] == ["2.0"]


def test_what_a_small_request_makes_vast_is_refused_before_it_is_made():
    table = "y,a,b\n" + "".join(f"1,a{n % 900},b{n % 10}\n" for n in range(9000))
    with running_server(memory_budget="128MiB") as server:
        for route, query, status, words in (
            ("glm/poisson", {"formula": "y ~ a"}, 413, "MEMORY_BUDGET"),
            ("glm/poisson", {"formula": "y ~ a * b"}, 413, "MAX_ELEMENTS"),
            ("glm/poisson", {"formula": "y ~ (a + b)**999"}, 422, "up to 10"),
            ("glm/poisson", {"formula": "y ~ poly(y, 10**9)"}, 422, "at most 100"),
            ("draw/poisson", {"lam": "y", "size": 10**6}, 413, "MAX_ELEMENTS"),
            ("draw/poisson", {"lam": "y", "size": 5000}, 413, "MEMORY_BUDGET"),
            ("glm/poisson", {"formula": "y ~ b"}, 200, "b[T.b9]"),
        ):
            reply = server.post(f"/v1/csv/{route}", params=query, content=table)
            assert (reply.status_code, words in reply.text) == (status, True), reply.text
