"""The PostgreSQL port through psycopg, against real servers."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from time import monotonic
from zoneinfo import ZoneInfo

import psycopg
import pytest
from postgres_site import DAILY, HOSTILE, PASSWORD, in_the_clear, libpq, serving
from psycopg import errors
from psycopg.pq import TransactionStatus

LONDON = ZoneInfo("Europe/London")
DP = 'mode = "dp"\nepsilon = 4\nperiod = "1mo"\nlifetime = 48'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("postgres")) as served:
        yield served


@pytest.fixture
def connection(served):
    with served.connect() as connection:
        yield connection


def one(connection, sql, *parameters, **options):
    return connection.execute(sql, parameters or None, **options).fetchone()[0]


def comparable(rows):
    return [
        [pytest.approx(float(it), abs=1e-6) if isinstance(it, float | Decimal) else it for it in row] for row in rows
    ]


def assert_answers(connection, sql, reference):
    rows = [[float(it) if isinstance(it, Decimal) else it for it in row] for row in connection.execute(sql)]
    assert rows and rows == comparable(in_the_clear().sql(reference).fetchall())


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT time, SUM(kwh) - LAG(SUM(kwh)) OVER (ORDER BY time) FROM readings GROUP BY 1 ORDER BY 1",
        "SELECT occupants, tariff, SUM(kwh) FROM readings GROUP BY ROLLUP (occupants, tariff) ORDER BY 1, 2, 3",
        "SELECT round(temp), AVG(kwh) FROM readings r JOIN weather w ON w.day = r.time::date GROUP BY 1 ORDER BY 1",
        "WITH days AS (SELECT time, SUM(kwh) AS kwh FROM readings GROUP BY 1) SELECT max(kwh), min(time) FROM days",
        "SELECT CASE WHEN kwh < 4 THEN 'low' ELSE 'high' END, COUNT(*) FROM readings GROUP BY 1 ORDER BY 1",
        "SELECT COUNT(DISTINCT tariff), COUNT(stream), min(time), max(time) FROM readings",
        "FROM readings SELECT tariff, COUNT(*) // 7 GROUP BY ALL ORDER BY ALL",
        'SELECT floor(extract(epoch from time)/604800)*604800 AS "time", sum(kwh) FROM readings '
        "WHERE time BETWEEN '2026-02-17T08:00:00.5Z' AND '2026-03-10T08:00:00.5Z' GROUP BY 1 ORDER BY 1",
        "SELECT CAST(date_trunc('week', time + INTERVAL '1 day') + INTERVAL '-1 day' AS date), "
        "sum(kwh) FROM readings GROUP BY 1 ORDER BY 1",
        'SELECT CAST(CAST("time" AS date) AS "timestamptz"), count(*) FROM readings GROUP BY 1 ORDER BY 1',
        "SELECT (CAST(extract(dow from time) AS integer) + 1) % 7, count(*) FROM readings GROUP BY 1 ORDER BY 1",
        "SELECT DATE_TRUNC('hour', time) + INTERVAL '5 minutes' * FLOOR(EXTRACT(MINUTE FROM time) / 5), sum(kwh) "
        "FROM readings GROUP BY 1 ORDER BY 1",
    ],
)
def test_sql_that_duckdb_has_means_what_it_does_on_the_clear_rows(connection, sql):
    assert_answers(connection, sql, sql)


@pytest.mark.parametrize(
    ("sql", "reference"),
    [
        (
            'SELECT "public"."readings"."tariff", SUM("public"."readings"."kwh"::numeric) FROM "public"."readings" '
            "WHERE time >= TO_TIMESTAMP('2026-03-02 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') "
            "GROUP BY 1 ORDER BY 1",
            "SELECT tariff, SUM(kwh) FROM readings WHERE time >= '2026-03-02' GROUP BY 1 ORDER BY 1",
        ),
        (
            "SELECT to_char(time, 'YYYY-\"Q\"Q FMMonth'), round(AVG(kwh)::numeric, 5) FROM readings "
            "GROUP BY 1 ORDER BY 1",
            "SELECT strftime(time, '%Y-Q1 %B'), round(AVG(kwh), 5) FROM readings GROUP BY 1 ORDER BY 1",
        ),
        (
            "SELECT CAST(SUM(kwh) AS float) * 1000 FROM veilsum.public.readings "
            "WHERE tariff = ANY('{flat}') AND time < to_date('01/03/2026', 'DD/MM/YYYY')",
            "SELECT SUM(kwh) * 1000 FROM readings WHERE tariff = 'flat' AND time < '2026-03-01'",
        ),
    ],
)
def test_postgresqls_dialect_is_translated(connection, sql, reference):
    assert_answers(connection, sql, reference)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1.23456789::numeric", Decimal("1.23456789")),
        ("CAST(1 + 0.00001 AS decimal) * 2", Decimal("2.00002")),
        ("2 ^ '3.0'::pg_catalog.numeric", 8),
        ("CASE WHEN true THEN 0.00001 END::numeric", Decimal("0.00001")),
        ("sum(0.00001) OVER ()::numeric", Decimal("0.00001")),
        ("1.255::numeric(4, 1)", Decimal("1.3")),
        ("0.1::float", 0.1),
        ("'a::numeric to_char(1)' /* /* ::float */ ; */", "a::numeric to_char(1)"),
        ("$x$;'$x$ || E'\\';'", ";'';"),
        ("'a_b' LIKE 'a\\_b' AND NOT 'axb' LIKE 'a\\_b'", True),
        (
            "to_char(TIMESTAMP '2026-01-04 15:06:07.25', 'Dy DD Mon YY, FMHH12:MI:SS.MS am')",
            "Sun 04 Jan 26, 3:06:07.250 pm",
        ),
        ("to_char(DATE '2027-01-01', 'IYYY-IW-ID D DDD WW MONTH|100%')", "2026-53-5 6 001 01 JANUARY  |100%"),
        ("to_timestamp('2026-07-01 12', 'YYYY-MM-DD HH24')", datetime(2026, 7, 1, 12, tzinfo=LONDON)),
        ("to_timestamp('2026' || '0701', 'YYYYMMDD')", datetime(2026, 7, 1, tzinfo=LONDON)),
        ("date_trunc('day', TIMESTAMPTZ '2026-07-01 12:00Z', 'UTC')", datetime(2026, 7, 1, tzinfo=timezone.utc)),
        (
            "date_bin('1 day', TIMESTAMPTZ '2026-07-01 12:00Z', TIMESTAMPTZ '2026-01-01')",
            datetime(2026, 7, 1, tzinfo=timezone.utc),
        ),
        ("make_interval(days => 2, secs => 1.5)", timedelta(2, 1.5)),
    ],
)
def test_expressions_give_what_they_do_in_postgresql(connection, expression, value):
    assert one(connection, f"SELECT {expression}") == value


def test_a_function_of_the_catalogue_may_stand_in_any_query(connection):
    assert one(connection, "SELECT count(current_user) FROM range(3)") == 3
    assert one(connection, "SELECT current_schema() || COUNT(DISTINCT stream) FROM readings") == "public12"


def test_a_translation_does_not_show_in_the_names_of_columns(connection):
    sql = "SELECT to_char(day, 'MM'), kwh::numeric, kwh::float AS \"Exact\", round(kwh), kwh * %s FROM daily"
    names = [column.name for column in connection.execute(sql, [2]).description]
    assert names == ["to_char", "kwh", "Exact", "round(kwh)", "?column?"]


VALUES = [
    ("int8", -(2**63)),
    *[("numeric", Decimal(it)) for it in ["0.00", "-12345.678900", "0.00001", "10000.0", "1" * 30 + ".5"]],
    ("float8", 0.1),
    ("float8", float("-inf")),
    ("text", HOSTILE),
    ("text", ""),
    ("bool", True),
    ("bytea", b"\0\xff"),
    ("date", date(1999, 12, 31)),
    ("time", time(23, 59, 0, 1200)),
    ("timestamp", datetime(1969, 7, 20, 20, 17, 40, 500)),
    ("timestamptz", datetime(2026, 7, 1, 12, tzinfo=timezone(timedelta(hours=-3, minutes=-30)))),
    ("interval", timedelta(-3, 5, 70)),
    ("int8", [1, None, 3]),
    ("text", [HOSTILE, "NULL", "", None, "a b"]),
    ("date", [date(2026, 1, 1)]),
    ("interval", [timedelta(1, 2), None]),
]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(("kind", "value"), VALUES)
def test_values_come_back_as_they_were_sent(connection, kind, value, binary):
    marker = "%b" if binary else "%t::text[]" if kind == "text" and isinstance(value, list) else "%t"
    cursor = connection.execute(f"SELECT {marker}", [value], binary=binary)
    [(result,)], info = cursor.fetchall(), psycopg.postgres.types[kind]
    assert cursor.description[0].type_code == (info.array_oid if isinstance(value, list) else info.oid)
    assert result == value and (not isinstance(value, Decimal) or str(result) == str(value))


def test_values_that_python_lacks_have_postgresqls_text(connection):
    sql = b"SELECT INTERVAL '-14 months 2 days', 'infinity'::date, '-infinity'::timestamptz, {'a': [1.50]}, NULL, 1e3"
    result = libpq(connection, "query", sql)
    texts = [b"-1 years -2 mons +2 days", b"infinity", b"-infinity", b'{"a": [1.50]}', None, b"1000"]
    assert [result.get_value(0, place) for place in range(6)] == texts


@pytest.mark.parametrize("binary", [False, True])
def test_a_prepared_statement_takes_new_values_and_a_hostile_one_stays_text(connection, binary):
    sql = "SELECT tariff, SUM(kwh) FROM readings WHERE tariff = %s AND occupants >= %s AND time >= %s GROUP BY 1"
    for values in [("flat", 1, date(2026, 3, 1)), (HOSTILE, 2, date(2026, 2, 20)), ("flat", "2", "2026-03-02")]:
        expected = in_the_clear().execute(
            sql.replace("%s", "?", 1).replace("%s", "?::int", 1).replace("%s", "?::date"), values
        )
        rows = connection.execute(sql, values, prepare=True, binary=binary).fetchall()
        assert rows and rows == expected.fetchall()
    assert HOSTILE in one(connection, "SELECT col_description('readings'::regclass, 4)")


@pytest.mark.parametrize(
    "sql",
    [
        'SELECT TRUE AS "_" FROM "public"."readings" WHERE 1 <> 1 LIMIT 0',
        'SELECT "public"."readings"."kwh" FROM "public"."readings" LIMIT 0',
        "SELECT r.* FROM readings AS r WHERE (1=0)",
    ],
)
def test_a_tool_may_select_no_rows(connection, sql):
    cursor = connection.execute(sql)
    assert cursor.fetchall() == [] and cursor.description[-1].name in ("_", "kwh")


@pytest.mark.parametrize(
    ("sql", "code", "hint"),
    [
        ("SELECT * FROM readings LIMIT 10", "42000", "aggregate"),
        ("SELECT 'open", "42601", "close"),
        ("SELECT 1 +", "42601", ""),
        ("SELECT count(*) FROM nowhere", "42P01", ""),
        ("SELECT nothing_here FROM daily", "42703", ""),
        ("SELECT 'nowhere'::regclass", "42P01", ""),
        ("SELECT * FROM pg_catalog.pg_locks", "42P01", "tables"),
        ("SELECT count(*) FROM pg_class, daily", "0A000", "separately"),
        ("SELECT to_char(1.5, '999D9')", "0A000", "round"),
        ("SELECT " + "(" * 300 + "1" + ")" * 300, "54001", "simplify"),
        ("INSERT INTO daily VALUES (1)", "25006", "SELECT"),
        ("CREATE TABLE t (a int)", "25006", "SELECT"),
        ("WITH gone AS (DELETE FROM pg_class RETURNING *) SELECT * FROM gone", "25006", "SELECT"),
        ("SELECT * INTO copied FROM pg_class", "25006", "SELECT"),
        ("COPY daily TO STDOUT", "25006", "SELECT"),
        ("SET TIME ZONE 'Asia/Tokyo'", "0A000", "AT TIME ZONE"),
        ("SET LOCAL timezone TO 'UTC'", "0A000", "AT TIME ZONE"),
        ("SELECT pg_catalog.set_config('TimeZone', 'UTC', false)", "42883", ""),
        ("SET standard_conforming_strings = off", "0A000", "leave"),
        ("SET enable_external_access = true", "42704", "SHOW ALL"),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE", "0A000", "READ COMMITTED"),
        ("DEALLOCATE nothing", "26000", "prepare"),
    ],
)
def test_errors_have_a_code_and_a_hint_and_leave_the_connection_usable(connection, sql, code, hint):
    with pytest.raises(psycopg.Error) as raised:
        connection.execute(sql)
    assert raised.value.sqlstate == code and hint in raised.value.diag.message_hint
    assert one(connection, "SHOW TIME ZONE") == "Europe/London"


def test_notes_arrive_as_notices(connection):
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    connection.execute("SELECT COUNT(*) FROM readings")
    assert any("within grace" in notice for notice in notices)


def test_transactions_keep_their_status_and_roll_settings_back(served):
    with served.connect(autocommit=False, application_name="first") as connection:
        connection.execute("SET application_name = 'second'; SET TIME ZONE 'europe/london'")
        with pytest.raises(errors.ReadOnlySqlTransaction), connection.transaction():
            connection.execute("SET application_name TO third; DROP TABLE daily")
        assert connection.info.transaction_status == TransactionStatus.INTRANS
        assert connection.info.parameter_status("application_name") == "second"
        with pytest.raises(errors.InvalidSavepointSpecification):
            connection.execute("RELEASE nothing")
        with pytest.raises(errors.InFailedSqlTransaction):
            connection.execute("SELECT 1")
        assert connection.execute("COMMIT").statusmessage == "ROLLBACK"
        assert connection.info.transaction_status == TransactionStatus.IDLE
        assert one(connection, "SELECT current_setting('application_name')") == "first"
        connection.execute("SET work_mem = '1GB'; SET LOCAL jit = on; COMMIT")
        assert [one(connection, f"SHOW {name}") for name in ["work_mem", "jit"]] == ["1GB", "off"]
        connection.execute("COMMIT; DISCARD ALL")
        assert one(connection, "SELECT setting FROM pg_settings WHERE name = 'work_mem'") == "4MB"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"password": "wrong"}, '(?i)password authentication failed for user "analyst"'),
        ({"user": "postgres"}, 'no user "postgres"'),
        ({"dbname": "postgres"}, 'database "postgres" does not exist'),
        ({"options": "-c TimeZone=Asia/Tokyo"}, "the time zone is the task's"),
        ({"sslmode": "require"}, "does not support SSL"),
        ({"require_auth": "password,md5,none"}, "server requested SASL"),
    ],
)
def test_a_wrong_login_is_refused(served, change, message):
    with pytest.raises(psycopg.OperationalError, match=message):
        served.connect(**change)


def test_wrong_passwords_wait_in_one_queue_and_the_analyst_still_gets_in(served):
    def guess(password):
        with contextlib.suppress(psycopg.OperationalError), served.connect(password=password):
            return True
        return False

    start = monotonic()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(guess, ["a", "b", "c", PASSWORD])) == [False, False, False, True]
    # A slow machine only makes this truer.
    assert monotonic() - start >= 3


@pytest.mark.parametrize("beside", ["", ", pg_class", ", (SELECT version())"])
def test_sql_reads_no_file_loads_no_extension_and_reaches_no_address(connection, tmp_path, beside):
    secret = tmp_path / "secret.csv"
    secret.write_text("word\nswordfish\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        sources = [
            f"'{secret}'",
            f'"{secret}"',
            f"glob('{tmp_path}/*')",
            f"'{url}/a.csv'",
            f"sqlite_scan('{secret}', 't')",
        ]
        sources += [f"{reader}('{path}')" for reader in ["read_csv", "read_text"] for path in [secret, f"{url}/a"]]
        sources += [f"query('FROM read_text(''{secret}'')')", f"LATERAL read_text('{secret}')"]
        sources += [f"(SELECT pg_read_file('{secret}'))"]
        attempts = [f"SELECT * FROM {source}{beside}" for source in sources]
        attempts += [f"COPY (FROM daily) TO '{tmp_path}/out'", f"ATTACH '{tmp_path}/out'", f"INSTALL x FROM '{url}'"]
        for sql in [*attempts, f"LOAD '{secret}'", f"EXPLAIN ANALYZE COPY (SELECT 1) TO '{tmp_path}/out'"]:
            with pytest.raises(psycopg.Error) as raised:
                connection.execute(sql)
            assert raised.value.sqlstate != "XX000" and "swordfish" not in str(raised.value)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert list(tmp_path.iterdir()) == [secret]


def test_the_catalogues_own_database_is_sealed(served, tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    with served.port._queries._catalog._database().cursor() as cursor:
        for sql in [f"FROM '{tmp_path}/a.csv'", f"LOAD '{tmp_path}/a'", "SET enable_external_access = true"]:
            with pytest.raises(Exception, match="disabled|locked"):
                cursor.execute(sql)


def test_views_and_the_catalogue_work_while_a_server_is_down(tmp_path):
    with serving(tmp_path) as served, served.connect() as connection:
        served.site.kill("d/leader")
        with pytest.raises(errors.SystemError) as raised:
            connection.execute("SELECT SUM(kwh) FROM readings")
        assert raised.value.diag.message_hint
        assert one(connection, "SELECT count(*) FROM daily") == 13
        assert one(connection, "SELECT count(*) FROM information_schema.tables") == 3
        libpq(connection, "prepare", b"", DAILY.encode())
        assert libpq(connection, "describe_prepared", b"").nfields == 2
        served.site.serve("d/leader")
        assert one(connection, "SELECT COUNT(DISTINCT stream) FROM readings") == 12


def test_dp_mode_reads_only_views_and_spends_nothing(tmp_path):
    tables = "SELECT array_agg(relname ORDER BY oid) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    with serving(tmp_path, DP) as served, served.connect() as connection:
        assert one(connection, tables) == ["daily", "weather"]
        served.add_view("added")
        assert one(connection, tables) == ["daily", "weather", "added"]
        budget = served.analyst.budget()
        assert ("readings",) in connection.execute("SHOW TABLES").fetchall()
        assert one(connection, "DESCRIBE readings") == "stream"
        for sql in [
            DAILY,
            f"EXPLAIN {DAILY}",
            f"SELECT 1; {DAILY}",
            f"SELECT * FROM daily JOIN ({DAILY}) USING (day)",
            f"SELECT version(), (SELECT max(kwh) FROM ({DAILY}))",
            DAILY.replace("readings", 'veilsum.public."READINGS"'),
            DAILY.replace("SUM(kwh)", "SUM(kwh::numeric)"),
            "SELECT COUNT(*) FROM readings WHERE 1 <> 1 UNION ALL SELECT COUNT(*) FROM readings",
        ]:
            for prepare in [False, True]:
                with pytest.raises(psycopg.ProgrammingError):
                    connection.execute(sql, prepare=prepare)
        with pytest.raises(errors.InsufficientPrivilege, match="veilsum view add"):
            connection.execute(DAILY)
        for sql in ["SELECT * FROM public.daily", "SELECT day, kwh * 2 AS readings FROM added"]:
            libpq(connection, "prepare", b"", sql.encode())
            described = libpq(connection, "describe_prepared", b"").nfields
            assert len(connection.execute(sql).description) == described
        assert connection.execute("FROM daily").fetchall() == [
            tuple(row.values()) for row in served.analyst.view("daily").to_pylist()
        ]
        assert served.analyst.budget() == budget
