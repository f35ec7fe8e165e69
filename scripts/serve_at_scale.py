"""Fills a deployment, and measures its servers' memory, a restart and a query, and then these with archives. For Linux.

Usage: serve_at_scale.py VEILSUM STREAMS [MISSING [UPLOADS]]

Each stream has 1,000 daily rounds. MISSING is the share of readings left out at random, and UPLOADS
the number of files that the rounds are split into.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from deployment import Server, deployed, turn_rollups_off
from run_at_scale import DAYS, GROUPS, PATTERNS, ROUNDS, TASK, decimal

SQL = f"SELECT region, SUM(kwh) AS kwh FROM readings WHERE time >= '{DAYS[0]}' AND time <= '{DAYS[-1]}' GROUP BY region"
PRIVACY = '\n[privacy]\nmode = "exact"\nmin_streams = 10\n'
DEPLOYED = 'devices = "trusted"' + TASK.replace('time = "day"', 'layout = "wide"') + PRIVACY
QUERIES = 5


def fill(veilsum: str, folder: Path, streams: int, missing: float, uploads: int) -> str:
    """Uploads the readings, and returns the right answer."""
    rng = random.Random(1)
    patterns = [[None if rng.random() < missing else rng.randrange(40_000) for _ in DAYS] for _ in range(PATTERNS)]
    seconds = 0.0
    for number in range(uploads):
        part = slice(number * ROUNDS // uploads, (number + 1) * ROUNDS // uploads)
        tails = [",".join("" if units is None else decimal(units) for units in pattern[part]) for pattern in patterns]
        with (folder / "readings.csv").open("w") as file:
            file.write(f"meter,region,{','.join(DAYS[part])}\n")
            file.writelines(f"m{n},{GROUPS[n % len(GROUPS)]},{tails[n % PATTERNS]}\n" for n in range(streams))
        start = time.monotonic()
        subprocess.run([veilsum, "upload", "devices", "readings.csv"], cwd=folder, check=True, capture_output=True)
        seconds += time.monotonic() - start
    print(f"enrolling and uploading: {seconds:.0f} s")
    sums = [sum(units or 0 for units in pattern) for pattern in patterns]
    totals = [sum(sums[n % PATTERNS] for n in range(first, streams, len(GROUPS))) for first in range(len(GROUPS))]
    return "region,kwh\n" + "".join(f"{group},{decimal(total)}\n" for group, total in zip(GROUPS, totals, strict=True))


def time_queries(veilsum: str, folder: Path, answer: str) -> None:
    times = []
    for _ in range(QUERIES):
        start = time.monotonic()
        command = [veilsum, "query", "analyst", "--sql", SQL, "--format", "csv", "--yes"]
        printed = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
        times.append(time.monotonic() - start)
        if printed != answer:
            sys.exit("the answer is wrong")
    print("query, s:", *(f"{seconds:.3f}" for seconds in times))


def archive(veilsum: str, folder: Path, server: Server) -> None:
    with (folder / "settings.toml").open("a") as settings:
        settings.write('\n[archive]\npath = "archive"\n')
    server.restart()
    start, command = time.monotonic(), [veilsum, "status", str(folder), "--format", "json"]
    while not json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["archived"]:
        time.sleep(1)
    seconds, size = time.monotonic() - start, sum(file.stat().st_size for file in folder.rglob("*.parquet")) // 10**6
    # The archived rounds leave the database after that, and a start would load those that it still has.
    server.wait_until_idle()
    server.restart()
    print(f"{folder.name}: {size:,} MB archived in {seconds:.0f} s; {server.peak_megabytes():,} MB after a restart")


def measure(veilsum: str, folder: Path, streams: int, missing: float, uploads: int) -> None:
    with deployed(veilsum, folder, DEPLOYED) as servers:
        answer = fill(veilsum, folder, streams, missing, uploads)
        time_queries(veilsum, folder, answer)
        print("without rollups:")
        for role, server in servers.items():
            turn_rollups_off(folder / role)
            peak, seconds = server.peak_megabytes(), server.restart()
            disk = (folder / role / "veilsum.db").stat().st_size // 10**6
            print(f"{role}: {peak:,} MB at the peak, {disk:,} MB on disk; after kill -9, ready in {seconds:.1f} s")
        time_queries(veilsum, folder, answer)
        print("peak since the restart, MB:", *(server.peak_megabytes() for server in servers.values()))
        for role, server in servers.items():
            archive(veilsum, folder / role, server)
        time_queries(veilsum, folder, answer)


def main() -> None:
    if not 3 <= len(sys.argv) <= 5:
        sys.exit(__doc__)
    missing = float(sys.argv[3]) if len(sys.argv) > 3 else 0.0
    uploads = int(sys.argv[4]) if len(sys.argv) > 4 else 1
    with tempfile.TemporaryDirectory() as folder:
        measure(str(Path(sys.argv[1]).resolve()), Path(folder), int(sys.argv[2]), missing, uploads)


if __name__ == "__main__":
    main()
