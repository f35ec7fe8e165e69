"""Times one query through the PostgreSQL port, and without it: bench_postgres.py ANALYST SQL."""

import secrets
import statistics
import sys
import time
from collections.abc import Callable

import psycopg

from veilsum._session import Session
from veilsum._terms import Terms
from veilsum.console.postgres import Port

RUNS = 41


def main(folder: str, sql: str) -> None:
    session, password = Session.deployed(folder), secrets.token_hex()
    if session.schema.is_noisy and session.reads_readings(sql):
        sys.exit("in dp mode, time a query of a view")
    with (
        Port(session, ("127.0.0.1", 0), password) as port,
        psycopg.connect(f"postgresql://analyst:{password}@127.0.0.1:{port.address[1]}/veilsum") as connection,
    ):
        ways: dict[str, Callable[[], int]] = {
            "without the port": lambda: len(session.query(sql, Terms())),
            "simple, text": lambda: len(connection.execute(sql.encode(), prepare=False).fetchall()),
            "prepared, binary": lambda: len(connection.execute(sql.encode(), prepare=True, binary=True).fetchall()),
        }
        times: dict[str, list[float]] = {name: [] for name in ways}
        # In turns, so that a change in the machine's load falls on all alike.
        for _ in range(RUNS):
            for name, ask in ways.items():
                start = time.perf_counter()
                rows = ask()
                times[name].append(time.perf_counter() - start)
    for name, seconds in times.items():
        print(f"{name}: {rows} rows, median {1000 * statistics.median(seconds):.1f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
