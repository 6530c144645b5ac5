"""Who may call, from where, and under what path."""

import json

import pytest

from probserve.server.http.processes import warn_if_open
from probserve.settings import ServerSettings
from tests.support.servers import eventually, running_server

ADD = {"url": "/v1/elementwise/add", "json": {"lhs": 1, "rhs": 2}}
KEYS = ("first-secret", "second-secret-voilà")  # its last byte is a space in Latin-1
ORIGIN = "https://app.example"


def bearer(key):
    return {"authorization": f"Bearer {key}".encode()}


@pytest.fixture(scope="module")
def locked():
    with running_server(
        api_keys=", ".join(KEYS), cors_origins=ORIGIN, root_path="stats/"
    ) as server:
        yield server


@pytest.mark.parametrize("header", [f"Bearer {KEYS[0]}", f"bearer  {KEYS[1]}"])
def test_each_key_opens(locked, header):
    assert locked.post(**ADD, headers={"authorization": header.encode()}).status_code == 200


@pytest.mark.parametrize(
    "header",
    [b"", b"Bearer", b"Bearer first", b"Basic first-secret", b"first-secret", b"Bearer \xff"],
)
def test_nothing_else_does(locked, header):
    reply = locked.post(**ADD, headers={"authorization": header})
    assert (reply.status_code, reply.json()["type"]) == (401, "unauthorized")
    assert reply.headers["www-authenticate"] == "Bearer"
    assert ("key is wrong" in reply.json()["detail"]) == header.startswith(b"Bearer ")


@pytest.mark.parametrize("prefix", ["", "/stats"])
def test_only_health_and_pages_are_open(locked, prefix):
    """A proxy may strip the prefix or leave it on."""
    pages = ("/", "/compare", "/docs", "/openapi.json", "/static/compare/main.js")
    for path in ("/healthz", "/readyz", "/v2/health/ready", *pages):
        assert locked.get(prefix + path).status_code == 200, path
    for path in ("/compare/columns", "/compare/rankings/0"):
        assert locked.post(prefix + path, content="sample\n1\n2").status_code == 401, path
    for path in ("/metrics", "/v1/info", "/v2", "/v2/models/pdf_gamma"):
        assert locked.get(prefix + path).status_code == 401, path
        assert locked.get(prefix + path, headers=bearer(KEYS[0])).status_code == 200, path
    assert locked.get(f"{prefix}/nowhere").status_code == 401
    assert list(locked.get(f"{prefix}/v2").json()) == ["error"]


def test_the_schema_names_the_prefix(locked):
    assert locked.get("/openapi.json").json()["servers"] == [{"url": "/stats"}]


def test_a_caller_without_a_key_can_read_the_refusal_after_uploading(locked):
    body = bytes(20 << 20)
    reply = locked.begin_post(ADD["url"], len(body), {"connection": "close"}, body).getresponse()
    assert (reply.status, json.load(reply)["type"]) == (401, "unauthorized")


def test_cors_is_for_the_listed_origins_only(locked, server):
    def allowed(target, origin):
        asks = {
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization",
        }
        reply = target.options(ADD["url"], headers={"origin": origin, **asks})
        return reply.headers.get("access-control-allow-origin")

    assert allowed(locked, ORIGIN) == ORIGIN
    assert allowed(locked, "https://other.example") is None
    assert allowed(server, ORIGIN) is None
    refusal = locked.post(**ADD, headers={"origin": ORIGIN})
    assert refusal.headers["access-control-allow-origin"] == ORIGIN


def test_no_key_reaches_the_log():
    with running_server(api_keys=KEYS[0]) as server:
        for key in KEYS:
            server.post(f"{ADD['url']}?key={key}", json=ADD["json"], headers=bearer(key))
        eventually(lambda: [line["key"] for line in server.logged_requests()[-2:]] == [1, None])
        server.process.terminate()
        server.process.wait(60)
        assert "secret" not in server.log()


@pytest.mark.parametrize(
    ("host", "keys", "warns"),
    [
        ("0.0.0.0", "", True),
        ("::", "", True),
        ("0.0.0.0", "k", False),
        ("::1", "", False),
        ("localhost", "", False),
    ],
)
def test_listening_beyond_loopback_without_a_key_is_warned_of(host, keys, warns, caplog):
    warn_if_open(ServerSettings(host=host, api_keys=(keys,) if keys else ()))
    assert ("PROBSERVE_API_KEYS" in caplog.text) == warns


def test_an_offer_of_http2_does_not_lose_the_body(server):
    offer = {
        "connection": "Upgrade, HTTP2-Settings",
        "upgrade": "h2c",
        "http2-settings": "AAMAAABk",
    }
    for _ in range(2):
        assert server.post(**ADD, headers=offer).json()["result"]["data"] == [3]
