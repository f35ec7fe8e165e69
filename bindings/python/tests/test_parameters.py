"""A literal must mean what DuckDB's own binding of the value means, and the core SQL must read it too."""

import random
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES

import veilsum
from veilsum._parameters import bound, parameter_count

KOLKATA = ZoneInfo("Asia/Kolkata")
HOSTILE = ["", "it's", "\\", "\\'; SELECT 1; --", "''", "a\0b", "?", "$1", "$$", "é\n€\u00a0", "/*"]
NUMBERS = [0, -5, 2**63, -(2**63), 0.1, -0.0, 1e300, -5e-324, float("inf"), Decimal("-1.50"), Decimal("1E-9")]
TIMES = [date(1, 2, 3), datetime(2026, 3, 29, 1, 30, 0, 5), datetime(1890, 1, 1, tzinfo=KOLKATA), time(1, 2, 3)]
OTHERS = [None, True, b"\0'", timedelta(0), timedelta(-3), timedelta(2, 5, 7), [], [1, -2, None], [["a'"], []]]


def value_of(sql, parameters):
    return duckdb.execute(bound(sql, parameters)).fetchall()[0]


@pytest.mark.parametrize("value", HOSTILE + NUMBERS + TIMES + OTHERS, ids=ascii)
def test_a_literal_equals_the_value_that_duckdb_binds(value):
    assert duckdb.execute(f"SELECT {bound('?', [value])} IS NOT DISTINCT FROM ?", [value]).fetchall() == [(True,)]


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (np.int8(-3), -3),
        (np.float32(0.1), 0.1),
        (np.bool_(True), True),
        (np.str_("a"), "a"),
        (np.datetime64("2026-03-01"), date(2026, 3, 1)),
        (np.datetime64("2026-03-01T02:00", "ns"), datetime(2026, 3, 1, 2)),
        (np.timedelta64(90, "m"), timedelta(minutes=90)),
        (np.array([1, 2]), [1, 2]),
        (pd.Series(["a", "b"]), ["a", "b"]),
        (pd.Timestamp("2026-03-01 05:30", tz=KOLKATA), datetime(2026, 3, 1, tzinfo=timezone.utc)),
        (pd.Timestamp("2026-03-01"), datetime(2026, 3, 1)),
        (pd.Timedelta("-36h"), timedelta(hours=-36)),
        (Decimal("NaN"), float("nan")),
        ({"b", "a"}, ["a", "b"]),
        *[(missing, None) for missing in [pd.NA, pd.NaT, np.datetime64("NaT", "s")]],
    ],
    ids=repr,
)
def test_values_of_numpy_and_pandas_are_written_as_plain_ones(value, plain):
    assert bound("SELECT ?", [value]) == bound("SELECT ?", [plain])


def test_only_real_placeholders_are_replaced():
    sql = """SELECT 'é?', $$?$$, E'\\'?', ? AS "?" /* ? /* $1 */ ? */, 1-?, ?::text -- ?\n, 3 AS a$1"""
    assert value_of(sql, ["x", -1, -2]) == ("é?", "?", "'?", "x", 2, "-2", 3)
    assert parameter_count(sql) == 3
    assert value_of("SELECT $2, $1, $2", (1, 2)) == (2, 1, 2)
    assert value_of("SELECT $Limit + $é + $limit", {"limit": 1, "é": 2}) == (4,)
    assert value_of("SELECT 2 IN ?, 2 IN ?, isnan(?)", [[1, 2], [], float("nan")]) == (True, False, True)


def test_a_parameter_may_be_part_of_a_sort_key():
    sql = "SELECT n, ? IN (?) FROM range(3) own(n) ORDER BY ? * n, (?) + n, least(n, ?) LIMIT ?"
    assert value_of(sql, [1, 1, -1, 0, 0, 1]) == (2, True)


def test_random_text_stays_text():
    generator = random.Random(1)
    for _ in range(300):
        texts = ["".join(generator.choices("'\\\"?$1-/*;\n\0eé\u00a0", k=generator.randrange(8))) for _ in range(2)]
        assert value_of("SELECT ?,\n?", texts) == tuple(texts)


@pytest.mark.parametrize(
    ("sql", "parameters", "cause"),
    [
        ("SELECT ?, ?", [1], "takes 2 parameters, and got 1"),
        ("SELECT '?'", [1], "takes 0 parameters, and got 1"),
        ("SELECT ?", None, "takes 1 parameter, and got 0"),
        ("SELECT ?", "a", "of type str"),
        ("SELECT ?", 1, "of type int"),
        ("SELECT ?", {"a": 1}, "of type dict"),
        ("SELECT $a", [1], r"no value for \$a"),
        ("SELECT $a", {"a": 1, "b": 2}, r"has no \$b"),
        ("SELECT $a, ?", {"a": 1}, "both named and numbered"),
        ("SELECT 1 ORDER BY ? DESC", ["a"], "cannot sort by it"),
        ("SELECT 1 ORDER BY abs(1), /* a */ ($1)", [1], "cannot sort by it"),
        ("FROM (SELECT 1 ORDER BY $a) LIMIT 1", {"a": "a"}, "cannot sort by it"),
        ("SELECT :t", {"t": 1}, r"fix: write \$t"),
        ("SELECT %(t)s", {"t": 1}, r"fix: write \$t"),
        ("SELECT %s", [1], r"fix: write \?"),
        ("SELECT 1 IN (?)", [[1, 2]], r"write IN \?, without"),
        ("SELECT 1 IN ($a)", {"a": np.array([1])}, r"write IN \$a, without"),
        ("SELECT $0", [], "no parameter 0"),
        ("SELECT E'a'\n?", ["\\"], "straight after a string"),
        ("SELECT ?", [object()], "parameter 1 cannot be used: it is of type object"),
        ("SELECT ?", ["\ud800"], "parameter 1 cannot be used"),
        ("SELECT ?", [Decimal("1e999999")], "more than 400 digits"),
        ("SELECT ?", [pd.Timestamp(1)], "finer than a microsecond"),
    ],
)
def test_wrong_parameters_are_refused(sql, parameters, cause):
    with pytest.raises(veilsum.QueryError, match=cause):
        bound(sql, parameters)


def test_the_core_sql_reads_the_literals():
    def ask(sql):
        return veilsum.run(EXAMPLES / "task.toml", EXAMPLES / "readings.csv", sql, EXAMPLES / "homes.csv")[0][0].as_py()

    sql = """SELECT SUM(kwh * ? * ?) FROM readings WHERE tariff IN ? AND tariff || '' <> ? AND occupants > ? AND ?
             AND time >= ? AND time > ? AND time < ? + ?"""
    times = [date(2026, 2, 17), datetime(2026, 2, 1, 0, 0, 1), datetime(2026, 3, 1, tzinfo=KOLKATA), timedelta(2, 60)]
    plain = "SELECT SUM(kwh) FROM readings WHERE tariff = 'flat' AND time >= '2026-02-17' AND time < '2026-03-03'"
    assert ask(bound(sql, [0.5, Decimal("-2"), ["flat"], "\\'", -1, True, *times])) == -ask(
        f"{plain} AND occupants IS NOT NULL"
    )
