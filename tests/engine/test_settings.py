import pytest

from probserve import InvalidInput, environment
from probserve.settings import ServerSettings, Settings


def read(monkeypatch, kind=ServerSettings, **variables):
    monkeypatch.setattr("os.environ", variables)
    return environment.read(kind)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("memory_budget", "512MiB", 512 << 20),
        ("max_text_body", "1.5 GB", 1_500_000_000),
        ("max_binary_body", "1000", 1000),
        ("port", " 80 ", 80),
        ("max_elements", "1_000", 1000),
        ("timeout", "1e-2", 0.01),
        ("drain_delay", "0", 0),
        ("gpu_threshold", "0", 0),
        ("api_keys", "a, b,", ("a", "b")),
        ("root_path", "stats/", "/stats"),
        ("root_path", "/", ""),
        ("port", "", 8000),
        *(("request_log", word, False) for word in ("false", "False", "0", "off", "NO")),
        *(("request_log", word, True) for word in ("true", "TRUE", "1", "on", "yes")),
    ],
)
def test_spellings(monkeypatch, name, text, value):
    for variable in (f"PROBSERVE_{name.upper()}", f"probserve_{name}"):
        assert getattr(read(monkeypatch, **{variable: text}), name) == value


@pytest.mark.parametrize(
    "variable",
    [
        *("MEMORY_BUDGET=0", "MEMORY_BUDGET=-1", "MAX_TEXT_BODY=3 parsecs", "PORT=65536"),
        *("WORKERS=1.5", "THREADS=0", "MAX_RANK=33", "TIMEOUT=0", "TIMEOUT=nan", "TIMEOUT=inf"),
        *("DRAIN_DELAY=-1", "REQUEST_LOG=perhaps", "API_KEYS= , ", "DEVICE=tpu"),
        "THREADS=4097",
    ],
)
def test_a_bad_value_names_its_variable(monkeypatch, variable):
    name, text = f"PROBSERVE_{variable}".split("=")
    with pytest.raises(InvalidInput, match=f"^{name} must be"):
        read(monkeypatch, **{name: text})


def test_the_library_ignores_the_servers_settings(monkeypatch):
    assert read(monkeypatch, Settings, PROBSERVE_PORT="tcp://10.0.0.1:8000") == Settings()


def test_keys_are_never_shown(monkeypatch):
    assert "sesame" not in repr(read(monkeypatch, PROBSERVE_API_KEYS="sesame"))
