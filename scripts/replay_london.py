"""Replays 2013 of the London smart-meter data day by day through a deployment, and holds its answers to DuckDB's.

Usage: replay_london.py VEILSUM FOLDER

FOLDER has informations_households.csv and any daily_block_N.csv of "Smart meters in London", from UK Power Networks.
3% of the readings come up to three weeks late, and 1% are revised. Homes change tariff from the first of a month,
which is reported ten days later. July brings a new tariff and a new measure, and in December one home is erased.
There is a query every week, and the operators admit every fourth.
"""

import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
from deployment import deployed, run

ERASE_WITHIN = 28
TASK = f"""name = "london"
step = "1d"
columns = {{ stream = "home", time = "day" }}
attributes.tariff.values = ["Std", "ToU"]
measures.kwh = {{ decimals = 3, range = [0, 400] }}
privacy = {{ mode = "exact", min_streams = 3 }}
service.erase_within = "{ERASE_WITHIN}s"
"""
AMENDED = TASK.replace('"ToU"', '"ToU", "Agile"') + "measures.peak = { decimals = 3, range = [0, 12] }\n"
FIRST, AMENDMENT, ERASURE, LAST = date(2013, 1, 1), date(2013, 7, 1), date(2013, 12, 16), date(2014, 1, 21)

# A home, a day, its kWh and its peak.
Reading = tuple[str, date, Decimal, Decimal]


@dataclass
class Replay:
    veilsum: str
    folder: Path
    tariffs: dict[str, str]
    plain: duckdb.DuckDBPyConnection = field(default_factory=duckdb.connect)
    rows: dict[tuple[str, date], Reading] = field(default_factory=dict)
    changes: list[tuple[str, date, str]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def run(self, *arguments: str) -> str:
        return run(self.veilsum, self.folder, *arguments)[0]

    def upload(self, readings: list[Reading], *options: str) -> None:
        lines = (",".join(map(str, reading)) + "\n" for reading in readings)
        (self.folder / "day.csv").write_text("home,day,kwh,peak\n" + "".join(lines))
        for count in self.run("upload", "devices", "day.csv", *options).split(","):
            self.counts[count.split()[1]] += int(count.split()[0])
        self.rows.update({(reading[0], reading[1]): reading for reading in readings if reading[0] in self.tariffs})

    def write_tariffs(self) -> None:
        lines = (f"{home},{tariff}\n" for home, tariff in self.tariffs.items())
        (self.folder / "homes.csv").write_text("home,tariff\n" + "".join(lines))

    def change_tariffs(self, homes: list[str], start: date) -> None:
        for home in homes:
            self.tariffs[home] = "Agile" if start >= AMENDMENT else {"Std": "ToU", "ToU": "Std"}[self.tariffs[home]]
            self.changes.append((home, start, self.tariffs[home]))
        self.write_tariffs()
        self.run("upload", "devices", "--streams", "homes.csv", "--re-enrol-from", str(start))

    def on_both(self, command: str, *arguments: str) -> None:
        for server in ["leader", "helper"]:
            self.run(command, server, *arguments)

    def query(self, is_amended: bool, is_checked: bool) -> None:
        totals = "SUM(kwh), COUNT(*), COUNT(DISTINCT stream)" + (", SUM(peak)" if is_amended else "")
        sql = f"SELECT tariff, month(time), {totals} FROM readings WHERE time < now() GROUP BY 1, 2"
        answer = self.run("query", "analyst", "--format", "csv", "--sql", f"{sql} ORDER BY 1, 2").split("\n")[1:-1]
        self.counts["queries"] += 1
        if not is_checked:
            return
        with (self.folder / "plain.csv").open("w") as file:
            file.write("stream,time,kwh,peak,tariff\n")
            for home, day, kwh, peak in self.rows.values():
                tariff = [tariff for own, start, tariff in self.changes if own == home and start <= day][-1]
                file.write(f"{home},{day},{kwh},{peak if day >= AMENDMENT else ''},{tariff}\n")
        self.plain.execute(
            "CREATE OR REPLACE TABLE readings AS FROM read_csv(?, types = ?)",
            [str(self.folder / "plain.csv"), {"kwh": "DECIMAL(9, 3)", "peak": "DECIMAL(9, 3)"}],
        )
        rows = self.plain.execute(f"{sql} HAVING COUNT(DISTINCT stream) >= 3 ORDER BY 1, 2").fetchall()
        expected = [",".join("" if cell is None else str(cell) for cell in row) for row in rows]
        if answer != expected:
            sys.exit(f"the answer differs from DuckDB's in {sorted(set(answer) ^ set(expected))}")
        self.counts["answers equal to DuckDB's"] += 1

    def files_with(self, home: str) -> list[Path]:
        files = (file for party in self.folder.iterdir() if party.is_dir() for file in party.rglob("*"))
        return [
            file.relative_to(self.folder) for file in files if file.is_file() and home.encode() in file.read_bytes()
        ]


def schedule(
    readings: list[Reading], rng: random.Random
) -> tuple[dict[date, list[Reading]], dict[date, list[Reading]]]:
    """The readings that come on each day, and the revisions."""
    arrivals, revisions = defaultdict(list), defaultdict(list)
    for home, day, kwh, peak in readings:
        arrival = day + timedelta(days=rng.randint(1, 21) if rng.random() < 0.03 else 0)
        is_revised = rng.random() < 0.01
        arrivals[arrival].append((home, day, kwh + is_revised, peak))
        if is_revised:
            revisions[min(arrival + timedelta(days=rng.randint(1, 21)), LAST)].append((home, day, kwh, peak))
    return arrivals, revisions


def play(replay: Replay, readings: list[Reading]) -> None:
    rng = random.Random(1)
    (arrivals, revisions), erased = schedule(readings, rng), readings[0][0]
    homes = sorted({home for home, day, _, _ in readings if day == FIRST} - {erased})
    replay.write_tariffs()
    replay.changes = [(home, date.min, tariff) for home, tariff in replay.tariffs.items()]
    for number in range((LAST - FIRST).days + 1):
        day = FIRST + timedelta(days=number)
        if day == AMENDMENT:
            (replay.folder / "amended.toml").write_text(AMENDED)
            replay.on_both("amend", "amended.toml", "--from", str(day))
        if day.day == 11 and day.year == 2013:
            replay.change_tariffs(rng.sample(homes, 4), day.replace(day=1))
        if day == ERASURE:
            print("before the erasure, the id is in", *replay.files_with(erased))
            replay.run("erase", "devices", "--stream", erased)
            del replay.tariffs[erased]
            replay.rows = {place: reading for place, reading in replay.rows.items() if place[0] != erased}
            # The time that the manual states, and two of the servers' ticks.
            time.sleep(ERASE_WITHIN * 29 / 28 + 2)
            if left := replay.files_with(erased):
                sys.exit(f"the erased id is still in {left}")
        if arrivals[day]:
            # Only a home that is new needs its attributes.
            is_known = {home for home, _ in replay.rows} | {erased} >= {reading[0] for reading in arrivals[day]}
            replay.upload(arrivals[day], *([] if is_known and number else ["--streams", "homes.csv"]))
        if revisions[day]:
            replay.upload(revisions[day], "--revise")
        is_admitted = number % 28 == 27 or day == LAST
        if is_admitted:
            replay.on_both("admit")
        if number % 7 == 6 or day == LAST:
            replay.query(day >= AMENDMENT, is_admitted)
    if left := replay.files_with(erased):
        sys.exit(f"the erased id is back in {left}")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    veilsum, data = str(Path(sys.argv[1]).resolve()), Path(sys.argv[2])
    readings: list[Reading] = duckdb.execute(
        "SELECT LCLid, day, energy_sum::DECIMAL(9, 3), energy_max::DECIMAL(9, 3) FROM read_csv(?) "
        "WHERE year(day) = 2013 AND energy_sum IS NOT NULL ORDER BY ALL",
        [str(data / "daily_block_*.csv")],
    ).fetchall()
    listed = duckdb.execute("SELECT LCLid, stdorToU FROM read_csv(?)", [str(data / "informations_households.csv")])
    homes, start = {reading[0] for reading in readings}, time.monotonic()
    with tempfile.TemporaryDirectory() as folder, deployed(veilsum, Path(folder), TASK) as servers:
        with Path(folder, "leader/settings.toml").open("a") as settings:
            settings.write('\n[archive]\npath = "archive"\n')
        servers["leader"].restart()
        replay = Replay(veilsum, Path(folder), {home: tariff for home, tariff in listed.fetchall() if home in homes})
        play(replay, readings)
    print(
        f"{len(homes)} homes and {len(readings):,} readings in {time.monotonic() - start:.0f} s:", dict(replay.counts)
    )


if __name__ == "__main__":
    main()
