"""DuckDB's SQL around the core, against DuckDB on the clear rows."""

import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from conftest import ROOT
from fleet import Fleet, assert_same, rows_of
from statements import statement

import veilsum

LINES = (Path(__file__).parent / "statements.sql").read_text().splitlines()
SHARED = ROOT.parent / "shared"


@pytest.fixture(scope="module")
def fleet():
    return Fleet()


def notes(answer):
    return " ".join(json.loads(answer.schema.metadata[b"veilsum.notes"]))


@pytest.mark.parametrize(
    "sql", [line for line in LINES if line and not line.startswith("--")], ids=lambda sql: sql[:60]
)
def test_a_statement_gives_what_duckdb_does(fleet, sql):
    assert fleet.check(sql).schema.types == fleet.session.columns(sql).types


@pytest.mark.parametrize("seed", range(150))
def test_a_random_statement_gives_what_duckdb_does(fleet, seed):
    fleet.check(statement(seed))


def test_rows_come_in_the_order_asked_under_duckdbs_names(fleet):
    sql = """SELECT acorn, month(time), SUM(kwh) AS kwh, SUM(gas), rank() OVER (ORDER BY SUM(kwh)) AS kwh FROM readings
        GROUP BY ROLLUP (1, 2) ORDER BY GROUPING(acorn) DESC, AVG(gas) DESC, acorn, 2 LIMIT 7 OFFSET 1"""
    answer = fleet.check(sql, ordered=True)
    assert answer.column_names == fleet.clear.sql(sql).columns
    assert answer.schema.types == [pa.string(), pa.int64(), pa.decimal128(38, 3), pa.int64(), pa.int64()]


def test_means_keep_every_digit_for_the_sql_around_them(fleet):
    sql = "SELECT mean * 1e9 FROM (SELECT AVG(kwh) AS mean FROM readings)"
    assert fleet.ask(sql)[0][0].as_py() == pytest.approx(fleet.clear.sql(sql).fetchall()[0][0], rel=1e-13)


def test_a_factor_keeps_its_digits_though_one_total_could_not_hold_them(fleet):
    sql = """SELECT day, SUM(kwh * exp(-2 * temp)), AVG(gas / (temp + 9.01)), SUM(-sqrt(temp + 4) * kwh * occupants)
        FROM readings JOIN weather ON day = time::date WHERE temp IS NOT NULL GROUP BY 1 ORDER BY 1"""
    answer = fleet.ask(sql)
    for found, (_, *expected) in zip(rows_of(answer), fleet.clear.sql(sql).fetchall(), strict=True):
        assert found[1:] == pytest.approx(expected, rel=1e-12, abs=0)
    assert "rounded" not in notes(answer)


def test_other_numbers_with_too_many_digits_are_rounded_and_a_note_says_so(fleet):
    sql = "SELECT SUM(kwh * gamma(abs(temp) / 7 + 1) + 1) FROM readings JOIN weather ON day = time::date"
    answer = fleet.ask(sql)
    assert answer[0][0].as_py() == pytest.approx(fleet.clear.sql(sql).fetchall()[0][0], rel=1e-8)
    assert "rounded to 9 digits" in notes(answer)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("WITH r AS (SELECT * FROM readings) SELECT * FROM r", "select aggregates"),
        ("SELECT kwh - lag(kwh) OVER (ORDER BY time) FROM readings", "over aggregates"),
        ("WITH t AS (SELECT max(kwh) FROM readings) FROM t", "ORDER BY ... LIMIT 1"),
        (
            "WITH t AS (SELECT stream, SUM(kwh) k FROM readings GROUP BY 1) SELECT max(k) FROM t",
            "group by an attribute",
        ),
        ("SELECT AVG(kwh) FROM (SELECT * FROM readings ORDER BY kwh DESC LIMIT 1)", "LIMIT with no aggregate"),
        ("SELECT SUM(a.kwh) FROM readings a JOIN readings b USING (stream)", "to itself"),
        ("SELECT SUM(kwh) FROM (SELECT kwh FROM readings UNION ALL SELECT 1)", "single rows"),
        ("SELECT COUNT(*) FROM readings JOIN bands ON kwh BETWEEN low AND high", ".kwh. would need single rows"),
        ("SELECT COUNT(*) FROM readings JOIN prices ON stream = prices.tariff", ".stream. would need single rows"),
        ("SELECT COUNT(*) FROM readings WHERE kwh > (SELECT 7)", "bucket"),
        ("SELECT SUM(gamma(kwh)) FROM readings, prices", "single values"),
        ("SELECT SUM(kwh) FROM readings, prices WHERE random() < 0.5", "random"),
        ("SELECT SUM(kwh) FROM (FROM readings USING SAMPLE 5)", "a sample"),
        ("SELECT COUNT(*) FROM prices LEFT JOIN readings USING (tariff)", "COUNT\\(measure\\)"),
        ("SELECT acorn, SUM(kwh) FROM prices LEFT JOIN readings USING (tariff) GROUP BY 1", "plain JOIN"),
        ("SELECT SUM(kwh) FROM prices FULL JOIN readings USING (tariff)", "subquery or CTE first"),
        ("SELECT (SELECT SUM(kwh) FROM readings WHERE time < day) FROM weather", "only in an equality"),
        ("SELECT stddev(kwh) FROM readings, scenarios", "repeats a reading"),
        ("SELECT SUM(kwh * (1 / (temp - temp))) FROM readings, weather WHERE day = time::date", "a value .inf."),
        ("SELECT day, SUM(kwh) FROM readings, weather, range(20) GROUP BY 1", "more than 500"),
        ("SELECT SUM(kwh) FROM (SELECT unnest([1, 2]), kwh FROM readings)", "CROSS JOIN"),
        ("SELECT c, SUM(kwh) FROM prices LEFT JOIN (SELECT *, 1 c FROM readings) USING (tariff) GROUP BY c", "outer"),
        (
            "SELECT SUM(kwh * w + 1) FROM readings JOIN (VALUES (1, 1e4 / 3), (2, 1e-7 / 3)) v(n, w) ON n = occupants",
            "64 bits|overflow",
        ),
        ("FROM (SELECT time::date AS time, SUM(kwh) FROM readings GROUP BY time)", "shadows a column"),
        ("FROM readings PIVOT (SUM(kwh) FOR acorn IN ('A'))", "subquery or CTE first"),
        ("PIVOT (SELECT acorn, SUM(kwh) k FROM readings GROUP BY 1) ON acorn USING sum(k)", "must list its columns"),
        ("SELECT * FROM price", "did you mean .prices"),
        ("WITH t AS (SELECT SUM(kwhh) FROM readings) FROM t", '"kwh"'),
        ("SELECT SUM(kwhh) FROM readings", 'did you mean "kwh"'),
        ("WITH t AS (SELECT 1) SELECT " + "(" * 400 + "1" + " + 1)" * 400, "too deeply"),
        (
            "SELECT SUM(x) FROM " + "(SELECT x + x AS x FROM " * 40 + "(SELECT kwh AS x FROM readings)" + ")" * 40,
            "too long",
        ),
    ],
    ids=lambda text: text[:50],
)
def test_a_refusal_names_the_nearest_thing_that_works(fleet, sql, message):
    with pytest.raises(veilsum.QueryError, match=message) as refusal:
        fleet.ask(sql)
    assert "\n  fix: " in str(refusal.value) and "veilsum.console" not in str(refusal.value)


@pytest.mark.parametrize(
    "sql",
    [
        "FROM '{file}'",
        "FROM read_csv('{file}')",
        "FROM read_text('{file}')",
        "FROM glob('{file}')",
        "FROM query('FROM readings')",
        "FROM query_table('readings')",
        "FROM enable_logging(storage = 'file', storage_path = '{file}.log')",
        "DESCRIBE '{file}'",
        "SUMMARIZE '{file}'",
        "SELECT getenv('HOME')",
        "COPY (SELECT 1) TO '{file}.out'",
        "ATTACH '{file}.db'",
        "LOAD '{file}'",
        "SET enable_external_access = true",
        "CREATE TABLE t AS SELECT 1",
        "SELECT 1; CREATE TABLE t AS SELECT 1",
        "EXPLAIN ANALYZE CREATE TABLE t AS SELECT 1",
    ],
)
def test_sql_reads_no_file_and_changes_nothing(fleet, tmp_path, sql):
    (file := tmp_path / "secret.csv").write_text("word\nswordfish\n")
    with pytest.raises(veilsum.QueryError) as refusal:
        fleet.ask(sql.format(file=file))
    assert "swordfish" not in str(refusal.value) and list(tmp_path.iterdir()) == [file]


def test_run_takes_tables_as_frames_paths_and_names_of_files(fleet, tmp_path):
    (path := tmp_path / "prices.csv").write_text("tariff,price\nStd,0.5\n")
    sql = "SELECT SUM(kwh * price) FROM readings JOIN {} USING (tariff)"
    (half,) = fleet.clear.sql("SELECT SUM(kwh) * 0.5 FROM readings WHERE tariff = 'Std'").fetchall()
    frame = pa.table({"tariff": ["Std"], "price": [Decimal("0.5")]}).to_pandas()
    for name, tables in [("P", {"p": frame}), ("p", {"p": path}), (f"'{path}'", None), (f"read_csv('{path}')", None)]:
        assert_same(rows_of(veilsum.run(fleet.task, fleet.rows, sql.format(name), tables=tables)), [half], name)
    with pytest.raises(veilsum.InputError, match="two tables are called 'readings'"):
        veilsum.run(fleet.task, fleet.rows, sql.format("p"), tables={"Readings": frame})


def test_text_from_a_table_stays_text_in_the_cores_sql():
    hostile = ["x'); --", 'a"b\\', "§reading", "é;"]
    task = f"""name = "t"\nstep = "1d"\ncolumns = {{ stream = "id", time = "day" }}
        attributes."order" = {{ values = {json.dumps(hostile)} }}\nmeasures.v = {{ decimals = 0, range = [0, 9] }}"""
    rows = {"id": list("abcd"), "day": ["2024-01-01"] * 4, "order": hostile, "v": [1, 2, 3, 4]}
    labels = {"order": hostile, "label; --": hostile[::-1], "weight": [1, 10, 100, 1000]}
    sql = """SELECT "label; --", SUM(v * weight) FILTER (WHERE "label; --" <> ''';') FROM readings JOIN "my;table"
        USING ("order") GROUP BY 1"""
    answer = veilsum.run(task, rows, sql, tables={"my;table": labels})
    assert dict(rows_of(answer)) == dict(zip(hostile[::-1], [1, 20, 300, 4000], strict=True))


def test_tables_join_on_dimensions_under_consent():
    task = """name = "app"\nstep = "1d"\ncolumns = { stream = "id", time = "day" }
        consent = { column = "policy", kind = "one_of", max = 1, labels = ["ads", "research"] }
        attributes.os = { values = ["ios", "android"] }
        dimensions.screen = { values = ["home", "cart", "help"] }
        measures.seconds = { decimals = 0, range = [0, 99] }"""
    rows = {
        "id": list("aabbc"),
        "day": ["2024-01-01"] * 5,
        "os": ["ios"] * 2 + ["android"] * 3,
        "seconds": [1, 2, 4, 8, 16],
    }
    rows |= {"screen": ["home", "cart", "home", "help", "home"], "policy": ["research"] * 4 + ["ads"]}
    areas = {"screen": ["home", "cart", "help"], "area": ["main", "shop", "main"], "weight": [1, 10, 100]}
    sql = "SELECT area, os, SUM(seconds * weight) FROM readings JOIN areas USING (screen) GROUP BY ROLLUP (1, 2)"
    expected = [
        ("main", "ios", 1),
        ("main", "android", 804),
        ("shop", "ios", 20),
        ("main", None, 805),
        ("shop", None, 20),
    ]
    answer = veilsum.run(task, rows, sql, request="research", tables={"areas": areas})
    assert_same(rows_of(answer), [*expected, (None, None, 825)], sql)


def test_threads_and_forks_do_not_share_a_statements_tables(fleet):
    sql = "WITH t AS (SELECT {} * COUNT(*) AS n FROM readings) FROM t"
    with ThreadPoolExecutor(4) as threads:
        counts = list(threads.map(lambda factor: fleet.ask(sql.format(factor))[0][0].as_py(), range(12)))
    assert counts == [factor * len(fleet.rows) for factor in range(12)]
    child = multiprocessing.get_context("fork").Process(target=fleet.check, args=[sql.format(2)])
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.skipif(not (SHARED / "queries.sql").exists(), reason="needs the London data and an analyst's queries")
def test_an_energy_analysts_queries_on_the_london_data(tmp_path, monkeypatch):
    london = SHARED / "data/london"
    blocks = [str(path) for path in sorted(london.glob("daily_block_*.csv"))]
    task = """name = "london"\nstep = "1d"\ncolumns = { stream = "stream", time = "time" }
        attributes.tariff = { values = ["Std", "ToU"] }
        attributes.acorn = { values = ["Affluent", "Comfortable", "Adversity", "ACORN-U", "ACORN-"] }
        measures.kwh = { decimals = 3, range = [0, 400], variance = true, buckets = [4, 20] }"""
    monkeypatch.chdir(tmp_path)
    clear = duckdb.connect()
    clear.execute(f"""SET TimeZone = 'UTC'; CREATE TABLE readings AS SELECT LCLid AS stream, day::TIMESTAMPTZ AS time,
        stdorToU AS tariff, Acorn_grouped AS acorn, energy_sum::DECIMAL(18, 3) AS kwh
        FROM read_csv({blocks}) JOIN '{london}/informations_households.csv' USING (LCLid) WHERE kwh IS NOT NULL;
        COPY (SELECT DISTINCT time::date AS day, round(10 - 8 * cos(dayofyear(time) / 58), 1) AS temp
            FROM readings) TO 'weather.csv';
        CREATE SCHEMA public; CREATE VIEW public.readings AS FROM main.readings;
        CREATE MACRO to_timestamp(text, format) AS text::TIMESTAMPTZ""")
    rows = clear.sql("FROM readings").to_arrow_table()
    queries = [line for line in (SHARED / "queries.sql").read_text().splitlines() if not line.startswith("--")]
    for sql in queries:
        assert_same(rows_of(veilsum.run(task, rows, sql)), rows_of(clear.sql(sql).to_arrow_table()), sql)
    assert len(queries) >= 15
