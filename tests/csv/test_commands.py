import os
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import probserve
from probserve.cli import app
from probserve.library import default_engine
from probserve.tables.plot.figure import MOST_PANELS, figure
from tests.csv.support import answer, columns, job_for

TABLE = "site;serving\n$a_$;30,5\nb\x1b[2J;10\n$a_$;20\nb\x1b[2J;10\n$a_$;NA\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(TABLE)
    return lambda line, **more: CliRunner().invoke(app, line, catch_exceptions=False, **more)


def test_fit_prints_a_table(run):
    done = run("fit normal data.csv --sample serving --groups site")
    header, first, second = (line.split() for line in done.stdout.splitlines())
    assert header == [
        "site",
        "mu",
        "sigma",
        "se_mu",
        "se_sigma",
        "loglik",
        "status",
        "distribution",
    ]
    assert first[:3] + first[-3:-1] == ["$a_$", "25.25", "5.25", "0", "converged"]
    assert second[:1] + second[-4:-1] == [r"b\x1b[2J", "2", "no", "estimate"]
    assert done.stderr == "Observations missing: 1\nGroup 'b?[2J': the data are constant.\n"


@pytest.mark.parametrize(
    ("line", "table", "said"),
    [
        (
            "gamma",
            "Title\n\nsample\n1\n\n2\n0\n0\n",
            ["The fit: an observation has a zero", "row 7."],
        ),
        (
            "gamma --weights weights",
            "sample,weights\n-1,0\n0,1\nNA,1\n-2,1\n",
            ["outside the support, first in row 5"],
        ),
        (
            "poisson --sample a,b --groups g",
            "g,a,b\nx,1,2\ny,0,0\nz,1,1\nz,1,.5\nx,-1,1\n",
            ["Group 'x' and 1 more: an", "row 6.", "Group 'y': all counts are zero."],
        ),
        (
            "uniform --groups g --low low",
            "g,sample,low\nx,1,0\ny,5,4\ny,3,4\n",
            ["Group 'y'", "row 4."],
        ),
        ("dirichlet --sample a,b --alpha 2,2", "a,b\n.5,.5\n40,60\n", ["support, first in row 3"]),
        ("negative_binomial", "sample\n4\n5\n", ["The fit: the counts are not overdispersed."]),
        ("normal", "sample\n", ["The fit: no observations"]),
    ],
)
def test_fit_says_why_there_is_no_estimate(run, line, table, said):
    done = run(f"fit {line} - -o -", input=table)
    assert done.exit_code == 0
    assert [words for words in said if words not in done.stderr] == []
    assert done.stdout.splitlines()[0].endswith(",status,distribution")


def test_the_reason_is_a_column_on_request(run):
    line = "fit normal data.csv --sample serving --groups site --include-reason"
    assert run(line).stdout.endswith("2 no estimate  2 the data are constant  normal\n")
    expected = answer("fit/normal", TABLE, sample="serving", groups="site", include_reason=1)
    assert run(f"{line} -o -").stdout == expected
    assert columns(expected)["reason"] == ["0", "2"]


def test_help_lists_only_flags_that_work(run):
    shown = " ".join(run("pdf --help", env={"COLUMNS": "200"}).stdout.split())
    assert "Of gamma, beta." in shown
    assert [flag for flag in ("grad-output", "include-value") if flag in shown] == []


def test_another_librarys_flag_is_translated(run):
    assert "xi is -c" in run("fit generalized_extreme_value data.csv --sample serving --c 1").stderr


def test_the_commands_write_what_the_routes_do(run, tmp_path):
    run("fit gamma data.csv --sample serving --alpha 2 -o fit.csv")
    expected = answer("fit/gamma", TABLE, sample="serving", alpha=2)
    assert (tmp_path / "fit.csv").read_text() == expected

    done = run("pdf --is-log normal - --sample serving --mu -1 --sigma 2", input=TABLE)
    assert done.stdout == answer("pdf/normal", TABLE, sample="serving", mu=-1, sigma=2, is_log=1)
    assert not done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit gamma absent.csv", "absent.csv: No such file"),
        ("fit gamma .", "Is a directory"),
        ("fit gama data.csv", "The nearest is 'gamma'"),
        ("fit gamma data.csv", "Row 1 has: site, serving"),
        ("fit gamma data.csv --sample serving --lam 1", "does not take 'lam'"),
        ("fit gamma data.csv --sample serving --plot fit.doc", ".png"),
        ("fit gamma data.csv --sample serving -o absent/fit.csv", "No such file"),
        ("pdf poisson data.csv --sample serving --lam 1 -o data.csv", "the table itself"),
        ("pdf poisson data.csv --sample site --lam 1 -o out.csv", "Row 2, column 'site'"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(run, tmp_path, line, message):
    done = run(line)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert [file.read_text() for file in tmp_path.iterdir()] == [TABLE]


def test_a_long_file_shows_progress_apart_from_its_rows(run, monkeypatch):
    line = "pdf poisson data.csv --sample serving --lam 1 --no-check-support"
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)  # a terminal's bar is redrawn as time passes
    quiet = run(line)
    monkeypatch.setattr("probserve.cli.run._LONG_FILE", 1)
    done = run(line)
    assert done.stdout == quiet.stdout
    assert [row.split()[0] for row in done.stderr.splitlines() if "100%" in row] == [
        "Reading",
        "Computing",
        "Writing",
    ]


def test_a_reader_that_leaves_causes_no_traceback(run):
    reader, writer = os.pipe()
    os.close(reader)
    line = "-m probserve pdf poisson data.csv --sample serving --lam 1"
    done = subprocess.run([sys.executable, *line.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_plot_writes_a_picture(run, tmp_path):
    assert run("fit gamma data.csv --sample serving --groups site --plot fit.png").exit_code == 0
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_plot_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    done = run("fit gamma data.csv --sample serving --plot fit.png")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "needs matplotlib" in done.stderr


def panels(route, table, **words):
    summary = job_for(route, table, **words)
    return figure(summary, default_engine().run(summary.job)).axes


def test_the_plot_shows_the_weighted_data_and_the_fitted_density():
    (axes,) = panels("fit/poisson", "sample,weights\n0,1\n2,3\nNA,1\n", weights="weights")
    assert [bar.get_height() for bar in axes.patches] == [0.25, 0, 0.75]
    points, curve = axes.lines[0].get_data()
    assert points.tolist() == [0, 1, 2]
    np.testing.assert_allclose(curve, probserve.pdf("poisson", points, lam=1.5).density)


def test_the_plot_averages_over_exposures():
    (axes,) = panels("fit/poisson", "sample,exposure\n1,1\n3,3\n", exposure="exposure")
    points, curve = axes.lines[0].get_data()
    each = probserve.pdf("poisson", points[None], lam=[1, 3]).density
    np.testing.assert_allclose(curve, each.mean(axis=0))


def test_the_plot_has_a_panel_for_each_component_and_for_the_first_groups():
    shares = "a,b,c\n0.2,0.3,0.5\n0.6,0.3,0.1\n0.1,0.7,0.2\n"
    drawn = panels("fit/dirichlet", shares, sample="a,b,c")
    assert [axes.get_xlabel() for axes in drawn] == ["a", "b", "c"]
    table = "groups,sample\n" + "".join(f"{group},1\n" for group in range(99))
    assert len(panels("fit/poisson", table, groups="groups")) == MOST_PANELS
