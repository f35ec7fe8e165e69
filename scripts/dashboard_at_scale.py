"""Times a dashboard's query beside DuckDB's on the clear rows, and compares every cell.

Usage: dashboard_at_scale.py VEILSUM STREAMS DAYS GROUPS

5% of the readings are missing, and groups of fewer than 10 streams are hidden. veilsum's time is that of the whole
`veilsum query` command, with both servers on this machine. DuckDB's is that of its query alone, on a table in memory.
"""

import statistics
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import duckdb
from deployment import deployed, run

FIRST_DAY = date(2024, 1, 1)
TRIALS = 7
SQL = "SELECT region, time::date AS day, SUM(wh) AS wh FROM readings GROUP BY ALL ORDER BY ALL"

# One upload takes at most this many rows.
ROWS_AT_ONCE = 10_000_000


def task(groups: int) -> str:
    return f"""name = "dashboard"
devices = "trusted"
step = "1d"
columns = {{ stream = "meter", time = "time" }}
attributes.region = {{ range = [1, {groups}] }}
measures.wh = {{ range = [0, 40000] }}
privacy = {{ mode = "exact", min_streams = 10 }}
"""


def fill(database: duckdb.DuckDBPyConnection, streams: int, days: int, groups: int) -> None:
    database.execute(f"""
        CREATE TABLE readings AS
        SELECT meter::int AS meter, (1 + meter % {groups})::smallint AS region, DATE '{FIRST_DAY}' + day::int AS time,
            (hash(meter * {days} + day) % 40000)::int AS wh
        FROM range({days}) days(day), range({streams}) meters(meter)
        WHERE hash(meter * {days} + day) // 40000 % 20 > 0
        ORDER BY day, meter
    """)


def upload(veilsum: str, folder: Path, database: duckdb.DuckDBPyConnection, streams: int, days: int) -> float:
    seconds, at_once = 0.0, max(ROWS_AT_ONCE // days, 1)
    for first in range(0, streams, at_once):
        rows = f"SELECT * FROM readings WHERE meter >= {first} AND meter < {first + at_once}"
        database.execute(f"COPY ({rows}) TO '{folder / 'readings.csv'}'")
        seconds += run(veilsum, folder, "upload", "devices", "readings.csv")[1]
    return seconds


def measure(veilsum: str, folder: Path, streams: int, days: int, groups: int) -> None:
    database = duckdb.connect()
    fill(database, streams, days, groups)
    end = FIRST_DAY + timedelta(days)
    sql = SQL.replace("GROUP", f"WHERE time >= '{FIRST_DAY}' AND time < '{end}' GROUP")
    rows = database.execute(sql).fetchall()
    answer = "region,day,wh\n" + "".join(f"{region},{day},{wh}\n" for region, day, wh in rows)

    with deployed(veilsum, folder, task(groups)) as servers:
        print(f"enrolling and uploading: {upload(veilsum, folder, database, streams, days):.0f} s")
        ours, theirs = [], []
        for _ in range(1 + TRIALS):
            printed, seconds = run(veilsum, folder, "query", "analyst", "--sql", sql, "--format", "csv", "--yes")
            if printed != answer:
                sys.exit("the answer is wrong")
            start = time.monotonic()
            database.sql(sql).to_arrow_table()
            ours.append(seconds)
            theirs.append(time.monotonic() - start)
        print(f"the first query, which seals its rounds: {ours[0]:.3f} s")
        own, baseline = statistics.median(ours[1:]), statistics.median(theirs[1:])
        print(f"{len(rows):,} rows: {own:.3f} s, DuckDB {baseline:.3f} s, {own / baseline:.2f} times its time")
        print("peak memory, MB:", *(f"{role} {server.peak_megabytes():,}" for role, server in servers.items()))


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    streams, days, groups = map(int, sys.argv[2:])
    with tempfile.TemporaryDirectory() as folder:
        measure(str(Path(sys.argv[1]).resolve()), Path(folder), streams, days, groups)


if __name__ == "__main__":
    main()
