"""`veilsum.run` on frames and Parquet files, against DuckDB on the same frames."""

import json
import multiprocessing
import os
import pickle
import signal
import threading
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import EXAMPLES, wait_until

import veilsum

TASK = """
name = "t"
step = "1h"
timezone = "Europe/London"
columns = { stream = "meter", time = "at" }
attributes = { tariff.values = ["flat", "night"], occupants.range = [1, 8] }
measures = { kwh = { decimals = 3, range = [-5, 5000] }, steps.range = [0, 100] }
"""
QUERIES = [
    "SELECT tariff, SUM(kwh), COUNT(*), COUNT(steps), COUNT(DISTINCT stream) FROM readings GROUP BY 1 ORDER BY 1",
    "SELECT date_trunc('day', time) AS d, SUM(steps) FROM readings WHERE occupants > 2 GROUP BY 1 ORDER BY 1",
    "SELECT time::date, occupants IS NULL, round(AVG(kwh), 2) FROM readings GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT time, SUM(kwh) FROM readings WHERE tariff = 'night' GROUP BY 1 ORDER BY 1",
    "SELECT SUM(kwh), COUNT(*) FROM readings WHERE time < '2020-01-01'",
]
SMALL = """
name = "t"
step = "1h"
timezone = "Asia/Tokyo"
columns = { stream = "id", time = "at" }
measures.v = { decimals = 2, range = [-9, 1e12] }
"""
BY_TIME = "SELECT time, SUM(v) FROM readings GROUP BY 1"


def frames():
    """Through the hour that comes twice, with gaps, missing values and unknown attributes."""
    rng = np.random.default_rng(1)
    homes = pd.DataFrame({"meter": [f"{home:03}" for home in range(40)]})
    homes["tariff"] = pd.Categorical(rng.choice(np.array(["flat", "night", None]), 40))
    homes["occupants"] = rng.choice([1, 3, 8, np.nan], 40)
    hours = pd.DataFrame({"at": pd.date_range("2024-10-25", periods=100, freq="h", tz="Europe/London")})
    rows = homes[["meter"]].merge(hours, how="cross").sample(frac=0.8, random_state=rng)
    rows["kwh"] = rng.integers(-5000, 3_000_000, len(rows)) / 1000
    rows["steps"] = pd.array(rng.integers(0, 100, len(rows)), "Int64")
    rows.loc[rng.random(len(rows)) < 0.3, "steps"] = None
    return rows, homes


def cells(table):
    def plain(cell):
        return (
            cell.astimezone(UTC) if isinstance(cell, datetime) else Decimal(str(cell)) if type(cell) is float else cell
        )

    return [[plain(cell) for cell in column.to_pylist()] for column in table.columns]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table], ids=["pandas", "polars", "pyarrow"])
def test_frames_give_duckdbs_answers(convert):
    rows, homes = map(convert, frames())
    plain = duckdb.connect()
    plain.register("rows", rows).register("homes", homes).execute("SET timezone = 'Europe/London'")
    plain.execute("""CREATE VIEW readings AS SELECT meter AS stream, "at" AS time, tariff::text AS tariff, occupants,
                     kwh::decimal(18, 3) AS kwh, steps FROM rows JOIN homes USING (meter)""")
    for sql in QUERIES:
        assert cells(veilsum.run(TASK, rows, sql=sql, streams=homes)) == cells(plain.sql(sql).to_arrow_table()), sql


def test_an_answer_has_exact_types_even_without_rows():
    sql = "SELECT time, time::date, tariff, occupants > 1, SUM(kwh), AVG(kwh), COUNT(*) FROM readings {} GROUP BY ALL"
    rows, homes = frames()
    times = [pa.timestamp("us", "Europe/London"), pa.date32()]
    for condition in ["", "WHERE time < '2000-01-01'"]:
        types = veilsum.run(TASK, rows, sql.format(condition), homes).schema.types
        assert types == [*times, pa.string(), pa.bool_(), pa.decimal128(38, 3), pa.decimal128(38, 6), pa.int64()]


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd", "gzip", "lz4"])
def test_the_command_reads_parquet_as_it_reads_csv(site, compression):
    for name in ["readings", "homes"]:
        frame = pl.read_csv(EXAMPLES / f"{name}.csv", try_parse_dates=True)
        frame.write_parquet(
            site.folder / name, compression=compression.replace("none", "uncompressed"), row_group_size=50
        )
    command = [
        "run",
        EXAMPLES / "task.toml",
        "--sql",
        "SELECT tariff, SUM(kwh), AVG(exported) FROM readings GROUP BY 1",
    ]
    from_csv = site.run(*command, EXAMPLES / "readings.csv", "--streams", EXAMPLES / "homes.csv")
    assert site.run(*command, "readings", "--streams", "homes") == from_csv


def test_every_type_of_value_time_and_id_is_read(tmp_path):
    noon, exact = datetime(2024, 3, 1, 3, tzinfo=UTC), Decimal("-1.25")
    values = [pa.array([exact], kind) for kind in [pa.decimal32(5, 2), pa.decimal128(30, 20), pa.decimal256(50, 3)]]
    values += [pa.array([-1.25], kind) for kind in [pa.float16(), pa.float32(), pa.float64()]] + [["-1,25"]]
    for column in values:
        assert cells(veilsum.run(SMALL, {"id": [7], "at": [noon], "v": column}, BY_TIME)) == [[noon], [exact]]

    times = [pa.array([noon], pa.timestamp(unit, "America/Lima")) for unit in ["s", "ms", "us", "ns"]]
    times += [[datetime(2024, 3, 1, 12, 59, 59, 999)], ["1 March 2024 12:00"], [int(noon.timestamp())]]
    big = pa.array([4_000_000_000], pa.uint32())
    for column in times:
        assert cells(veilsum.run(SMALL, {"id": ["a"], "at": column, "v": big}, BY_TIME)) == [[noon], [4_000_000_000]]
    with_format = SMALL.replace('"at"', '"at", time_format = "%Y-%m-%dT%H:%M:%SZ"')
    assert cells(veilsum.run(with_format, {"id": [1], "at": [noon], "v": [1]}, BY_TIME)) == [[noon], [1]]
    split = {"id": [True], "day": [date(2024, 3, 1)], "clock": [time(12, 30)], "v": [1], "unread": [[1, 2]]}
    assert cells(veilsum.run(SMALL.replace('"at"', '["day", "clock"]'), split, BY_TIME)) == [[noon], [1]]

    ids = pa.array([uuid.UUID(int=number).bytes for number in range(2)], pa.uuid())
    table = pa.table({"id": ids, "at": [noon] * 2, "v": [1, 2]})
    pq.write_table(table, tmp_path / "old", use_deprecated_int96_timestamps=True)
    same = {"id": [str(uuid.UUID(int=1))], "at": [noon], "v": [2]}
    assert cells(veilsum.run(SMALL, [tmp_path / "old", same], BY_TIME)) == [[noon], [3]]


def test_page_checksums_are_verified(tmp_path):
    path, table = tmp_path / "file", pa.table({"id": ["a"], "at": ["2024-01-01"], "v": ["794"]})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"794", b"994"))
    with pytest.raises(veilsum.InputError, match="checksum"):
        veilsum.run(SMALL, path, BY_TIME)


def test_errors_are_typed_and_have_the_commands_messages(site):
    (site.folder / "task.toml").write_text(SMALL)
    (site.folder / "bad.toml").write_text(SMALL + "colour = 1")
    (site.folder / "rows.csv").write_text("id,at,v\na,2024-01-01,-10\n")
    task, bad, rows = (str(site.folder / name) for name in ["task.toml", "bad.toml", "rows.csv"])
    cases = [
        (veilsum.TaskError, bad, rows, BY_TIME),
        (veilsum.QueryError, task, rows, "SELECT MIN(v) FROM readings"),
        (veilsum.InputError, task, rows, BY_TIME),
        (veilsum.InputError, task, rows + ".gone", BY_TIME),
    ]
    for kind, *arguments in cases:
        with pytest.raises(kind) as raised:
            veilsum.run(*arguments)
        error = pickle.loads(pickle.dumps(raised.value))
        assert site.attempt("run", *arguments[:2], "--sql", arguments[2]).stderr == f"error: {error}\n"


@pytest.mark.parametrize(
    ("readings", "cause"),
    [
        ({"id": ["a", "b"], "at": [date(2024, 1, 1), None], "v": [1, 2]}, 'readings, row 2, column "at"'),
        ({"id": [["a"]], "at": [date(2024, 1, 1)], "v": [1]}, "nested"),
        ({"id": ["a"], "at": pa.array([2**62], pa.timestamp("us")), "v": [1]}, "beyond the year"),
        (pd.DataFrame({"id": ["a", 1], "at": "2024-01-01", "v": 1}), 'column "id" is nested, of mixed types'),
        (pl.LazyFrame({"id": [1]}), "collect"),
        ([{"id": [1]}], r"readings\[0\]: there is no column"),
        ({"id": ["a"], "at": [date(2024, 1, 1)], "v": pd.to_timedelta([90], "s")}, "not read"),
        (pd.DataFrame({"id": ["a"], "at": pd.period_range("2024-01-01", periods=1, freq="s"), "v": 1}), "not read"),
        ({"id": [2.0**53], "at": [date(2024, 1, 1)], "v": [1]}, "lost digits"),
        ({"id": pa.array([Decimal(10**40)], pa.decimal256(50)), "at": [date(2024, 1, 1)], "v": [1]}, "lost digits"),
        (pd.DataFrame({"id": ["a"], "at": "2024-01-01", "v": 1}).to_dict(), "no column is a list"),
        (7, "not a table"),
        (pa.table({"id": pa.DictionaryArray.from_arrays([0] * 32768, ["a" * 2**20])}), "not read"),
        ({"id": ["a"], "at": [date(2024, 1, 1)], "v": [1], "consent": [None]}, r"no \[consent\]"),
        ({"id": ["a"], "at": [date(2024, 1, 1)], "v": [0.004]}, "turns every value into 0"),
        ({"id": range(30), "at": [date(2024, 1, 1)] * 30, "v": [0.014] * 30}, "lowers the total by 0.12"),
    ],
)
def test_a_bad_frame_is_refused_by_name(readings, cause):
    with pytest.raises(veilsum.InputError, match=cause):
        veilsum.run(SMALL, readings, BY_TIME)


def test_a_task_can_accept_rounding_and_ignore_a_column_of_consent():
    task = SMALL.replace('"at"', '"at", ignore = ["consent"]').replace("decimals", 'rounding = "allow", decimals')
    readings = {"id": ["a"], "at": [date(2024, 1, 1)], "v": [0.004], "consent": ["no"]}
    assert cells(veilsum.run(task, readings, "SELECT SUM(v), COUNT(*) FROM readings")) == [[0], [1]]


def test_consent_noise_and_notes(caplog):
    folder, sql = EXAMPLES / "consent", "SELECT COUNT(DISTINCT stream) FROM readings"
    homes = pd.read_csv(folder / "homes.csv")
    answer = veilsum.run(folder / "task.toml", EXAMPLES / "readings.csv", sql, homes, request="study-7")
    assert cells(answer) == [[homes["consent"].str.contains("study-7").sum()]]

    noisy = SMALL + 'privacy = { mode = "dp", epsilon = 1, period = "1mo" }'
    sql = "SELECT COUNT(*) AS n FROM readings WHERE time >= '2024-01-01' AND time < '2024-01-02'"
    answer = veilsum.run(noisy, {"id": [1], "at": ["2024-01-01"], "v": [0.125]}, sql, epsilon=1e-05)
    notes = json.loads(answer.schema.metadata[b"veilsum.notes"])
    assert answer.column_names == ["n", "n_low", "n_high"] and "rounded" in notes[0] and notes[0] in caplog.text


def test_ctrl_c_stops_a_call_that_has_let_other_threads_run(site):
    """The call blocks on a pipe, so that no timing is involved."""
    os.mkfifo(pipe := site.folder / "pipe")

    def interrupt():
        with open(pipe, "w"):
            signal.raise_signal(signal.SIGINT)
            wait_until(stopped.is_set)

    stopped, thread = threading.Event(), threading.Thread(target=interrupt)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        veilsum.run(SMALL, pipe, BY_TIME)
    stopped.set()
    thread.join()


def count_rows(_):
    return cells(
        veilsum.run(
            EXAMPLES / "task.toml", EXAMPLES / "readings.csv", "SELECT COUNT(*) FROM readings", EXAMPLES / "homes.csv"
        )
    )


def test_a_forked_process_can_run_too():
    expected = count_rows(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(count_rows, [0]) == [expected]
