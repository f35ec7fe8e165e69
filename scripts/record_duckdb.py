"""Writes crates/streams/local/tests/data/duckdb*.json: DuckDB's answers to queries on dates and letter case.

Needs `pip install duckdb`. The test builds the same rows, encrypts them, and expects these answers.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

DATA = Path(__file__).parent.parent / "crates/streams/local/tests/data"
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

# Sums of a date, or of either kind of time, and an interval. Only TIMESTAMPTZ counts hours as they elapse.
SHIFTED_TIMES = [
    *(
        f"{time} {sign} INTERVAL '{interval}'"
        for time in ["time", "time::date", "(time::date + INTERVAL '90 minutes')", "time::date::timestamptz"]
        for sign in "+-"
        for interval in ["7 hours", "1 day 5 hours", "1 month 1 day 2 hours", "-1 month -1 day -2 hours"]
    ),
    "time + INTERVAL '1 month -1 day 3 hours'",
    "time - INTERVAL '1 month -1 day 3 hours'",
    "INTERVAL '7 hours' + time::date",
    "time::date::timestamp + INTERVAL '7 hours'",
    "date_trunc('day', time) + INTERVAL '7 hours'",
    "date_trunc('week', time::date) + INTERVAL '151 hours'",
    "date_trunc('hour', time::date + INTERVAL '150 minutes')",
    "time_bucket('5 hours'::interval, time::date + INTERVAL '7 hours')",
    "time_bucket('1 week'::interval, time::date) + INTERVAL '151 hours'",
    "least(time::date + INTERVAL '7 hours', time)",
    "greatest(time::date, TIMESTAMP '2024-03-31 00:30') + INTERVAL '7 hours'",
    "now()::timestamp - INTERVAL '1000 hours'",
]
SHIFTED_OTHERS = [
    "hour(time::date)",
    "hour(time::date + INTERVAL '150 minutes')",
    "(time::date + INTERVAL '24 hours')::date",
    "date(time::date - INTERVAL '24 hours')",
    "time::date + 1",
    "time_bucket('5 hours'::interval, time::date)",
    "time >= time::date + INTERVAL '2 hours'",
    "time::date + INTERVAL '3 hours' IN ('2024-03-31 03:00', '2024-11-03 03:00')",
    "time < current_date - INTERVAL '166 hours'",
    *(
        f"time < {kind} '{day}' + INTERVAL '2 hours'"
        for kind in ["DATE", "TIMESTAMP", "TIMESTAMPTZ"]
        for day in ["2024-03-31", "2024-10-27", "2024-11-03"]
    ),
]

WORDS = ["İzmir", "izmir", "ızmır", "Straße", "STRASSE", "STRAẞE", "ΟΔΟΣ", "οδος", "οδοσ", "ǅ", "ﬁn", "5%", "5x"]
WORD_KEYS = [
    "lower(word)",
    "upper(word)",
    "lower(upper(word))",
    *(f"word ILIKE '{pattern}'" for pattern in ["i%", "İ%", "_zmir", "%ß_", "%SS%", "%Σ", "%ς", "ǆ", "FI_"]),
    *(f"word NOT ILIKE '5{used}%' ESCAPE '{named}'" for used in "xX" for named in "xX"),
]


def instants(moments: list[str]) -> list[int]:
    """Every half hour close to each moment, a day and a month from it, and a few more over a year."""
    found = [datetime(2023, 12, 1, tzinfo=UTC) + timedelta(days=37 * step, hours=7 * step) for step in range(12)]
    for moment in (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in moments):
        found += [moment + timedelta(minutes=30 * step) for step in range(-4, 4)]
        found += [moment + timedelta(days=days, minutes=minutes) for days in (-1, 1, 31) for minutes in (-30, 30)]
    return sorted({int(instant.timestamp()) for instant in found})


def record(zone: str, moments: list[str], time_keys: list[str], other_keys: list[str]) -> dict[str, object]:
    database = duckdb.connect()
    database.execute(f"SET TimeZone = '{zone}'")
    database.execute("CREATE TABLE readings (time TIMESTAMPTZ, value BIGINT)")
    times = instants(moments)
    database.executemany("INSERT INTO readings VALUES (to_timestamp(?), ?)", [[t, n * n] for n, t in enumerate(times)])

    answers = {}
    for key in time_keys + other_keys:
        theirs = re.sub(r"(time_bucket\(.*, time)\)", rf"\1, '{zone}')", key)
        theirs = theirs.replace("now()", f"TIMESTAMPTZ '{NOW}'").replace("current_date", f"TIMESTAMPTZ '{NOW}'::date")
        shown = "epoch(key::TIMESTAMPTZ)::BIGINT" if key in time_keys else "key"
        grouped = f"SELECT {theirs} AS key, SUM(value) AS total FROM readings GROUP BY key"
        rows = database.execute(f"SELECT {shown}::VARCHAR, total FROM ({grouped}) ORDER BY key").fetchall()
        answers[key] = " ".join(f"{group}:{total}" for group, total in rows)
    return {"zone": zone, "times": " ".join(map(str, times)), "sums_by_key": answers}


def record_words() -> dict[str, object]:
    database = duckdb.connect()
    database.execute("CREATE TABLE words AS SELECT unnest(?) AS word", [WORDS])
    answers = {}
    for key in WORD_KEYS:
        rows = database.execute(f"SELECT ({key})::VARCHAR FROM words ORDER BY word").fetchall()
        answers[key] = " ".join(value for (value,) in rows)
    return {"words": WORDS, "values_by_key": answers}


def record_letters() -> dict[str, str]:
    """Every letter that has another case in DuckDB, or in this Python's full mappings."""
    database = duckdb.connect()
    every = "SELECT chr(code::INT) AS c FROM range(1, 1114112) AS codes(code) WHERE code NOT BETWEEN 55296 AND 57343"
    rows = database.execute(f"SELECT c, upper(c), lower(c) FROM ({every}) ORDER BY c").fetchall()
    cased = [row for row in rows if len({*row, row[0].upper(), row[0].lower()}) > 1]
    return {name: "".join(row[column] for row in cased) for column, name in enumerate(["plain", "upper", "lower"])}


def write(name: str, time_keys: list[str], other_keys: list[str], **more: object) -> None:
    zones = [record(zone, moments, time_keys, other_keys) for zone, moments in ZONES.items()]
    recorded = {"duckdb": duckdb.__version__, "now": NOW, "zones": zones, **more}
    (DATA / name).write_text(json.dumps(recorded, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write("duckdb.json", TIMES, OTHERS)
    write("duckdb-intervals-and-case.json", SHIFTED_TIMES, SHIFTED_OTHERS, **record_words(), letters=record_letters())
