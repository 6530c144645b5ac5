"""A folder of Parquet files is the union of its files, or is refused by the name of one."""

from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probserve import InvalidInput, tables

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def write(folder, files):
    for name, columns in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"sample": [1], **columns}), folder / name)


def rows_in(folder):
    return tables.sf("poisson", folder, lam=1).drop_columns(["sample", "probability"]).to_pydict()


def test_later_columns_and_wider_types_are_kept(tmp_path):
    first = {
        "n": pa.array([1], "int8"),
        "x": [1],
        "g": pa.array(["a"]).dictionary_encode(),
        "e": [None],
    }
    second = {"late": ["new"], "e": [True], "g": ["b"], "x": [0.5], "n": [2**40]}
    write(tmp_path, {"part.9.parquet": first, "part.10.parquet": second})
    assert rows_in(tmp_path) == {
        "n": [1, 2**40],
        "x": [1, 0.5],
        "g": ["a", "b"],
        "e": [None, True],
        "late": [None, "new"],
    }
    with pytest.warns(UserWarning, match=r"no column 'late'.*part\.9"):
        assert len(tables.fit("poisson", tmp_path, groups="late")) == 2


@pytest.mark.parametrize(
    ("first", "second", "culprit"),
    [
        ([1], ["a"], "b"),
        ([2**53 + 1], [0.5], "a"),
        ([-1], pa.array([2**63], "uint64"), "b"),
        ([Decimal("0.1")], [0.5], "b"),
    ],
)
def test_values_that_no_one_type_holds(first, second, culprit, tmp_path):
    write(tmp_path, {"a.parquet": {"id": first}, "b.parquet": {"id": second}})
    with pytest.raises(InvalidInput, match=rf"'{culprit}\.parquet'.*column 'id'"):
        rows_in(tmp_path)


def test_which_files_count(tmp_path):
    names = "000000_0", "a.parq", "b/c.snappy", "_temporary/d.parquet", ".e.parquet", "_metadata"
    write(tmp_path, {name: {"name": [name]} for name in names})
    (tmp_path / "latest.parquet").symlink_to("a.parq")
    assert rows_in(tmp_path) == {"name": list(names[:3])}
    (tmp_path / "README").write_text("hello")
    with pytest.warns(UserWarning, match=r"not Parquet: 1, such as 'README'"):
        assert rows_in(tmp_path) == {"name": list(names[:3])}
    (tmp_path / "cut.parquet").touch()
    with pytest.raises(InvalidInput, match=r"'cut\.parquet' is damaged"):
        rows_in(tmp_path)
    (tmp_path / "b" / "_delta_log").mkdir()
    with pytest.raises(InvalidInput, match="Delta Lake"):
        rows_in(tmp_path)


@pytest.mark.parametrize("labels", [["007", "a/b c=d", None], [1.5, 2.0, None], [True, False]])
@pytest.mark.parametrize("is_in_the_files", [True, False])
def test_a_folder_from_polars(labels, is_in_the_files, tmp_path):
    frame = pl.DataFrame({"g": labels, "sample": range(1, 1 + len(labels))})
    frame.write_parquet(tmp_path, partition_by="g")
    for file in [] if is_in_the_files else tmp_path.rglob("*.parquet"):
        pl.read_parquet(file, hive_partitioning=False).drop("g").write_parquet(file)
    fits = tables.fit("poisson", tmp_path, groups="g").sort_by("lam")
    assert fits["g"].to_pylist() == (labels if is_in_the_files else frame["g"].cast(str).to_list())
