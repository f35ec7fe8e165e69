"""A small seeded fleet, and DuckDB on its clear rows."""

import math
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa

from veilsum import _native
from veilsum._frames import inputs
from veilsum._session import Session
from veilsum._terms import Terms

TASK = """
name = "meters"
step = "6h"
timezone = "Europe/London"
columns = { stream = "home", time = "at" }
attributes.tariff = { values = ["Std", "ToU", "O'Night"] }
attributes.acorn = { values = ["A", "B", "C", "D"] }
attributes.occupants = { range = [1, 5] }
measures.kwh = { decimals = 3, range = [0, 40], variance = true, buckets = [4, 20] }
measures.gas = { decimals = 0, range = [0, 90] }
"""

START = datetime(2024, 2, 20)
# The clocks change on the 40th.
DAYS = 48


def homes(count=24):
    choose = random.Random(1).choice
    values = {
        "tariff": ["Std", "Std", "ToU", "O'Night", None],
        "acorn": ["A", "B", "C"],
        "occupants": [1, 2, 3, 5, None],
    }
    return [{"home": f"h{home}", **{name: choose(own) for name, own in values.items()}} for home in range(count)]


def readings(fleet):
    rng, rows = random.Random(2), []
    for home in fleet:
        for step in range(4 * DAYS):
            kwh, gas = Decimal(rng.randrange(30_000)).scaleb(-3), rng.choice([None, rng.randrange(90)])
            if rng.random() < 0.8 and step // 4 != 12:
                rows.append({**home, "at": START + timedelta(hours=6 * step), "kwh": kwh, "gas": gas})
    return pa.Table.from_pylist(rows)


def own_tables():
    rng, days = random.Random(3), [date(2024, 2, 22) + timedelta(day) for day in range(40)]
    hours = [(tariff, hour) for tariff in ["Std", "ToU"] for hour in range(24)]
    return {
        "prices": pa.table({"tariff": ["Std", "ToU", "Gone"], "price": [0.14228, 0.1176, 0.5]}),
        "weather": pa.table({"day": days, "temp": [rng.choice([None, rng.randrange(-30, 150) / 10]) for _ in days]}),
        "hourly": pa.Table.from_pylist(
            [
                {"tariff": own, "hour": hour, "rate": Decimal("0.09" if own == "ToU" and hour < 7 else "0.28")}
                for own, hour in hours
            ]
        ),
        "caps": pa.table({"since": [datetime(2024, 2, 25), datetime(2024, 3, 31, 12)], "cap": [3, 5]}),
        "scenarios": pa.table({"scenario": ["low", "high", "high"], "factor": [0.5, 2.0, 3.0]}),
        "bands": pa.table({"low": [1, 2, 4], "high": [2, 3, 5], "size": ["small", "medium", "large"]}),
    }


class Fleet:
    """One encryption of the rows, which answers any number of statements."""

    def __init__(self, privacy="", fleet=None):
        self.rows, self.tables = readings(fleet or homes()), own_tables()
        self.task = TASK + privacy
        core = _native.Core.in_process(("the task", self.task.encode()), inputs(self.rows, None, None))
        self.session = Session(lambda: core, None, self.tables, reads_files=False)
        self.clear = duckdb.connect()
        self.clear.execute("SET TimeZone = 'Europe/London'")
        for name, table in {"source": self.rows, **self.tables}.items():
            self.clear.register(name, table)
        self.clear.execute("""CREATE TABLE readings AS SELECT home AS stream, "at"::TIMESTAMPTZ AS time, tariff, acorn,
            occupants, kwh::DECIMAL(18, 3) AS kwh, gas FROM source""")

    def ask(self, sql, **terms):
        return self.session.query(sql, Terms(**terms))

    def check(self, sql, *, ordered=False):
        found, expected = self.ask(sql), self.clear.sql(sql).to_arrow_table()
        assert_same(rows_of(found), rows_of(expected), sql, ordered=ordered)
        return found


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def assert_same(found, expected, sql, *, ordered=False):
    def plain(cell):
        return float(cell) if isinstance(cell, Decimal | int) and not isinstance(cell, bool) else cell

    def order(row):
        return [f"{round(cell, 4) + 0.0}" if isinstance(cell, float) else str(cell) for cell in row]

    def is_close(one, other):
        are_numbers = isinstance(one, float) and isinstance(other, float)
        return (
            math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-6) or str(one) == str(other)
            if are_numbers
            else one == other
        )

    found, expected = ([tuple(map(plain, row)) for row in rows] for rows in [found, expected])
    if not ordered:
        found, expected = sorted(found, key=order), sorted(expected, key=order)
    assert len(found) == len(expected), sql
    for one, other in zip(found, expected, strict=True):
        assert len(one) == len(other) and all(map(is_close, one, other)), (sql, one, other)
