"""The PostgreSQL port as psql, JDBC, SQLAlchemy, Grafana and Metabase use it, against real servers."""

import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from conftest import ROOT
from postgres_site import HOSTILE, PASSWORD, in_the_clear, serving

JDBC_VERSION = "42.7.15"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("postgres")) as served:
        yield served


def output(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def psql(served, command):
    url = "postgresql://analyst@{host}:{port}/veilsum".format(**served.login)
    options = ["--no-psqlrc", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]
    return output("psql", *options, url, "--command", command, PGPASSWORD=PASSWORD, PGCLIENTENCODING="UTF8")


@pytest.mark.parametrize(
    ("command", "text"),
    [
        (r"\d", "public|daily|view|analyst\npublic|readings|table|analyst\npublic|weather|table|analyst\n"),
        (r"\d readings", "time|timestamp with time zone|||\noccupants|bigint|||\ntariff|text|||\n"),
        (r"\d public.daily", "day|date|||\nkwh|numeric(38,2)|||\n"),
        (r"\d+", "Only aggregates can be selected"),
        (r"\d+ readings", f"attribute: flat, {HOSTILE}\n"),
        (r"\d+ daily", "day|date||||plain|\n"),
        (r"\dt", "public|readings|table|analyst\npublic|weather|table|analyst\n"),
        (r"\dv", "public|daily|view|analyst\n"),
        (r"\dn", "public|analyst\n"),
        (r"\l", "veilsum|analyst|UTF8|"),
        (r"\du", "analyst|"),
        (r"\dp weather", "analyst=r/analyst"),
        ("SELECT tariff, COUNT(DISTINCT stream) FROM readings GROUP BY 1 ORDER BY 1", f"{HOSTILE}|4\nflat|8\n"),
    ],
)
def test_psql(served, command, text):
    assert text in psql(served, command)


def test_jdbc(served):
    jar = ROOT / "target" / "jdbc" / f"postgresql-{JDBC_VERSION}.jar"
    if not jar.exists():
        artifact = f"-Dartifact=org.postgresql:postgresql:{JDBC_VERSION}"
        output("mvn", "--quiet", "--batch-mode", "dependency:copy", artifact, f"-DoutputDirectory={jar.parent}")
    url = "jdbc:postgresql://{host}:{port}/veilsum".format(**served.login)
    program = Path(__file__).with_name("PostgresCheck.java")
    # The driver sends its own zone, which must change no answer.
    lines = output("java", "-Duser.timezone=America/New_York", "-cp", jar, program, url, PASSWORD).splitlines()
    days = "SELECT time::date, 2 * SUM(kwh), COUNT(*) FROM readings WHERE tariff = 'flat' AND occupants >= 1 "
    days += "GROUP BY 1 ORDER BY 1 LIMIT 8"
    assert "timestamptz" in lines.pop(14)
    assert lines == [
        "valid: true public 2",
        "product: PostgreSQL 63 true",
        "catalogs: veilsum",
        "schemas: information_schema, pg_catalog, public",
        "tables: readings TABLE, weather TABLE, daily VIEW",
        "columns: stream text 0, time timestamptz 6, occupants int8 0, tariff text 0, "
        "exported numeric 2, kwh numeric 2",
        "privileges: analyst SELECT",
        *["keys: "] * 4,
        *["routines: "] * 3,
        "described: timestamptz date numeric",
        *[f"prepared: {day}T00:00:00Z {day} {kwh} {n} [1, 2]" for day, kwh, n in in_the_clear().sql(days).fetchall()],
        "refused: 25006",
        f"fetched: {', '.join(map(str, range(16, 29)))}",
    ]


def test_sqlalchemy_reflects_and_pandas_reads(served):
    engine = sa.create_engine("postgresql+psycopg://", connect_args=served.login)
    inspector, tables = sa.inspect(engine), sa.MetaData()
    assert sorted(inspector.get_table_names()) == ["readings", "weather"]
    assert inspector.get_view_names() == ["daily"] and not inspector.has_table("nothing")
    tables.reflect(engine, views=True)
    readings = tables.tables["readings"].c
    assert readings.time.type.timezone and readings.kwh.type.scale == 2

    total = sa.func.sum(readings.kwh).label("kwh")
    query = sa.select(readings.time, total).where(readings.tariff.in_([HOSTILE])).group_by(readings.time)
    frame = pd.read_sql(query.order_by(readings.time).limit(5), engine)
    expected = "SELECT SUM(kwh)::double FROM readings WHERE tariff <> 'flat' GROUP BY time ORDER BY time LIMIT 5"
    assert [(kwh,) for kwh in frame["kwh"]] == in_the_clear().sql(expected).fetchall()
    assert frame["time"][0] == pd.Timestamp("2026-02-16", tz="Europe/London")
    assert pd.read_sql_table("daily", engine).shape == (13, 2)
    engine.dispose()


ON_THE_PATH = """quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(path[n]) = '"$user"' THEN user ELSE trim(path[n]) END
    FROM generate_series(
        array_lower(string_to_array(current_setting('search_path'), ','), 1),
        array_upper(string_to_array(current_setting('search_path'), ','), 1)
    ) AS n, string_to_array(current_setting('search_path'), ',') path)"""

GRAFANA = [
    ("SELECT current_setting('server_version_num')::int/100 AS version", [(1400,)]),
    ("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'", []),
    (
        f"""SELECT CASE WHEN {ON_THE_PATH} THEN quote_ident(table_name) ELSE table_schema || '.' END AS "table"
        FROM information_schema.tables WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
        ORDER BY CASE WHEN {ON_THE_PATH} THEN 0 ELSE 1 END, 1""",
        [("daily",), ("readings",), ("weather",)],
    ),
    (
        f"""SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
        WHERE CASE WHEN array_length(parse_ident('daily'), 1) = 2
            THEN quote_ident(table_schema) = (parse_ident('daily'))[1]
            ELSE quote_ident(table_name) = (parse_ident('public."daily"'))[2] AND {ON_THE_PATH} END ORDER BY 1""",
        [("day", "date"), ("kwh", "numeric")],
    ),
]

METABASE = [
    ("SELECT 1", [(1,)]),
    ("show timezone;", [("Europe/London",)]),
    (
        """SELECT "n"."nspname", "c"."relname" AS "name", CASE "c"."relkind" WHEN 'v' THEN 'VIEW' END AS "type",
            "d"."description" IS NULL, NULLIF("s"."n_live_tup", 0)
        FROM "pg_catalog"."pg_class" AS "c"
        INNER JOIN "pg_catalog"."pg_namespace" AS "n" ON "c"."relnamespace" = "n"."oid"
        LEFT JOIN "pg_catalog"."pg_description" AS "d"
            ON ("c"."oid" = "d"."objoid") AND ("d"."objsubid" = 0) AND ("d"."classoid" = 'pg_class'::regclass)
        LEFT JOIN "pg_stat_user_tables" AS "s" ON "c"."relname" = "s"."relname"
        WHERE ("n"."nspname" !~ '^pg_') AND c.relkind in ('v', 'm') ORDER BY "type" ASC""",
        [("public", "daily", "VIEW", False, None)],
    ),
    (
        """SELECT "c"."column_name" AS "name", FORMAT('"%s"."%s"', "c"."udt_schema", "c"."udt_name"),
            "c"."ordinal_position" - 1 AS "database-position", "k"."column_name" IS NOT NULL AS "pk?",
            COL_DESCRIPTION(CAST(CAST(FORMAT('%I.%I', CAST("c"."table_schema" AS TEXT), CAST("c"."table_name" AS TEXT))
                AS REGCLASS) AS OID), "c"."ordinal_position"),
            ("column_default" LIKE '%nextval(%') OR ("is_identity" = 'NO' AND "is_generated" <> 'ALWAYS')
        FROM "information_schema"."columns" AS "c" LEFT JOIN (
            SELECT "u"."column_name" FROM "information_schema"."table_constraints" AS "t"
            INNER JOIN "information_schema"."key_column_usage" AS "u" ON "t"."constraint_name" = "u"."constraint_name"
        ) AS "k" ON "c"."column_name" = "k"."column_name"
        WHERE c.table_schema !~ '^information_schema|pg_' AND "c"."column_name" IN ('occupants')
        UNION ALL SELECT "a"."attname", FORMAT('%s', "a"."atttypid"), "a"."attnum" - 1, FALSE, NULL, FALSE
        FROM "pg_catalog"."pg_attribute" AS "a" JOIN pg_class ON oid = attrelid WHERE relkind = 'm'
        ORDER BY "database-position" ASC""",
        [("occupants", '"pg_catalog"."int8"', 2, False, "attribute: 1 to 8", True)],
    ),
    (
        """with rights as (
            select NULL as role, t.name as table,
                pg_catalog.has_any_column_privilege(current_user, '"' || t.name || '"', 'select') as select,
                pg_catalog.has_table_privilege(current_user, '"' || t.name || '"', 'delete') as delete
            from (select viewname as name from pg_catalog.pg_views union select matviewname from pg_matviews) t
            where pg_catalog.has_schema_privilege(current_user, 'public', 'usage')
        ) select t.* from rights t""",
        [(None, "daily", True, False)],
    ),
    (
        """SELECT "a"."attname" FROM "pg_constraint" AS "c"
        JOIN "pg_attribute" AS "a" ON "c"."conrelid" = "a"."attrelid"
        WHERE ("c"."contype" = 'f'::char) AND ("a"."attnum" = ANY(c.conkey))""",
        [],
    ),
    (
        """SELECT TRIM(BOTH '"' FROM PG_CATALOG.PG_GET_INDEXDEF("t"."id", "t"."pos", FALSE)) FROM (
            SELECT indexrelid AS "id", (INFORMATION_SCHEMA._PG_EXPANDARRAY("indkey"))."n" AS "pos" FROM pg_index
        ) AS "t" WHERE "t"."pos" = 1""",
        [],
    ),
    ("SELECT typname FROM pg_type t WHERE t.oid IN (SELECT DISTINCT enumtypid FROM pg_enum e)", []),
]

# What psycopg2 and Superset add to SQLAlchemy's reflection.
SUPERSET = [
    (
        "SELECT t.oid, typarray FROM pg_type t JOIN pg_namespace ns ON typnamespace = ns.oid WHERE typname = 'hstore'",
        [],
    ),
    ("SELECT datname FROM pg_database WHERE datistemplate = false", [("veilsum",)]),
    ("SELECT pg_backend_pid() > 0", [(True,)]),
    ("SELECT 'int8'::regtype::oid, 1700::regtype, 'Daily'::regclass::text", [(20, "numeric", "daily")]),
]


@pytest.mark.parametrize(
    ("sql", "rows"), GRAFANA + METABASE + SUPERSET, ids=lambda it: "" if isinstance(it, list) else it[:40]
)
def test_queries_of_the_forms_that_bi_tools_send(served, sql, rows):
    with served.connect() as connection:
        assert connection.execute(sql).fetchall() == rows
