"""Times `veilsum run` on generated files, and checks every cell of its answer.

Usage: run_at_scale.py VEILSUM STREAMS...   (each stream has 1,000 daily rows, about 32 kB)
"""

import csv
import datetime
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 1000
GROUPS = [f"region-{number:02}" for number in range(16)]
DAYS = [str(datetime.date(2022, 1, 1) + datetime.timedelta(days=number)) for number in range(ROUNDS)]
TASK = f"""
name = "scale"
step = "1d"
columns = {{ stream = "meter", time = "day" }}
attributes.region = {{ values = {GROUPS} }}
measures.kwh = {{ decimals = 3, range = [0, 100] }}
"""
SQL = "SELECT region, time::date AS day, SUM(kwh) AS kwh FROM readings GROUP BY ALL ORDER BY ALL"

# Streams draw on this many sequences of values, which keeps Python quick.
PATTERNS = 997


def decimal(units: int) -> str:
    return f"{units // 1000}.{units % 1000:03}"


def write_readings(path: Path, streams: int) -> list[list[str]]:
    """Writes the file, grouped by stream, and returns the rows of the right answer."""
    rng = random.Random(1)
    patterns = [[rng.randrange(40_000) for _ in DAYS] for _ in range(PATTERNS)]
    tails = [[f"{day},{decimal(units)}\n" for day, units in zip(DAYS, pattern, strict=True)] for pattern in patterns]
    uses = {group: [0] * PATTERNS for group in GROUPS}
    with path.open("w") as file:
        file.write("meter,region,day,kwh\n")
        for stream in range(streams):
            group, pattern = GROUPS[stream % len(GROUPS)], rng.randrange(PATTERNS)
            uses[group][pattern] += 1
            head = f"m{stream:06},{group},"
            file.write(head + head.join(tails[pattern]))
    return [
        [group, day, decimal(sum(count * pattern[at] for count, pattern in zip(uses[group], patterns, strict=True)))]
        for group in GROUPS
        for at, day in enumerate(DAYS)
    ]


def measure(veilsum: str, streams: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        task, readings, answer = (Path(folder, name) for name in ("task.toml", "readings.csv", "answer.csv"))
        task.write_text(TASK)
        expected = write_readings(readings, streams)
        os.sync()
        with answer.open("w") as output:
            start = time.perf_counter()
            process = subprocess.Popen([veilsum, "run", task, readings, "--format=csv", "--sql", SQL], stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        if status != 0 or list(csv.reader(answer.read_text().splitlines()))[1:] != expected:
            sys.exit("the run failed, or its answer is wrong")
        print(f"{streams * ROUNDS:,} rows: {seconds:.2f} s, {usage.ru_maxrss * 1024 / 1e6:,.0f} MB at the peak")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for count in sys.argv[2:]:
        measure(sys.argv[1], int(count))
