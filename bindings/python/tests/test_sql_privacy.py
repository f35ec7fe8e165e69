"""What the SQL around the core shows in exact mode, and what it spends in dp mode."""

import json

import pytest
from fleet import TASK, Fleet, assert_same, homes, own_tables, readings, rows_of

import veilsum

EXACT = '[privacy]\nmode = "exact"\nmin_streams = 5\n'
DP = '[privacy]\nmode = "dp"\nepsilon = 4.0\nperiod = "1mo"\nlifetime = 48.0\n'
MARCH = "time >= '2024-03-01' AND time < '2024-04-01'"

# A's two small groups are enough together. B's small one is not.
SIZES = {("A", "Std"): 3, ("A", "ToU"): 3, ("B", "Std"): 9, ("B", "ToU"): 1, ("C", "Std"): 8, ("C", "ToU"): 7}
B = "(FROM readings WHERE acorn = 'B')"


@pytest.fixture(scope="module")
def exact():
    groups = [group for group, size in SIZES.items() for _ in range(size)]
    return Fleet(EXACT, [{"home": f"h{n}", "acorn": a, "tariff": t, "occupants": 1} for n, (a, t) in enumerate(groups)])


def shown(fleet, sql):
    """The keys of the rows whose last column is shown. It must then be right."""
    found = {row[:-1]: row[-1] for row in rows_of(fleet.ask(sql)) if row[-1] is not None}
    clear = {row[:-1]: row[-1] for row in fleet.clear.sql(sql).fetchall()}
    assert_same([(own,) for own in found.values()], [(clear[key],) for key in found], sql, ordered=True)
    return set(found)


def test_a_subtotal_is_null_when_the_groups_hidden_under_it_are_few(exact):
    sql = "SELECT acorn, tariff, SUM(kwh) FROM readings {} GROUP BY ROLLUP (acorn, tariff)"
    large = {("B", "Std"), ("C", "Std"), ("C", "ToU")}
    assert shown(exact, sql.format("")) == large | {("A", None), ("C", None)}
    assert ("B", None, None) in rows_of(exact.ask(sql.format("")))
    without = "WHERE NOT (acorn = 'B' AND tariff = 'ToU')"
    assert shown(exact, sql.format(without)) == large | {("A", None), ("B", None), ("C", None), (None, None)}


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT SUM(kwh) FROM {B} EXCEPT SELECT SUM(kwh) FROM {B} WHERE tariff = 'Std'",
        """WITH a AS (SELECT SUM(kwh) k FROM readings),
        b AS (SELECT SUM(kwh) k FROM readings WHERE (acorn, tariff) <> ('B', 'ToU')) SELECT a.k - b.k FROM a, b""",
        f"SELECT SUM(kwh) - (SELECT SUM(kwh) FROM {B} WHERE tariff = 'Std') FROM {B}",
        f"""SELECT (SELECT SUM(k) FROM (SELECT SUM(kwh) k FROM {B} GROUP BY month(time)))
        - (SELECT SUM(k) FROM (SELECT SUM(kwh) k FROM {B} GROUP BY tariff))""",
        f"SELECT SUM(kwh * w) FROM {B} JOIN (VALUES ('Std', 1), ('ToU', 1e6)) v(tariff, w) USING (tariff)",
        f"""SELECT max(k) FILTER (g = 'all') - max(k) FILTER (g = 'most') FROM (SELECT g, SUM(kwh) k FROM {B} JOIN
        (VALUES ('all', 'Std'), ('all', 'ToU'), ('most', 'Std')) v(g, tariff) USING (tariff) GROUP BY g)""",
    ],
    ids=["set operation", "CTEs", "subquery", "time against tariff", "weights", "overlapping groups"],
)
def test_no_two_parts_of_a_statement_give_the_lone_home_away(exact, sql):
    assert rows_of(exact.ask(sql)) == [(None,)]


def test_parts_that_isolate_nobody_are_all_shown(exact):
    exact.check("SELECT acorn, SUM(kwh) / (SELECT SUM(kwh) FROM readings) FROM readings GROUP BY 1")
    exact.check("SELECT acorn, month(time), AVG(kwh) FROM readings GROUP BY CUBE (1, 2)")
    exact.check("SELECT round(temp), SUM(kwh) FROM readings JOIN weather ON day = time::date GROUP BY 1")
    exact.check("SELECT SUM(kwh) FROM readings WHERE time > (SELECT max(time) FROM readings) - INTERVAL 7 DAY")
    top = "SELECT acorn FROM readings GROUP BY 1 ORDER BY SUM(kwh) DESC LIMIT 2"
    exact.check(f"SELECT acorn, month(time), SUM(kwh) FROM readings WHERE acorn IN ({top}) GROUP BY ALL")
    with pytest.raises(veilsum.QueryError, match="totals at once"):
        exact.ask(f"SELECT SUM(kwh) FROM readings WHERE acorn IN ({top})")


def deployed(site, privacy):
    site.deploy(TASK + privacy + '[service]\ngrace = "1h"\n')
    site.serve("d/helper")
    site.serve("d/leader")
    veilsum.Device(site.folder / "d/devices").upload(readings(homes()))
    return veilsum.Analyst(site.folder / "d/analyst")


def metadata(answer, name):
    return json.loads(answer.schema.metadata.get(f"veilsum.{name}".encode(), "[]"))


def test_a_deployment_answers_a_statement_as_one_request(site):
    analyst, clear = deployed(site, EXACT.replace("5", "1")), Fleet().clear
    sql = """SELECT acorn, temp > 5, SUM(kwh) FROM readings JOIN weather ON day = time::date GROUP BY CUBE (1, 2)
        UNION ALL SELECT tariff, NULL, SUM(gas) FROM readings GROUP BY 1"""
    assert "from 2024-02-20" in analyst.would_seal(sql, tables=own_tables())
    assert_same(rows_of(analyst.query(sql, tables=own_tables())), clear.sql(sql).fetchall(), sql)
    assert analyst.would_seal(sql, tables=own_tables()) is None


def test_in_dp_mode_a_statement_has_one_epsilon_and_views_are_free(site):
    analyst = deployed(site, DP)
    sql = f"""WITH t AS (SELECT tariff, SUM(kwh * price) AS cost FROM readings JOIN prices USING (tariff) WHERE {MARCH}
        GROUP BY ROLLUP (1)) SELECT tariff, cost, cost / (SELECT COUNT(*) FROM readings WHERE {MARCH}) AS each FROM t"""
    terms = {"epsilon": 3, "tables": own_tables()}
    figures = {item: value for item, value, _ in rows_of(analyst.query(f"EXPLAIN {sql}", **terms))}
    assert (figures["epsilon"], figures["periods"], figures["equal shares"]) == (3, 1, 3)
    assert not len(analyst.budget(queries=True))

    answer = analyst.query(sql, **terms)
    assert answer.column_names == ["tariff", "cost", "each", "cost_low", "cost_high"]
    assert metadata(answer, "intervals") == [[1, 3, 4]]
    assert all(low < cost < high for _, cost, _, low, high in rows_of(answer)) and len(answer) == 3
    assert any(note.startswith('no interval is given for "each"') for note in metadata(answer, "notes"))
    assert sorted(map(str, rows_of(analyst.query(sql, **terms)))) == sorted(map(str, rows_of(answer)))

    # February could pay for its part, and March cannot.
    total = "SELECT SUM(kwh) FROM readings WHERE"
    both = f"{total} time::date = '2024-02-25' UNION {total} {MARCH}"
    with pytest.raises(veilsum.RefusedError, match="budget"):
        analyst.query(both, epsilon=2)
    assert len(analyst.budget(queries=True)) == 1

    daily = "SELECT time::date AS day, SUM(kwh) AS kwh FROM readings WHERE time < '2024-02-26' GROUP BY day"
    analyst.add_view("daily-use", daily, from_time="2024-02-22")
    analyst.refresh_views()
    site.kill("d/leader")
    kept = analyst.query(
        'SELECT *, SUM(kwh) OVER (ORDER BY day) FROM public."daily-use" JOIN weather USING (day) ORDER BY day',
        tables=own_tables(),
    )
    assert kept["kwh"] == analyst.view("daily-use")["kwh"] and metadata(kept, "intervals") == [[1, 2, 3]]


def test_in_dp_mode_what_cannot_be_one_request_is_refused():
    fleet = Fleet(DP)
    peak = f"SELECT time::date FROM readings WHERE {MARCH} GROUP BY 1 ORDER BY SUM(kwh) DESC LIMIT 1"
    with pytest.raises(veilsum.QueryError, match="totals at once"):
        fleet.ask(f"SELECT SUM(gas) FROM readings WHERE {MARCH} AND time::date = ({peak})", epsilon=1)
    with pytest.raises(veilsum.QueryError, match="a start and an end"):
        fleet.ask("SELECT SUM(kwh) FROM readings JOIN weather ON day = time::date", epsilon=1)
    with pytest.raises(veilsum.QueryError, match="how much of the budget"):
        fleet.ask(f"FROM ({peak})")
    negated = fleet.ask(f"SELECT -k, abs(k) + 1 FROM (SELECT SUM(kwh) k FROM readings WHERE {MARCH})", epsilon=1)
    assert negated.num_columns == 2 and not metadata(negated, "intervals")


def test_a_join_follows_an_amendment_that_the_analyst_has_not_met(site):
    analyst = deployed(site, EXACT.replace("5", "1"))
    (site.folder / "new.toml").write_text(
        (site.folder / "task.toml").read_text().replace('"ToU",', '"ToU", "Tracker",')
    )
    for server in ["d/helper", "d/leader"]:
        veilsum.amend(site.folder / server, site.folder / "new.toml", "2024-05-01")
    late = {"home": ["new"], "tariff": ["Tracker"], "acorn": ["A"], "occupants": [1], "at": ["2024-05-02"]}
    veilsum.Device(site.folder / "d/devices").upload(late | {"kwh": [7], "gas": [1]})
    prices = {"tariff": ["ToU", "Tracker"], "price": [1, 100]}
    sql = "SELECT SUM(kwh * price) FROM readings JOIN prices USING (tariff) WHERE time >= '2024-05-01'"
    assert rows_of(analyst.query(sql, tables={"prices": prices})) == [(700,)]


def test_an_interval_goes_only_with_the_aggregate_itself():
    fleet = Fleet(DP)
    days = f"WITH t(day, k, mean) AS (SELECT time::date, SUM(kwh), AVG(kwh) FROM readings WHERE {MARCH} GROUP BY 1)"
    copied = fleet.ask(f"{days} SELECT * FROM t JOIN weather USING (day) ORDER BY k DESC LIMIT 3", epsilon=1)
    assert metadata(copied, "intervals") == [[1, 4, 5], [2, 6, 7]] and "no interval" not in str(copied.schema.metadata)
    assert len({(value - low, high - value) for _, value, _, _, low, high, *_ in rows_of(copied)}) == 1
    for items in ["max(k) FROM t", "lag(k) OVER () FROM t", "* REPLACE (k * 2 AS k, -mean AS mean) FROM t"]:
        computed = fleet.ask(f"{days} SELECT {items}", epsilon=0.5)
        assert not metadata(computed, "intervals") and "no interval is given" in str(metadata(computed, "notes"))
