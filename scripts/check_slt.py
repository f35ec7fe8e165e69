"""Checks the results in crates/streams/local/tests/slt against DuckDB, on the same rows in the clear.

Needs Python 3.11 and `pip install duckdb pytz`. It leaves out refusals, and records marked `skipif duckdb`.
"""

import math
import sys
from datetime import date
from pathlib import Path

import duckdb
import tomllib

FOLDER = Path(__file__).parent.parent / "crates/streams/local/tests/slt"
NOW = "TIMESTAMPTZ '2024-07-02 00:00:00+00'"


def load(name: str) -> duckdb.DuckDBPyConnection:
    task = tomllib.loads((FOLDER / f"{name}.toml").read_text())
    types = {"time": "TIMESTAMPTZ"}
    for column, attribute in task["attributes"].items():
        first = attribute.get("values", [0])[0]
        types[column] = {bool: "BOOLEAN", int: "BIGINT", str: "VARCHAR"}[type(first)]
    for column, measure in task["measures"].items():
        types[column] = f"DECIMAL(18, {measure['decimals']})" if "decimals" in measure else "BIGINT"
    casts = ", ".join(f"{column}::{kind} AS {column}" for column, kind in types.items())
    connection = duckdb.connect()
    connection.execute("SET TimeZone = ?", [task["timezone"]])
    source = f"SELECT stream, {casts} FROM read_csv(?, all_varchar = true)"
    connection.execute(f"CREATE TABLE readings AS {source}", [str(FOLDER / f"{name}.csv")])
    return connection


def show(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    return value.isoformat() if isinstance(value, date) else str(value) or "(empty)"


def agree(ours: str, theirs: str) -> bool:
    """A ratio has six decimals here, and a time without a zone is shown with one."""
    if ours == theirs or ("T" in theirs and ours[:-6] == theirs):
        return True
    try:
        is_ratio = len(ours.partition(".")[2]) == 6
        return math.isclose(float(ours), float(theirs), rel_tol=1e-12, abs_tol=5.1e-7 if is_ratio else 0)
    except ValueError:
        return False


def main() -> int:
    checked = differing = 0
    for path in sorted(FOLDER.glob("*.slt")):
        for record in path.read_text().split("\n\n"):
            head, _, body = "\n".join(line for line in record.splitlines() if line[:1] != "#").partition("\n")
            if body.startswith("USE "):
                connection = load(body.split()[1])
            if not head.startswith("query") or head.startswith("query error"):
                continue
            sql, _, expected = body.partition("\n----")
            rows = connection.execute(sql.replace("now()", NOW)).fetchall()
            ours, theirs = expected.split(), " ".join(show(value) for row in rows for value in row).split()
            checked += 1
            if len(ours) != len(theirs) or not all(map(agree, ours, theirs)):
                differing += 1
                print(f"{path.name}: {sql}\n  file:   {' '.join(ours)}\n  DuckDB: {' '.join(theirs)}")
    print(f"{checked} queries checked, {differing} differ")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
