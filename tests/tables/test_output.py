"""Output is whole or absent, is in the format of its name, and never replaces an input."""

import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from matplotlib.figure import Figure  # before HOME moves, since it makes folders there
from typer.testing import CliRunner

from probserve.cli import app
from tests.tables.support import command

TABLE = "site,sample\na b,1\nc,3\n"
SCORE = ["pdf", "poisson", "a.csv", "--lam", "2"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a.csv").write_text(TABLE)
    (tmp_path / "old.csv").write_text("yesterday")
    return tmp_path


def assert_untouched(folder, *others):
    assert {file.name for file in folder.iterdir()} == {"a.csv", "old.csv", *others}
    assert [(folder / name).read_text() for name in ("a.csv", "old.csv")] == [TABLE, "yesterday"]


def process(*words, start=subprocess.run, **keywords):
    return start([sys.executable, "-m", "probserve", *words], **keywords)


@pytest.mark.parametrize("name", ["b.txt", "b.TSV", "b.csv.gz", "b.tsv.bz2", "b.xz", "b.2024"])
def test_the_suffix_decides_the_format(name):
    command(*SCORE, "-o", name)
    found = pd.read_csv(name, sep="\t" if ".tsv" in name.lower() else ",")
    assert (list(found), found.site.tolist()) == (["site", "sample", "density"], ["a b", "c"])


@pytest.mark.parametrize("name", ["b.xlsx", "b.JSON", "b.csv.zip", "b.parquet.gz", "b.json.gz"])
def test_a_format_that_is_not_written_is_refused_before_any_work(name, folder):
    done = CliRunner().invoke(app, ["fit", "poisson", "absent.csv", "-o", name])
    assert (done.exit_code, "format that is not written" in done.stderr) == (2, True)
    assert_untouched(folder)


@pytest.mark.parametrize(
    "line",
    [
        "~/a.csv -o a.csv",
        "a.csv -o ~/a.csv",
        "a.csv -o ./a.csv",
        "a.csv -o hard.csv",
        "a.csv -o absent/../a.csv",
        "a.csv -o a.csv/../a.csv",
        "a.csv --plot soft.png",
        "a.csv --parameters ~/old.csv -o old.csv",
    ],
)
def test_no_spelling_replaces_an_input(line, folder):
    (folder / "soft.png").symlink_to("a.csv")
    (folder / "hard.csv").hardlink_to("a.csv")
    done = CliRunner().invoke(app, f"fit poisson {line}")
    assert (done.exit_code, "itself" in done.stderr) == (2, True)
    assert_untouched(folder, "soft.png", "hard.csv")


def test_a_tilde_that_names_no_user_is_part_of_the_name():
    command("fit", "poisson", "a.csv", "-o", "~$fits.csv")
    found = command("pdf", "poisson", "a.csv", "--parameters", "~$fits.csv")
    assert found.stdout == command(*SCORE).stdout


def test_standard_input_is_an_input(folder):
    with (folder / "a.csv").open() as table:
        done = process("fit", "poisson", "-", "-o", "a.csv", stdin=table, capture_output=True)
    assert (done.returncode, b"the table itself" in done.stderr) == (2, True)
    assert_untouched(folder)


def test_a_full_disk(folder):
    resource = pytest.importorskip("resource")
    words = "draw", "poisson", "a.csv", "--lam", "2", "--size", "9999", "-o", "old.csv"
    done = process(
        *words,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
    )
    assert (done.returncode, b"old.csv: File too large" in done.stderr) == (2, True)
    assert_untouched(folder)


@pytest.mark.one_case
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_in_the_middle_of_writing(number, folder):
    (folder / "old.csv").rename(old := folder / "old.csv.xz")  # which is slow to write
    words = "draw", "normal", "a.csv", "--mu", "0", "--sigma", "1", "--size", "2000000"
    with process(*words, "-o", old, start=subprocess.Popen) as running:
        while not any(file.stat().st_size for file in folder.glob(".*")):
            assert running.poll() is None
            time.sleep(0.01)
        running.send_signal(number)
    assert running.returncode != 0
    old.rename(folder / "old.csv")
    drafts = [file.name for file in folder.glob(".*")] if number == signal.SIGKILL else []
    assert_untouched(folder, *drafts)


def test_a_picture_that_fails_leaves_both_files(folder, monkeypatch):
    def fail(_, file, **__):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Figure, "savefig", fail)
    (picture := folder / "fit.png").write_text("a picture")
    assert CliRunner().invoke(app, "fit poisson a.csv -o old.csv --plot fit.png").exit_code == 2
    assert picture.read_text() == "a picture"
    assert_untouched(folder, "fit.png")


def test_a_replaced_file_keeps_its_mode_and_its_links(folder):
    (old := folder / "old.csv").chmod(0o600)
    (folder / "latest.csv").symlink_to("old.csv")
    command(*SCORE, "-o", "~/latest.csv")
    assert (old.read_text(), old.stat().st_mode & 0o777) == (command(*SCORE).stdout, 0o600)


def test_devices_and_redirections_are_written_in_place(folder):
    command(*SCORE, "-o", os.devnull)
    with (folder / "old.csv").open("a") as log:
        process(*SCORE, "-o", "/dev/stdout", stdout=log, check=True)
    assert (folder / "old.csv").read_text() == "yesterday" + command(*SCORE).stdout
