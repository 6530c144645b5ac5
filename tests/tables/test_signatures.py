"""A table's first cell may spell the signature of a binary format."""

import bz2
import gzip
import io
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probserve import InvalidInput, tables

CELLS = ["PAR1", "PAR1_level", "ARROW1", "BZh91AY&SY", "ý7zXZ", "(µ/ý", "ÿÿÿÿ"]
TABLE = pa.table({"sample": [1, 3]})


def csv(cell, separator=","):
    return f"{cell},sample\r\na,1\r\nb,3\r\n".replace(",", separator).encode("cp1252")


def saved(writer):
    with writer(file := io.BytesIO(), TABLE.schema) as opened:
        opened.write_table(TABLE)
    return file.getvalue()


FILES = {
    "in Parquet": saved(pq.ParquetWriter),
    "in Arrow": saved(pa.ipc.new_file),
    "an Arrow stream": saved(pa.ipc.new_stream),
    "compressed with bzip2": bz2.compress(csv("a")),
    "compressed with xz": lzma.compress(csv("a")),
    "compressed with zstd": pa.compress(csv("a"), "zstd", asbytes=True),
}


def mean_of(path):
    return tables.fit("poisson", path)["lam"].to_pylist()


@pytest.mark.filterwarnings("ignore:The file is not Unicode")
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(("pack", "separator"), [(bytes, ","), (bytes, "\t"), (gzip.compress, ",")])
def test_in_a_file(tmp_path, cell, pack, separator):
    (path := tmp_path / "table").write_bytes(pack(csv(cell, separator)))
    assert mean_of(path) == [2]


@pytest.mark.parametrize("cell", CELLS)
def test_on_a_route(server, cell):
    reply = server.post("/v1/csv/pdf/uniform?low=0&high=4", content=csv(cell))
    assert reply.text.splitlines() == [f"{cell},sample,density", "a,1,0.25", "b,3,0.25"]


def test_in_a_folder_of_parquet_files(tmp_path):
    (tmp_path / "part").write_bytes(FILES["in Parquet"])
    (tmp_path / "notes.csv").write_bytes(csv("PAR1"))
    with pytest.warns(UserWarning, match="not Parquet: 1, such as 'notes.csv'"):
        assert mean_of(tmp_path) == [2]


@pytest.mark.parametrize("kind", FILES)
def test_the_real_formats_are_still_known(server, tmp_path, kind):
    (path := tmp_path / "table").write_bytes(FILES[kind])
    assert mean_of(path) == [2]
    reply = server.post("/v1/csv/fit/poisson", content=FILES[kind])
    assert reply.json()["detail"].startswith(f"The file is {kind}.")


@pytest.mark.parametrize(("kind", "shortest"), [("in Parquet", 4), ("in Arrow", 6)])
def test_a_file_that_is_cut_short_anywhere_says_so(tmp_path, kind, shortest):
    for length in range(shortest, len(FILES[kind])):
        (path := tmp_path / "table").write_bytes(FILES[kind][:length])
        with pytest.raises(InvalidInput, match="damaged or cut short"):
            mean_of(path)
