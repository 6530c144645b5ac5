"""The reference tables list what the code has."""

import re
from dataclasses import fields
from pathlib import Path

from probserve import environment
from probserve.server.problems import KINDS
from probserve.settings import ServerSettings, Settings

DOCS = Path(__file__).parents[2] / "docs"


def test_every_problem_is_listed_with_its_status():
    listed = re.findall(r"^\| (\d+) \| `([\w-]+)` \|", (DOCS / "api.md").read_text(), re.MULTILINE)
    assert listed == [(str(kind.status), error.code) for error, kind in KINDS.items()]


def test_every_setting_is_listed_with_its_default(monkeypatch):
    page = (DOCS / "settings.md").read_text()
    rows = re.findall(r"^\| `PROBSERVE_(\w+)` (†?) ?\| (?:`(.*?)`)?", page, re.MULTILINE)
    assert {name.lower() for name, *_ in rows} == {each.name for each in fields(ServerSettings)}
    assert {name.lower() for name, mark, _ in rows if mark} == {e.name for e in fields(Settings)}
    monkeypatch.setattr("os.environ", {f"PROBSERVE_{name}": shown for name, _, shown in rows})
    documented = environment.read(ServerSettings)
    assert documented == ServerSettings(cache_dir=documented.cache_dir)
    assert documented.kernel_cache == ServerSettings().kernel_cache


def test_every_metric_is_listed(server):
    page = (DOCS / "running.md").read_text()
    served = set(re.findall(r"^# TYPE (\w+)", server.get("/metrics").text, re.MULTILINE))
    assert set(re.findall(r"^\| `(probserve_\w+)`", page, re.MULTILINE)) == served
