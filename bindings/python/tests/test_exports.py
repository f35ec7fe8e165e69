"""Exports as meters make them, as frames and as files."""

from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import veilsum

TASK = """
name = "t"
step = "1d"
columns = { stream_from = "file_name", time = ["day", "hour"], time_marks = "end", missing = ["-999"] }
measures.used = { column = "v", where.kind = "register", cumulative = true, decimals = 1, range = [0, 50] }
measures.heat = { column = "v", where.kind = "heat", combine = "mean", decimals = 1, range = [0, 50] }
"""
SQL = "SELECT SUM(used) AS used, SUM(heat) AS heat, COUNT(DISTINCT stream) AS streams FROM readings"
ROWS = pd.DataFrame(
    {
        "day": pd.to_datetime(["2024-01-01"] * 4 + ["2024-01-02"] * 2),
        "hour": [0, 6, 12, 24, 0, 24],
        "kind": ["register", "heat", "heat", "heat", "register", "register"],
        "v": [7000.0, 20.04, -999.0, 20.07, 0.0, 7012.5],
    }
)


def totals(streams):
    return [{"used": Decimal("12.5") * streams, "heat": Decimal("20.1") * streams, "streams": streams}]


def test_a_frame_is_one_stream_once_it_is_named():
    assert veilsum.run(TASK, ROWS, SQL, stream="home").to_pylist() == totals(1)
    with pytest.raises(veilsum.Error, match="stream="):
        veilsum.run(TASK, ROWS, SQL)


def test_a_folder_has_a_stream_for_each_file_in_any_format(tmp_path):
    ROWS.to_csv(tmp_path / "a.csv.gz", index=False)
    ROWS.astype({"day": str}).to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    ROWS.to_parquet(tmp_path / "c.parquet")
    assert veilsum.run(TASK, tmp_path, SQL).to_pylist() == totals(3)


def test_a_column_that_the_task_does_not_name_never_rejects_a_frame():
    odd = ROWS.assign(mixed=[1, "a", None, 2.5, [], {}], things=object(), number=1j, empty=[{}] * 6)
    plain = {name: list(cells) for name, cells in ROWS.items()}
    union = pa.UnionArray.from_sparse(pa.array([0] * 6, pa.int8()), [pa.array(range(6))])
    frames = [
        odd,
        odd.set_index(["day", "hour"]),
        pd.concat([odd, odd["mixed"]], axis=1),
        {**plain, "title": "January", "large": [2**80] * 6},
        pa.table(plain).append_column("either", union),
        pl.DataFrame(plain).with_columns(raw=pl.lit(b"x"), lists=pl.concat_list("v")),
    ]
    for frame in frames:
        assert veilsum.run(TASK, frame, SQL, stream="home").to_pylist() == totals(1)
