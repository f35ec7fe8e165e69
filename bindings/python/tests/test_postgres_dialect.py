"""Forms that both dialects accept. The port gives PostgreSQL's answer, or refuses."""

import psycopg
import pytest
from postgres_site import HOSTILE, in_the_clear, serving

# Each is true in PostgreSQL, in the zone Europe/London.
TRUTHS = r"""
date_trunc('day', timestamp '2026-03-30 00:30', 'America/New_York') = timestamptz '2026-03-29 04:00Z'
date_trunc('day', date '2026-03-30', 'America/New_York') = timestamptz '2026-03-29 04:00Z'
date_bin('1 day', timestamptz '2026-04-02 00:30', '2026-03-01') = timestamptz '2026-04-01 00:00Z'
date_bin('1 day', timestamptz '2026-04-02 00:30', '2026-04-01') = timestamptz '2026-04-01 23:00Z'
date_bin('1 day', timestamp '2026-04-02 00:30', '2026-03-01')::text = '2026-04-02 00:00:00'
'a_b' LIKE 'a\_b'::text AND 'axb' NOT LIKE 'a\_b'::text
'a_b' LIKE '%' || '\_' || '%' AND 'a_b' ILIKE lower('A\_B') AND 'a_b' LIKE E'a\\_b'
'a_b' LIKE CASE WHEN 'a%' LIKE ('a\%') THEN 'a\_b' END
'a\b' LIKE 'a\' || 'b' ESCAPE '!'
'a_b'~~'a\_b' AND 'axb' !~~ 'a\_b' AND 'a_b' ~~* 'A\_B' AND 'axb' !~~* 'A\_B'
'flat' SIMILAR TO 'fl%' AND 'flat' NOT SIMILAR TO 'fl.*' AND 'flat' SIMILAR TO '(f|g)_[a-c]t+'
'a%' SIMILAR TO 'a\%' AND 'ab' NOT SIMILAR TO 'a!%' ESCAPE '!' AND E'a\n1' SIMILAR TO 'a_\d'
timestamptz '2026-07-01 12:00Z' AT TIME ZONE 'UTC+2' = timestamp '2026-07-01 10:00'
date '2026-07-01' AT TIME ZONE 'UTC' = timestamp '2026-06-30 23:00'
'2026-07-01'::date AT TIME ZONE 'UTC' = timestamp '2026-06-30 23:00'
CAST('2026-07-01' AS date) AT TIME ZONE 'UTC' = timestamp '2026-06-30 23:00'
timezone('-03:00', timestamptz '2026-07-01 12:00Z') = timestamp '2026-07-01 15:00'
timestamptz '2026-07-01 12:00Z' AT TIME ZONE ('Asia/' || 'Tokyo') = timestamp '2026-07-01 21:00'
date_trunc('day', timestamptz '2026-07-01 12:00Z', 'UTC+2') = timestamptz '2026-07-01 02:00Z'
numeric '1.23456' = 1.23456 AND 1.23456::dec = 1.23456 AND CAST('1.23456' AS dec) = 1.23456
('{1.23456,NULL}'::numeric[])[1] = 1.23456 AND (ARRAY[1.23456]::numeric[])[1] = 1.23456
(CAST('{1.23456}' AS numeric[]))[1] = 1.23456
round(1.005::float::numeric, 2) = 1.01 AND round(201::numeric / 200, 2) = 1.01
(SELECT round(x::numeric, 2) FROM (VALUES (1234.565::float)) AS own (x)) = 1234.57
2000000000::numeric * 2 = 4000000000 AND '2000000000'::numeric * 2 = 4000000000
7.0 / 2 = 3.5 AND 7::numeric / 2 = 3.5 AND 1.0 * 7 / 2 = 3.5 AND div(-7, 2) = -3 AND div(7.5, 2) = 3
8.0 / -(1 + 1) ^ 2 * 3 = 6 AND 1.0 / nullif(0, 0) IS NULL
(SELECT sum(x) / count(x) FROM (VALUES (1.5)) AS own (x) WHERE x < 0) IS NULL
(SELECT x FROM (VALUES (1), (NULL)) AS own (x) ORDER BY x DESC NULLS LAST LIMIT 1) = 1
""".strip().splitlines()

TEMPLATES = [
    ("to_timestamp", "2026-03-01 12:30", "YYYY-MM-DD HH:MI", "2026-03-01 00:30"),
    ("to_timestamp", "2026-03-01 03:30 PM", "YYYY-MM-DD HH24:MI AM", "2026-03-01 15:30"),
    ("to_timestamp", "2026-03-01 12:30 -05:30", "YYYY-MM-DD HH:MI TZH:TZM", "2026-03-01 06:00"),
    ("to_timestamp", "2026-07-01 23:30 +02:00", "YYYY-MM-DD HH24:MI TZH:TZM", "2026-07-01 22:30"),
    ("to_date", "2026-03-01 23:30 -05:00", "YYYY-MM-DD HH24:MI TZH:TZM", "2026-03-01"),
]
TRUTHS += [
    f"(SELECT {function}({operand}, '{template}') FROM (VALUES ('{text}')) AS own (x)) = '{moment}'"
    for function, text, template, moment in TEMPLATES
    for operand in ["x", f"'{text}'"]
]


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("postgres")) as served, served.connect() as connection:
        yield connection


@pytest.mark.parametrize("truth", TRUTHS)
def test_what_is_true_in_postgresql_is_true_here(connection, truth):
    assert connection.execute(f"SELECT {truth}").fetchall() == [(True,)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("round(" * 40 + "1::numeric" + ")" * 40, "too deeply nested"),
        ("'a' SIMILAR TO lower('A')", "only a constant"),
        ("'a' SIMILAR TO '[[:alpha:]]'", "cannot have"),
        ("now() AT TIME ZONE 'BST'", "name a place"),
        ("now() AT TIME ZONE 'UTC+5:30'", "name a place"),
        ("now() AT TIME ZONE x FROM (VALUES ('UTC+2')) AS own (x)", "name a place"),
        ("x::numeric[] FROM (VALUES ([1.23456])) AS own (x)", "written out"),
    ],
)
def test_what_would_differ_is_refused(connection, sql, message):
    with pytest.raises(psycopg.Error, match=message):
        connection.execute(f"SELECT {sql}")


@pytest.mark.parametrize("pattern", ["%s", "%s::text", "'%%' || %s || '%%'", "lower(%s)"])
def test_a_parameter_of_like_keeps_its_escapes(connection, pattern):
    sql = f"SELECT DISTINCT tariff FROM readings WHERE tariff LIKE {pattern}"
    assert connection.execute(sql, [r"%\%%"]).fetchall() == [(HOSTILE,)]


@pytest.mark.parametrize(
    ("sql", "reference"),
    [
        ("SUM(kwh) FROM readings WHERE tariff SIMILAR TO 'fl%'", "SUM(kwh) FROM readings WHERE tariff = 'flat'"),
        ("SUM(kwh * numeric '0.14228') FROM readings", "SUM(kwh * 0.14228) FROM readings"),
        (
            "SUM(kwh / occupants) / COUNT(*) FROM readings",
            "AVG(kwh / occupants) * COUNT(kwh / occupants) / COUNT(*) FROM readings",
        ),
        ("SUM(kwh * round(1.005::numeric, 2)) FROM readings", "SUM(kwh * 1.01) FROM readings"),
        (
            "SUM(kwh) FROM readings GROUP BY date_bin('7 days', time, '2026-03-01') ORDER BY 1",
            "SUM(kwh) FROM readings GROUP BY (time::date - DATE '2026-02-01') // 7 ORDER BY 1",
        ),
    ],
)
def test_the_forms_work_on_readings(connection, sql, reference):
    expected = [float(total) for (total,) in in_the_clear().sql(f"SELECT {reference}").fetchall()]
    assert [float(total) for (total,) in connection.execute(f"SELECT {sql}")] == pytest.approx(expected)


def test_division_and_the_order_of_nulls_are_as_in_the_other_tools(connection):
    sql = "SELECT x / 2 FROM (VALUES (7), (NULL)) AS own (x) ORDER BY x DESC"
    assert connection.execute(sql).fetchall() == [(3.5,), (None,)]
