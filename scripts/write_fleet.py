"""Writes examples/fleet/readings.csv.gz: made-up homes, each with its attributes and a column for each day.

Usage: write_fleet.py
"""

import datetime
import gzip
import random
from pathlib import Path

HOMES = 4000
DAYS = [datetime.date(2026, 3, 2) + datetime.timedelta(days) for days in range(14)]
PATH = Path(__file__).parent.parent / "examples/fleet/readings.csv.gz"


def home(number: int, rng: random.Random) -> list[str]:
    """Draws with `random()` alone, whose sequence is the same in every version of Python."""
    has_night_tariff = rng.random() < 0.4
    occupants = 1 + int(5 * rng.random() ** 1.7)
    usual = (4 + 1.8 * occupants + 3 * has_night_tariff) * (0.6 + 0.8 * rng.random())
    row = [f"M{number:04}", "night" if has_night_tariff else "flat", str(occupants)]
    for elapsed, day in enumerate(DAYS):
        season, weekend = 1 - 0.015 * elapsed, 1.15 if day.weekday() >= 5 else 1
        kwh = usual * season * weekend * (0.85 + 0.3 * rng.random())
        row.append("" if rng.random() < 0.01 else f"{kwh:.1f}")
    return row


def main() -> None:
    rng = random.Random(1)
    header = ["meter", "tariff", "occupants", *map(str, DAYS)]
    rows = [header, *(home(number, rng) for number in range(1, HOMES + 1))]
    PATH.write_bytes(gzip.compress("".join(",".join(row) + "\n" for row in rows).encode(), mtime=0))


if __name__ == "__main__":
    main()
