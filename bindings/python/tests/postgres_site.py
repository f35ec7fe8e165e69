"""A deployment with a PostgreSQL port, and the same readings in the clear."""

import contextlib

import duckdb
import psycopg
import pyarrow.csv
from conftest import EXAMPLES, Site

import veilsum
from veilsum._session import Session
from veilsum.console.postgres import Port

PASSWORD = "correct horse"
HOSTILE = """'); DROP TABLE x; -- "{a,b}" \\ $1 %s é"""
EXACT = 'mode = "exact"\nmin_streams = 1'
DAILY = "SELECT time::date AS day, SUM(kwh) AS kwh FROM readings WHERE time < '2026-03-01' GROUP BY day"
TABLES = {"weather": {"day": pyarrow.array(range(20500, 20528), pyarrow.date32()), "temp": [0.4, 3.2, 5.0, 7.7] * 7}}


def homes():
    rows = pyarrow.csv.read_csv(EXAMPLES / "homes.csv").to_pydict()
    return rows | {"tariff": [HOSTILE if tariff == "night" else tariff for tariff in rows["tariff"]]}


def in_the_clear():
    clear = duckdb.connect()
    clear.execute("SET TimeZone = 'Europe/London'")
    clear.register("homes", pyarrow.table(homes()))
    clear.register("weather", pyarrow.table(TABLES["weather"]))
    clear.execute(
        "CREATE TABLE readings AS SELECT meter AS stream, day::timestamptz AS time, tariff, occupants, "
        "kwh::decimal(18, 2) AS kwh FROM read_csv(?) JOIN homes USING (meter)",
        [str(EXAMPLES / "readings.csv")],
    )
    return clear


def libpq(connection, call, *arguments):
    """The result of one of libpq's `send_` calls. The blocking forms would hold the GIL, which the port needs."""
    getattr(connection.pgconn, f"send_{call}")(*arguments)
    [result] = connection.wait(psycopg.generators.execute(connection.pgconn))
    assert result.error_message == b""
    return result


class Served:
    """The example's homes, with a hostile name for one tariff, the view `daily` and the table `weather`."""

    def __init__(self, site, privacy):
        task = (EXAMPLES / "task.toml").read_text().replace('"night"', f"'''{HOSTILE}'''")
        task = task.replace("[measures.kwh]", "[measures.kwh]\nvariance = true\nbuckets = [4, 20]")
        site.deploy(f"{task[: task.index('[privacy]')]}[privacy]\n{privacy}")
        site.serve("d/helper")
        site.serve("d/leader")
        veilsum.Device(site.folder / "d/devices").upload(EXAMPLES / "readings.csv", homes())
        self.site, self.analyst = site, veilsum.Analyst(site.folder / "d/analyst")
        self.add_view("daily")
        self.session = Session.deployed(site.folder / "d/analyst", TABLES, retry_for=0)
        self.port = Port(self.session, ("127.0.0.1", 0), PASSWORD)
        self.login = {
            "host": "127.0.0.1",
            "port": self.port.address[1],
            "user": "analyst",
            "password": PASSWORD,
            "dbname": "veilsum",
        }

    def add_view(self, name):
        self.analyst.add_view(name, DAILY, from_time="2026-02-16")
        self.analyst.refresh_views(name)

    def connect(self, **changes):
        return psycopg.connect(**{"autocommit": True, **self.login, **changes})


@contextlib.contextmanager
def serving(folder, privacy=EXACT):
    with contextlib.closing(Site(folder)) as site:
        served = Served(site, privacy)
        with served.port:
            yield served
