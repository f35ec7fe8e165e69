"""Writes crates/local/tests/data/duckdb.json: DuckDB's answers to queries that use the calendar.

Needs `pip install duckdb`. The test builds the same rows, encrypts them, and expects these answers.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

OUTPUT = Path(__file__).parent.parent / "crates/local/tests/data/duckdb.json"
NOW = "2024-11-10 09:30:00+00"

# Each zone with the moments, in UTC, around which its clocks or its calendar do something.
ZONES = {
    "UTC": ["2024-02-29 00:00", "1999-12-31 23:00"],
    "Europe/London": ["2024-03-31 01:00", "2024-10-27 01:00"],
    "America/New_York": ["2024-03-10 07:00", "2024-11-03 06:00"],
    "Asia/Kolkata": ["2023-12-31 18:30", "2024-09-30 18:30"],
    "America/Havana": ["2024-03-10 05:00", "2024-11-03 05:00"],
    "Australia/Lord_Howe": ["2024-04-06 15:00", "2024-10-05 15:30"],
}

TIMES = [
    "time",
    *(f"date_trunc('{unit}', time)" for unit in ["minute", "hour", "day", "week", "month", "quarter", "year"]),
    *(
        f"time_bucket(INTERVAL '{width}', time)"
        for width in ["45 minutes", "1 hour", "6 hours", "1 day", "3 days", "2 weeks", "1 month", "5 months", "2 years"]
    ),
    *(f"time {shift}" for shift in ["+ INTERVAL 1 DAY", "- INTERVAL '1 month'", "+ INTERVAL '1 year 2 days 3 hours'"]),
    "date_trunc('day', time - INTERVAL '6 hours')",
    "date_trunc('month', time::date)",
]
OTHERS = [
    "time::date",
    *(
        f"extract({field} FROM time)"
        for field in ["minute", "hour", "dow", "isodow", "day", "doy", "week", "month", "quarter", "year"]
    ),
    "time >= now() - INTERVAL '14 days'",
    "time::date > current_date - 8",
    "time BETWEEN '2024-03-10' AND '2024-10-27 01:30'",
    "time < '2024-03-31 01:30' OR time >= '2024-11-03'",
    "time > TIMESTAMPTZ '2024-10-27 00:30:00+00' AND time <= DATE '2024-11-03'",
    "time::date IN ('2024-03-31', '2024-11-03', '2024-04-07 10:00')",
]


def instants(moments: list[str]) -> list[int]:
    """Every half hour close to each moment, a day and a month from it, and a few more over a year."""
    found = [datetime(2023, 12, 1, tzinfo=UTC) + timedelta(days=37 * step, hours=7 * step) for step in range(12)]
    for moment in (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in moments):
        found += [moment + timedelta(minutes=30 * step) for step in range(-4, 4)]
        found += [moment + timedelta(days=days, minutes=minutes) for days in (-1, 1, 31) for minutes in (-30, 30)]
    return sorted({int(instant.timestamp()) for instant in found})


def record(zone: str, moments: list[str]) -> dict[str, object]:
    database = duckdb.connect()
    database.execute(f"SET TimeZone = '{zone}'")
    database.execute("CREATE TABLE readings (time TIMESTAMPTZ, value BIGINT)")
    times = instants(moments)
    database.executemany("INSERT INTO readings VALUES (to_timestamp(?), ?)", [[t, n * n] for n, t in enumerate(times)])

    answers = {}
    for key in TIMES + OTHERS:
        theirs = re.sub(r"(time_bucket\(.*, time)\)", rf"\1, '{zone}')", key)
        theirs = theirs.replace("now()", f"TIMESTAMPTZ '{NOW}'").replace("current_date", f"TIMESTAMPTZ '{NOW}'::date")
        shown = "epoch(key::TIMESTAMPTZ)::BIGINT" if key in TIMES else "key"
        grouped = f"SELECT {theirs} AS key, SUM(value) AS total FROM readings GROUP BY key"
        rows = database.execute(f"SELECT {shown}::VARCHAR, total FROM ({grouped}) ORDER BY key").fetchall()
        answers[key] = " ".join(f"{group}:{total}" for group, total in rows)
    return {"zone": zone, "times": " ".join(map(str, times)), "sums_by_key": answers}


if __name__ == "__main__":
    zones = [record(zone, moments) for zone, moments in ZONES.items()]
    OUTPUT.write_text(json.dumps({"duckdb": duckdb.__version__, "now": NOW, "zones": zones}, indent=1) + "\n")
