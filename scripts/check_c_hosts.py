"""Runs the C library's checks in C and in Kotlin against two servers. `scripts/test_c.sh` builds them, and calls this.

Usage: check_c_hosts.py VEILSUM
"""

import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

from meter_site import site_in

TARGET = Path(__file__).resolve().parent.parent / "target"
VALGRIND = "valgrind --quiet --error-exitcode=1 --leak-check=full --errors-for-leak-kinds=definite,indirect".split()


def main() -> None:
    veilsum, kotlin = str(Path(sys.argv[1]).resolve()), TARGET / "c/kotlin"
    with tempfile.TemporaryDirectory() as folder, site_in(veilsum, Path(folder)) as site:
        subprocess.run([*VALGRIND, TARGET / "c/api", veilsum], cwd=folder, check=True)
        java = ["java", f"-Djna.library.path={TARGET}/debug", "-cp", f"{kotlin}/classes:{kotlin}/dependency/*"]
        leader = site.servers["leader"].url.replace("http:", "https:").removesuffix("/readyz")
        subprocess.run([*java, "veilsum.CheckKt", veilsum, leader], cwd=folder, check=True)

        for role in site.servers:
            site.run("admit", role)
        rows = site.query("SELECT tariff, rooms, SUM(kwh) FROM readings GROUP BY tariff, rooms")
        totals = {(tariff, rooms): Decimal(total) for tariff, rooms, total in rows}
        assert totals == {("flat", ""): Decimal("3.75"), ("dynamic", "5"): Decimal("7.125")}, rows
    print("C and Kotlin: the totals are right")


if __name__ == "__main__":
    main()
