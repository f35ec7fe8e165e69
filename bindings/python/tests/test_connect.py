"""The DB-API and the SQLAlchemy dialect, against real servers."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import matplotlib
import pandas as pd
import pytest
import sqlalchemy as sa
from conftest import EXAMPLES, Site

import veilsum

matplotlib.use("agg")
# So that the tests also run from a checkout, which has no entry points. test_package.py looks at those.
sa.dialects.registry.register("veilsum", "veilsum._sqlalchemy", "Dialect")

TASK = (EXAMPLES / "task.toml").read_text()
DP = TASK[: TASK.index("[privacy]")] + '[privacy]\nmode = "dp"\nepsilon = 4\nperiod = "1mo"\nlifetime = 48'
CLEAR = pd.read_csv(EXAMPLES / "readings.csv").merge(pd.read_csv(EXAMPLES / "homes.csv")).dropna(subset="kwh")
DAILY = "SELECT time, time::date AS day, SUM(kwh) AS kwh, COUNT(kwh) AS n FROM readings GROUP BY ALL ORDER BY time"
VIEW = "SELECT time::date AS day, SUM(kwh) AS kwh FROM readings WHERE time < '2026-03-01' GROUP BY day"
FEBRUARY = "SELECT SUM(kwh) FROM readings WHERE time >= '2026-02-01' AND time < '2026-03-01'"


def started(site, task):
    site.deploy(task)
    site.serve("d/helper")
    site.serve("d/leader")
    veilsum.Device(site.folder / "d/devices").upload(EXAMPLES / "readings.csv", EXAMPLES / "homes.csv")
    return site.folder / "d/analyst"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("exact"))
    try:
        yield started(site, TASK)
    finally:
        site.close()


@pytest.fixture
def prices(tmp_path):
    (tmp_path / "prices.csv").write_text("tariff;price\nflat;0,28\nnight;0,09\n")
    return tmp_path / "prices.csv"


def test_the_module_is_as_pep_249_has_it():
    assert (veilsum.apilevel, veilsum.threadsafety, veilsum.paramstyle) == ("2.0", 2, "qmark")
    for name in ["Data", "Operational", "Integrity", "Internal", "Programming", "NotSupported"]:
        assert issubclass(getattr(veilsum, f"{name}Error"), veilsum.DatabaseError)
    assert issubclass(veilsum.DatabaseError, veilsum.Error) and not issubclass(veilsum.Warning, veilsum.Error)
    noon = veilsum.Timestamp(2026, 3, 1, 12, 0, 0)
    assert veilsum.TimestampFromTicks(noon.timestamp()) == noon
    assert veilsum.DateFromTicks(noon.timestamp()) == veilsum.Date(2026, 3, 1)
    assert veilsum.TimeFromTicks(noon.timestamp()) == veilsum.Time(12, 0, 0)
    assert all(hasattr(veilsum, name) for name in veilsum.__all__) and not hasattr(veilsum, "Session")


def test_a_cursor_gives_an_answer_row_by_row(folder, caplog):
    with veilsum.connect(folder) as connection, connection.cursor() as cursor:
        assert (cursor.description, cursor.rowcount, cursor.notes) == (None, -1, [])
        cursor.execute(DAILY)
        assert [column[0] for column in cursor.description] == ["time", "day", "kwh", "n"]
        assert [column[1] for column in cursor.description] == [veilsum.DATETIME] * 2 + [veilsum.NUMBER] * 2
        assert cursor.description[2][1] != veilsum.STRING and cursor.description[2][4:6] == (38, 2)
        first = CLEAR[CLEAR.day == "2026-02-16"].kwh
        midnight = datetime(2026, 2, 16, tzinfo=ZoneInfo("Europe/London"))
        assert cursor.fetchone() == (midnight, date(2026, 2, 16), round(first.sum(), 2), len(first))
        sizes = [len(cursor.fetchmany()), len(cursor.fetchmany(5)), len(next(cursor)), len(cursor.fetchall())]
        assert sizes == [1, 5, 4, 20] and cursor.rowcount == 28
        assert (cursor.fetchone(), cursor.fetchall(), list(cursor)) == (None, [], [])
        assert cursor.table == veilsum.Analyst(folder).query(DAILY)
        assert "hidden" in cursor.notes[-1] and cursor.notes[-1] in caplog.text


def test_threads_share_a_connection_and_each_has_its_own_parameters(folder):
    connection, sql = veilsum.connect(folder), "SELECT SUM(kwh) FROM readings WHERE tariff = $tariff AND time < $end"

    def total(tariff):
        return connection.execute(sql, {"tariff": tariff, "end": date(2026, 3, 1)}).fetchone()[0]

    with ThreadPoolExecutor() as pool:
        totals = list(pool.map(total, ["flat", "night"]))
    assert totals == CLEAR[CLEAR.day < "2026-03"].groupby("tariff").kwh.sum().round(2).tolist()


def test_misuse_is_refused(folder):
    connection = veilsum.connect(folder)
    cursor = connection.execute(DAILY)
    with pytest.raises(veilsum.ProgrammingError, match="kwhh"):
        cursor.execute("SELECT SUM(kwhh) FROM readings")
    with pytest.raises(veilsum.ProgrammingError, match="no answer"):
        cursor.fetchall()
    with pytest.raises(veilsum.NotSupportedError, match="only reads"):
        cursor.executemany(DAILY, [[], []])
    connection.close()
    for call in [connection.cursor, connection.commit, cursor.fetchone]:
        with pytest.raises(veilsum.InterfaceError, match="closed"):
            call()
    with pytest.raises(veilsum.InputError):
        veilsum.connect(folder / "missing")


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
@pytest.mark.parametrize("connect", [veilsum.connect, lambda folder: sa.create_engine(f"veilsum:///{folder}")])
def test_results_plot_and_multiply_in_pandas(folder, connect):
    frame = pd.read_sql(DAILY, connect(folder))
    assert (frame.kwh.dtype, frame.n.dtype) == ("float64", "int64")
    assert frame.time.dt.tz and frame.time[0] == pd.Timestamp("2026-02-16", tz="Europe/London")
    assert (frame.kwh * 0.5).tolist() == pytest.approx((CLEAR.groupby("day").kwh.sum() / 2).tolist())
    for x in ["time", "day"]:
        assert frame.plot(x=x, y="kwh").lines[0].get_ydata().tolist() == frame.kwh.tolist()


def test_sqlalchemy_core_reflects_and_asks(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    engine = sa.create_engine("veilsum:///analyst")
    monkeypatch.chdir("/")
    readings = sa.Table("readings", sa.MetaData(), autoload_with=engine).c
    assert [str(readings[name].type) for name in ["tariff", "occupants", "kwh"]] == [
        "VARCHAR",
        "BIGINT",
        "DECIMAL(18, 2)",
    ]
    week = sa.func.date_trunc("week", readings.time).label("order")
    since = readings.time >= sa.literal(datetime(2026, 2, 24)) - timedelta(days=1)
    query = sa.select(week, sa.func.sum(readings.kwh * 0.5)).where(readings.tariff.in_(["flat", "night"]), since)
    query = query.group_by(week).order_by(week)
    with engine.connect() as connection:
        rows = connection.execute(query).all()
        assert [start.day for start, _ in rows] == [23, 2, 9]
        assert sum(kwh for _, kwh in rows) == pytest.approx(CLEAR[CLEAR.day >= "2026-02-23"].kwh.sum() / 2)
        assert connection.execute(query.offset(1)).all() == rows[1:]
        assert connection.execute(query.offset(1).limit(1)).all() == rows[1:2]
        assert connection.execute(query.where(readings.tariff.in_([]))).all() == []
        with pytest.raises(sa.exc.ProgrammingError, match="fix"):
            connection.execute(sa.select(readings.kwh))


def test_own_tables_join_and_a_url_reads_no_file_unless_it_says_so(folder, prices):
    sql = "SELECT SUM(kwh * price) FROM readings JOIN {} USING (tariff)".format
    cost = pytest.approx((CLEAR.kwh * CLEAR.tariff.map({"flat": 0.28, "night": 0.09})).sum())
    assert veilsum.connect(folder).execute(sql(f"'{prices}'")).fetchone() == (cost,)
    engine = sa.create_engine(f"veilsum:///{folder}?table.prices={prices}")
    assert pd.read_sql(sql("prices"), engine).iloc[0, 0] == cost
    assert pd.read_sql_table("prices", engine).price.tolist() == [0.28, 0.09]
    with engine.connect() as connection, pytest.raises(sa.exc.ProgrammingError, match="cannot read the file"):
        connection.exec_driver_sql(sql(f"'{prices}'"))
    assert pd.read_sql(sql(f"'{prices}'"), f"veilsum:///{folder}?reads_files=true").iloc[0, 0] == cost


def test_values_come_back_as_they_went(folder):
    values = (None, True, -1, 0.1, "it's", date(2026, 3, 1), timedelta(1, 5), [0.5])
    row = veilsum.connect(folder).execute(f"SELECT {', '.join('?' * 8)}, ?", [*values, Decimal("0.3")]).fetchone()
    assert row == (*values, 0.3)


@pytest.mark.parametrize(
    "url", ["veilsum://", "veilsum://host/a", "veilsum:///a?epsilom=1", "veilsum:///a?retry_for=x"]
)
def test_a_wrong_url_is_refused(url):
    with pytest.raises(sa.exc.ArgumentError, match="fix"):
        sa.create_engine(url)


def test_in_dp_mode_nothing_is_spent_without_an_epsilon(site, prices):
    folder = started(site, DP)
    analyst = veilsum.Analyst(folder)
    analyst.add_view("daily", VIEW, epsilon=2.8, from_time="2026-02-16")
    analyst.refresh_views()

    def spent():
        return float(analyst.budget()["spent"][0].as_py())

    connection = veilsum.connect(folder)
    with pytest.raises(veilsum.ProgrammingError, match="this connection has no epsilon\n  fix: read a view"):
        connection.execute(FEBRUARY)
    with pytest.raises(veilsum.ProgrammingError, match="kwhh"):
        connection.execute(FEBRUARY.replace("kwh", "kwhh"))
    assert connection.execute("DESCRIBE readings").rowcount == 6 and spent() == 1.3
    paid = connection.execute(FEBRUARY, epsilon=0.5).fetchall()
    with pytest.raises(veilsum.ProgrammingError, match="no epsilon"):
        connection.execute(FEBRUARY)
    with sa.create_engine(f"veilsum:///{folder}?epsilon=0.5").connect() as paying:
        assert paying.exec_driver_sql(FEBRUARY).all() == paid and spent() == 1.8
        paying.execution_options(epsilon=0.2).exec_driver_sql(FEBRUARY)
    assert spent() == 2

    site.kill("d/leader")
    engine = sa.create_engine(f"veilsum:///{folder}?table.prices={prices}&retry_for=0", pool_pre_ping=True)
    inspector = sa.inspect(engine)
    assert (inspector.get_table_names(), inspector.get_view_names()) == (["readings", "prices"], ["daily"])
    assert [column["name"] for column in inspector.get_columns("daily")] == ["day", "kwh", "kwh_low", "kwh_high"]
    assert not inspector.has_table("weekly")
    assert len(pd.read_sql("SELECT * FROM daily", engine)) == 13
    with engine.connect() as down, pytest.raises(sa.exc.OperationalError):
        down.execution_options(epsilon=0.1).exec_driver_sql(FEBRUARY)
