"""Measures what a long history costs a daily upload, and what revised readings cost a query.

Usage: measure_changes.py VEILSUM [STREAMS]

With STREAMS, it times queries over so many streams and 365 daily rounds. Without, it times uploads of 1,000 streams
with 48 readings a day.
"""

import random
import statistics
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

from deployment import deployed, run

GROUPS = 16
TASK = f"""name = "changes"
devices = "trusted"
step = "STEP"
columns = {{ stream = "meter", time = "time" }}
attributes.region.range = [0, {GROUPS - 1}]
measures.kwh.range = [0, 40000]
privacy = {{ mode = "exact", min_streams = 10 }}
"""
DAYS = [date(2023, 1, 1) + timedelta(days=day) for day in range(365)]
QUERIES = {"the year": "region", "each month": "region, month(time)", "each day": "region, time"}


def measure_uploads(veilsum: str, folder: Path) -> None:
    times: list[tuple[float, float]] = []
    with deployed(veilsum, folder, TASK.replace("STEP", "30m")):
        for number, day in enumerate(DAYS[:300], 1):
            slots = [f"{day} {slot // 2:02}:{slot % 2 * 30:02}" for slot in range(48)]
            rows = (f"m{meter},{meter % GROUPS},{slot},{meter + number}\n" for meter in range(1000) for slot in slots)
            (folder / "day.csv").write_text("meter,region,time,kwh\n" + "".join(rows))
            first = run(veilsum, folder, "upload", "devices", "day.csv")[1]
            if 20 < number <= 30 or number > 290:
                times.append((first, run(veilsum, folder, "upload", "devices", "day.csv")[1]))
    for days, own in [(30, times[:10]), (300, times[10:])]:
        first, again = (statistics.median(column) for column in zip(*own, strict=True))
        print(f"at {days} days: a day's upload {first:.3f} s, repeating it {again:.3f} s")


def time_queries(veilsum: str, folder: Path, total: int) -> list[float]:
    medians = []
    for groups in QUERIES.values():
        sql = f"SELECT SUM(kwh) FROM readings WHERE year(time) = 2023 GROUP BY {groups}"
        runs: list[tuple[str, float]] = []
        while len(runs) < 5 or sum(seconds for _, seconds in runs) < 5:
            runs.append(run(veilsum, folder, "query", "analyst", "--format", "csv", "--sql", sql))
        if sum(map(int, runs[0][0].split()[1:])) != total:
            sys.exit("the answer is wrong")
        medians.append(statistics.median(seconds for _, seconds in runs))
    return medians


def measure_queries(veilsum: str, folder: Path, streams: int) -> None:
    with deployed(veilsum, folder, TASK.replace("STEP", "1d"), has_rollups=False):
        with (folder / "year.csv").open("w") as file:
            file.write("meter,region,time,kwh\n")
            file.writelines(f"m{meter},{meter % GROUPS},{day},7\n" for meter in range(streams) for day in DAYS)
        run(veilsum, folder, "upload", "devices", "year.csv")
        readings = streams * len(DAYS)
        before = time_queries(veilsum, folder, 7 * readings)

        places = random.Random(1).sample(range(readings), readings // 100)
        rows = (f"m{place // len(DAYS)},{DAYS[place % len(DAYS)]},8\n" for place in places)
        (folder / "revised.csv").write_text("meter,time,kwh\n" + "".join(rows))
        run(veilsum, folder, "upload", "devices", "revised.csv", "--revise")
        for server in ["helper", "leader"]:
            run(veilsum, folder, "admit", server)
        after = time_queries(veilsum, folder, 7 * readings + len(places))
    for name, old, new in zip(QUERIES, before, after, strict=True):
        print(f"totals for {name}: {old:.3f} s, and {new:.3f} s with 1% revised ({new / old:.2f} times)")


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    veilsum = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as folder:
        if len(sys.argv) == 3:
            measure_queries(veilsum, Path(folder), int(sys.argv[2]))
        else:
            measure_uploads(veilsum, Path(folder))


if __name__ == "__main__":
    main()
