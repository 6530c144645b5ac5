"""The reference tables list what the code has."""

import re
from pathlib import Path

from probserve.server.problems import KINDS
from probserve.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


def test_every_problem_is_listed_with_its_status():
    listed = re.findall(r"^\| (\d+) \| `([\w-]+)` \|", (DOCS / "api.md").read_text(), re.MULTILINE)
    assert listed == [(str(kind.status), error.code) for error, kind in KINDS.items()]


def test_every_setting_is_listed_with_its_default():
    page = (DOCS / "settings.md").read_text()
    rows = dict(re.findall(r"^\| `PROBSERVE_(\w+)`[ †]+\| (?:`(.*?)`)?", page, re.MULTILINE))
    for name, field in Settings.model_fields.items():
        shown = rows[name.upper()]
        assert (
            (getattr(Settings(**{name: shown}), name) == field.default)
            if shown
            else not field.default
        )


def test_every_metric_is_listed(server):
    page = (DOCS / "operations.md").read_text()
    served = set(re.findall(r"^# TYPE (\w+)", server.get("/metrics").text, re.MULTILINE))
    assert set(re.findall(r"^\| `(probserve_\w+)`", page, re.MULTILINE)) == served
