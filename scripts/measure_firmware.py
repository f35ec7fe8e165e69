"""Measures the example firmware as it runs under qemu against two servers. `scripts/test_c.sh` builds the library.

Usage: measure_firmware.py [VEILSUM]

Each row starts from a reset, so its high-water marks are its own, and include opening the stored state.
"""

import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from emulated_meter import ADMISSION, SECTOR, UPLOAD, Command, Meter, Reading
from meter_site import FIRMWARE, HOUR, MINUTE, days_ago, site_in, spelt

# qemu counts a nanosecond for each instruction, and the timer runs at 25 MHz.
INSTRUCTIONS_PER_TICK = 40


def run_until(meter: Meter, end: int) -> list[Command]:
    """Runs the meter from a reset until it sleeps past `end`, and returns its commands."""
    seen = []
    with meter.powered() as commands:
        for command in commands:
            seen.append(command)
            if command.letter == "Z" and command.number() > end and meter.now >= end - HOUR:
                break
            meter.answer(command)
    return seen


def measure(meter: Meter, name: str, kind: bytes, end: int) -> None:
    """Prints a run's figures, and those of its last request with this kind of statement."""
    seen = run_until(meter, end)
    before, request = [pair for pair in pairwise(seen) if pair[1].letter == "M" and pair[1].statement()[:1] == kind][-1]
    instructions = (request.gauges.ticks - before.gauges.ticks) * INSTRUCTIONS_PER_TICK
    state = max(write.number() % SECTOR + len(write.fields[1]) for write in seen if write.letter == "P")
    static, heap, stack, _ = seen[-1].gauges
    figures = [static + heap + stack, static, heap, stack, state, len(request.fields[1]), instructions]
    print(f"| {name} | " + " | ".join(f"{figure:,}" for figure in figures) + " |")


def main() -> None:
    veilsum = str(Path(sys.argv[1] if len(sys.argv) > 1 else "target/debug/veilsum").resolve())
    with tempfile.TemporaryDirectory() as folder, site_in(veilsum, Path(folder)) as site:
        sizes = subprocess.check_output(["arm-none-eabi-size", site.build_firmware()], text=True).splitlines()[1]
        flash, profile = sum(map(int, sizes.split()[:2])), (site.folder / "meter.profile").stat().st_size
        print(f"Flash: {flash:,} bytes, of which the profile takes {profile:,}\n")
        print("| | RAM | Static | Heap | Stack | Stored state | Request | Instructions for the request |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        start = days_ago(4)
        meter = Meter(site, "measured", start)
        measure(meter, "Enrolment", ADMISSION, start + MINUTE)
        meter.pending.extend(Reading(start + hour * HOUR + 30 * MINUTE, "1.234") for hour in range(48))
        measure(meter, "Uploads of one reading", UPLOAD, start + 12 * HOUR)
        meter.is_online = False
        measure(meter, "An outage that fills the queue", b"", start + 44 * HOUR)
        assert meter.pending[0].time < meter.now, "the queue is not full"
        meter.is_online = True
        measure(meter, "Catching up after it", UPLOAD, start + 48 * HOUR)

        grown = (FIRMWARE / "task.toml").read_text().replace('"dynamic"', '"dynamic", "weekend"')
        (site.folder / "grown.toml").write_text(grown)
        for role in site.servers:
            site.run("rotate", role)
            site.run("amend", role, "grown.toml", "--from", spelt(start + 50 * HOUR))
        meter.pending.extend(Reading(start + hour * HOUR + 30 * MINUTE, "1.234") for hour in range(48, 80))
        meter.is_online = False
        run_until(meter, start + 78 * HOUR)
        meter.is_online = True
        measure(meter, "Catching up, with new keys and an amended task", ADMISSION, start + 82 * HOUR)


if __name__ == "__main__":
    main()
